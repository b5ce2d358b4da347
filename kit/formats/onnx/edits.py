"""An ONNX model and its inputs, as a candidate for the reducer.

ONNX Runtime runs in a worker, so a candidate's validity is not known until it is tried.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kit.formats.onnx.graph import graph_inputs, has_rank, read_by, tensor_type
from kit.ir.types import FLOATS, is_dynamic
from kit.ops.tensor import Array
from kit.reducer import arrays
from kit.reducer.probabilities import Part
from kit.reducer.search import spread, windows
from kit.semantics.inputs import sample_array

_NODE_COST = 4


@dataclass(frozen=True, eq=False)
class OnnxCandidate:
    """A subset of the original model's nodes, so that an edit need not copy the weights."""

    #: The original `onnx.ModelProto`, with inferred shapes.
    original: Any
    nodes: tuple[int, ...]
    outputs: tuple[str, ...]
    #: Input arrays by their ONNX names. Some may no longer be used.
    values: Mapping[str, Array]

    @classmethod
    def of(cls, model: Any, inputs: Mapping[str, Array]) -> OnnxCandidate:
        """Match `inputs` to the graph's inputs by position, not by name."""
        import onnx

        original = onnx.shape_inference.infer_shapes(model)
        graph = original.graph
        names = (value.name for value in graph_inputs(graph))
        values = dict(zip(names, inputs.values(), strict=False))
        outputs = tuple(output.name for output in graph.output)
        return cls(original, tuple(range(len(graph.node))), outputs, values)

    @property
    def size(self) -> int:
        return _NODE_COST * len(self.nodes) + len(self.outputs) + len(self._free)

    @property
    def details(self) -> tuple[int, ...]:
        return arrays.measure(self.inputs)

    @property
    def parts(self) -> dict[Part, float]:
        return dict.fromkeys(self.nodes, 1)

    @property
    def key(self) -> Hashable:
        inputs = {name: self.values[name] for name in self._free}
        return self.nodes, self.outputs, arrays.fingerprint([inputs])

    @property
    def inputs(self) -> list[Array]:
        return [self.values[name] for name in self._free]

    def model(self) -> Any:
        model = type(self.original)()
        model.CopyFrom(self.original)
        graph, source = model.graph, self.original.graph
        kept = [source.node[at] for at in self.nodes]
        read = {name for node in kept for name in read_by(node)}.union(self.outputs)
        # Old models must list their weights among the inputs.
        listed = [old for old in source.input if old.name in read and old.name not in self._free]
        for field, items in {
            "node": kept,
            "input": [*(self._declared[name] for name in self._free), *listed],
            "output": [self._declared[name] for name in self.outputs],
            "initializer": [weight for weight in source.initializer if weight.name in read],
            "value_info": [],
        }.items():
            graph.ClearField(field)
            getattr(graph, field).extend(items)
        return model

    def checked(self, parent: OnnxCandidate) -> OnnxCandidate | None:
        is_typed = all(name in self._declared for name in self.outputs)
        return self if is_typed and all(name in self.values for name in self._free) else None

    def deletions(self) -> Sequence[Iterable[OnnxCandidate]]:
        results = [name for at in spread(self.nodes) for name in self._results(at)]
        return [
            map(self._only, windows(self.nodes)),
            (self._with_outputs([name], ()) for name in results),
            (self._with_outputs(self.outputs, window) for window in windows(self.nodes)),
        ]

    def simplifications(self) -> Iterator[tuple[Hashable, OnnxCandidate]]:
        names = [name for name in self._free if self.values[name].dtype.kind == "f"]
        for chosen in (tuple(names), *((name,) for name in names)):
            for simplify in arrays.SIMPLIFIERS:
                simpler = {name: simplify(self.values[name]) for name in chosen}
                yield (chosen, simplify), replace(self, values={**self.values, **simpler})

    def _only(self, window: Sequence[int]) -> OnnxCandidate:
        read = {name for at in window for name in read_by(self._node(at))}
        results = [name for at in window for name in self._results(at)]
        outputs = [name for name in results if name not in read and name in self._declared]
        return self._with_outputs(outputs or results, set(self.nodes).difference(window))

    def _with_outputs(self, outputs: Sequence[str], dropped: Iterable[int]) -> OnnxCandidate:
        """Return a candidate with these outputs, and new inputs in place of the dropped nodes.

        A node is kept unless all its results are floats of a known shape.
        """
        values = dict(self.values)
        gone = set()
        for at in dropped:
            samples = {name: self._sample(name, at) for name in self._results(at)}
            known = {name: array for name, array in samples.items() if array is not None}
            if len(known) == len(samples) and not known.keys() & set(outputs):
                values |= known
                gone.add(at)
        needed, nodes = set(outputs), []
        for at in reversed(self.nodes):
            if at not in gone and needed.intersection(self._node(at).output):
                nodes.append(at)
                needed.update(read_by(self._node(at)))
        return OnnxCandidate(self.original, tuple(reversed(nodes)), tuple(outputs), values)

    def _sample(self, name: str, seed: int) -> Array | None:
        if name not in self._declared or not has_rank(self._declared[name]):
            return None
        type_ = tensor_type(self._declared[name])
        is_known = type_.dtype in FLOATS and not is_dynamic(type_)
        return sample_array(type_, seed) if is_known else None

    def _results(self, at: int) -> Iterator[str]:
        return filter(None, self._node(at).output)

    def _node(self, at: int) -> Any:
        return self.original.graph.node[at]

    @cached_property
    def _declared(self) -> dict[str, Any]:
        graph = self.original.graph
        return {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}

    @cached_property
    def _free(self) -> list[str]:
        """The names that the nodes read, but that are neither computed nor weights."""
        own = {name for at in self.nodes for name in self._node(at).output}
        own.update(weight.name for weight in self.original.graph.initializer)
        read = [name for at in self.nodes for name in read_by(self._node(at))]
        return [name for name in dict.fromkeys([*read, *self.outputs]) if name not in own]

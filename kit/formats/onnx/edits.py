"""An ONNX model with its inputs, as something to reduce.

ONNX Runtime runs in a worker, so it is the trial that finds out whether a draft is valid.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kit.ir.types import FLOATS, TensorType
from kit.ops.tensor import Array
from kit.reducer import arrays
from kit.reducer.probabilities import Part
from kit.reducer.search import spread, windows
from kit.semantics.inputs import sample_array

_NODE = 4


@dataclass(frozen=True, eq=False)
class OnnxCandidate:
    """A choice among the first model's nodes, so that an edit need not copy the weights."""

    #: An `onnx.ModelProto`, with the shapes inferred.
    whole: Any
    nodes: tuple[int, ...]
    outputs: tuple[str, ...]
    #: By the model's own names. There may be more than it takes.
    values: Mapping[str, Array]

    @classmethod
    def of(cls, model: Any, inputs: Mapping[str, Array]) -> OnnxCandidate:
        """`inputs` are in the order of the graph's, whatever their names."""
        import onnx

        whole = onnx.shape_inference.infer_shapes(model)
        graph = whole.graph
        weights = {each.name for each in graph.initializer}
        names = (each.name for each in graph.input if each.name not in weights)
        values = dict(zip(names, inputs.values(), strict=False))
        return cls(
            whole, tuple(range(len(graph.node))), tuple(x.name for x in graph.output), values
        )

    @property
    def size(self) -> int:
        return _NODE * len(self.nodes) + len(self.outputs) + len(self._free)

    @property
    def details(self) -> tuple[int, ...]:
        return arrays.measure(self.inputs)

    @property
    def parts(self) -> dict[Part, float]:
        return dict.fromkeys(self.nodes, 1)

    @property
    def key(self) -> Hashable:
        return (
            self.nodes,
            self.outputs,
            arrays.fingerprint([dict(zip(self._free, self.inputs, strict=True))]),
        )

    @property
    def inputs(self) -> list[Array]:
        return [self.values[name] for name in self._free]

    def model(self) -> Any:
        model = type(self.whole)()
        model.CopyFrom(self.whole)
        graph, source = model.graph, self.whole.graph
        kept = [source.node[at] for at in self.nodes]
        read = {name for node in kept for name in read_by(node)}.union(self.outputs)
        # Old models must list their weights among the inputs.
        listed = [x for x in source.input if x.name in read and x.name not in self._free]
        for field, items in {
            "node": kept,
            "input": [*(self._stated[name] for name in self._free), *listed],
            "output": [self._stated[name] for name in self.outputs],
            "initializer": [each for each in source.initializer if each.name in read],
            "value_info": [],
        }.items():
            graph.ClearField(field)
            getattr(graph, field).extend(items)
        return model

    def checked(self, parent: OnnxCandidate) -> OnnxCandidate | None:
        is_typed = all(name in self._stated for name in self.outputs)
        return self if is_typed and all(name in self.values for name in self._free) else None

    def deletions(self) -> Sequence[Iterable[OnnxCandidate]]:
        results = [name for at in spread(self.nodes) for name in self._node(at).output if name]
        return [
            map(self._keeping, windows(self.nodes)),
            (self._giving([name], ()) for name in results),
            (self._giving(self.outputs, window) for window in windows(self.nodes)),
        ]

    def simplifications(self) -> Iterator[tuple[Hashable, OnnxCandidate]]:
        names = [name for name in self._free if self.values[name].dtype.kind == "f"]
        for chosen in (tuple(names), *((name,) for name in names)):
            for simplify in arrays.SIMPLIFIERS:
                simpler = {name: simplify(self.values[name]) for name in chosen}
                yield (chosen, simplify), replace(self, values={**self.values, **simpler})

    def _keeping(self, window: Sequence[int]) -> OnnxCandidate:
        read = {name for at in window for name in read_by(self._node(at))}
        results = [name for at in window for name in self._node(at).output if name]
        outputs = [name for name in results if name not in read and name in self._stated]
        return self._giving(outputs or results, set(self.nodes).difference(window))

    def _giving(self, outputs: Sequence[str], dropped: Iterable[int]) -> OnnxCandidate:
        """With inputs for what those nodes gave, where they are floats of a known shape."""
        values = dict(self.values)
        gone = set()
        for at in dropped:
            made_up = {name: self._made_up(name, at) for name in self._node(at).output if name}
            if not any(x is None for x in made_up.values()) and not made_up.keys() & set(outputs):
                values |= {name: array for name, array in made_up.items() if array is not None}
                gone.add(at)
        needed, nodes = set(outputs), []
        for at in reversed(self.nodes):
            if at not in gone and needed.intersection(self._node(at).output):
                nodes.append(at)
                needed.update(read_by(self._node(at)))
        return OnnxCandidate(self.whole, tuple(reversed(nodes)), tuple(outputs), values)

    def _made_up(self, name: str, seed: int) -> Array | None:
        from onnx import TensorProto

        dtypes = dict(
            zip((TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE), FLOATS, strict=True)
        )
        tensor = self._stated[name].type.tensor_type if name in self._stated else None
        if tensor is None or tensor.elem_type not in dtypes or not tensor.HasField("shape"):
            return None
        if not all(each.HasField("dim_value") for each in tensor.shape.dim):
            return None
        shape = tuple(each.dim_value for each in tensor.shape.dim)
        return sample_array(TensorType(shape, dtypes[tensor.elem_type]), seed)

    def _node(self, at: int) -> Any:
        return self.whole.graph.node[at]

    @cached_property
    def _stated(self) -> dict[str, Any]:
        graph = self.whole.graph
        return {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}

    @cached_property
    def _free(self) -> list[str]:
        """What it reads but neither computes nor holds as a weight."""
        own = {name for at in self.nodes for name in self._node(at).output}
        own.update(each.name for each in self.whole.graph.initializer)
        read = [name for at in self.nodes for name in read_by(self._node(at))]
        return [name for name in dict.fromkeys([*read, *self.outputs]) if name not in own]


def read_by(node: Any) -> Iterator[str]:
    """With what its branches and loop bodies take from the graph around them."""
    yield from filter(None, node.input)
    for body in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in read_by(inner)]
        yield from (name for name in (*read, *(x.name for x in body.output)) if name not in own)

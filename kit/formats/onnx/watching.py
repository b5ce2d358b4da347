"""Observing the outputs of an ONNX model's nodes."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from kit.draw.parts import Box, Vertex
from kit.formats.onnx.graph import fixed_values, graph_inputs, read_by, shape_arithmetic
from kit.formats.onnx.model import OnnxModel
from kit.formats.watching import Watcher, WatchPoint
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs


class ModelWatcher(Watcher):
    """Watches the outputs of the main graph's nodes.

    The importer does shape arithmetic symbolically, and cannot always return the results as
    tensors. An exported model has hundreds of such nodes, and watching one can break the build, so
    they are suspected only if a wrong node reads them.
    """

    def __init__(self, model: OnnxModel, inputs: Inputs) -> None:
        self._model, self._inputs = model, inputs
        graph = model.proto.graph
        [box] = (item for item in model.scene().root.items if isinstance(item, Box))
        keys = {item.name: item.key for item in box.items if isinstance(item, Vertex)}
        self._results = [output.name for output in graph.output]
        used = {name for node in graph.node for name in read_by(node)}.union(self._results)
        self._reads: dict[WatchPoint, set[str]] = {}
        self._outputs: dict[WatchPoint, list[str]] = {}
        self._nodes: dict[WatchPoint, Any] = {}
        for node in graph.node:
            names = [name for name in node.output if name in used]
            if names and node.op_type != "Constant":
                point = WatchPoint(keys[node.output[0]], len(names), None)
                self._reads[point], self._outputs[point] = set(read_by(node)), names
                self._nodes[point] = node
        self.points = list(self._outputs)
        shapes = shape_arithmetic(graph)
        self._on_shapes = {point for point, names in self._outputs.items() if shapes >= set(names)}

    def watching(self, points: Sequence[WatchPoint]) -> OnnxModel:
        import onnx

        proto = copy.deepcopy(self._model.proto)
        for number, name in enumerate(name for point in points for name in self._outputs[point]):
            output = f"watched_{number}_" if name in self._results else name
            if output != name:
                proto.graph.node.append(onnx.helper.make_node("Identity", [name], [output]))
            proto.graph.output.insert(number, onnx.ValueInfoProto(name=output))
        return OnnxModel(self._model.name, proto)

    def suspects(self, wrong: WatchPoint | None) -> list[WatchPoint]:
        """Return only the points that the wrong value depends on."""
        needed = set(self._reads[wrong] if wrong else self._results)
        read_directly = set(needed)
        found = []
        for point in reversed(super().suspects(wrong)):
            if needed.intersection(self._outputs[point]):
                needed |= self._reads[point]
                if point not in self._on_shapes:
                    found.append(point)
                elif read_directly.intersection(self._outputs[point]):
                    read_directly |= self._reads[point]
                    found.append(point)
        return found[::-1]

    def origin(self, point: WatchPoint) -> str:
        """PyTorch's exporter names a node after its submodules, as in `/encoder/layer.0/MatMul`."""
        name = self._nodes[point].name
        return ".".join(name.split("/")[1:-1]) if name.startswith("/") else ""

    def isolated(
        self, point: WatchPoint, known: Mapping[WatchPoint, Sequence[Array]]
    ) -> OnnxModel | None:
        """The results of shape arithmetic become weights, since importers want them constant."""
        from onnx import helper, numpy_helper

        proto, reads = self._model.proto, sorted(self._reads[point])
        names = (value.name for value in graph_inputs(proto.graph))
        values = dict(zip(names, self._inputs.values(), strict=True))
        for other, arrays in known.items():
            values |= zip(self._outputs[other], arrays, strict=True)
        fixed = fixed_values(proto.graph).union(
            *(self._outputs[other] for other in self._on_shapes)
        )
        inputs = {name: values[name] for name in reads if name in values and name not in fixed}
        weights = [weight for weight in proto.graph.initializer if weight.name in reads]
        weights += [
            numpy_helper.from_array(values[name], name) for name in fixed & values.keys() & {*reads}
        ]
        literals = (node for node in proto.graph.node if node.op_type == "Constant")
        nodes = [*(node for node in literals if node.output[0] in reads), self._nodes[point]]
        if len(inputs) + len(weights) + len(nodes[1:]) < len(reads):
            return None
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in (
                *inputs.items(),
                *((name, values[name]) for name in self._outputs[point]),
            )
        ]
        graph = helper.make_graph(
            nodes, "node", declared[: len(inputs)], declared[len(inputs) :], weights
        )
        versions = {"ir_version": max(proto.ir_version, 4), "opset_imports": proto.opset_import}
        alone = OnnxModel(
            self._model.name, helper.make_model(graph, functions=proto.functions, **versions)
        )
        return alone.with_inputs((dict(zip(alone.input_types, inputs.values(), strict=True)),))

    def comparable(self, point: WatchPoint, expected: Array, actual: Array) -> Array:
        """Restore an extent's rank and dtype: the importer holds it as a number or shape."""
        if point in self._on_shapes and actual.size == expected.size:
            return actual.reshape(expected.shape).astype(expected.dtype)
        return actual

"""Observing the outputs of an ONNX model's nodes."""

import copy
from collections.abc import Sequence
from typing import Any

from kit.draw.parts import Box, Vertex
from kit.formats.onnx.graph import read_by
from kit.formats.onnx.model import OnnxModel
from kit.formats.watching import Watcher, WatchPoint
from kit.ops.tensor import Array


class ModelWatcher(Watcher):
    """Watches the outputs of the main graph's nodes.

    The importer does shape arithmetic symbolically, and cannot always return the results as
    tensors. An exported model has hundreds of such nodes, and watching one can break the build, so
    they are suspected only if a wrong node reads them.
    """

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        graph = model.proto.graph
        [box] = (item for item in model.scene().root.items if isinstance(item, Box))
        keys = {item.name: item.key for item in box.items if isinstance(item, Vertex)}
        self._results = [output.name for output in graph.output]
        used = {name for node in graph.node for name in read_by(node)}.union(self._results)
        self._reads: dict[WatchPoint, set[str]] = {}
        self._outputs: dict[WatchPoint, list[str]] = {}
        for node in graph.node:
            names = [name for name in node.output if name in used]
            if names and node.op_type != "Constant":
                point = WatchPoint(keys[node.output[0]], len(names), None)
                self._reads[point], self._outputs[point] = set(read_by(node)), names
        self.points = list(self._outputs)
        shapes = _shape_arithmetic(graph)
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

    def comparable(self, point: WatchPoint, expected: Array, actual: Array) -> Array:
        """Restore an extent's rank and dtype: the importer holds it as a number or shape."""
        if point in self._on_shapes and actual.size == expected.size:
            return actual.reshape(expected.shape).astype(expected.dtype)
        return actual


def _shape_arithmetic(graph: Any) -> set[str]:
    """Return the values, other than full tensors, that depend only on shapes and constants."""
    fixed = {weight.name for weight in graph.initializer}
    shapes: set[str] = set()
    for node in graph.node:
        operands = set(read_by(node)) - fixed
        if node.op_type in ("Shape", "Size"):
            shapes.update(node.output)
        elif not operands:
            fixed.update(node.output)
        elif operands <= shapes and node.op_type not in ("ConstantOfShape", "Expand", "Range"):
            shapes.update(node.output)
    return shapes

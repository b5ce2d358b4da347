"""An ONNX graph's parts, its types, as the model states them, and its picture."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from kit.draw.labels import short_type
from kit.draw.parts import Box, Edge, Kind, Scene, Vertex
from kit.ir.types import ANY, TensorType


def tensor_type(value: Any) -> TensorType:
    """Of a `ValueInfoProto`. Anything but a tensor has a dtype that the kit lacks."""
    tensor = value.type.tensor_type
    shape = (x.dim_value if x.HasField("dim_value") else ANY for x in tensor.shape.dim)
    return TensorType(tuple(max(extent, ANY) for extent in shape), _dtype(tensor.elem_type))


def has_rank(value: Any) -> bool:
    """Whether a `ValueInfoProto` states a shape. If not, `tensor_type` gives it no axes."""
    return bool(value.type.tensor_type.HasField("shape"))


def messages_in(message: Any) -> Iterator[Any]:
    """It and all its parts, however deep."""
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(part)


def graph_scene(graph: Any) -> Scene:
    scene = Scene(Box("root", Kind.GROUP, ""), [])
    numbers = count()

    def draw(graph: Any, outer: Box, kind: Kind, title: str, seen: dict[str, Vertex]) -> Vertex:
        outer.items.append(box := Box(f"box{next(numbers)}", kind, title))
        stated = (*graph.input, *graph.value_info, *graph.output)
        types = {each.name: short_type(tensor_type(each)) for each in stated if has_rank(each)}

        def add(kind: Kind, title: str, type_: str, uses: list[str], name: str = "") -> Vertex:
            box.items.append(vertex := Vertex(f"n{next(numbers)}", kind, title, type_, name))
            for position, use in enumerate(uses):
                if use in seen:
                    scene.edges.append(Edge(seen[use], vertex, str(position) * (len(uses) > 1)))
            return vertex

        weights = {each.name: each for each in graph.initializer}
        for each in graph.input:
            if each.name not in weights:
                seen[each.name] = add(Kind.VARIABLE, each.name, types.get(each.name, ""), [])
        for name, each in weights.items():
            type_ = TensorType(tuple(each.dims), _dtype(each.data_type))
            seen[name] = add(Kind.CONSTANT, name, short_type(type_), [])
        for node in graph.node:
            bodies = [each for each in node.attribute if each.HasField("g")]
            results = [draw(each.g, box, Kind.BRANCH, each.name, dict(seen)) for each in bodies]
            kind = Kind.CONSTANT if node.op_type == "Constant" else Kind.OPERATOR
            first = next(iter(node.output), "")
            vertex = add(kind, node.op_type, types.get(first, ""), list(node.input), first)
            scene.edges.extend(Edge(each, vertex) for each in results)
            seen |= dict.fromkeys(filter(None, node.output), vertex)
        return add(Kind.FUNCTION, "return", "", [each.name for each in graph.output])

    draw(graph, scene.root, Kind.FUNCTION, graph.name or "graph", {})
    return scene


def _dtype(code: int) -> str:
    from onnx import helper

    known = code in helper.get_all_tensor_dtypes()
    return helper.tensor_dtype_to_np_dtype(code).name if known else "unknown"

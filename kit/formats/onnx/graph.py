"""Queries on an ONNX graph: its nodes, its declared types and its diagram."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

from kit.draw.labels import short_type
from kit.draw.parts import Box, Edge, Kind, Scene, Vertex
from kit.ir.types import ANY, TensorType


def tensor_type(value: Any) -> TensorType:
    """Return the type of a `ValueInfoProto`. The dtype of a non-tensor is "unknown"."""
    tensor = value.type.tensor_type
    shape = (axis.dim_value if axis.HasField("dim_value") else ANY for axis in tensor.shape.dim)
    return TensorType(tuple(max(extent, ANY) for extent in shape), _dtype(tensor.elem_type))


def has_rank(value: Any) -> bool:
    """Return whether a `ValueInfoProto` has a shape. If not, `tensor_type` returns a scalar."""
    return bool(value.type.tensor_type.HasField("shape"))


def messages_in(message: Any) -> Iterator[Any]:
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(part)


def nodes_in(model: Any) -> list[Any]:
    """Return every node, including those in subgraphs and functions."""
    return [part for part in messages_in(model) if hasattr(part, "op_type")]


def graph_inputs(graph: Any) -> list[Any]:
    """Return the inputs without the weights, which old models list among them."""
    weights = {weight.name for weight in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def read_by(node: Any) -> Iterator[str]:
    """Yield the names that a node reads, including those that its subgraphs capture."""
    yield from filter(None, node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in read_by(inner)]
        yield from (name for name in (*read, *(out.name for out in body.output)) if name not in own)


@cache
def schemas_of(operator: str) -> tuple[Any, ...]:
    """Return the operator's schema in each opset that changed it."""
    from onnx import defs

    return tuple(form for form in defs.get_all_schemas_with_history() if form.name == operator)


def fixed_values(graph: Any) -> set[str]:
    """Return the values that depend only on constants."""
    fixed = {weight.name for weight in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and fixed.issuperset(read_by(node)):
            fixed.update(node.output)
    return fixed


def shape_arithmetic(graph: Any) -> set[str]:
    """Return the values, other than full tensors, that depend only on shapes and constants."""
    fixed = fixed_values(graph)
    shapes: set[str] = set()
    for node in graph.node:
        operands = set(read_by(node)) - fixed
        fills = node.op_type in ("ConstantOfShape", "Expand", "Range")
        if node.op_type in ("Shape", "Size") or (operands and operands <= shapes and not fills):
            shapes.update(node.output)
    return shapes


def graph_scene(graph: Any) -> Scene:
    scene = Scene(Box("root", Kind.GROUP, ""), [])
    numbers = count()

    def draw(graph: Any, outer: Box, kind: Kind, title: str, seen: dict[str, Vertex]) -> Vertex:
        outer.items.append(box := Box(f"box{next(numbers)}", kind, title))
        declared = (*graph.input, *graph.value_info, *graph.output)
        types = {info.name: short_type(tensor_type(info)) for info in declared if has_rank(info)}

        def add(kind: Kind, title: str, type_: str, uses: list[str], name: str = "") -> Vertex:
            box.items.append(vertex := Vertex(f"n{next(numbers)}", kind, title, type_, name))
            for position, use in enumerate(uses):
                if use in seen:
                    scene.edges.append(Edge(seen[use], vertex, str(position) * (len(uses) > 1)))
            return vertex

        for value in graph_inputs(graph):
            seen[value.name] = add(Kind.VARIABLE, value.name, types.get(value.name, ""), [])
        for name, weight in {weight.name: weight for weight in graph.initializer}.items():
            type_ = TensorType(tuple(weight.dims), _dtype(weight.data_type))
            seen[name] = add(Kind.CONSTANT, name, short_type(type_), [])
        for node in graph.node:
            bodies = [attribute for attribute in node.attribute if attribute.HasField("g")]
            results = [draw(body.g, box, Kind.BRANCH, body.name, dict(seen)) for body in bodies]
            kind = Kind.CONSTANT if node.op_type == "Constant" else Kind.OPERATOR
            first = next(iter(node.output), "")
            vertex = add(kind, node.op_type, types.get(first, ""), list(node.input), first)
            scene.edges.extend(Edge(result, vertex) for result in results)
            seen |= dict.fromkeys(filter(None, node.output), vertex)
        return add(Kind.FUNCTION, "return", "", [output.name for output in graph.output])

    draw(graph, scene.root, Kind.FUNCTION, graph.name or "graph", {})
    return scene


def _dtype(code: int) -> str:
    from onnx import helper

    known = code in helper.get_all_tensor_dtypes()
    return helper.tensor_dtype_to_np_dtype(code).name if known else "unknown"

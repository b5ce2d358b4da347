"""A program as a tree of nodes, each with its full structural type."""

from collections.abc import Iterator, Mapping

from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.literals import format_attribute
from kit.ir.module import Module
from kit.ir.traverse import CHILD_FIELDS
from kit.ops.tensor import Tensor
from kit.semantics.purity import Purity
from kit.semantics.values import describe


def ast_text(module: Module, types: Mapping[n.Node, t.Type], purity: Purity) -> str:
    def structure(type_: t.Type, pure: bool | None = None) -> str:
        inner = [structure(part) for part in t.components(type_)]
        match type_:
            case t.TensorType(shape, dtype):
                extents = ", ".join("?" if extent == t.ANY else str(extent) for extent in shape)
                return f"Tensor(shape=[{extents}], dtype={dtype})"
            case t.TupleType():
                return f"Tuple({', '.join(inner)})"
            case t.RefType():
                return f"Ref({inner[0]})"
            case t.DataType(name):
                return f"Data({name}, args=[{', '.join(inner)}])"
            case t.FuncType(type_params=params):
                generic = f"type_params=[{', '.join(map(str, params))}], " if params else ""
                pure = purity.is_pure_type(type_) if pure is None else pure
                *inputs, result = inner
                return f"Func({generic}params=[{', '.join(inputs)}], result={result}, pure={pure})"
        return f"TypeParam({type_})"

    def lines(node: n.Node, role: str, prefix: str) -> Iterator[str]:
        line = f"{role}: {type(node).__name__}{_details(node, module)} #{module.ids[node]}"
        if type_ := types.get(node):
            # A call's purity says nothing about the function that it returns.
            is_function = isinstance(type_, t.FuncType) and not isinstance(node, n.Call)
            line += f"  :: {structure(type_, purity.is_pure(node) if is_function else None)}"
        yield line
        below = list(_labelled_children(node))
        for number, (child_role, child) in enumerate(below, 1):
            branch, stem = ("└─ ", "   ") if number == len(below) else ("├─ ", "│  ")
            yield from lines(child, prefix + branch + child_role, prefix + stem)

    text = []
    for data in module.data_types.values():
        text.append(f"type {data.name}: params=[{', '.join(map(str, data.params))}]")
        for tag, (name, fields) in enumerate(data.constructors.items()):
            branch = "└─" if tag == len(data.constructors) - 1 else "├─"
            text.append(f"{branch} tag {tag}: {name}({', '.join(map(structure, fields))})")
    for name, function in module.functions.items():
        text += lines(function, f"@{name}", "")
    return "\n".join(text) + "\n"


def _labelled_children(node: n.Node) -> Iterator[tuple[str, n.Node]]:
    for name in CHILD_FIELDS.get(type(node), ()):
        value = getattr(node, name)
        if isinstance(value, tuple):
            yield from ((f"{name}[{number}]", child) for number, child in enumerate(value))
        else:
            yield name, value


def _details(node: n.Node, module: Module) -> str:
    match node:
        case n.Var(name):
            return f" %{name}"
        case n.Local(var):
            return f" %{var.name} (bound at #{module.ids[var]})"
        case n.Global(name):
            return f" @{name}"
        case n.Constant():
            return f" {_attribute(node)}"
        case n.OpCall(op, _, attrs):
            return f" {op}" + "".join(f" {key}={_attribute(value)}" for key, value in attrs.items())
        case n.Project(_, index):
            return f" .{index}"
        case n.Construct(name) | n.ConstructorFunction(name) | n.ConstructorPattern(name):
            return f" {name}"
        case n.Match(partial=True):
            return " (partial)"
    return ""


def _attribute(value: n.AttrValue) -> str:
    if isinstance(value, n.Constant):
        return describe(Tensor(value.array))
    return format_attribute(value)

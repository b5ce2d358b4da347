"""A Relax module as a tree of TVM's own nodes, each with its structural type.

Classes are recognised by name, since TVM's versions keep them in different modules.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tvm
import tvm.relax

TREE_FIELDS = {
    "Function": ("params", "body"),
    "SeqExpr": ("blocks", "body"),
    "BindingBlock": ("bindings",),
    "DataflowBlock": ("bindings",),
    "VarBinding": ("var", "value"),
    "MatchCast": ("var", "value"),
    "Call": ("op", "args"),
    "If": ("cond", "true_branch", "false_branch"),
    "Tuple": ("fields",),
    "TupleGetItem": ("tuple_value",),
}
UNTYPED_NODES = ("BindingBlock", "DataflowBlock", "VarBinding", "MatchCast")
TYPE_FIELD = "struct_info_" if hasattr(tvm.relax, "TensorStructInfo") else "ty"


def relax_tree(module: Any) -> str:
    functions = {str(name.name_hint): function for name, function in module.functions.items()}
    # Relax's functions come first, since kernels are only leaves here.
    names = sorted(functions, key=lambda name: (node_kind(functions[name]) != "Function", name))
    return "".join(
        f"{line}\n" for name in names for line in node_lines(functions[name], f"@{name}")
    )


def node_kind(node: Any) -> str:
    return type(node).__name__


def node_lines(node: Any, role: str, prefix: str = "") -> Iterator[str]:
    line = " ".join([f"{role}:", node_kind(node), *node_details(node)])
    if node_kind(node) not in UNTYPED_NODES:
        line += f"  :: {structural_type(getattr(node, TYPE_FIELD, None))}"
    yield line
    below = list(node_children(node))
    for number, (child_role, child) in enumerate(below, 1):
        branch, stem = ("└─ ", "   ") if number == len(below) else ("├─ ", "│  ")
        yield from node_lines(child, prefix + branch + child_role, prefix + stem)


def node_children(node: Any) -> Iterator[tuple[str, Any]]:
    for name in TREE_FIELDS.get(node_kind(node), ()):
        held = getattr(node, name)
        if node_kind(held) == "Array":
            yield from ((f"{name}[{number}]", child) for number, child in enumerate(held))
        elif node_kind(held) != "Op":
            yield name, held


def node_details(node: Any) -> list[str]:
    kind = node_kind(node)
    if kind in ("Var", "DataflowVar"):
        return [f"%{node.name_hint if TYPE_FIELD != 'ty' else node.name}"]
    if kind == "GlobalVar":
        return [f"@{node.name_hint}"]
    if kind == "ExternFunc":
        return [str(node.global_symbol)]
    if kind == "TupleGetItem":
        return [f".{node.index}"]
    if kind == "Call" and node_kind(node.op) == "Op":
        return [str(node.op.name), *call_attributes(node.attrs)]
    if kind in TREE_FIELDS or kind == "PrimFunc":
        return []
    if kind == "ShapeExpr":
        return [extents(node.values)]
    return [constant_text(node.data if kind == "Constant" else getattr(node, "value", node))]


def call_attributes(attrs: Any) -> list[str]:
    if attrs is None:
        return []
    own = dir(attrs) if isinstance(attrs, tvm.ir.DictAttrs) else vars(type(attrs))
    names = attrs.keys() if hasattr(attrs, "keys") else own
    values = {str(name): getattr(attrs, name) for name in names if not name.startswith("_")}
    return [f"{name}={value}" for name, value in values.items() if not callable(value)]


def constant_text(value: Any) -> str:
    if hasattr(value, "numpy"):
        return " ".join(np.array2string(value.numpy(), separator=", ", threshold=8).split())
    return " ".join(extent(value).split())


def structural_type(type_: Any) -> str:
    kind = node_kind(type_).removesuffix("StructInfo").removesuffix("Type")
    if kind == "Tensor":
        known = node_kind(type_.shape) == "ShapeExpr"
        shape = f"shape={extents(type_.shape.values)}" if known else f"ndim={rank(type_)}"
        return f"Tensor({shape}, dtype={str(type_.dtype or '') or '?'})"
    if kind == "Shape":
        known = type_.values is not None
        return f"Shape({f'values={extents(type_.values)}' if known else f'ndim={rank(type_)}'})"
    if kind == "Prim":
        value = getattr(type_, "value", None)
        return f"Prim(dtype={type_.dtype}{'' if value is None else f', value={extent(value)}'})"
    if kind == "Tuple":
        return f"Tuple({', '.join(map(structural_type, type_.fields))})"
    if kind == "Func":
        opaque = type_.params is None
        params = "?" if opaque else f"[{', '.join(map(structural_type, type_.params))}]"
        result = structural_type(type_.ret)
        return f"Func(params={params}, result={result}, pure={bool(type_.purity)})"
    # Later versions call the top type Any. A pass can also leave a node with no type.
    return {"Any": "Object", "None": "?", "": "?"}.get(kind, kind)


def rank(type_: Any) -> str:
    return "?" if type_.ndim < 0 else str(type_.ndim)


def extents(values: Any) -> str:
    return f"[{', '.join(map(extent, values))}]"


def extent(value: Any) -> str:
    return str(value.value if node_kind(value) == "IntImm" else value)

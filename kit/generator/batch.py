"""The leading axis that the `scale` and `dynamic` settings give to a program's main tensors.

While a program is built, that axis has the extent `BATCH`, and only calls that would mean the same
for any other extent are taken. So one program serves every size, and `?` too.
"""

from dataclasses import replace

from kit import ops
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ir.traverse import rewrite
from kit.semantics import dynamic

#: A prime above every extent that the settings can lead to.
BATCH = 10_007


def is_batched(type_: t.Type) -> bool:
    return any(
        isinstance(part, t.TensorType) and BATCH in part.shape for part in t.walk_type(type_)
    )


def batched(row: t.TensorType) -> t.TensorType:
    return t.TensorType((BATCH, *row.shape), row.dtype)


def row_of(type_: t.TensorType) -> t.TensorType:
    return t.TensorType(type_.shape[1:], type_.dtype) if type_.shape[:1] == (BATCH,) else type_


def suits_any_batch(
    operator: ops.Operator, plan: ops.Plan, wanted: t.TensorType, most: int
) -> bool:
    """Whether the call keeps the batch axis first, and never needs to know its extent."""
    tensors = [
        part for arg in plan.args for part in t.walk_type(arg) if isinstance(part, t.TensorType)
    ]
    if not tensors or not is_batched(tensors[0]):
        return False
    # An empty row is small whatever its other extents, so the size alone does not tell.
    if any(row.size > most or is_batched(row) for row in map(row_of, tensors)):
        return False
    if _works_along_rows(operator, plan, tensors[0].rank):
        return False
    args = [t.with_extent(arg, BATCH, t.ANY) for arg in plan.args]
    try:
        result = dynamic.result_type(operator, args, plan.attrs)
    except ops.Mistyped:
        return False
    result = result if plan.index is None else t.components(result)[plan.index]
    fits = result == t.with_extent(wanted, BATCH, t.ANY)
    return fits and not dynamic.needs_the_extent(operator, args, plan.attrs)


def _works_along_rows(operator: ops.Operator, plan: ops.Plan, rank: int) -> bool:
    """A running product or a sort down the batch would behave differently at each scale."""
    if "axis" not in operator.attributes:
        return False
    axis = plan.attrs.get("axis", operator.attributes["axis"].default)
    return bool({0, -rank, None} & set(axis if isinstance(axis, tuple) else (axis,)))


def with_batch_extent(module: Module, extent: int) -> Module:
    """Only annotations hold the extent: constants and attributes never do."""

    def change(_: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var(_, annotation) if annotation and is_batched(annotation):
                renamed[node] = replace(node, annotation=t.with_extent(annotation, BATCH, extent))
                return renamed[node]
            case n.Local(var) if var in renamed:
                return n.Local(renamed[var])
            case n.Function(result_annotation=result) if result:
                return replace(node, result_annotation=t.with_extent(result, BATCH, extent))
        return node

    renamed: dict[n.Var, n.Var] = {}
    functions = {name: rewrite(function, change) for name, function in module.functions.items()}
    return Module(functions, module.data_types)

"""The signature of a block: its predicate, its axes and its `T.init`."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kit.formats.common.python import argument, callee, dotted, elements, string
from kit.formats.tvmscript.kernels.expressions import KernelScope, lacks
from kit.formats.tvmscript.kernels.scalars import promoted, typed
from kit.ops.tensor import Array

#: They tell the compiler about the code, and compute nothing.
REMARKS = (
    *("T.func_attr", "T.func_name", "T.block_attr", "T.sblock_attr"),
    *("T.reads", "T.writes", "T.attr", "T.realize"),
)
_KINDS = {
    **dict.fromkeys(("T.axis.spatial", "T.axis.S"), "S"),
    **dict.fromkeys(("T.axis.reduce", "T.axis.R"), "R"),
    **dict.fromkeys(("T.axis.opaque", "T.axis.scan"), "O"),
}


@dataclass(frozen=True)
class _Axis:
    name: str
    #: S for a spatial axis and R for a reduction axis, as `T.axis.remap` has them.
    kind: str
    binding: ast.expr
    #: Its extent, or its start and end. Empty if it has the range of its loop.
    domain: list[ast.expr]


@dataclass(frozen=True)
class _Block:
    predicates: list[ast.expr]
    axes: list[_Axis]
    #: With its `T.init` ahead of what that initialises, wherever it is written.
    body: list[ast.stmt]
    stored: frozenset[str]


def entered(
    statements: Sequence[ast.stmt], scope: KernelScope, starts: Mapping[str, ast.expr | None]
) -> tuple[list[ast.stmt], KernelScope, Array] | None:
    """Returns the block's body, its scope, and which lanes are at the start of its reduction.

    Returns None if no lane meets its predicate. `starts` has the start of each loop variable.
    """
    block = _read(tuple(statements))
    for predicate in block.predicates:
        if not (inner := scope.where(scope.truth(predicate))):
            return None
        scope = inner
    first, values = np.asarray(True), {}
    for axis in block.axes:
        # A value may be outside the domain, as it is in TVM's own adaptive pools.
        value, *bounds = promoted(*map(scope.value, [axis.binding, *axis.domain]))
        values[axis.name] = value
        if axis.kind == "R":
            start = None if bounds else starts.get(dotted(axis.binding))
            least = bounds[0] if len(bounds) == 2 else typed(scope.value(start) if start else 0)
            scope.lanes.afford(first.shape, value.data.shape, least.data.shape)
            first = np.asarray(first & (scope.integer(value) == scope.integer(least)))
    is_spatial = {axis.kind for axis in block.axes} == {"S"}
    outputs = block.stored if is_spatial else frozenset()
    lanes = replace(scope.lanes, spatial_outputs=outputs, block_depth=len(scope.lanes.levels))
    return block.body, KernelScope(lanes, scope.names | values), first


def is_init(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.With) and callee(statement.items[0].context_expr) == "T.init"


@lru_cache(maxsize=256)
def _read(statements: tuple[ast.stmt, ...]) -> _Block:
    predicates, axes = [], []
    body: list[ast.stmt] = []
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(args=[test]) as call) if callee(call) == "T.where":
                predicates.append(test)
            case ast.Assign([target], ast.Call() as call) if callee(call).startswith("T.axis."):
                axes += _axes(elements(target), call)
            case _ if is_init(statement):
                code = (at for at, other in enumerate(body) if not _is_declaration(other))
                body.insert(next(code, len(body)), statement)
            case _:
                body.append(statement)
    nodes = (node for statement in body for node in ast.walk(statement))
    stores = (x for x in nodes if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store))
    return _Block(predicates, axes, body, frozenset(dotted(store.value) for store in stores))


def _axes(targets: list[ast.expr], call: ast.Call) -> list[_Axis]:
    first = argument(call, 0, "dom", "kinds")
    bindings = elements(argument(call, 1, "binding", "bindings"))
    is_remap = callee(call) == "T.axis.remap"
    kinds = (string(first) if is_remap else _KINDS.get(callee(call))) or ""
    if not len(targets) == len(bindings) == len(kinds):
        raise lacks(call)
    return [
        _Axis(dotted(target), kind, binding, [] if is_remap else elements(first))
        for target, kind, binding in zip(targets, kinds, bindings, strict=True)
    ]


def _is_declaration(statement: ast.stmt) -> bool:
    function = callee(getattr(statement, "value", None))
    return function in REMARKS or function.endswith(("match_buffer", "alloc_buffer"))

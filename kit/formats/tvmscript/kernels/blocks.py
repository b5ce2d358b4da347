"""Evaluates the signature of a block: its predicate, its axes and its `T.init`."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kit.formats.common.python import argument, callee, dotted, elements, string
from kit.formats.tvmscript.kernels.expressions import KernelScope
from kit.formats.tvmscript.kernels.scalars import promoted, typed
from kit.formats.tvmscript.kernels.state import unsupported
from kit.formats.tvmscript.syntax import stored_buffers
from kit.ops.tensor import Array

#: These calls annotate the code for the compiler, and compute nothing.
NO_OPS = (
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
    #: "S" for a spatial axis and "R" for a reduction axis, as in `T.axis.remap`.
    kind: str
    binding: ast.expr
    #: The extent, or the start and end. It is empty if the axis has the range of its loop.
    domain: list[ast.expr]


@dataclass(frozen=True)
class _Block:
    predicates: list[ast.expr]
    axes: list[_Axis]
    #: The statements, with `T.init` moved ahead of the code that it initialises.
    body: list[ast.stmt]
    stored: frozenset[str]


def entered(
    statements: Sequence[ast.stmt], scope: KernelScope, starts: Mapping[str, ast.expr | None]
) -> tuple[list[ast.stmt], KernelScope, Array] | None:
    """Return the block's body, its scope, and the lanes that are at the start of its reduction.

    Return None if no lane meets the predicate. `starts` holds the start of each loop variable.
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
            scope.lanes.charge(first.shape, value.data.shape, least.data.shape)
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
    return _Block(predicates, axes, body, frozenset(stored_buffers(*body)))


def _axes(targets: list[ast.expr], call: ast.Call) -> list[_Axis]:
    first = argument(call, 0, "dom", "kinds")
    bindings = elements(argument(call, 1, "binding", "bindings"))
    is_remap = callee(call) == "T.axis.remap"
    kinds = (string(first) if is_remap else _KINDS.get(callee(call))) or ""
    if not len(targets) == len(bindings) == len(kinds):
        raise unsupported(call)
    return [
        _Axis(dotted(target), kind, binding, [] if is_remap else elements(first))
        for target, kind, binding in zip(targets, kinds, bindings, strict=True)
    ]


def _is_declaration(statement: ast.stmt) -> bool:
    function = callee(getattr(statement, "value", None))
    return function in NO_OPS or function.endswith(("match_buffer", "alloc_buffer"))

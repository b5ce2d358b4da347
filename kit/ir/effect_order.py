"""Hoisting graph bindings out of a statement without reordering its effects on refs.

In `(ref_write(%r, 2), %0)`, the write happens before `%0` is first used. The write must therefore
be hoisted too, as a graph binding that comes before `%0`.
"""

from collections.abc import Iterator, Mapping
from typing import cast

from kit.ir import nodes as n
from kit.ir.traverse import children, map_children, walk


def hoist_in_effect_order(
    shared: Mapping[n.Var, n.Expr], statement: n.Node
) -> tuple[dict[n.Var, n.Expr], n.Node]:
    """Return the graph bindings in evaluation order, and the rest of the statement."""
    values: dict[n.Var, n.Expr] = {}

    def hoist_effects(node: n.Node) -> n.Node:
        parts = children(node)
        users = [index for index, part in enumerate(parts) if any(uses_of(part, shared))]
        if not users or isinstance(node, n.Block | n.Function):
            return node
        changed = {}
        for index, part in enumerate(parts[:1] if isinstance(node, n.If | n.Match) else parts):
            changed[part] = operand = hoist_effects(part)
            if index < users[-1] and isinstance(operand, n.Expr) and _may_touch_refs(operand):
                var = n.Var("effect", span=part.span)
                values[var] = operand
                changed[part] = n.Local(var, span=part.span)
        return map_children(node, lambda part: changed.get(part, part))

    for var, value in shared.items():
        values[var] = cast(n.Expr, hoist_effects(value))
    statement = hoist_effects(statement)
    return _by_first_use(values, statement), statement


def _by_first_use(values: Mapping[n.Var, n.Expr], statement: n.Node) -> dict[n.Var, n.Expr]:
    """Sort the bindings with an explicit stack, since a long chain would overflow Python's."""
    ordered: dict[n.Var, n.Expr] = {}
    stack: list[tuple[n.Var | None, Iterator[n.Var]]] = [(None, uses_of(statement, values))]
    while stack:
        var, uses = stack[-1]
        if used := next((use for use in uses if use not in ordered), None):
            stack.append((used, uses_of(values[used], values)))
            continue
        stack.pop()
        if var:
            ordered[var] = values[var]
    return ordered


def uses_of(root: n.Node, among: Mapping[n.Var, n.Expr]) -> Iterator[n.Var]:
    return (node.var for node in walk(root) if isinstance(node, n.Local) and node.var in among)


def _may_touch_refs(expr: n.Expr) -> bool:
    return any(isinstance(node, n.Call | n.RefRead | n.RefWrite) for node in walk(expr))

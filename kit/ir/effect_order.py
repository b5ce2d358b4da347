"""Putting graph bindings in front of their statement without changing what it does to refs.

In `(ref_write(%r, 2), %0)`, the write happens before `%0` is first needed. So it has to move out of
the statement as well, as a graph binding that comes before `%0`.
"""

from collections.abc import Iterator, Mapping

from kit.ir import nodes as n
from kit.ir.traverse import children, map_children, walk

_MAY_TOUCH_REFS = (n.Call, n.RefRead, n.RefWrite)


def in_order_of_effects(
    shared: Mapping[n.Var, n.Expr], statement: n.Node
) -> tuple[dict[n.Var, n.Expr], n.Node]:
    """The graph bindings to evaluate, in order, and what is then left of the statement."""
    values: dict[n.Var, n.Expr] = {}

    def name_early_effects(node: n.Node) -> n.Node:
        parts = children(node)
        needing = [at for at, part in enumerate(parts) if any(_uses(part, shared))]
        if not needing or isinstance(node, n.Block | n.Function):
            return node
        changed = {}
        for at, part in enumerate(parts[:1] if isinstance(node, n.If | n.Match) else parts):
            changed[part] = operand = name_early_effects(part)
            if at < needing[-1] and isinstance(operand, n.Expr) and _may_touch_refs(operand):
                var = n.Var("effect", span=part.span)
                values[var] = operand
                changed[part] = n.Local(var, span=part.span)
        return map_children(node, lambda part: changed.get(part, part))

    for var, value in shared.items():
        named = name_early_effects(value)
        assert isinstance(named, n.Expr)
        values[var] = named
    statement = name_early_effects(statement)
    return _by_first_need(values, statement), statement


def _by_first_need(values: Mapping[n.Var, n.Expr], statement: n.Node) -> dict[n.Var, n.Expr]:
    """A stack of our own, since a chain of bindings may be longer than Python's."""
    ordered: dict[n.Var, n.Expr] = {}
    stack: list[tuple[n.Var | None, Iterator[n.Var]]] = [(None, _uses(statement, values))]
    while stack:
        var, needs = stack[-1]
        if need := next((each for each in needs if each not in ordered), None):
            stack.append((need, _uses(values[need], values)))
            continue
        stack.pop()
        if var:
            ordered[var] = values[var]
    return ordered


def _uses(root: n.Node, among: Mapping[n.Var, n.Expr]) -> Iterator[n.Var]:
    return (node.var for node in walk(root) if isinstance(node, n.Local) and node.var in among)


def _may_touch_refs(expr: n.Expr) -> bool:
    return any(isinstance(node, _MAY_TOUCH_REFS) for node in walk(expr))

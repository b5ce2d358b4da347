"""Placing graph bindings where Relay evaluates them.

`%0 = e;` only names a shared expression. Wherever the line was written, Relay evaluates it once,
just before its first use in the innermost scope that contains all of its uses. Each binding is
moved to that place, where it behaves like a let. Unused bindings are dropped.
"""

from collections import defaultdict
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias, cast

from kit import limits
from kit.ir import nodes as n
from kit.ir.effect_order import hoist_in_effect_order, uses_of
from kit.ir.span import ProgramError
from kit.ir.traverse import children, rewrite

# A statement's location: a (body, position) pair for each enclosing scope, outermost first.
Place: TypeAlias = tuple[tuple[n.Node, int], ...]


def place_graph_bindings(
    function: n.Function, values: Mapping[n.Var, n.Expr], has_effects: bool
) -> n.Function:
    """Bind each variable of `values`, which is in definition order, inside `function`.

    If `has_effects` is set, the reads and writes of refs within a statement keep their order.
    """
    if not values:
        return function
    values = _defined_before_use(values)
    places = _first_uses(function, values)
    pending: defaultdict[n.Node, defaultdict[int, list[n.Var]]]
    pending = defaultdict(lambda: defaultdict(list))
    for var in values:
        if var in places:
            body, position = places[var][-1]
            pending[body][position].append(var)

    def insert(original: n.Node, node: n.Node) -> n.Node:
        if original not in pending or not isinstance(node, n.Expr):
            return node
        statements: list[n.Node] = []
        parts = children(node) if isinstance(node, n.Block) else [node]
        for position, statement in enumerate(parts):
            shared = {var: rewrite(values[var], insert) for var in pending[original][position]}
            if has_effects and shared:
                shared, statement = hoist_in_effect_order(shared, statement)
            for var, value in shared.items():
                statements.append(n.Binding(var, value, graph=True, span=var.span))
            statements.append(statement)
        bindings = cast(list[n.Binding], statements[:-1])
        return n.block(tuple(bindings), cast(n.Expr, statements[-1]), node.span)

    return rewrite(function, insert)


def _defined_before_use(values: Mapping[n.Var, n.Expr]) -> Mapping[n.Var, n.Expr]:
    needs = {var: list(uses_of(value, values)) for var, value in values.items()}
    position = {var: number for number, var in enumerate(values)}
    if all(position[need] < position[var] for var in values for need in needs[var]):
        return values
    try:
        return {var: values[var] for var in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        var = error.args[1][0]
        raise ProgramError(f"%{var.name} is defined in terms of itself", var.span) from None


def _first_uses(function: n.Function, values: Mapping[n.Var, n.Expr]) -> dict[n.Var, Place]:
    places: dict[n.Var, Place] = {}
    # The nesting depth that each scope's body will have once the bindings are placed.
    depths: dict[n.Node, int] = {}

    def scan(node: n.Node, place: Place, depth: int) -> None:
        if depth > limits.NESTING:
            reason = f"nested more than {limits.NESTING} deep after placing the graph bindings"
            raise ProgramError(reason, node.span)
        match node:
            case n.Local(var) if var in values:
                places[var] = _earliest(places.get(var, place), place)
            case n.Block():
                depths[node] = depth
                for position, statement in enumerate(children(node)):
                    scan(statement, (*place, (node, position)), depth + 1)
            case n.Binding(value=value):
                scan(value, place, depth)
            case n.Function(body=body):
                scan_body(body, place, depth + 1)
            case n.Arm(body=body):
                scan_body(body, place, depth)
            case n.If(condition, then, otherwise):
                scan(condition, place, depth + 1)
                scan_body(then, place, depth + 1)
                scan_body(otherwise, place, depth + 1)
            case _:
                for child in children(node):
                    scan(child, place, depth + 1)

    def scan_body(body: n.Expr, place: Place, depth: int) -> None:
        depths[body] = depth
        scan(body, place if isinstance(body, n.Block) else (*place, (body, 0)), depth)

    scan(function, (), 0)
    for var in reversed(list(values)):
        if place := places.get(var):
            scan(values[var], place, depths[place[-1][0]] + 1)
    return places


def _earliest(one: Place, other: Place) -> Place:
    """Return the first statement that contains either place, in their innermost common scope."""
    common = []
    for (body, position), (other_body, other_position) in zip(one, other, strict=False):
        if body is not other_body:
            break
        common.append((body, min(position, other_position)))
        if position != other_position:
            break
    return tuple(common)

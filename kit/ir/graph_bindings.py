"""Where graph bindings are evaluated.

`%0 = e;` only gives a name to a shared expression. Relay evaluates it once, when the innermost
scope that holds all its uses first needs it, wherever the line was written. So each is moved to
that place, after which it behaves as a let. One that is never used is dropped.
"""

from collections import defaultdict
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias, cast

from kit import limits
from kit.ir import nodes as n
from kit.ir.effect_order import in_order_of_effects
from kit.ir.span import ProgramError
from kit.ir.traverse import children, rewrite, walk

# A statement: for each scope around it, outermost first, its body and a position in that body.
Place: TypeAlias = tuple[tuple[n.Node, int], ...]


def place_graph_bindings(
    function: n.Function, values: Mapping[n.Var, n.Expr], has_effects: bool
) -> n.Function:
    """Bind each variable of `values`, which is in order of definition, inside `function`.

    With `has_effects`, what a statement does to refs must also keep its order.
    """
    if not values:
        return function
    values = _defined_before_use(values)
    places = _first_needs(function, values)
    waiting: defaultdict[n.Node, defaultdict[int, list[n.Var]]]
    waiting = defaultdict(lambda: defaultdict(list))
    for var in values:
        if var in places:
            body, position = places[var][-1]
            waiting[body][position].append(var)

    def insert(original: n.Node, node: n.Node) -> n.Node:
        if original not in waiting or not isinstance(node, n.Expr):
            return node
        statements: list[n.Node] = []
        for position, statement in enumerate(
            children(node) if isinstance(node, n.Block) else [node]
        ):
            shared = {var: rewrite(values[var], insert) for var in waiting[original][position]}
            if has_effects and shared:
                shared, statement = in_order_of_effects(shared, statement)
            for var, value in shared.items():
                statements.append(n.Binding(var, value, graph=True, span=var.span))
            statements.append(statement)
        *bindings, result = statements
        return n.block(
            cast(tuple[n.Binding, ...], tuple(bindings)), cast(n.Expr, result), node.span
        )

    return rewrite(function, insert)


def _defined_before_use(values: Mapping[n.Var, n.Expr]) -> Mapping[n.Var, n.Expr]:
    needs = {
        var: [node.var for node in walk(value) if isinstance(node, n.Local) and node.var in values]
        for var, value in values.items()
    }
    position = {var: number for number, var in enumerate(values)}
    if all(position[need] < position[var] for var in values for need in needs[var]):
        return values
    try:
        return {var: values[var] for var in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        var = error.args[1][0]
        raise ProgramError(f"%{var.name} is defined in terms of itself", var.span) from None


def _first_needs(function: n.Function, values: Mapping[n.Var, n.Expr]) -> dict[n.Var, Place]:
    places: dict[n.Var, Place] = {}
    # How deep in the function each scope's body will stand.
    depths: dict[n.Node, int] = {}

    def scan(node: n.Node, place: Place, depth: int) -> None:
        if depth > limits.NESTING:
            reason = f"nested more than {limits.NESTING} deep, once graph bindings are in place"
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
    """The first statement, of the innermost scope around both, that holds either."""
    common = []
    for (body, position), (other_body, other_position) in zip(one, other, strict=False):
        if body is not other_body:
            break
        common.append((body, min(position, other_position)))
        if position != other_position:
            break
    return tuple(common)

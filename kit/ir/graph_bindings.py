"""Where graph bindings are evaluated.

`%0 = e;` only gives a name to a shared expression. Relay evaluates it once, when the innermost
scope that holds all its uses first needs it, wherever the line was written. So each is moved to
that place, after which it behaves as a let. One that is never used is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from kit.ir import nodes as n
from kit.ir.span import ProgramError
from kit.ir.traverse import children, rewrite, walk

# A statement: for each scope around it, outermost first, its body and a position in that body.
Place: TypeAlias = tuple[tuple[n.Node, int], ...]


def place_graph_bindings(
    function: n.Function, values: Mapping[n.Var, n.Expr], has_effects: bool
) -> n.Function:
    """Bind each variable of `values`, which is in order of definition, inside `function`.

    With `has_effects`, one that is used once is inlined, since moving it in front of its
    statement could carry it past a write to a ref.
    """
    if not values:
        return function
    values = _defined_before_use(values)
    places, uses = _first_needs(function, values)
    inlined = {var for var in places if has_effects and uses[var] == 1}
    waiting: defaultdict[n.Node, defaultdict[int, list[n.Var]]]
    waiting = defaultdict(lambda: defaultdict(list))
    for var in values:
        if var in places and var not in inlined:
            body, position = places[var][-1]
            waiting[body][position].append(var)

    def insert(original: n.Node, node: n.Node) -> n.Node:
        written = node.bindings if isinstance(node, n.Block) else ()
        result = node.result if isinstance(node, n.Block) else node
        if isinstance(node, n.Local) and node.var in inlined:
            result = rewrite(values[node.var], insert)
        if not isinstance(result, n.Expr) or (original not in waiting and result is node):
            return node
        bindings: list[n.Binding] = []
        for position in range(len(written) + 1):
            for var in waiting[original][position]:
                value = rewrite(values[var], insert)
                bindings.append(n.Binding(var, value, graph=True, span=var.span))
            bindings += written[position : position + 1]
        return n.block(tuple(bindings), result, node.span)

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


def _first_needs(
    function: n.Function, values: Mapping[n.Var, n.Expr]
) -> tuple[dict[n.Var, Place], Counter[n.Var]]:
    places: dict[n.Var, Place] = {}
    uses: Counter[n.Var] = Counter()

    def scan(node: n.Node, place: Place) -> None:
        match node:
            case n.Local(var) if var in values:
                places[var] = _earliest(places.get(var, place), place)
                uses[var] += 1
            case n.Block():
                for position, statement in enumerate(children(node)):
                    scan(statement, (*place, (node, position)))
            case n.Function(body=body) | n.Arm(body=body):
                scan_body(body, place)
            case n.If(condition, then, otherwise):
                scan(condition, place)
                scan_body(then, place)
                scan_body(otherwise, place)
            case _:
                for child in children(node):
                    scan(child, place)

    def scan_body(body: n.Expr, place: Place) -> None:
        scan(body, place if isinstance(body, n.Block) else (*place, (body, 0)))

    scan(function, ())
    for var in reversed(list(values)):
        if var in places:
            scan(values[var], places[var])
    return places, uses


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

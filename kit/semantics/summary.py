"""Measures of a program's size."""

from collections.abc import Iterable
from dataclasses import dataclass

from kit.ir import nodes as n
from kit.ir.traverse import children, walk

_WITH_FIELDS = (n.Tuple, n.Construct, n.TuplePattern, n.ConstructorPattern)


@dataclass(frozen=True)
class Summary:
    #: The number of parameters and expressions, not counting blocks, locals and globals.
    nodes: int
    operators: int
    matches: int
    #: How deeply branches, arms and function literals nest. Straight-line code has depth 0.
    depth: int
    #: The most fields in a tuple or constructor, or parameters in a function.
    arity: int

    def __str__(self) -> str:
        counts = [
            (self.nodes, "node", "nodes"),
            (self.operators, "operator", "operators"),
            (self.matches, "match", "matches"),
        ]
        parts = [f"{count:,} {one if count == 1 else many}" for count, one, many in counts]
        return " · ".join([*parts, f"depth {self.depth}", f"arity {self.arity}"])


def summarise(functions: Iterable[n.Function]) -> Summary:
    nodes = operators = matches = depth = arity = 0
    for function in functions:
        depth = max(depth, _depth(function.body))
        for node in walk(function):
            nodes += len(node.params) if isinstance(node, n.Function) else 0
            if isinstance(node, n.Expr) and not isinstance(node, n.Local | n.Global | n.Block):
                nodes += 1
            operators += isinstance(node, n.OpCall)
            matches += isinstance(node, n.Match)
            arity = max(arity, arity_of(node))
    return Summary(nodes, operators, matches, depth, arity)


def arity_of(node: n.Node) -> int:
    if isinstance(node, n.Function):
        return len(node.params)
    return len(node.fields) if isinstance(node, _WITH_FIELDS) else 0


def _depth(node: n.Node) -> int:
    if isinstance(node, n.If):
        return max(_depth(node.condition), 1 + _depth(node.then), 1 + _depth(node.otherwise))
    return isinstance(node, n.Function | n.Arm) + max(map(_depth, children(node)), default=0)

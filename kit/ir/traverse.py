"""Walking and rebuilding trees of nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from kit.ir import nodes as n

N = TypeVar("N", bound=n.Node)

# The fields that hold a node or a tuple of nodes, in source order.
CHILD_FIELDS: dict[type[n.Node], tuple[str, ...]] = {
    n.Arm: ("pattern", "body"),
    n.Binding: ("var", "value"),
    n.Block: ("bindings", "result"),
    n.Call: ("callee", "args"),
    n.Construct: ("fields",),
    n.ConstructorPattern: ("fields",),
    n.Function: ("params", "body"),
    n.If: ("condition", "then", "otherwise"),
    n.Match: ("subject", "arms"),
    n.OpCall: ("args",),
    n.Project: ("operand",),
    n.RefCreate: ("value",),
    n.RefRead: ("ref",),
    n.RefWrite: ("ref", "value"),
    n.Tuple: ("fields",),
    n.TuplePattern: ("fields",),
}


def children(node: n.Node) -> list[n.Node]:
    found: list[n.Node] = []
    for name in CHILD_FIELDS.get(type(node), ()):
        value = getattr(node, name)
        found += value if isinstance(value, tuple) else (value,)
    return found


def walk(root: n.Node) -> Iterator[n.Node]:
    """Yield `root` and its descendants in pre-order, which is source order."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def map_children(node: N, change: Callable[[n.Node], n.Node]) -> N:
    """Apply `change` to each child. Return `node` itself if no child changed."""
    changed = {}
    for name in CHILD_FIELDS.get(type(node), ()):
        value = getattr(node, name)
        new = tuple(map(change, value)) if isinstance(value, tuple) else change(value)
        if new != value:
            changed[name] = new
    return replace(node, **changed) if changed else node  # type: ignore[arg-type]


def rewrite(root: N, change: Callable[[n.Node, n.Node], n.Node]) -> N:
    """Rebuild a tree bottom-up. `change(original, with_new_children)` returns each new node."""
    return cast(N, change(root, map_children(root, lambda child: rewrite(child, change))))


def free_variables(root: n.Node) -> list[n.Var]:
    """Return the variables that `root` uses but does not bind, in order of first use."""
    inside = list(walk(root))
    bound = {node for node in inside if isinstance(node, n.Var)}
    used = dict.fromkeys(node.var for node in inside if isinstance(node, n.Local))
    return [var for var in used if var not in bound]

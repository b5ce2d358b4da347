"""Dropping definitions that depend on the extent `?` and are unreachable from `main`.

TVM prints its prelude with a program, and about 200 tensor-array functions there use `?`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lark import Token, Tree


def drop_unreachable_dynamic(definitions: list[Tree[Any]]) -> list[Tree[Any]]:
    if "@main" not in map(_name, definitions):
        return definitions  # The checker's error for a missing @main lists them all.
    uses: defaultdict[str, set[str]] = defaultdict(set)
    users: defaultdict[str, set[str]] = defaultdict(set)
    for definition in definitions:
        name = _name(definition)
        for constructor in definition.find_data("constructor"):
            uses[_name(constructor)].add(name)
            users[name].add(_name(constructor))
        parts = (part for branch in definition.iter_subtrees() for part in branch.children)
        for part in parts:
            if isinstance(part, Token) and part.type in ("NAME", "GLOBAL", "UNKNOWN"):
                uses[name].add(str(part))
                users[str(part)].add(name)
    dropped = _reachable("?", users) - _reachable("@main", uses)
    return [definition for definition in definitions if _name(definition) not in dropped]


def _name(tree: Tree[Any]) -> str:
    return str(tree.children[0])


def _reachable(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    pending, found = [start], {start}
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found

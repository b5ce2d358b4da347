"""Leaving out definitions that need extents of `?`, where `main` never reaches them.

TVM prints its prelude with a program, and some 200 tensor-array functions there have such extents.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from lark import Token, Tree

_UNKNOWN_EXTENT = "?"


def without_unreached_dynamic(definitions: list[Tree[Any]]) -> list[Tree[Any]]:
    """`definitions` are the parse trees of functions and ADTs."""
    if "@main" not in map(_name, definitions):
        return definitions  # For the checker, which lists them when it asks for a main.
    uses: defaultdict[str, set[str]] = defaultdict(set)
    users: defaultdict[str, set[str]] = defaultdict(set)
    for definition in definitions:
        name = _name(definition)
        for constructor in definition.find_data("constructor"):
            uses[_name(constructor)].add(name)
            users[name].add(_name(constructor))
        parts = (part for branch in definition.iter_subtrees() for part in branch.children)
        for token in filter(_may_name_a_definition, parts):
            uses[name].add(str(token))
            users[str(token)].add(name)
    left_out = _closure([_UNKNOWN_EXTENT], users) - _closure(["@main"], uses)
    return [definition for definition in definitions if _name(definition) not in left_out]


def _name(tree: Tree[Any]) -> str:
    return str(tree.children[0])


def _may_name_a_definition(token: object) -> bool:
    return isinstance(token, Token) and token.type in ("NAME", "GLOBAL", "UNKNOWN")


def _closure(start: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    pending = list(start)
    found = set(pending)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found

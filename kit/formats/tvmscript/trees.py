"""Builds new syntax trees. Reduction candidates share nodes, so a tree is never mutated."""

import ast
import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kit.formats.tvmscript.syntax import A, Syntax, names_in

#: Maps nodes to their replacements. An item of a list may be replaced by any number of items.
Changes: TypeAlias = Mapping[ast.AST, ast.AST | Sequence[ast.AST]]


def changed(node: A, **fields: Any) -> A:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def rebuilt(node: A, changes: Changes) -> A:
    """Replace a node's descendants, top down. Return the same object if nothing changes."""

    def items(old: Any) -> list[Any]:
        if not isinstance(old, ast.AST):
            return [old]
        if old not in changes:
            return [rebuilt(old, changes)]
        new = changes[old]
        nodes = new if isinstance(new, Sequence) else [new]
        return [item for part in nodes for item in items(part)]

    fields = {}
    for name, old in ast.iter_fields(node):
        is_list = isinstance(old, list)
        new = [item for child in old for item in items(child)] if is_list else items(old)[0]
        if new is not old and new != old:
            fields[name] = new
    return changed(node, **fields) if fields else node


def with_members(syntax: Syntax, members: Sequence[ast.stmt]) -> ast.Module:
    module = changed(syntax.module, body=members)
    body = [module if node is syntax.module else node for node in syntax.tree.body]
    return changed(syntax.tree, body=body)


def renaming(root: ast.AST, names: Mapping[str, str]) -> Changes:
    return {old: changed(old, id=names[old.id]) for old in names_in(root) if old.id in names}


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body

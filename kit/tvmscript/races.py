"""Loops whose iterations are declared independent, but may not be."""

import ast
from collections import defaultdict

from kit.tvmscript.syntax import dotted, parse

_UNORDERED = ("T.vectorized", "T.parallel")


def racing_buffer(source: str) -> str | None:
    """One that such a loop writes at one index and reads at another, if there is any."""
    for loop in ast.walk(parse(source)):
        if not (isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call)):
            continue
        if dotted(loop.iter.func) in _UNORDERED:
            read, written = (_indices(loop, use) for use in (ast.Load, ast.Store))
            for name, places in written.items():
                if read[name] - places:
                    return name
    return None


def _indices(loop: ast.For, use: type[ast.expr_context]) -> defaultdict[str, set[str]]:
    """By buffer, in assignments: `T.reads` and its kin name regions, and access nothing."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for statement in ast.walk(loop):
        if isinstance(statement, ast.Assign | ast.AugAssign):
            for node in ast.walk(statement):
                if isinstance(node, ast.Subscript) and isinstance(node.ctx, use):
                    found[dotted(node.value)].add(ast.unparse(node.slice))
    return found

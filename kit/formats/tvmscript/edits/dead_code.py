"""Removes dead code from an edited module, and repairs the outputs of its dataflow blocks."""

import ast
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from kit.formats.tvmscript.bindings import bound_by, is_output, mentioned, outputs_of, statements_in
from kit.formats.tvmscript.trees import changed

#: The names of a global function and of one of its variables ("" for the function itself).
Name: TypeAlias = tuple[str, str]


def unused(functions: Sequence[ast.FunctionDef], relax: Collection[str], entry: str) -> list[Name]:
    called = {name for f in functions for name in mentioned(*f.body) - {f.name}}
    found = [(f.name, "") for f in functions if f.name not in (entry, *called)]
    for function in (f for f in functions if f.name in relax):
        names = [name for node in statements_in(function.body) for name in bound_by(node)]
        names += (param.arg for param in function.args.args if function.name == entry)
        read = mentioned(function)
        found += ((function.name, name) for name in dict.fromkeys(names) if name not in read)
    return found


def pruned(function: ast.FunctionDef, keep: Collection[Name], is_entry: bool) -> ast.FunctionDef:
    kept = {name for owner, name in keep if owner == function.name}
    # A symbolic extent is declared in the body, though it may be used only in the signature.
    extents = mentioned(function.args, *filter(None, [function.returns]))
    body, live = _pruned(function.body, extents, kept)
    if is_entry:
        args = [param for param in function.args.args if param.arg in live or param.arg in kept]
        function = changed(function, args=changed(function.args, args=args))
    return changed(function, body=body)


def reached(functions: Sequence[ast.FunctionDef], roots: Iterable[str]) -> set[str]:
    by_name = {function.name: function for function in functions}
    names = list(roots)
    for name in names:
        names += sorted(mentioned(*by_name[name].body).intersection(by_name).difference(names))
    return set(names)


def _pruned(
    body: Sequence[ast.stmt], needed: set[str], keep: set[str]
) -> tuple[list[ast.stmt], set[str]]:
    """Return the live statements, and the names that are live before them."""
    kept: list[ast.stmt] = []
    live = set(needed)
    for statement in reversed(body):
        names = set(bound_by(statement))
        if is_output(statement) or (names and not names & (live | keep)):
            continue
        match statement:
            case ast.With():
                inner, before = _pruned(statement.body, live, keep)
                outputs = _outputs(inner, live | mentioned(*outputs_of(statement.body)))
                kept += [changed(statement, body=inner + outputs)] if inner else []
                live = before
            case ast.If(test, then, otherwise):
                then, then_live = _pruned(then, names, keep)
                otherwise, else_live = _pruned(otherwise, names, keep)
                kept.append(changed(statement, body=then, orelse=otherwise))
                live = live - names | then_live | else_live | mentioned(test)
            case ast.FunctionDef():
                kept.append(changed(statement, body=_pruned(statement.body, set(), keep)[0]))
                live |= mentioned(kept[-1])
            case _:
                kept.append(statement)
                live = live - names | mentioned(statement)
    return kept[::-1], live


def _outputs(body: Sequence[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    names = dict.fromkeys(name for node in body for name in bound_by(node) if name in wanted)
    return ast.parse(f"R.output({', '.join(names)})").body if names else []

"""Taking out of an edited module what it no longer uses, and mending its dataflow blocks."""

import ast
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias, cast

from kit.formats.tvmscript.trees import bound_by, changed, is_output, mentioned, statements_in

#: A global function's name, and that of one of its variables, or "" for the function itself.
Name: TypeAlias = tuple[str, str]


def unused(functions: Sequence[ast.FunctionDef], relax: Collection[str], entry: str) -> list[Name]:
    called = {name for each in functions for name in mentioned(*each.body) - {each.name}}
    found = [(each.name, "") for each in functions if each.name not in (entry, *called)]
    for function in (each for each in functions if each.name in relax):
        names = [name for each in statements_in(function.body) for name in bound_by(each)]
        names += (each.arg for each in function.args.args if function.name == entry)
        read = mentioned(function)
        found += ((function.name, name) for name in dict.fromkeys(names) if name not in read)
    return found


def swept(function: ast.FunctionDef, spared: Collection[Name], is_entry: bool) -> ast.FunctionDef:
    kept = {name for owner, name in spared if owner == function.name}
    # A symbolic extent is declared in the body, though it may be used only in the signature.
    extents = mentioned(function.args, *filter(None, [function.returns]))
    body, live = _swept(function.body, extents, kept)
    if is_entry:
        args = [each for each in function.args.args if each.arg in live or each.arg in kept]
        function = changed(function, args=changed(function.args, args=args))
    return changed(function, body=body)


def reached(functions: Sequence[ast.FunctionDef], roots: Iterable[str]) -> set[str]:
    by_name = {each.name: each for each in functions}
    names = list(roots)
    for name in names:
        names += sorted(mentioned(*by_name[name].body).intersection(by_name).difference(names))
    return set(names)


def _swept(
    body: Sequence[ast.stmt], needed: set[str], spared: set[str]
) -> tuple[list[ast.stmt], set[str]]:
    """The statements that stay, and the names that are needed before them."""
    kept: list[ast.stmt] = []
    live = set(needed)
    for statement in reversed(body):
        names = set(bound_by(statement))
        if is_output(statement) or (names and not names & (live | spared)):
            continue
        match statement:
            case ast.With():
                inner, before = _swept(statement.body, live, spared)
                outputs = _outputs(inner, live | _listed_outputs(statement))
                kept += [changed(statement, body=inner + outputs)] if inner else []
                live = before
            case ast.If(test, then, otherwise):
                (then, one), (otherwise, other) = (
                    _swept(x, names, spared) for x in (then, otherwise)
                )
                kept.append(changed(statement, body=then, orelse=otherwise))
                live = live - names | one | other | mentioned(test)
            case ast.FunctionDef():
                kept.append(changed(statement, body=_swept(statement.body, set(), spared)[0]))
                live |= mentioned(kept[-1])
            case _:
                kept.append(statement)
                live = live - names | mentioned(statement)
    return kept[::-1], live


def _listed_outputs(block: ast.With) -> set[str]:
    return mentioned(*(cast(ast.Expr, each).value for each in block.body if is_output(each)))


def _outputs(body: Sequence[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    names = dict.fromkeys(name for each in body for name in bound_by(each) if name in wanted)
    return ast.parse(f"R.output({', '.join(names)})").body if names else []

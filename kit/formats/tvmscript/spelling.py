"""Finds misspelt TVMScript names, without importing TVM."""

import ast
import difflib

from kit.errors import Misspelt
from kit.formats.common.python import bound_names, dotted
from kit.formats.tvmscript import allow_list
from kit.formats.tvmscript.syntax import nodes_in
from kit.upstream.script_names import NAMESPACES, script_names

_LIKENESS = 0.75
_LONGEST_NAME = 100


def check_spelling(tree: ast.Module, name: str) -> None:
    """Raise `Misspelt` if the first name that no release has is close to one that exists.

    A name that resembles no other is left alone, since it may come from a fork of TVM.
    """
    known, variables = script_names() | allow_list.CALLS, bound_names(tree)
    for node in sorted(nodes_in(ast.Attribute, tree), key=lambda node: node.lineno):
        path, namespace = dotted(node), dotted(node.value)
        is_listed = namespace in NAMESPACES and path.partition(".")[0] not in variables
        is_real = path in known or allow_list.SCALAR_TYPE.fullmatch(path)
        if not is_listed or is_real:
            continue
        if meant := _closest(namespace, node.attr[:_LONGEST_NAME], known):
            problem = f"TVMScript has no {path}; did you mean {meant}?"
            raise Misspelt(f"{name}:{node.lineno}: {problem}", node.lineno)
        return


def _closest(namespace: str, written: str, known: frozenset[str]) -> str | None:
    def rank(path: str) -> tuple[float, bool, str]:
        owner, _, member = path.rpartition(".")
        if owner != namespace:  # A name may be right but for its namespace, as in `R.relu`.
            likeness = float(member == written and owner.startswith(f"{namespace}."))
        else:
            pair = written.casefold(), member.casefold()
            is_shuffled = sorted(pair[0]) == sorted(pair[1])
            likeness = max(difflib.SequenceMatcher(None, *pair).ratio(), _LIKENESS * is_shuffled)
        return likeness, path in allow_list.CALLS, path

    likeness, _, path = max(map(rank, known))
    return path if likeness >= _LIKENESS and not written.startswith("_") else None

"""Parsing text into a Lark tree, with readable syntax errors."""

import re
from collections.abc import Iterable
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from kit import limits
from kit.ir.span import ProgramError, Source, Span

#: An unclosed comment matches to the end of the text, which keeps the search linear.
COMMENT = re.compile(r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")

_TERMINAL_NAMES = {
    "$END": "the end of the file",
    "_VERSION": "the version line",
    "FIELD": "a tuple index",
    "GLOBAL": "a global name (@f)",
    "GRAPH": "a graph variable (%0)",
    "LOCAL": "a variable (%x)",
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
}
# These tokens can follow any expression, so listing them would hide the one that is missing.
_CONTINUATIONS = {"EQ", "NE", "LT", "LE", "GT", "GE", "PLUS", "MINUS", "TIMES", "OVER"}
_IMPORTED_NAME = re.compile(r"%[A-Za-z_]\w*(?:[./:-]\w+)+")
_IMPORTED_BINDER = re.compile(f"{_IMPORTED_NAME.pattern}(?=: )")


@cache
def _grammar() -> Lark:
    return Lark.open_from_package(
        "kit.ir", "relay.lark", parser="lalr", propagate_positions=True, maybe_placeholders=True
    )


def parse_tree(source: Source, end: int) -> Tree[Token]:
    text = source.text[:end]
    if len(text) > limits.CODE_CHARACTERS and len(COMMENT.sub("", text)) > limits.CODE_CHARACTERS:
        reason = f"the program has more than {limits.CODE_CHARACTERS:,} characters of code"
        raise ProgramError(reason, Span(source, 0, 1))
    text = _sanitise_names(text)
    try:
        return _grammar().parse(text)
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise ProgramError(f"unexpected character {text[at]!r}", Span(source, at, at + 1)) from None
    except UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            at = len(text.rstrip())
            found, span = "the file ends too early", Span(source, at, at + 1)
        else:
            found = f"unexpected {token.value[:40]!r}"
            span = Span(source, token.start_pos or 0, token.end_pos or 0)
        reason = f"{found}; expected {_describe(error.accepts or error.expected)}"
        raise ProgramError(reason, span) from None


def _sanitise_names(text: str) -> str:
    """Rewrite imported names such as `%input.1` as identifiers, without moving any offset."""
    renamed = {name: re.sub(r"[./:-]", "_", name) for name in _IMPORTED_BINDER.findall(text)}
    return _IMPORTED_NAME.sub(lambda name: renamed.get(name[0], name[0]), text)


def _describe(terminals: Iterable[str]) -> str:
    wanted = set(terminals)
    if {"IF", "NUMBER"} <= wanted:
        return "'def', 'type' or an expression" if "DEF" in wanted else "an expression"
    if "TENSOR" in wanted:
        return "a type"
    if "FIELD" in wanted:
        wanted -= {*_CONTINUATIONS, "FIELD", "LPAR"}
    names = (
        _TERMINAL_NAMES.get(name) or repr(_grammar().get_terminal(name).pattern.value)
        for name in wanted
    )
    return " or ".join(sorted(names))

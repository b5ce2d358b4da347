"""From text to a parse tree, with syntax errors in plain words."""

import re
from collections.abc import Iterable
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from kit import limits
from kit.ir.span import ProgramError, Source, Span

#: One that is never closed runs to the end, so that a search for them stays linear.
COMMENT = re.compile(r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")

_TERMINAL_NAMES = {
    "$END": "the end of the file",
    "_VERSION": "the version line",
    "FIELD": "a field number",
    "GLOBAL": "an @name",
    "GRAPH": "a %number",
    "LOCAL": "a %name",
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a string",
}
# Any expression may go on with one of these, so naming them would hide what is missing.
_CONTINUATIONS = {"EQ", "NE", "LT", "LE", "GT", "GE", "PLUS", "MINUS", "TIMES", "OVER"}
_ODD_BINDER = re.compile(r"%[A-Za-z_]\w*(?:[./:-]\w+)+(?=: )")
_LOCAL_AND_TAIL = re.compile(r"%[A-Za-z_]\w*(?:[./:-]\w+)+")


@cache
def _grammar() -> Lark:
    return Lark.open_from_package(
        "kit.ir", "relay.lark", parser="lalr", propagate_positions=True, maybe_placeholders=True
    )


def parse_tree(source: Source, end: int) -> Tree[Token]:
    """The parse tree of `source.text[:end]`."""
    text = source.text[:end]
    if len(text) > limits.CODE_CHARACTERS and len(COMMENT.sub("", text)) > limits.CODE_CHARACTERS:
        reason = f"the program has more than {limits.CODE_CHARACTERS:,} characters of code"
        raise ProgramError(reason, Span(source, 0, 1))
    text = _plain_names(text)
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


def _plain_names(text: str) -> str:
    """Respell names from imported models, such as `%input.1`, keeping every offset."""
    odd = set(_ODD_BINDER.findall(text))
    return _LOCAL_AND_TAIL.sub(
        lambda name: re.sub(r"[./:-]", "_", name[0]) if name[0] in odd else name[0], text
    )


def _describe(terminals: Iterable[str]) -> str:
    wanted = set(terminals)
    if {"IF", "NUMBER"} <= wanted:
        return "'def', 'type' or an expression" if "DEF" in wanted else "an expression"
    if "TENSOR" in wanted:
        return "a type"
    if "FIELD" in wanted:
        wanted -= {*_CONTINUATIONS, "FIELD", "LPAR"}
    return " or ".join(
        sorted(
            _TERMINAL_NAMES.get(name) or repr(_grammar().get_terminal(name).pattern.value)
            for name in wanted
        )
    )

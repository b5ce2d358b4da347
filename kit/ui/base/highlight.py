"""Syntax highlighting, as runs of plain text that `code` in `views/dom.js` colours."""

from functools import cache, lru_cache
from itertools import groupby
from typing import Any, ClassVar

from pygments.lexer import Lexer, RegexLexer, inherit, words
from pygments.lexers import get_lexer_by_name
from pygments.lexers.python import PythonLexer
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    Operator,
    String,
    Text,
    _TokenType,
    is_token_subtype,
)

#: A style's name, which is empty for plain text, and the text that has it.
Run = tuple[str, str]

RELAY, PYTHON = "relay", "python"
_RELAY_KEYWORDS = "def fn let if else match type extern ref ref_read ref_write meta True False"
#: The rest of a longer text stays plain, since its elements would stall the browser.
_COLOURED_CHARACTERS = 300_000
#: The first entry that contains a token decides its style. `panel.css` colours each style.
_STYLES = (
    (Comment.Preproc, "meta"),
    (Comment, "comment"),
    (String, "string"),
    (Number, "number"),
    (Keyword.Type, "type"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Decorator, "meta"),
    (Name.Function, "function"),
    (Name.Class, "type"),
    (Name.Variable.Global, "function"),
    (Name.Variable, "variable"),
    (Name.Label, "function"),
)


class RelayLexer(RegexLexer):
    """The editor runs these rules in the browser too, so they must stay in one state."""

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"\s+", Text),
            (r"//.*|/\*[\s\S]*?(?:\*/|\Z)", Comment),
            (r"#\[.*", Comment.Preproc),
            (r'"(?:\\.|[^"\\\n])*"?', String),
            (r"%\w+", Name.Variable),
            (r"@\w+", Name.Function),
            (words(_RELAY_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (r"(?:u?int|b?float)\d+\b|bool\b|[A-Z]\w*", Keyword.Type),
            (r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?\w*", Number),
            (r"[a-z_][\w.]*|.", Text),
        ]
    }


class TvmScriptLexer(PythonLexer):
    """Python, in which TVMScript's types and operators stand out."""

    tokens: ClassVar[dict[str, list[Any]]] = {
        "name": [
            (r"(?<![\w.])[RTI]\.[A-Z]\w*", Keyword.Type),
            (r"(?<![\w.])[RTI](?:\.\w+)+", Name.Function),
            inherit,
        ]
    }


def highlight(text: str, language: str) -> list[Run]:
    """Split `text` into runs that join to exactly it. `language` is "relay" or a Pygments alias."""
    tokens = _lexer(language).get_tokens_unprocessed(text[:_COLOURED_CHARACTERS])
    styled = groupby(tokens, lambda token: _style(token[1]))
    runs = [(style, "".join(piece for _, _, piece in run)) for style, run in styled]
    return [*runs, ("", rest)] if (rest := text[_COLOURED_CHARACTERS:]) else runs


@lru_cache(maxsize=20_000)
def highlight_line(line: str, language: str) -> list[Run]:
    """Highlight a line on its own. Passes leave most lines unchanged, so the result is cached."""
    # Some lexers recognise a comment only by the newline that ends it.
    *runs, (style, last) = highlight(line + "\n", language)
    return [*runs, (style, last[:-1])] if last[:-1] else runs


def portable_relay_rules() -> list[tuple[str, str]]:
    """Return Relay's patterns and styles in JavaScript's syntax, so typing waits for no kernel."""
    return [
        ((rule if isinstance(rule, str) else rule.get()).replace(r"\Z", "$"), _style(token))
        for rule, token in RelayLexer.tokens["root"]
    ]


@cache
def _lexer(language: str) -> Lexer:
    own = {RELAY: RelayLexer, PYTHON: TvmScriptLexer}.get(language)
    return own() if own else get_lexer_by_name(language)


@cache
def _style(token: _TokenType) -> str:
    return next((style for family, style in _STYLES if is_token_subtype(token, family)), "")

"""Passes as users specify them: `FoldConstant`, `FuseOps(fuse_opt_level=2)`, `tir.Simplify`."""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kit.errors import InputError
from kit.upstream.passes import TIR_NAMESPACES

_NAME = re.compile(rf"(?:(?:{'|'.join(TIR_NAMESPACES)})\.)?\w+", re.ASCII)


def split_specs(text: str) -> Iterator[str]:
    """Split a list of passes at the commas and spaces that are outside parentheses."""
    depth, start = 0, 0
    for position, character in enumerate(f"{text} "):
        depth += (character == "(") - (character == ")")
        if position == len(text) or (depth <= 0 and (character == "," or character.isspace())):
            if spec := text[start:position]:
                yield spec
            start = position + 1


def checked_spec(text: str) -> str:
    """Validate a spec and rebuild it from its values, so that only literals can reach a script."""
    name = name_of(text := text.strip())
    if not _NAME.fullmatch(name):
        raise InputError(f"{text!r} is not the name of a pass.")
    if name == text:
        return name
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        call = ast.parse(f"f{text[len(name) :]}", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            keywords = {item.arg or "": ast.literal_eval(item.value) for item in call.keywords}
            if spec := spec_of(name, list(map(ast.literal_eval, call.args)), keywords):
                return spec
    raise InputError(f"The arguments in {text!r} must be literals, like FuseOps(fuse_opt_level=2).")


def spec_of(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str | None:
    """Format a spec. Return None if an argument cannot be written as a literal."""
    if not (all(map(str.isidentifier, keywords)) and _is_literal([*arguments, *keywords.values()])):
        return None
    written = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items())]
    return f"{name}({', '.join(written)})" if written else name


def name_of(spec: str) -> str:
    return spec.partition("(")[0]


def is_tir_pass(spec: str) -> bool:
    return "." in name_of(spec)


def pass_code(spec: str, language: str) -> str:
    """Return Python code that creates the pass. For a TIR pass, the script defines `tir_pass`."""
    name = name_of(spec)
    arguments = spec[len(name) :] or "()"
    if is_tir_pass(spec):
        return f'tir_pass("{name.partition(".")[2]}"){arguments}'
    return f"{language}.transform.{name}{arguments}"


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return _is_literal([*value, *value.values()])
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)

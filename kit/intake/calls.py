"""Matches the arguments of a script's call to the inputs of a program."""

from collections.abc import Mapping, Sequence
from typing import Any

from kit.errors import InputError
from kit.formats.subject import Subject
from kit.ir.names import identifier
from kit.semantics.inputs import Inputs


def by_name(program: Subject, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Inputs:
    """Name the arguments, unchecked. Positional ones take the names that `keywords` omits."""
    named = {identifier(name): value for name, value in keywords.items()}
    rest = [name for name in program.input_types if name not in named]
    if len(arguments) > len(rest):
        raise InputError(f"the program takes only {len(program.input_types)} inputs")
    given = named | dict(zip(rest, arguments, strict=False))
    return {name: given[name] for name in program.input_types if name in given}


def fitted(
    program: Subject, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Inputs | None:
    """Return the arguments as checked inputs, or None if they do not fit the program."""
    try:
        return next(iter(program.inputs([by_name(program, arguments, keywords)])), None)
    except InputError:
        return None

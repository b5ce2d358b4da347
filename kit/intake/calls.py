"""From the arguments of a script's call to the inputs of a program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kit.errors import InputError
from kit.given import GivenModule
from kit.ir.names import identifier
from kit.semantics.inputs import Inputs
from kit.subject import Subject


def entered_at(program: Subject, function: str | None) -> Subject | None:
    """The program with that function as its entry. None stands for a library's only function."""
    if not isinstance(program, GivenModule):
        return program if function in (None, "main") else None
    names = [*program.syntax.functions, *program.syntax.kernels]
    # A library gives a lone function one of these names, whatever it had.
    is_alias = function in ("main", "default_function", "__tvm_main__") and len(names) == 1
    if function in (None, program.entry) or is_alias:
        return program
    if function not in names:
        return None
    return replace(program, entry=function, input_sets=(), _readings={})


def is_kernel(program: Subject) -> bool:
    """A kernel gives its results in the buffers that it writes."""
    return isinstance(program, GivenModule) and program.entry in program.syntax.kernels


def by_name(program: Subject, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Inputs:
    """Unchecked. `arguments` are flat, and take the names that `keywords` leave."""
    named = {identifier(name): value for name, value in keywords.items()}
    rest = [name for name in program.input_types if name not in named]
    if len(arguments) > len(rest):
        raise InputError(f"it takes {len(program.input_types)} inputs")
    given = named | dict(zip(rest, arguments, strict=False))
    return {name: given[name] for name in program.input_types if name in given}


def fitted(
    program: Subject, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Inputs | None:
    """None if the program does not take them."""
    try:
        return next(iter(program.inputs([by_name(program, arguments, keywords)])), None)
    except InputError:
        return None

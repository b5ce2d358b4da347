"""Checks a call's arguments against the type annotations of its translation rule."""

import inspect
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import UnionType
from typing import Any, get_args, get_origin

from kit.formats.tvmscript.translation.operators.rule import Rule
from kit.formats.tvmscript.translation.terms import Untranslatable


def check_arguments(rule: Rule, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    signature = _signature(rule)
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as mismatch:
        raise Untranslatable(str(mismatch)) from None
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        values = value if parameter.kind is parameter.VAR_POSITIONAL else [value]
        if not all(_conforms(item, parameter.annotation) for item in values):
            raise Untranslatable(f"the argument {name} has an unexpected type")


@lru_cache(maxsize=1024)
def _signature(rule: Rule) -> inspect.Signature:
    return inspect.signature(rule, eval_str=True)


def _conforms(value: Any, annotation: Any) -> bool:
    if annotation in (Any, inspect.Parameter.empty):
        return True
    if isinstance(annotation, UnionType):
        return any(_conforms(value, option) for option in get_args(annotation))
    if get_origin(annotation) is Sequence:
        (item_type,) = get_args(annotation)
        return isinstance(value, tuple) and all(_conforms(item, item_type) for item in value)
    return isinstance(value, {float: int | float, bool: int}.get(annotation, annotation))

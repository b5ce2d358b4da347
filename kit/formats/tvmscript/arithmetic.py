"""Python's operators in TVMScript, for both the translator and the kernel evaluator."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from kit.formats.common.python import OPERATOR_NAMES

_LIMITED: dict[str, Callable[..., Any]] = {
    "pow": lambda a, b: a ** min(b, 65) if isinstance(a, int) else a**b,
    "lshift": lambda a, b: a << min(b, 65),
}
#: For each Python operator: the kit's operator, and the function that applies to plain numbers.
SIGNS = {
    sign: (name, _LIMITED.get(in_python) or getattr(operator, in_python, None))
    for sign, (in_python, name) in OPERATOR_NAMES.items()
    if name
}


def fold(function: Callable[..., Any], operands: Sequence[Any], error: type[Exception]) -> Any:
    """Apply a function to Python values. Limit the result, so that no text builds a huge number."""
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError) as reason:
        raise error(str(reason)) from None
    if isinstance(result, int) and abs(result) > 2**64:
        raise error("an integer does not fit in 64 bits")
    return result

"""Python's operators in TVMScript, for both the translator and the kernel evaluator."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

#: For each Python operator: the kit's operator, and the function that applies to plain numbers.
SIGNS: dict[type[ast.AST], tuple[str, Callable[..., Any] | None]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("floor_mod", operator.mod),
    ast.Pow: ("power", lambda a, b: a ** min(b, 65) if isinstance(a, int) else a**b),
    ast.LShift: ("left_shift", lambda a, b: a << min(b, 65)),
    ast.RShift: ("right_shift", operator.rshift),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.And: ("logical_and", None),
    ast.Or: ("logical_or", None),
    ast.USub: ("negative", operator.neg),
    ast.Invert: ("bitwise_not", operator.invert),
    ast.Not: ("logical_not", operator.not_),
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

"""The numbers of TVMScript that are no tensors: extents, attributes and `R.prim_value`s."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from kit.formats.common.python import dotted, expression_in
from kit.formats.tvmscript.translation.terms import Untranslatable
from kit.ir.types import DTYPES, FLOATS

#: Kept small, so that no text can make the reader work out a huge number.
_LARGEST = 2**64

ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class _Whole(int):
    dtype: str


class _Real(float):
    dtype: str


def _conversion(dtype: str) -> Callable[[Any], Any]:
    def convert(number: Any) -> Any:
        if dtype in ("bool", "int64"):
            return bool(number) if dtype == "bool" else int(number)
        typed = _Real(number) if dtype in FLOATS else _Whole(number)
        typed.dtype = dtype
        return typed

    return convert


def dtype_of(number: float) -> str:
    """As `T.float32(1)` states it, or as `R.prim_value` takes a plain number."""
    plain = {bool: "bool", int: "int64", float: "float64"}
    return number.dtype if isinstance(number, _Whole | _Real) else plain[type(number)]


def not_finite(value: Any) -> Any:
    """The number that "nan" or "-inf" spells. Anything else stays as it is."""
    spelled = isinstance(value, str) and value.lower().lstrip("+-") in ("nan", "inf", "infinity")
    return float(value) if spelled and len(value) - len(value.lstrip("+-")) < 2 else value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"T.{dtype}": _conversion(dtype) for dtype in DTYPES},
    "float": float,
    "int": int,
    "T.min": min,
    "T.max": max,
    "T.floordiv": operator.floordiv,
    "T.floormod": operator.mod,
    "T.ceildiv": lambda a, b: -(-a // b),
    "T.if_then_else": lambda condition, a, b: a if condition else b,
    "T.Select": lambda condition, a, b: a if condition else b,
    "R.prim_value": lambda value: value,
}


def calculated(function: Callable[..., Any], *numbers: Any) -> Any:
    if not all(isinstance(each, int | float) for each in numbers):
        raise Untranslatable("arithmetic on something other than numbers")
    try:
        result = function(*numbers)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Untranslatable(str(error)) from None
    if isinstance(result, int) and abs(result) > _LARGEST:
        raise Untranslatable("a number beyond 64 bits")
    return result


def extent(node: ast.expr, known: Mapping[str, Any]) -> int:
    """In a signature, one that is symbolic is written in a string."""
    match unquoted(node):
        case ast.Constant(value=int() as number):
            return int(number)
        case ast.Name(id=name) if isinstance(known.get(name), int):
            return int(known[name])
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in ARITHMETIC
        ):
            return int(
                calculated(ARITHMETIC[type(sign)], extent(left, known), extent(right, known))
            )
        case ast.UnaryOp(ast.USub(), operand):
            return -extent(operand, known)
        case ast.Call(func, args) if args and dotted(func) in FUNCTIONS:
            return int(calculated(FUNCTIONS[dotted(func)], *(extent(a, known) for a in args)))
    raise Untranslatable(f"the extent {ast.unparse(node)}")


def unquoted(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return expression_in(node.value) or node
    return node

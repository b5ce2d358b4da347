"""Evaluates TVMScript's scalars: extents, attributes and the operands of `R.prim_value`."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from kit.formats.common.python import dotted
from kit.formats.tvmscript.arithmetic import SIGNS, fold
from kit.formats.tvmscript.syntax import unquoted
from kit.formats.tvmscript.translation.terms import Untranslatable
from kit.ir.types import DTYPES, FLOATS

COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_ON_NUMBERS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.USub, ast.Eq, ast.NotEq)
ARITHMETIC: dict[type[ast.AST], Any] = {ast.UAdd: operator.pos}
ARITHMETIC |= {sign: SIGNS[sign][1] for sign in (*_ON_NUMBERS, *COMPARISONS)}


class _TypedInt(int):
    dtype: str


class _TypedFloat(float):
    dtype: str


def _conversion(dtype: str) -> Callable[[Any], Any]:
    def convert(number: Any) -> Any:
        if dtype in ("bool", "int64"):
            return bool(number) if dtype == "bool" else int(number)
        typed = _TypedFloat(number) if dtype in FLOATS else _TypedInt(number)
        typed.dtype = dtype
        return typed

    return convert


def dtype_of(number: float) -> str:
    """Return the dtype that a call such as `T.float32(1)` states, or `R.prim_value`'s default."""
    plain = {bool: "bool", int: "int64", float: "float64"}
    return number.dtype if isinstance(number, _TypedInt | _TypedFloat) else plain[type(number)]


def not_finite(value: Any) -> Any:
    """Convert a string such as "nan" or "-inf" to a float. Return any other value unchanged."""
    is_special = isinstance(value, str) and value.lower().lstrip("+-") in ("nan", "inf", "infinity")
    return float(value) if is_special and len(value) - len(value.lstrip("+-")) < 2 else value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"T.{dtype}": _conversion(dtype) for dtype in DTYPES},
    "float": float,
    "int": int,
    "T.min": min,
    "T.max": max,
    "T.floordiv": operator.floordiv,
    "T.floormod": operator.mod,
    "T.ceildiv": lambda a, b: -(-a // b),
    **dict.fromkeys(("T.if_then_else", "T.Select"), lambda test, a, b: a if test else b),
    "R.prim_value": lambda value: value,
}


def calculated(function: Callable[..., Any], *numbers: Any) -> Any:
    if not all(isinstance(number, int | float) for number in numbers):
        raise Untranslatable("scalar arithmetic has an operand that is not a number")
    return fold(function, numbers, Untranslatable)


def extent(node: ast.expr, known: Mapping[str, Any]) -> int:
    """Evaluate an extent, which may be quoted, as symbolic extents in signatures are."""
    match unquoted(node):
        case ast.Constant(value=int() as number):
            return int(number)
        case ast.Name(id=name) if isinstance(known.get(name), int):
            return int(known[name])
        case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in ARITHMETIC:
            return int(calculated(ARITHMETIC[type(sign)], extent(a, known), extent(b, known)))
        case ast.UnaryOp(ast.USub(), operand):
            return -extent(operand, known)
        case ast.Call(func, args) if args and dotted(func) in FUNCTIONS:
            return int(calculated(FUNCTIONS[dotted(func)], *(extent(a, known) for a in args)))
    raise Untranslatable(f"the kit cannot evaluate the extent {ast.unparse(node)}")

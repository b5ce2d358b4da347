"""Parsing and formatting the literals of Relay's text format."""

import math
import re
import sys

import numpy as np

from kit.ir.nodes import AttrValue, Constant
from kit.ir.span import ProgramError, Span
from kit.ir.types import DTYPES, FLOATS

_NUMBER = re.compile(r"(?P<digits>-?(?:inf|nan|[\d.eE+-]+))(?P<kind>[fiu]?)(?P<bits>\d*)")
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_SUFFIXES = {
    "int16": "i16",
    "int32": "",
    "int64": "i64",
    "float16": "f16",
    "float32": "f",
    "float64": "f64",
}
# TVM rejects the shortest decimal form of the largest float32, which is slightly out of range.
_FLOAT32_LIMIT = 3.4e38
_MAX_INTEGER_DIGITS = 20


def parse_number(text: str, span: Span) -> tuple[int | float, str]:
    """Return the value and dtype of a literal such as `-3`, `2i64` or `1e-5f`."""
    parts = _NUMBER.fullmatch(text)
    assert parts, "the grammar admits only numbers here"
    digits = parts["digits"]
    is_integer = digits.lstrip("-").isdigit()
    dtype = _KINDS[parts["kind"] or ("i" if is_integer else "f")] + (parts["bits"] or "32")
    if dtype not in DTYPES:
        raise ProgramError(f"the suffix of this number names an unknown dtype, {dtype}", span)
    if dtype in FLOATS:
        if math.isinf(float(digits)) and "inf" not in digits:
            raise ProgramError(f"this number does not fit in {dtype}", span)
        return float(digits), dtype
    if not is_integer or len(digits) > _MAX_INTEGER_DIGITS:
        raise ProgramError(f"this number is not a valid {dtype}", span)
    return int(digits), dtype


def parse_constant(text: str, span: Span) -> Constant:
    value, dtype = parse_number(text, span)
    try:
        with np.errstate(over="raise"):
            return Constant.of(value, dtype, span)
    except (OverflowError, FloatingPointError):
        raise ProgramError(f"{text} does not fit in {dtype}", span) from None


def format_constant(constant: Constant) -> str | None:
    """Return a literal that TVM's parser reads back exactly, or None if there is none."""
    dtype = constant.type.dtype
    if constant.type.shape:
        return None
    scalar = constant.array[()]
    if dtype == "bool":
        return str(bool(scalar))
    if dtype not in _SUFFIXES:
        return None
    if dtype not in FLOATS:
        return None if scalar == np.iinfo(np.int64).min else f"{scalar}{_SUFFIXES[dtype]}"
    value = float(scalar)
    if not math.isfinite(value) or 0 < abs(value) < sys.float_info.min:
        return None
    if dtype == "float32" and abs(value) > _FLOAT32_LIMIT:
        return None
    shortest = float(str(scalar))
    # Parsers round twice, through float64, which can move the shortest form by one ULP.
    exact = shortest if scalar.dtype.type(shortest) == scalar else value
    return _format_float(exact) + _SUFFIXES[dtype]


def format_attribute(value: AttrValue) -> str:
    """Format any attribute but a tensor, which the printer puts in the metadata section."""
    match value:
        case str():
            return f'"{value}"'
        case float():
            wide = math.isfinite(value) and abs(value) > _FLOAT32_LIMIT
            return _format_float(value) + ("f64" if wide else "f")
        case tuple():
            return f"[{', '.join(map(format_attribute, value))}]"
        case int() if not -(2**31) <= value < 2**31:
            return f"{value}i64"
    return str(value)


def _format_float(value: float) -> str:
    return repr(float(value)).removesuffix(".0")

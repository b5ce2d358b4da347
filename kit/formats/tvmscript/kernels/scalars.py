"""TIR's arithmetic: the reference's operators, with TIR's rules for mixing dtypes.

A value is a `Tensor` over the lanes, or a Python number that has no dtype yet.
"""

import re
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kit import ops
from kit.formats.tvmscript.kernels.lanes import Lanes
from kit.formats.tvmscript.kernels.state import NotEvaluated
from kit.ir.types import DTYPES, FLOATS, INTEGERS, SIGNED
from kit.ops.bounds import moved
from kit.ops.families.conversion import cast as _cast
from kit.ops.tensor import Tensor

_DTYPE = re.compile(r"([a-z]+\d*)(?:x([1-9]\d{0,3}))?")
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod")
_ON_BOOLS = {
    "maximum": "logical_or",
    "minimum": "logical_and",
    **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")},
}


def is_dtype(name: str) -> bool:
    found = _DTYPE.fullmatch(name)
    return bool(found and found[1] in DTYPES)


def parse_dtype(name: Any) -> tuple[str, int]:
    """Return the element dtype and the vector length of a name such as "float32x4"."""
    found = _DTYPE.fullmatch(name) if isinstance(name, str) else None
    if not (found and found[1] in DTYPES):
        raise NotEvaluated(f"the kit does not support the dtype {name}")
    return found[1], int(found[2] or 1)


def constant(number: float, dtype: str) -> Tensor:
    return _constant(repr(number), dtype)  # 0.0 equals -0.0, so the cache is keyed by text.


@lru_cache(maxsize=1024)
def _constant(text: str, dtype: str) -> Tensor:
    """Build a constant. TVM keeps a float as a double, and may or may not round it before use."""
    number = {"True": 1, "False": 0}.get(text, text)
    try:
        if dtype in FLOATS:
            with np.errstate(all="ignore"):
                return _cast(Tensor(np.asarray(float(number))), dtype)
        whole = int(number) if str(number).lstrip("-").isdigit() else int(float(number))
        return Tensor(np.asarray(whole, dtype))
    except (OverflowError, ValueError):
        raise NotEvaluated(f"{text} does not fit in {dtype}") from None


def typed(value: Any) -> Tensor:
    """Give a Python number the default dtype that TVM gives it."""
    match value:
        case Tensor():
            return value
        case bool():
            return constant(value, "bool")
        case int():
            return constant(value, "int32" if -(2**31) <= value < 2**31 else "int64")
        case float():
            return constant(value, "float32")
    raise NotEvaluated("an operand is not a number")


def cast(value: Any, dtype: str) -> Tensor:
    x = typed(value)
    return x if x.dtype == dtype else applied("cast", x, dtype=dtype)


def applied(name: str, *operands: Tensor, **attrs: Any) -> Tensor:
    operator = ops.lookup(name)
    if operands[0].dtype not in operator.inputs[0].dtypes:
        raise NotEvaluated(f"the kit does not implement {name} for {operands[0].dtype}")
    result = operator.apply(operands, attrs)
    assert isinstance(result, Tensor)
    return result


def match_dtypes(a: Any, b: Any) -> list[Any]:
    """Give a Python number the other operand's dtype, if both are integers or both are floats."""

    def adapted(number: Any, other: Any) -> Any:
        kinds = {int: INTEGERS, float: FLOATS}.get(type(number), ())
        fits = isinstance(other, Tensor) and other.dtype in kinds
        return constant(number, other.dtype) if fits else number

    return [adapted(a, b), adapted(b, a)]


def promoted(*values: Any) -> list[Tensor]:
    """Convert to a common dtype. Prefer a float, then the wider dtype, then the unsigned one."""
    operands = list(map(typed, values))

    def rank(x: Tensor) -> tuple[bool, bool, int, bool]:
        return x.dtype in FLOATS, x.dtype != "bool", x.data.itemsize, x.dtype not in SIGNED

    dtype = max(operands, key=rank).dtype
    return [
        constant(value, dtype) if isinstance(value, float) else cast(operand, dtype)
        for value, operand in zip(values, operands, strict=True)
    ]


def operate(lanes: Lanes, name: str, *values: Any) -> Tensor:
    """Apply one of the reference's elementwise operators."""
    operands = promoted(*values)
    if len(operands) != len(ops.lookup(name).inputs):
        raise NotEvaluated(f"{name} cannot take {len(operands)} operands")
    lanes.charge(*(operand.data.shape for operand in operands))
    if name in _DIVISIONS and operands[0].dtype in INTEGERS:
        operands[1] = _safe_divisor(lanes, *operands)
    return applied(_ON_BOOLS.get(name, name) if operands[0].dtype == "bool" else name, *operands)


def select(lanes: Lanes, condition: Any, a: Any, b: Any) -> Tensor:
    operands = [cast(condition, "bool"), *promoted(a, b)]
    lanes.charge(*(operand.data.shape for operand in operands))
    return applied("where", *operands)


def _safe_divisor(lanes: Lanes, a: Tensor, b: Tensor) -> Tensor:
    """Replace each divisor that would trap with 1. A trap in an active lane is undefined."""
    traps = {"divides by zero": b.data == 0, "divides by a value that may be zero": b.uncertain()}
    if a.dtype in SIGNED and np.any(b.data == -1):
        least = a.data == np.iinfo(a.dtype).min
        traps[f"divides the minimum {a.dtype} by -1"] = least & (b.data == -1)
    for what, trap in traps.items():
        if np.any(trap):
            if lanes.any_active(trap):
                lanes.undefined(what)
            b = moved(partial(np.where, trap), constant(1, b.dtype), b)
    return b


def converted(value: Any, name: Any) -> Tensor:
    """Evaluate `T.float32(value)` or `T.Cast("float32", value)`."""
    dtype = parse_dtype(name)[0]
    is_special = value in ("inf", "-inf", "nan") if isinstance(value, str) else False
    if is_special or isinstance(value, int | float):
        return constant(float(value) if is_special else value, dtype)
    return cast(value, dtype)

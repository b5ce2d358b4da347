"""Arrays as JSON: `{"dtype": "float32", "shape": [2], "values": [1.5, "nan"]}`."""

import math
import reprlib
from typing import Any

import numpy as np

from kit import limits
from kit.errors import InputError
from kit.ir.types import DTYPES, FLOATS
from kit.ops.tensor import Array

_NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
_RAGGED = "the nested lists of values differ in length"
_EXTENTS = range(2**31)


def array_to_json(array: Array) -> dict[str, Any]:
    values = array
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        # JSON has no syntax for NaN or infinity.
        values = np.where(np.isfinite(array), array.astype(object), array.astype(str))
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values.tolist()}


def array_from_json(entry: Any) -> Array:
    """Decode a tensor, whose values may be nested lists or one flat list."""
    if not isinstance(entry, dict) or not {"dtype", "shape", "values"} <= entry.keys():
        raise InputError('a tensor needs "dtype", "shape" and "values"')
    dtype, shape = entry["dtype"], entry["shape"]
    if dtype not in DTYPES:
        raise InputError(f"unknown dtype {reprlib.repr(dtype)}; choose from {', '.join(DTYPES)}")
    if not isinstance(shape, list) or not all(map(_is_extent, shape)):
        raise InputError(f'"shape" must be a list of extents, not {reprlib.repr(shape)}')
    shape = list(map(int, shape))
    if len(shape) > limits.RANK or math.prod(filter(None, shape)) > limits.TENSOR_ELEMENTS:
        limit = f"{limits.RANK} axes and {limits.TENSOR_ELEMENTS:,} elements"
        raise InputError(f'"shape" is {reprlib.repr(shape)}, but the limit is {limit}')
    array = array_from_values(entry["values"], dtype)
    reshapable = array.ndim == 1 or array.size == 0
    if list(array.shape) != shape and not (reshapable and array.size == math.prod(shape)):
        raise InputError(f'"shape" is {shape}, but the values have shape {list(array.shape)}')
    return array.reshape(shape)


def array_from_values(values: Any, dtype: str) -> Array:
    """Convert plain numbers to an array, rejecting any that `dtype` would silently change."""
    try:
        cells = np.array(values, dtype=object)
    except ValueError:
        raise InputError(_RAGGED) from None
    if cells.ndim > limits.RANK:
        raise InputError(f"the values are nested more than {limits.RANK} deep")
    numbers = [_number(cell, dtype) for cell in cells.ravel()]
    try:
        with np.errstate(over="raise"):
            return np.array(numbers, dtype).reshape(cells.shape)
    except (OverflowError, FloatingPointError):
        raise InputError(f"a value is too large for {dtype}") from None


def as_array(value: Any, dtype: str) -> Array:
    """Convert a NumPy value, a JSON tensor or plain numbers. `dtype` applies to plain numbers."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.name not in DTYPES:
            raise InputError(f"the dtype {value.dtype.name} is not supported")
        return np.asarray(value)
    return array_from_json(value) if isinstance(value, dict) else array_from_values(value, dtype)


def _is_extent(value: Any) -> bool:
    is_integer = type(value) is int or (type(value) is float and value.is_integer())
    return is_integer and int(value) in _EXTENTS


def _number(cell: object, dtype: str) -> int | float:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, str) and cell.lower() in _NOT_FINITE:
        cell = float(cell)
    if isinstance(cell, list | tuple):
        raise InputError(_RAGGED)
    if not isinstance(cell, int | float):
        raise InputError(f"{reprlib.repr(cell)} is not a number")
    if dtype in FLOATS:
        return cell
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= cell <= high or cell != int(cell):
        raise InputError(f"{cell!r} cannot be represented in {dtype}")
    return int(cell)

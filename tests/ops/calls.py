"""Helpers that call an operator on literal values."""

import numpy as np

from kit.ops import lookup
from kit.ops.tensor import Tensor

NAN, INF = float("nan"), float("inf")
INT32_MAX, INT32_MIN = 2**31 - 1, -(2**31)


def of(dtype):
    return lambda values: Tensor(np.array(values, dtype))


i8, u8, i32, i64 = map(of, ("int8", "uint8", "int32", "int64"))
f16, f32, f64 = map(of, ("float16", "float32", "float64"))


def apply(name, *args, **attrs):
    operator = lookup(name)
    operator.result_type([x.type for x in args], attrs)
    return operator.apply(args, attrs)

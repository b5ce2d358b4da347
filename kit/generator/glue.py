"""Glue code that converts a tensor to any tensor type, or combines two tensors into one."""

import numpy as np

from kit.generator.batch import is_batched
from kit.generator.builder import Builder
from kit.generator.values import array_of, representable
from kit.ir import nodes as n
from kit.ir import types as t


def constant(b: Builder, type_: t.TensorType, within: tuple[float, float] | None = None) -> n.Var:
    array = array_of(b, type_)
    # An all-zero constant would erase whatever it is multiplied by.
    array = array if array.any() else np.ones_like(array)
    if within and type_.dtype != "bool":
        low, high = within
        values = np.abs(array.astype(np.float64)) if low >= 0 else array.astype(np.float64)
        if low >= 0 and type_.dtype in t.INTEGERS:
            values = low + values % (high - low + 1)
        array = np.clip(values, *representable(low, high, type_.dtype)).astype(type_.dtype)
    return b.bind("c", n.Constant.of(array), type_)


def convert(b: Builder, var: n.Var, wanted: t.TensorType) -> n.Var:
    actual = b.tensor_type(var)
    if actual.dtype == "bool" and actual != wanted:
        var = _cast(b, var, "int32" if wanted.dtype == "bool" else wanted.dtype)
    return _cast(b, _reshape(b, var, wanted.shape), wanted.dtype)


def combine(b: Builder, result: n.Var, extra: n.Var, lossless: bool = False) -> n.Var:
    """Return a tensor that has the type of `result` and depends on both arguments."""
    wanted, actual = b.tensor_type(result), b.tensor_type(extra)
    shape = actual.shape if _broadcasts(actual.shape, wanted.shape) else ()
    extra = convert(b, extra, t.TensorType(shape, wanted.dtype))
    if wanted.dtype == "bool":
        return b.operator("logical_xor", result, extra)
    # A product hides one factor wherever the other is 0.
    names: tuple[str, ...] = ("add", "subtract") if lossless else ("add", "subtract", "multiply")
    if wanted.dtype in t.WIDE_UNSIGNED:  # Half of all differences would overflow.
        names = tuple(name for name in names if name != "subtract")
    return b.operator(b.pick("combine", names), result, extra)


def _cast(b: Builder, var: n.Var, dtype: str) -> n.Var:
    actual = b.tensor_type(var)
    if actual.dtype == dtype:
        return var
    if dtype == "bool":
        threshold = b.scalar(0, actual.dtype)
        b.thresholds[threshold] = b.flip("threshold under a value")
        return b.operator(b.pick("comparison", ("greater", "less_equal")), var, threshold)
    cast = b.operator("cast", var, dtype=dtype)
    b.safe_ranges[cast] = {0: (0 if dtype in t.UNSIGNED else -100, 100)}
    return cast


def _reshape(b: Builder, var: n.Var, shape: t.Shape) -> n.Var:
    actual = b.tensor_type(var)
    size = t.TensorType(shape, actual.dtype).size
    if actual.shape == shape:
        return var
    if is_batched(t.TensorType(shape, actual.dtype)):
        return _into_batch(b, var, shape)
    if is_batched(actual):
        # Unlike a sum, a maximum does not grow with the number of rows.
        return _reshape(b, b.operator("max", var, axis=(0,)), shape)
    if not shape:
        return b.operator("sum", var)
    if _broadcasts(actual.shape, shape):
        return b.operator("broadcast_to", var, shape=shape)
    if not actual.size or not size or actual.size == 1:
        return _reshape(b, _reshape(b, var, ()), shape)
    if actual.size == size:
        return b.operator("reshape", var, newshape=shape)
    for axis in range(actual.rank):
        if actual.shape[:axis] + actual.shape[axis + 1 :] == shape:
            return b.operator("sum", var, axis=(axis,))
    # Sample a larger source at even intervals, and wrap around a smaller one.
    indices = np.arange(size) * max(1, actual.size // size) % actual.size
    picked = n.Constant.of(indices.reshape(shape), "int32")
    return b.operator("take", var, b.bind("indices", picked, picked.type))


def _into_batch(b: Builder, var: n.Var, shape: t.Shape) -> n.Var:
    """Add the batch axis by broadcasting, since no attribute may contain its extent."""
    actual = b.tensor_type(var)
    row = t.TensorType(shape[1:], actual.dtype)
    if not is_batched(actual):
        column = convert(b, b.inputs[0], t.TensorType(shape, actual.dtype))
        return b.operator("add", column, _reshape(b, var, row.shape))
    if actual.rank > 1:
        var = b.operator("sum", var, axis=tuple(range(1, actual.rank)))
    if row.rank:
        var = b.operator("expand_dims", var, axis=1, num_newaxis=row.rank)
    return var if row.size == 1 else b.operator("multiply", var, constant(b, row))


def _broadcasts(shape: t.Shape, onto: t.Shape) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(extent in (1, target) for extent, target in pairs)

"""The few operators that turn any tensor into one of another type, or join two into one."""

import numpy as np

from kit.generator.builder import Builder
from kit.ir import nodes as n
from kit.ir import types as t
from kit.semantics.inputs import sample_array

SEEDS = range(2**32)


def constant(b: Builder, type_: t.TensorType, within: tuple[float, float] | None = None) -> n.Var:
    array = sample_array(type_, b.pick("data", SEEDS))
    # A lone 0 would blot out whatever it is multiplied with.
    array = array if array.any() else np.ones_like(array)
    if within and type_.dtype != "bool":
        low, high = within
        if low >= 0 and type_.dtype in t.INTEGERS:
            array = (low + np.abs(array) % (high - low + 1)).astype(type_.dtype)
        values = np.abs(array) if low >= 0 else array
        array = np.clip(values.astype(np.float64), low, high).astype(type_.dtype)
    return b.bind("c", n.Constant.of(array), type_)


def convert(b: Builder, var: n.Var, wanted: t.TensorType) -> n.Var:
    have = b.tensor_type(var)
    if have.dtype == "bool" and have != wanted:
        var = _cast(b, var, "int32" if wanted.dtype == "bool" else wanted.dtype)
    return _cast(b, _reshape(b, var, wanted.shape), wanted.dtype)


def combine(b: Builder, result: n.Var, extra: n.Var, lossless: bool = False) -> n.Var:
    """A tensor of the type of `result` that depends on both."""
    wanted, have = b.tensor_type(result), b.tensor_type(extra)
    shape = have.shape if _broadcasts(have.shape, wanted.shape) else ()
    extra = convert(b, extra, t.TensorType(shape, wanted.dtype))
    if wanted.dtype == "bool":
        return b.operator("logical_xor", result, extra)
    # A product loses one factor wherever the other is 0.
    names = ("add", "subtract") if lossless else ("add", "subtract", "multiply")
    return b.operator(b.pick("combine", names), result, extra)


def _cast(b: Builder, var: n.Var, dtype: str) -> n.Var:
    have = b.tensor_type(var)
    if have.dtype == dtype:
        return var
    if dtype == "bool":
        threshold = b.scalar(0, have.dtype)
        b.thresholds.add(threshold)
        return b.operator(b.pick("comparison", ("greater", "less_equal")), var, threshold)
    cast = b.operator("cast", var, dtype=dtype)
    b.safe_ranges[cast] = {0: (0 if dtype in t.UNSIGNED else -100, 100)}
    return cast


def _reshape(b: Builder, var: n.Var, shape: t.Shape) -> n.Var:
    have = b.tensor_type(var)
    size = t.TensorType(shape, have.dtype).size
    if have.shape == shape:
        return var
    if not shape:
        return b.operator("sum", var)
    if _broadcasts(have.shape, shape):
        return b.operator("broadcast_to", var, shape=shape)
    if not have.size or not size or have.size == 1:
        return _reshape(b, _reshape(b, var, ()), shape)
    if have.size == size:
        return b.operator("reshape", var, newshape=shape)
    for axis in range(have.rank):
        if have.shape[:axis] + have.shape[axis + 1 :] == shape:
            return b.operator("sum", var, axis=(axis,))
    # Spread over the source where it is larger, and around it again where it is smaller.
    indices = np.arange(size) * max(1, have.size // size) % have.size
    picked = n.Constant.of(indices.reshape(shape), "int32")
    return b.operator("take", var, b.bind("indices", picked, picked.type))


def _broadcasts(shape: t.Shape, onto: t.Shape) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(mine in (1, theirs) for mine, theirs in pairs)

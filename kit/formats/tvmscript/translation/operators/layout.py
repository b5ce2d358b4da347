"""Relax's operators that make tensors, or only move their elements."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from kit.formats.tvmscript.translation.numbers import dtype_of
from kit.formats.tvmscript.translation.operators.positions import take
from kit.formats.tvmscript.translation.operators.rule import (
    Ints,
    Rule,
    affordable,
    by_name,
    cast,
    dtype_or,
    flat,
    listed,
    permuted,
    reshaped,
    sliced,
    unless,
)
from kit.formats.tvmscript.translation.terms import Extents, Term, constant, field_of, fields_of, op
from kit.ir import nodes as n
from kit.ir.types import FLOATS
from kit.ops.checks import axes_in, axis_in


def _shape(value: Sequence[int]) -> Extents:
    return Extents(map(int, value))


def _shape_of(expr: Term) -> Extents:
    return Extents(expr.shape)


def _shape_to_tensor(expr: Extents) -> Term:
    return constant(list(expr), "int64")


def _tensor_to_shape(expr: Term) -> Extents:
    unless(expr.rank == 1 and "int" in expr.dtype, f"{expr.type} as a shape")
    return Extents(expr.array.tolist())


def _size(expr: Term) -> Term:
    return constant(math.prod(expr.shape), "int64")


def _tuple(*fields: Any) -> tuple[Any, ...]:
    return fields


def _const(value: Any, dtype: str | None = None) -> Term:
    own = np.asarray(value).dtype.name
    return constant(value, dtype or {"int64": "int32", "float64": "float32"}.get(own, own))


def _filled(name: str) -> dict[str, Rule]:
    def plain(shape: Sequence[int], dtype: str) -> Term:
        return op(name, shape=shape, dtype=dtype)

    def like(x: Term, dtype: str | None = None) -> Term:
        return cast(op(f"{name}_like", x), dtype_or(dtype, x.dtype))

    return {name: plain, f"{name}_like": like}


def _full(shape: Sequence[int], fill_value: Term, dtype: str | None = None) -> Term:
    return op("full", fill_value, shape=shape, dtype=dtype_or(dtype, fill_value.dtype))


def _full_like(x: Term, fill_value: Term, dtype: str | None = None) -> Term:
    return _full(x.shape, fill_value, dtype_or(dtype, x.dtype))


def _arange(
    start: float, end: float | None = None, step: float = 1, dtype: str | None = None
) -> Term:
    limits = (0, start, step) if end is None else (start, end, step)
    whole = all(isinstance(each, int) for each in limits)
    dtype = dtype_or(dtype, "int64" if whole else "float32")
    unless(whole or dtype in FLOATS, "fractional limits for integers")
    if (limits[1] - limits[0]) / step <= 0:
        return op("zeros", shape=[0], dtype=dtype)
    held = "int64" if whole else "float64"
    start_, stop, step_ = (n.Constant.of(each, held) for each in limits)
    args = (constant(each, held) for each in limits)
    return op("arange", *args, start=start_, stop=stop, step=step_, dtype=dtype)


def _eye(n: int, m: int | None = None, k: int = 0, dtype: str = "float32") -> Term:
    affordable((n, m or n))
    return constant(np.eye(n, m, k), dtype)


def _eye_like(x: Term, k: int = 0, dtype: str | None = None) -> Term:
    rows, columns = x.shape
    return _eye(rows, columns, k, dtype_or(dtype, x.dtype))


def _triangle(kept: Rule) -> Rule:
    def rule(x: Term, k: int = 0) -> Term:
        unless(x.rank > 1, "a triangle of a vector")
        affordable(x.shape[-2:])
        return op("where", constant(kept(np.ones(x.shape[-2:], bool), k), "bool"), x, x.like(0))

    return rule


def _one_hot(indices: Term, on_value: float, off_value: float, depth: int, axis: int = -1) -> Term:
    unless(type(on_value) is not float, "a plain float, on whose dtype versions disagree")
    dtype = dtype_of(on_value)
    values = (constant(each, dtype) for each in (on_value, off_value))
    return op("one_hot", indices, *values, depth=depth, axis=axis, dtype=dtype)


def _reshape(x: Term, shape: Ints) -> Term:
    """A 0 keeps the old extent. Older versions take it as 0, which must then come to the same."""
    extents = listed(shape)
    unless(min(extents, default=0) >= -1, "a negative extent")
    result = op("reshape", x, newshape=extents)
    kept = (new for new, written in zip(result.shape, extents, strict=True) if written == 0)
    unless(0 not in x.shape or not any(kept), "an extent of 0, on which versions disagree")
    return result


def _flatten(x: Term) -> Term:
    return flat(x)


def _batch_flatten(data: Term) -> Term:
    return op("nn.batch_flatten", data)


def _permute_dims(x: Term, axes: Sequence[int] | None = None) -> Term:
    return op("transpose", x, axes=axes)


def _expand_dims(x: Term, axis: Ints) -> Term:
    axes = sorted(axes_in(x.rank + len(listed(axis)), listed(axis)))
    return reduce(lambda each, at: op("expand_dims", each, axis=at), axes, x)


def _squeeze(x: Term, axis: Ints | None = None) -> Term:
    return op("squeeze", x, axis=None if axis is None else listed(axis))


def _broadcast_to(x: Term, shape: Sequence[int]) -> Term:
    return op("broadcast_to", x, shape=shape)


def _concat(tensors: Any, axis: int | None = 0) -> Term:
    parts = fields_of(tensors)
    unless(axis is not None or parts[0].rank == 1, "no axis")
    return op("concatenate", parts, axis=axis or 0)


def _stack(tensors: Any, axis: int = 0) -> Term:
    return op("stack", fields_of(tensors), axis=axis)


def _meshgrid(tensors: Any, indexing: str = "ij") -> Term:
    unless(len(fields_of(tensors)) > 1, "a grid of one axis")
    return op("meshgrid", fields_of(tensors), indexing=indexing)


def _split(x: Term, indices_or_sections: Ints, axis: int = 0) -> Term:
    """The last of uneven sections is the short one, and a lone section is no tuple."""
    how, extent = indices_or_sections, x.shape[axis_in(x.rank, axis)]
    if isinstance(how, int) and extent % how:
        unless(how < extent, "more sections than elements")
        how = [-(-extent // how) * each for each in range(1, how)]
    parts = op("split", x, indices_or_sections=how, axis=axis)
    return parts if len(fields_of(parts)) > 1 else field_of(parts, 0)


def _tile(data: Term, repeats: Ints) -> Term:
    return op("tile", data, reps=listed(repeats))


def _repeat(data: Term, repeats: int, axis: int | None = None) -> Term:
    return op("repeat", _flatten(data) if axis is None else data, repeats=repeats, axis=axis or 0)


def _flip(data: Term, axis: int) -> Term:
    return op("reverse", data, axis=axis)


def _strided_slice(
    x: Term,
    axes: Sequence[int],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    assume_inbound: bool = False,
) -> Term:
    limits = zip(axes_in(x.rank, axes), begin, end, strides or [1] * len(axes), strict=True)
    cuts = {axis: slice(*cut) for axis, *cut in limits}
    for axis, cut in cuts.items() if assume_inbound else ():
        inside = cut.step > 0 and 0 <= cut.start <= cut.stop <= x.shape[axis]
        unless(inside, "limits that are assumed to be in bounds, and are not")
    return sliced(x, cuts)


def _dynamic_strided_slice(x: Term, begin: Term, end: Term, strides: Term) -> Term:
    return _strided_slice(
        x, range(x.rank), *(each.array.tolist() for each in (begin, end, strides))
    )


def _pad(
    data: Term, pad_width: Sequence[int], pad_mode: Any = "constant", pad_value: Any = 0
) -> Term:
    if not isinstance(pad_mode, str):  # Older versions take the value first.
        pad_mode, pad_value = pad_value or "constant", pad_mode
    unless(pad_mode in ("constant", "reflect", "replicate", "circular"), "another pad_mode")
    widths = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    if pad_mode != "circular":
        value = pad_value if isinstance(pad_value, Term) else data.like(pad_value)
        mode = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}[pad_mode]
        return op("nn.pad", data, value, pad_width=widths, pad_mode=mode)
    for axis, (extent, (before, after)) in enumerate(zip(data.shape, widths, strict=True)):
        unless(0 <= min(before, after) <= max(before, after) <= extent, "so wide a circular pad")
        if before or after:
            data = take(data, constant(np.arange(-before, extent + after), "int64"), axis, "wrap")
    return data


def _pixel_shuffle(data: Term, upscale_factor: int) -> Term:
    (*lead, depth, height, width), by, at = data.shape, upscale_factor, data.rank - 3
    blocks = reshaped(data, (*lead, depth // by**2, by, by, height, width))
    woven = permuted(blocks, [*range(at), *(at + each for each in (0, 3, 1, 4, 2))])
    return reshaped(woven, (*lead, depth // by**2, height * by, width * by))


RULES = {
    **by_name(_shape, _shape_of, _shape_to_tensor, _tensor_to_shape, _size, _tuple, _const),
    **_filled("zeros"),
    **_filled("ones"),
    **by_name(_full, _full_like, _arange, _eye, _eye_like, _one_hot),
    "tril": _triangle(np.tril),
    "triu": _triangle(np.triu),
    **by_name(_reshape, _flatten, _permute_dims, _expand_dims, _squeeze, _broadcast_to),
    **by_name(_concat, _stack, _meshgrid, _split, _tile, _repeat, _flip),
    **by_name(_strided_slice, _dynamic_strided_slice),
    **by_name(_batch_flatten, _pad, _pixel_shuffle, prefix="nn."),
}

"""Operators that slice or pad a tensor at static positions."""

from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import DTYPES, NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.attributes import Ints
from kit.ops.bounds import moved
from kit.ops.checks import axes_in, require, require_rank
from kit.ops.emit import Code, Operand, call, converted, relax_constant
from kit.ops.families.conversion import cast
from kit.ops.operator import NON_SCALAR, Input, Operator, giving
from kit.ops.planning import like, pick_distinct, pick_dtype, pick_flag
from kit.ops.space import Plan, Space
from kit.ops.tensor import Array, Tensor
from kit.ops.windows import padded

Widths = tuple[tuple[int, int], ...]

_PADDABLE = giving(NUMBERS, range(1, 64), empty=False)
_WIDTHS = attr.Attribute(
    "plain",
    "a list of non-negative [before, after] pairs",
    lambda value: (
        isinstance(value, tuple) and all(map(attr.integers(least=0, lengths=(2,)).accepts, value))
    ),
)


def _slices(
    shape: Shape, begin: Ints, end: Ints, strides: Ints, slice_mode: str, axes: Ints | None
) -> dict[int, slice]:
    """Return the slice for each axis that the attributes mention.

    Where a list is too short, Relay takes the whole axis, except index 0 if the stride is negative.
    """
    if axes is None:
        axes = tuple(range(max(len(begin), len(end), len(strides))))
    else:
        same = len(begin) == len(end) == len(strides) == len(axes)
        require(same, "axes, begin, end and strides must have the same length")
    require(0 not in strides, "a stride must not be 0")
    slices = {}
    for index, axis in enumerate(axes_in(len(shape), axes)):
        step = strides[index] if index < len(strides) and slice_mode == "end" else 1
        start = begin[index] if index < len(begin) else 0 if step > 0 else shape[axis]
        stop = end[index] if index < len(end) else shape[axis] if step > 0 else 0
        if slice_mode == "size" and index < len(end):
            stop = shape[axis] if stop < 0 else start + stop
        slices[axis] = slice(start, stop, step)
    return slices


def _slice_type(x: TensorType, **attrs: Any) -> TensorType:
    shape = list(x.shape)
    for axis, slice_ in _slices(x.shape, **attrs).items():
        kept = range(*slice_.indices(shape[axis]))
        require((kept.stop - kept.start) * kept.step >= 0, f"on axis {axis}, end is before begin")
        shape[axis] = len(kept)
    return TensorType(tuple(shape), x.dtype)


def _relay_gap(
    x: TensorType, begin: Ints, end: Ints, strides: Ints, slice_mode: str, axes: Ints | None
) -> str | None:
    if slice_mode == "size" and len(end) < max(len(begin), len(strides)):
        return "Relay's strided_slice needs a size for each begin and stride"
    return "Relay's strided_slice rejects negative axes" if axes and min(axes) < 0 else None


def _pick_slice(space: Space, length: int, by_size: bool) -> tuple[int, int, int, int]:
    """Pick an extent, and a begin, end and stride that select `length` elements from it."""
    stride = 1 if by_size or not length else space.pick("stride", (1, 2, -1, 3, -2))
    before, after = (space.pick("margin", (0, 1, 2)) for _ in range(2))
    span = (length - 1) * abs(stride) + 1
    extent = before + span + after
    if by_size:
        return extent, before, length if after else space.pick("size", (length, -1)), 1
    begin, end = (before, before + span) if stride > 0 else (before + span - 1, before - 1)
    if end in (-1, extent):
        end = space.pick("end", (extent, 2**31 - 1)) if stride > 0 else -extent - 1
    elif pick_flag(space, "count from the end"):
        begin, end = begin - extent, end - extent
    return extent, begin, end, stride


def _plan_slice(wanted: TensorType, space: Space) -> Plan:
    by_size = pick_flag(space, "slice by size")
    count = space.pick("axis count", range(1, wanted.rank + 1))
    named = pick_flag(space, "name every axis")
    axes = pick_distinct(space, "axis", range(wanted.rank), count) if named else list(range(count))
    picked = [_pick_slice(space, wanted.shape[axis], by_size) for axis in axes]
    extents, begin, end, strides = zip(*picked, strict=True)
    changed = dict(zip(axes, extents, strict=True))
    attrs: dict[str, AttrValue] = {"begin": begin, "end": end, "strides": strides}
    attrs |= {"slice_mode": "size" if by_size else "end", "axes": tuple(axes) if named else None}
    return Plan((like(wanted, [changed.get(a, n) for a, n in enumerate(wanted.shape)]),), attrs)


def _sliced(x: Tensor, slices: dict[int, slice]) -> Tensor:
    index = tuple(slices.get(axis, slice(None)) for axis in range(x.data.ndim))
    return moved(lambda array: array[index], x)


def _relax_sliced(x: Operand, slices: dict[int, slice]) -> str:
    if not slices:
        return str(x)
    begin, end, strides = zip(*((s.start, s.stop, s.step) for s in slices.values()), strict=True)
    return call("strided_slice", x, list(slices), begin, end, strides)


def _slices_like(shape: Shape, other: Shape, axes: Ints | None) -> dict[int, slice]:
    shared = range(min(len(shape), len(other))) if axes is None else axes_in(len(shape), axes)
    require(axes != (), "axes must not be empty")
    for axis in shared:
        fits = axis < len(other) and other[axis] <= shape[axis]
        require(fits, f"on axis {axis}, shape {other} does not fit within {shape}")
    return {axis: slice(0, other[axis], 1) for axis in shared}


def _slice_like_type(x: TensorType, other: TensorType, axes: Ints | None) -> TensorType:
    slices = _slices_like(x.shape, other.shape, axes)
    return like(x, [slices[a].stop if a in slices else n for a, n in enumerate(x.shape)])


def _plan_slice_like(wanted: TensorType, space: Space) -> Plan:
    count = space.pick("axis count", range(wanted.rank + 1))
    axes = tuple(pick_distinct(space, "axis", range(wanted.rank), count))
    shape = [
        extent + (space.pick("margin", (1, 0, 2)) if axis in axes or not axes else 0)
        for axis, extent in enumerate(wanted.shape)
    ]
    other = TensorType(wanted.shape, pick_dtype(space, DTYPES))
    return Plan((like(wanted, shape), other), {"axes": axes or None})


#: For each padding mode, by how much the extent must exceed a width. None means no such limit.
_MODES = {"constant": None, "edge": None, "reflect": 1, "symmetric": 0}


def _padded_type(x: TensorType, pad_width: Widths, mode: str) -> TensorType:
    require(len(pad_width) == x.rank > 0, f"pad_width must have a pair for each axis of {x}")
    spare = _MODES[mode]
    for extent, widths in zip(x.shape, pad_width, strict=True):
        if mode != "constant" and max(widths):
            enough = extent > 0 if spare is None else max(widths) <= extent - spare
            require(enough, f"{mode} mode cannot pad an extent of {extent} by {max(widths)}")
    return TensorType(tuple(n + sum(w) for n, w in zip(x.shape, pad_width, strict=True)), x.dtype)


def _pick_padding(wanted: TensorType, space: Space, mode: str) -> tuple[TensorType, Widths]:
    spare = _MODES[mode]
    shape, widths = [], []
    for extent in wanted.shape:
        options = [
            (before, after)
            for before in range(3)
            for after in range(3)
            if extent - before - after
            >= (1 if spare is None else max(before, after, 1 - spare) + spare)
        ]
        widths.append(space.pick("padding", options))
        shape.append(extent - sum(widths[-1]))
    return like(wanted, shape), tuple(widths)


def _sources(extent: int, widths: tuple[int, int], mode: Any) -> Array:
    """Return the source index of each element of a padded axis."""
    return np.pad(np.arange(extent), widths, mode)


def _copy_padded(x: Tensor, pad_width: Widths, mode: str) -> Tensor:
    sources = [_sources(n, w, mode) for n, w in zip(x.data.shape, pad_width, strict=True)]
    return moved(lambda array: array[np.ix_(*sources)], x)


def _relax_copy_padded(x: Operand, pad_width: Widths, mode: str) -> str:
    if mode != "symmetric":
        flat = [width for pair in pad_width for width in pair]
        return call("nn.pad", x, flat, "replicate" if mode == "edge" else mode)
    result = Code(x)
    for axis, widths in enumerate(pad_width):
        if max(widths):
            sources = relax_constant(_sources(x.type.shape[axis], widths, mode))
            result = call("take", result, sources, axis)
    return result


def _pad_type(x: TensorType, value: TensorType, pad_width: Widths, pad_mode: str) -> TensorType:
    require_rank(value, 0, "pad value")
    return _padded_type(x, pad_width, pad_mode)


def _plan_pad(wanted: TensorType, space: Space) -> Plan:
    mode = space.pick("mode", ("constant", "edge", "reflect"))
    x, widths = _pick_padding(wanted, space, mode)
    return Plan((x, like(wanted, ())), {"pad_width": widths, "pad_mode": mode})


def _pad(x: Tensor, value: Tensor, pad_width: Widths, pad_mode: str) -> Tensor:
    if pad_mode != "constant":
        return _copy_padded(x, pad_width, pad_mode)
    value = cast(value, x.dtype)
    return moved(lambda array, fill: padded(array, pad_width, fill), x, value)


def _relax_pad(x: Operand, value: Operand, pad_width: Widths, pad_mode: str) -> str:
    if pad_mode != "constant":
        return _relax_copy_padded(x, pad_width, pad_mode)
    # Relax's pad value must be a literal, so select Relay's value with a padded mask.
    flat = [width for pair in pad_width for width in pair]
    inside = call("astype", call("nn.pad", call("ones_like", x), flat), "bool")
    fill = converted(value, value.type.dtype, x.type.dtype)
    return call("where", inside, call("nn.pad", x, flat), fill)


def _plan_mirror_pad(wanted: TensorType, space: Space) -> Plan:
    mode = space.pick("mode", ("SYMMETRIC", "REFLECT"))
    x, widths = _pick_padding(wanted, space, mode.lower())
    return Plan((x,), {"mode": mode, "pad_width": widths})


OPERATORS = (
    Operator(
        name="strided_slice",
        inputs=(Input("data"),),
        attributes={
            **dict.fromkeys(("begin", "end", "strides"), attr.integers()),
            "slice_mode": attr.choice("end", "size"),
            "axes": attr.nullable(attr.integers()),
        },
        forward=_slice_type,
        gives=NON_SCALAR,
        backward=_plan_slice,
        reference=lambda x, **attrs: _sliced(x, _slices(x.data.shape, **attrs)),
        relax=lambda x, **attrs: _relax_sliced(x, _slices(x.type.shape, **attrs)),
        gaps={"relay": _relay_gap},
    ),
    Operator(
        name="slice_like",
        inputs=(Input("data"), Input("shape_like", type_only=True)),
        attributes={"axes": attr.nullable(attr.integers())},
        forward=_slice_like_type,
        gives=NON_SCALAR,
        backward=_plan_slice_like,
        reference=lambda x, y, axes: _sliced(x, _slices_like(x.data.shape, y.data.shape, axes)),
        relax=lambda x, y, axes: _relax_sliced(x, _slices_like(x.type.shape, y.type.shape, axes)),
    ),
    Operator(
        name="nn.pad",
        inputs=(Input("data", NUMBERS), Input("pad_value", NUMBERS)),
        attributes={"pad_width": _WIDTHS, "pad_mode": attr.choice("constant", "edge", "reflect")},
        forward=_pad_type,
        gives=_PADDABLE,
        backward=_plan_pad,
        reference=_pad,
        relax=_relax_pad,
    ),
    Operator(
        name="nn.mirror_pad",
        inputs=(Input("data", NUMBERS),),
        attributes={"mode": attr.choice("SYMMETRIC", "REFLECT"), "pad_width": _WIDTHS},
        forward=lambda x, mode, pad_width: _padded_type(x, pad_width, mode.lower()),
        gives=_PADDABLE,
        backward=_plan_mirror_pad,
        reference=lambda x, mode, pad_width: _copy_padded(x, pad_width, mode.lower()),
        relax=lambda x, mode, pad_width: _relax_copy_padded(x, pad_width, mode.lower()),
    ),
)

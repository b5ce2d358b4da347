"""Operators that give one tensor's elements another shape or order."""

import math

from kit.ir.types import DTYPES, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import moved
from kit.ops.checks import axes_in, axis_in, require, splice
from kit.ops.emit import Operand, call, reshaped
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import (
    like,
    pick_axis,
    pick_divisor,
    pick_dtype,
    pick_flag,
    pick_some,
    pick_spelling,
)
from kit.ops.space import Plan, Space
from kit.ops.tensor import Tensor

Axes = tuple[int, ...]

_DATA = (Input("data"),)
_RANKED = giving(ranks=range(1, 64))


def _with_shape(x: Tensor, shape: Shape) -> Tensor:
    return moved(lambda each: each.reshape(shape), x)


def _relax_reshape(x: Operand, shape: Shape) -> str:
    return reshaped(x, shape, x.type.dtype)


def _same_size(x: TensorType, shape: Shape) -> TensorType:
    result = TensorType(shape, x.dtype)
    require(result.size == x.size, f"{x} has {x.size} elements, but {result} has {result.size}")
    return result


def _new_shape(old: Shape, newshape: Axes, allowzero: bool) -> Shape:
    """0 keeps an extent, -1 infers one, -2 keeps the rest, -3 merges two and -4 splits one."""
    new: list[int] = []
    codes, at = iter(newshape), 0

    def old_extent(axis: int) -> int:
        require(axis < len(old), f"newshape {list(newshape)} runs past the end of shape {old}")
        return old[axis]

    for code in codes:
        if code == -2:
            new += old[at:]
            at = len(old) - 1
        elif code == -3:
            new.append(old_extent(at) * old_extent(at + 1))
            at += 1
        elif code == -4:
            new += _inferred([next(codes, -4), next(codes, -4)], old_extent(at))
        else:
            new.append(old_extent(at) if code == 0 and not allowzero else code)
        at += 1
    return _inferred(new, math.prod(old))


def _inferred(extents: list[int], size: int) -> Shape:
    require(min(extents, default=0) >= -1, "in newshape, -4 must be followed by two extents")
    require(extents.count(-1) < 2, "newshape can leave only one extent to be inferred with -1")
    if -1 not in extents:
        return tuple(extents)
    known = -math.prod(extents)
    require(known and size % known == 0, f"{size} elements do not fill the shape {tuple(extents)}")
    return tuple(size // known if extent == -1 else extent for extent in extents)


def _pick_factors(space: Space, size: int, rank: int) -> Shape:
    """A shape with that many elements."""
    if size == 0:
        return (*(space.extent() for _ in range(rank - 1)), 0)
    extents = []
    for _ in range(rank - 1):
        extents.append(pick_divisor(space, "extent", size))
        size //= extents[-1]
    return (*extents, size)[:rank]


def _pick_reshaped(space: Space, wanted: TensorType) -> TensorType:
    rank = space.pick("rank", range(wanted.size != 1, max(space.max_rank, 1) + 1))
    return like(wanted, _pick_factors(space, wanted.size, rank))


def _plan_reshape(wanted: TensorType, space: Space) -> Plan:
    shape = wanted.shape
    if 0 in shape:
        return Plan((_pick_reshaped(space, wanted),), {"newshape": shape, "allowzero": True})
    ways = ("extents", "infer", "merge", "split")[: 1 if not shape else 3 + (len(shape) > 1)]
    way = space.pick("newshape", ways)
    if way in ("extents", "infer"):
        newshape = splice(shape, pick_axis(space, len(shape)), -1) if way == "infer" else shape
        return Plan((_pick_reshaped(space, wanted),), {"newshape": newshape})
    axis = pick_axis(space, len(shape) - (way == "split"))
    codes: Axes
    if way == "merge":
        old = splice(shape, axis, *_pick_factors(space, shape[axis], 2))
        codes, rest = (-3,), shape[axis + 1 :]
    else:
        rest = shape[axis + 2 :]
        old = (*shape[:axis], shape[axis] * shape[axis + 1], *rest)
        codes = (-4, shape[axis], space.pick("split extent", (shape[axis + 1], -1)))
    return Plan((like(wanted, old),), {"newshape": (0,) * axis + codes + (-2,) * bool(rest)})


def _shape_like(
    shape: Shape, other: Shape, lhs_begin: int, lhs_end: int, rhs_begin: int, rhs_end: int
) -> Shape:
    for whole, limit in zip(
        (shape, shape, other, other), (lhs_begin, lhs_end, rhs_begin, rhs_end), strict=True
    ):
        require(abs(limit or 0) <= len(whole), f"{limit} is out of range for shape {whole}")
    kept = shape[lhs_end:] if lhs_end is not None else ()
    return shape[:lhs_begin] + other[rhs_begin:rhs_end] + kept


def _plan_reshape_like(wanted: TensorType, space: Space) -> Plan:
    dtype = pick_dtype(space, DTYPES)
    if wanted.rank < 2 or not pick_flag(space, "reshape a part"):
        return Plan((_pick_reshaped(space, wanted), TensorType(wanted.shape, dtype)))
    begin = pick_axis(space, wanted.rank - 1)
    end = space.pick("axis", range(begin + 1, wanted.rank))
    part = wanted.shape[begin:end]
    data = (*wanted.shape[:begin], math.prod(part), *wanted.shape[end:])
    return Plan(
        (like(wanted, data), TensorType(wanted.shape, dtype)),
        {"lhs_begin": begin, "lhs_end": begin + 1, "rhs_begin": begin, "rhs_end": end},
    )


def _flattened(shape: Shape) -> Shape:
    require(shape, "a scalar has no batch axis")
    return shape[0], math.prod(shape[1:])


def _plan_batch_flatten(wanted: TensorType, space: Space) -> Plan:
    rank = space.pick("rank", range(2, max(space.max_rank, 2) + 1))
    return Plan(
        (like(wanted, (wanted.shape[0], *_pick_factors(space, wanted.shape[1], rank - 1))),)
    )


def _transpose_type(x: TensorType, axes: Axes | None) -> TensorType:
    if axes is None:
        return TensorType(x.shape[::-1], x.dtype)
    require(len(axes) == x.rank, f"axes must list all {x.rank} axes of {x}, not {list(axes)}")
    return TensorType(tuple(x.shape[axis] for axis in axes_in(x.rank, axes)), x.dtype)


def _plan_transpose(wanted: TensorType, space: Space) -> Plan:
    if not pick_flag(space, "name every axis"):
        return Plan((like(wanted, wanted.shape[::-1]),), {"axes": None})
    order = pick_some(space, "axis", range(wanted.rank), wanted.rank)
    shape = [wanted.shape[order.index(axis)] for axis in range(wanted.rank)]
    axes = tuple(pick_spelling(space, axis, wanted.rank) for axis in order)
    return Plan((like(wanted, shape),), {"axes": axes})


def _squeeze_type(x: TensorType, axis: Axes | None) -> TensorType:
    if axis is None:
        return TensorType(tuple(extent for extent in x.shape if extent != 1), x.dtype)
    axes = axes_in(x.rank, axis)
    for each in axes:
        require(x.shape[each] == 1, f"axis {each} of {x} has extent {x.shape[each]}, not 1")
    return TensorType(tuple(x.shape[each] for each in range(x.rank) if each not in axes), x.dtype)


def _plan_squeeze(wanted: TensorType, space: Space) -> Plan:
    count = space.pick("axis count", range(1, max(space.max_rank - wanted.rank, 1) + 1))
    rank, shape = wanted.rank + count, list(wanted.shape)
    axes = pick_some(space, "axis", range(rank), count)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    if 1 not in wanted.shape and not pick_flag(space, "name every axis"):
        return Plan((like(wanted, shape),))
    return Plan(
        (like(wanted, shape),), {"axis": tuple(pick_spelling(space, a, rank) for a in axes)}
    )


def _expanded(shape: Shape, axis: int, num_newaxis: int) -> Shape:
    require(num_newaxis <= 32, "num_newaxis can be at most 32")
    at = axis_in(len(shape) + 1, axis)
    return shape[:at] + (1,) * num_newaxis + shape[at:]


def _plan_expand_dims(wanted: TensorType, space: Space) -> Plan:
    shape = wanted.shape
    axis = space.pick("axis", [axis for axis, extent in enumerate(shape) if extent == 1])
    count = space.pick("axis count", (1, 2) if shape[axis : axis + 2] == (1, 1) else (1,))
    x = like(wanted, shape[:axis] + shape[axis + count :])
    return Plan((x,), {"axis": pick_spelling(space, axis, x.rank + 1), "num_newaxis": count})


def _relax_expand_dims(x: Operand, axis: int, num_newaxis: int) -> str:
    step = -1 if axis < 0 else 1
    return call("expand_dims", x, [axis + step * each for each in range(num_newaxis)])


OPERATORS = (
    Operator(
        name="reshape",
        inputs=_DATA,
        attributes={"newshape": attr.integers(least=-4), "allowzero": attr.flag()},
        forward=lambda x, **attrs: _same_size(x, _new_shape(x.shape, **attrs)),
        backward=_plan_reshape,
        reference=lambda x, **attrs: _with_shape(x, _new_shape(x.data.shape, **attrs)),
        relax=lambda x, **attrs: _relax_reshape(x, _new_shape(x.type.shape, **attrs)),
    ),
    Operator(
        name="reshape_like",
        inputs=(Input("data"), Input("shape_like", type_only=True)),
        attributes={
            "lhs_begin": attr.integer(0),
            "lhs_end": attr.integer(None),
            "rhs_begin": attr.integer(0),
            "rhs_end": attr.integer(None),
        },
        forward=lambda x, y, **attrs: _same_size(x, _shape_like(x.shape, y.shape, **attrs)),
        backward=_plan_reshape_like,
        reference=lambda x, y, **attrs: _with_shape(
            x, _shape_like(x.data.shape, y.data.shape, **attrs)
        ),
        relax=lambda x, y, **attrs: _relax_reshape(
            x, _shape_like(x.type.shape, y.type.shape, **attrs)
        ),
    ),
    Operator(
        name="nn.batch_flatten",
        inputs=_DATA,
        forward=lambda x: TensorType(_flattened(x.shape), x.dtype),
        gives=giving(ranks=(2,)),
        backward=_plan_batch_flatten,
        reference=lambda x: _with_shape(x, _flattened(x.data.shape)),
        relax=lambda x: _relax_reshape(x, _flattened(x.type.shape)),
    ),
    Operator(
        name="transpose",
        inputs=_DATA,
        attributes={"axes": attr.nullable(attr.integers())},
        forward=_transpose_type,
        gives=_RANKED,
        backward=_plan_transpose,
        reference=lambda x, axes: moved(lambda each: each.transpose(axes), x),
        relax=lambda x, axes: call("permute_dims", x, axes),
    ),
    Operator(
        name="squeeze",
        inputs=_DATA,
        attributes={"axis": attr.integers(None)},
        forward=_squeeze_type,
        backward=_plan_squeeze,
        reference=lambda x, axis: moved(lambda each: each.squeeze(axis), x),
        relax=lambda x, axis: call("squeeze", x, axis),
    ),
    Operator(
        name="expand_dims",
        inputs=_DATA,
        attributes={"axis": attr.integer(), "num_newaxis": attr.integer(1, least=0)},
        forward=lambda x, **attrs: TensorType(_expanded(x.shape, **attrs), x.dtype),
        gives=lambda wanted: 1 in wanted.shape,
        backward=_plan_expand_dims,
        reference=lambda x, **attrs: _with_shape(x, _expanded(x.data.shape, **attrs)),
        relax=_relax_expand_dims,
    ),
)

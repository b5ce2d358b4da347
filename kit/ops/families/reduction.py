"""Operators that combine the elements along some axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import FLOATS, NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import (
    bounded,
    exactly,
    moved,
    nan_uncertainty,
    wide,
)
from kit.ops.checks import axes_in, common_dtype, require, require_shape
from kit.ops.emit import Code, Operand, call, reshaped, scalar
from kit.ops.families.arithmetic import multiply, subtract
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import like, pick_dtype, pick_extent, pick_flag, pick_some, pick_spelling
from kit.ops.space import Plan, Space
from kit.ops.sums import averaged, multiplied, summed
from kit.ops.tensor import Tensor
from kit.ops.uncertainty import (
    TOO_CLOSE,
    UNBEATEN,
    Uncertainties,
    Uncertainty,
    UncertaintyKind,
    carried,
)

Axes = tuple[int, ...]
Axis = Axes | None

_ATTRIBUTES = {"axis": attr.integers(None), "keepdims": attr.flag(), "exclude": attr.flag()}
_NO_IDENTITY = Uncertainty("no elements to choose from", UncertaintyKind.NO_ANSWER)


def _reduced(rank: int, axis: Axis, exclude: bool) -> Axes:
    """Unlike NumPy, Relay takes an empty list for all the axes."""
    require(axis is not None or not exclude, "exclude needs a list of axes to leave out")
    if not axis:
        return tuple(range(rank))
    named = axes_in(rank, axis)
    return tuple(each for each in range(rank) if (each in named) != exclude)


def _count(shape: Shape, axes: Axes) -> int:
    return math.prod(shape[axis] for axis in axes)


def _result_shape(shape: Shape, axes: Axes, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _pick_reduction(
    result: Shape, space: Space, least: int, most_axes: int = 64
) -> tuple[Shape, Axes, dict[str, AttrValue]] | None:
    """An operand's shape, the axes to reduce, and attributes that name them."""
    ones = [axis for axis, extent in enumerate(result) if extent == 1]
    room = space.max_rank - len(result)
    ways = [keep for keep, possible in ((False, room > 0), (True, ones)) if possible]
    if not ways:
        return None
    keepdims = space.pick("keepdims", ways)
    count = space.pick("axis count", range(1, min(len(ones) if keepdims else room, most_axes) + 1))
    rank = len(result) + (0 if keepdims else count)
    axes = pick_some(space, "axis", ones if keepdims else range(rank), count)
    shape = list(result)
    for axis in sorted(axes):
        shape[axis : axis + keepdims] = [pick_extent(space, least)]
    attrs: dict[str, AttrValue] = {"keepdims": keepdims}
    if count < rank or pick_flag(space, "name every axis"):
        exclude = count < rank and pick_flag(space, "exclude")
        named = [axis for axis in range(rank) if axis not in axes] if exclude else axes
        attrs |= {"axis": tuple(pick_spelling(space, a, rank) for a in named), "exclude": exclude}
    return tuple(shape), tuple(sorted(axes)), attrs


def _reduction(
    name: str,
    dtypes: tuple[str, ...],
    reduce: Callable[[Tensor, Axes, bool], Tensor],
    *,
    relax: Callable[[Operand, Axes, bool], str] | None = None,
    has_identity: bool = True,
    limit: float | None = None,
) -> Operator:
    def forward(x: TensorType, axis: Axis, keepdims: bool, exclude: bool) -> TensorType:
        axes = _reduced(x.rank, axis, exclude)
        return TensorType(_result_shape(x.shape, axes, keepdims), x.dtype)

    def backward(wanted: TensorType, space: Space) -> Plan | None:
        picked = _pick_reduction(wanted.shape, space, least=0 if has_identity else 1)
        ranges = {0: (-limit, limit)} if limit else {}
        return picked and Plan((like(wanted, picked[0]),), picked[2], ranges=ranges)

    def spelled(x: Operand, axis: Axis, keepdims: bool, exclude: bool) -> str:
        axes = _reduced(x.type.rank, axis, exclude)
        if not axes:
            return str(x)
        if relax:
            return relax(x, axes, keepdims)
        return call(name, x, axes if exclude else axis or None, keepdims)

    return Operator(
        name=name,
        inputs=(Input("data", dtypes),),
        attributes=_ATTRIBUTES,
        forward=forward,
        gives=giving(dtypes),
        backward=backward,
        reference=lambda x, axis, keepdims, exclude: reduce(
            x, _reduced(x.data.ndim, axis, exclude), keepdims
        ),
        relax=spelled,
    )


def _among(uncertainties: Uncertainties, axes: Axes, shape: Shape) -> Uncertainties:
    """The doubts about an operand, at the results that it is reduced to."""
    return carried(uncertainties, lambda mask: np.reshape(mask.any(axes), shape))


def total(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    terms = _count(x.data.shape, axes)
    return summed(lambda each: each.sum(axes, keepdims=keepdims), (x,), terms)


def mean(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return averaged(total(x, axes, keepdims), _count(x.data.shape, axes))


def _product(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    terms = _count(x.data.shape, axes)
    return multiplied(functools.partial(np.prod, axis=axes, keepdims=keepdims), x, terms)


def _extreme(function: np.ufunc) -> Callable[[Tensor, Axes, bool], Tensor]:
    def reduce(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        shape = _result_shape(x.data.shape, axes, keepdims)
        if not _count(x.data.shape, axes):
            return exactly(np.zeros(shape, x.dtype), _NO_IDENTITY)
        best = np.asarray(function.reduce(x.data, axes, keepdims=True))
        error = None
        if x.error is not None:
            error = np.fmax.reduce(x.error - np.abs(wide(x) - best), axes, initial=0.0)
            error = error.reshape(shape)
        # TVM starts from the dtype's extreme finite value, which an infinity does not displace.
        unbeaten = UNBEATEN.at(np.isinf(best) & (function(best, 0) == 0))
        uncertainties = x.uncertainties, nan_uncertainty(x), unbeaten
        return bounded(best.reshape(shape), error, _among(uncertainties, axes, shape))

    return reduce


greatest = _extreme(np.maximum)


def _truth(name: str) -> Operator:
    def relax(x: Operand, axes: Axes, keepdims: bool) -> str:
        """Relax has no reduction of truth values, so they are counted."""
        flags = call("logical_not", x) if name == "all" else x
        count = call("sum", call("astype", flags, "int32"), axes, keepdims)
        return call("equal" if name == "all" else "not_equal", count, scalar(0, "int32"))

    def reduce(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
        data = getattr(x.data, name)(axes, keepdims=keepdims)
        return exactly(data, _among(x.uncertainties, axes, data.shape))

    return _reduction(name, ("bool",), reduce, relax=relax)


def _position(name: str) -> Operator:
    """Over several axes, the position counts through them as if they were one."""

    def forward(x: TensorType, axis: Axis, keepdims: bool, exclude: bool, **_: Any) -> TensorType:
        axes = _reduced(x.rank, axis, exclude)
        require(axes, "there is no axis to search along")
        return TensorType(_result_shape(x.shape, axes, keepdims), "int32")

    def backward(wanted: TensorType, space: Space) -> Plan | None:
        picked = _pick_reduction(wanted.shape, space, least=1, most_axes=2)
        if picked is None:
            return None
        attrs = picked[2] | {"select_last_index": pick_flag(space, "select_last_index")}
        return Plan((TensorType(picked[0], pick_dtype(space, NUMBERS)),), attrs)

    def reference(
        x: Tensor, axis: Axis, keepdims: bool, exclude: bool, select_last_index: bool
    ) -> Tensor:
        axes = _reduced(x.data.ndim, axis, exclude)
        shape, count = _result_shape(x.data.shape, axes, keepdims), _count(x.data.shape, axes)
        if not count:
            return exactly(np.zeros(shape, "int32"), _NO_IDENTITY)
        order = _last(x.data.ndim, axes)
        step = -1 if select_last_index else 1
        rows = moved(lambda each: each.transpose(order).reshape(-1, count)[:, ::step], x)
        found = getattr(rows.data, name)(axis=1)
        close = None
        if rows.error is not None:
            chosen = np.arange(count) == found[:, None]
            reach = rows.error + rows.error[chosen][:, None]
            gap = np.abs(wide(rows) - rows.data[chosen][:, None])
            close = TOO_CLOSE.at((gap <= reach) & (reach > 0) & ~chosen)
        found = count - 1 - found if select_last_index else found
        uncertainties = (
            rows.uncertainties,
            nan_uncertainty(rows),
            close,
            UNBEATEN.at(np.isinf(rows.data)),
        )
        return exactly(found.astype("int32").reshape(shape), _among(uncertainties, (1,), shape))

    def relax(
        x: Operand, axis: Axis, keepdims: bool, exclude: bool, select_last_index: bool
    ) -> str:
        """Relax searches one axis or all, for the first position, and gives int64."""
        shape = x.type.shape
        axes = _reduced(len(shape), axis, exclude)
        count, rows, along = _count(shape, axes), Code(x), axes[0]
        if len(axes) > 1:
            rows = call("permute_dims", x, _last(len(shape), axes))
            merged = (*_result_shape(shape, axes, False), count)
            rows, along = reshaped(rows, merged, x.type.dtype), -1
        if select_last_index:
            rows = call("flip", rows, along)
        found = call("astype", call(name, rows, along, keepdims and len(axes) == 1), "int32")
        if select_last_index:
            found = call("subtract", scalar(count - 1, "int32"), found)
        if keepdims and len(axes) > 1:
            return reshaped(found, _result_shape(shape, axes, True), "int32")
        return found

    return Operator(
        name=name,
        inputs=(Input("data", NUMBERS),),
        attributes=_ATTRIBUTES | {"select_last_index": attr.flag()},
        forward=forward,
        gives=giving(("int32",)),
        backward=backward,
        reference=reference,
        relax=relax,
    )


def _last(rank: int, axes: Axes) -> Axes:
    """The permutation that puts `axes` last."""
    return (*(axis for axis in range(rank) if axis not in axes), *axes)


def _variance_type(
    x: TensorType, centre: TensorType, axis: Axis, keepdims: bool, exclude: bool, unbiased: bool
) -> TensorType:
    axes = _reduced(x.rank, axis, exclude)
    require(axes, "there is no axis to reduce")
    require_shape(centre, _result_shape(x.shape, axes, True), "mean")
    return TensorType(_result_shape(x.shape, axes, keepdims), common_dtype(x, centre))


def _plan_variance(wanted: TensorType, space: Space) -> Plan | None:
    picked = _pick_reduction(wanted.shape, space, least=1)
    if picked is None:
        return None
    shape, axes, attrs = picked
    attrs["unbiased"] = _count(shape, axes) > 1 and pick_flag(space, "unbiased")
    centre = [1 if axis in axes else extent for axis, extent in enumerate(shape)]
    return Plan((like(wanted, shape), like(wanted, centre)), attrs, ranges={0: (-8, 8), 1: (-8, 8)})


def _variance(
    x: Tensor, centre: Tensor, axis: Axis, keepdims: bool, exclude: bool, unbiased: bool
) -> Tensor:
    axes = _reduced(x.data.ndim, axis, exclude)
    deviation = subtract(x, centre)
    squares = total(multiply(deviation, deviation), axes, keepdims)
    return averaged(squares, _count(x.data.shape, axes) - unbiased)


def _relax_variance(
    x: Operand, centre: Operand, axis: Axis, keepdims: bool, exclude: bool, unbiased: bool
) -> str:
    """Relax's own `variance` takes no mean."""
    axes = _reduced(x.type.rank, axis, exclude)
    squares = call("sum", call("square", call("subtract", x, centre)), axes, keepdims)
    return call("divide", squares, scalar(_count(x.type.shape, axes) - unbiased, x.type.dtype))


OPERATORS = (
    _reduction("sum", NUMBERS, total, limit=64),
    _reduction("mean", NUMBERS, mean, has_identity=False, limit=64),
    _reduction("prod", NUMBERS, _product, limit=1),
    _reduction("max", NUMBERS, greatest, has_identity=False),
    _reduction("min", NUMBERS, _extreme(np.minimum), has_identity=False),
    _truth("all"),
    _truth("any"),
    _position("argmax"),
    _position("argmin"),
    Operator(
        name="variance",
        inputs=(Input("data", FLOATS), Input("mean", FLOATS)),
        attributes=_ATTRIBUTES | {"unbiased": attr.flag()},
        forward=_variance_type,
        gives=giving(FLOATS),
        backward=_plan_variance,
        reference=_variance,
        relax=_relax_variance,
    ),
)

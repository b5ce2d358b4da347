"""The greatest or the mean of each window of an image."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import ANY, FLOATS, NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import some, with_uncertainty
from kit.ops.emit import Operand, call
from kit.ops.families.reduction import greatest, mean
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import LIMITS, like, pick_extent, pick_flag
from kit.ops.room import require_room
from kit.ops.space import Plan, Space
from kit.ops.sums import averaged, summed
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import UNBEATEN, Uncertainty, carried
from kit.ops.windows import (
    Ints,
    Window,
    along_image,
    checked_image,
    data_layouts,
    image_axes,
    image_extents,
    order,
    pick_sliding,
    sides,
    unfolded,
    window_attributes,
    windows,
    with_image,
    written_windows,
)

_SUMMABLE = {0: (-64.0, 64.0)}


def _layout_attributes(dims: int) -> dict[str, attr.Attribute]:
    layouts = data_layouts(dims)
    return {"layout": attr.choice(*layouts), "out_layout": attr.choice("", *layouts)}


def _sliding(shape: Shape, attrs: dict[str, Any]) -> tuple[list[Window], Shape, Shape]:
    """The windows, the image's extents, and the positions that they take along each."""
    moves = windows(attrs["pool_size"], attrs["strides"], attrs["dilation"], attrs["padding"])
    # Only the lowering meets ?, which a window keeps only if any long extent would do.
    extents = tuple(2**20 if n == ANY else n for n in image_extents(shape, attrs["layout"]))
    positions = (m.positions(n, attrs["ceil_mode"]) for m, n in zip(moves, extents, strict=True))
    return moves, extents, tuple(positions)


def _pool_type(x: TensorType, **attrs: Any) -> TensorType:
    checked_image(x, attrs["layout"], attrs["out_layout"])
    return TensorType(with_image(x.shape, attrs["layout"], _sliding(x.shape, attrs)[2]), x.dtype)


def _covered(move: Window, extent: int, positions: int, with_padding: bool) -> Any:
    """How many elements the window covers at each position."""
    require_room((positions, move.size))
    places = np.add.outer(
        np.arange(positions) * move.stride, np.arange(0, move.span, move.dilation)
    )
    if with_padding:
        return np.sum(places < move.before + extent + move.after, axis=1)
    return np.sum((places >= move.before) & (places < move.before + extent), axis=1)


def _pool(x: Tensor, count_include_pad: bool | None = None, **attrs: Any) -> Tensor:
    """Only a mean has `count_include_pad`."""
    moves, extents, positions = _sliding(x.data.shape, attrs)
    layout, standard = attrs["layout"], data_layouts(len(moves))[0]
    offsets = tuple(range(x.data.ndim, x.data.ndim + len(moves)))

    def patches(array: Array, fill: Any = 0) -> Array:
        view = unfolded(array.transpose(order(layout, standard)), moves, positions, fill)
        return view.transpose(order(standard, layout) + offsets)

    def counts(with_padding: bool) -> Array:
        each = map(
            functools.partial(_covered, with_padding=with_padding), moves, extents, positions
        )
        grid = functools.reduce(np.multiply.outer, each)
        return np.reshape(grid, with_image((1,) * x.data.ndim, layout, positions))

    elements = counts(with_padding=False)
    uncertainty = Uncertainty("a window lies wholly in the padding").at(elements == 0)
    if count_include_pad is None:
        lowest = np.finfo(x.dtype).min if x.dtype in FLOATS else LIMITS[x.dtype][0]
        error = None if x.error is None else patches(x.error)
        seen = Tensor(patches(x.data, lowest), error, carried(x.uncertainties, patches))
        result = greatest(seen, offsets, False)
        if some(x.data < lowest):  # The padding hides an infinity from `greatest`.
            hidden = (seen.data < lowest).any(offsets) & (result.data == lowest)
            result = with_uncertainty(result, UNBEATEN.at(hidden))
        return with_uncertainty(result, uncertainty)
    total = summed(lambda each: patches(each).sum(offsets), (x,), math.prod(attrs["pool_size"]))
    return with_uncertainty(
        averaged(total, counts(True) if count_include_pad else elements), uncertainty
    )


def _pool_gap(x: TensorType, **attrs: Any) -> str | None:
    moves, extents, positions = _sliding(x.shape, attrs)
    for move, extent, count in zip(moves, extents, positions, strict=True):
        if attrs["ceil_mode"] and (count - 1) * move.stride >= move.before + extent:
            return "with ceil_mode, Relax drops a last window that starts in the padding"
    return None


def _sliding_pool(kind: str, dims: int) -> Operator:
    name, is_mean = f"nn.{kind}_pool{dims}d", kind == "avg"
    flags = ("ceil_mode", "count_include_pad") if is_mean else ("ceil_mode",)

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", data_layouts(dims))
        chosen = {flag: pick_flag(space, flag) for flag in flags}
        positions = image_extents(wanted.shape, layout)
        picked = [pick_sliding(space, count, chosen["ceil_mode"]) for count in positions]
        moves, extents = zip(*picked, strict=True)
        attrs: dict[str, AttrValue] = {"pool_size": tuple(move.size for move in moves)}
        attrs |= written_windows(space, moves) | {"layout": layout} | chosen
        x = like(wanted, with_image(wanted.shape, layout, extents))
        return Plan((x,), attrs, ranges=_SUMMABLE if is_mean else {})

    def relax(x: Operand, out_layout: str, **attrs: Any) -> str:
        return call(name, x, **attrs | {"padding": sides(_sliding(x.type.shape, attrs)[0])})

    return Operator(
        name=name,
        inputs=(Input("data", FLOATS if is_mean else NUMBERS),),
        attributes={
            "pool_size": attr.integers(least=1, lengths=(dims,)),
            **window_attributes(dims),
            **_layout_attributes(dims),
            **dict.fromkeys(flags, attr.flag()),
        },
        forward=_pool_type,
        gives=giving(FLOATS if is_mean else NUMBERS, (dims + 2,), empty=False),
        backward=backward,
        reference=_pool,
        relax=relax,
        gaps={"relax": _pool_gap},
    )


def _global_pool(kind: str, dtypes: tuple[str, ...], reduce: Callable[..., Tensor]) -> Operator:
    def forward(x: TensorType, layout: str, out_layout: str) -> TensorType:
        checked_image(x, layout, out_layout)
        return TensorType(with_image(x.shape, layout, (1, 1)), x.dtype)

    def layouts(shape: Shape) -> list[str]:
        return [each for each in data_layouts(2) if image_extents(shape, each) == (1, 1)]

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", layouts(wanted.shape))
        shape = with_image(wanted.shape, layout, (pick_extent(space), pick_extent(space)))
        return Plan((like(wanted, shape),), {"layout": layout}, ranges=_SUMMABLE)

    def relax(x: Operand, layout: str, out_layout: str) -> str:
        if kind == "avg":
            return call("nn.adaptive_avg_pool2d", x, (1, 1), layout)
        return call("nn.max_pool2d", x, image_extents(x.type.shape, layout), layout=layout)

    images = giving(dtypes, (4,), empty=False)
    return Operator(
        name=f"nn.global_{kind}_pool2d",
        inputs=(Input("data", dtypes),),
        attributes=_layout_attributes(2),
        forward=forward,
        gives=lambda wanted: images(wanted) and bool(layouts(wanted.shape)),
        backward=backward,
        reference=lambda x, layout, out_layout: reduce(x, image_axes(layout), True),
        relax=relax,
    )


def _adaptive_size(extents: Shape, output_size: Ints | None) -> Shape:
    return output_size * (len(extents) // len(output_size)) if output_size else extents


def _adaptive_type(x: TensorType, output_size: Ints, layout: str, out_layout: str) -> TensorType:
    size = _adaptive_size(checked_image(x, layout, out_layout), output_size)
    return TensorType(with_image(x.shape, layout, size), x.dtype)


def _adaptive_mean(x: Tensor, output_size: Ints, layout: str, out_layout: str) -> Tensor:
    extents = image_extents(x.data.shape, layout)
    members = []
    for extent, count in zip(extents, _adaptive_size(extents, output_size), strict=True):
        require_room((count, extent))
        bins, places = np.arange(count)[:, None], np.arange(extent)
        members.append((bins * extent // count <= places) & (places * count < (bins + 1) * extent))
    counts = along_image(
        np.ones(with_image((1,) * x.data.ndim, layout, extents), int), layout, members
    )
    total = summed(lambda each: along_image(each, layout, members), (x,), int(counts.max()))
    return averaged(total, counts)


def _adaptive_pool(dims: int) -> Operator:
    name = f"nn.adaptive_avg_pool{dims}d"

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", data_layouts(dims))
        size = image_extents(wanted.shape, layout)
        extents = tuple(pick_extent(space) + space.pick("margin", (0, count)) for count in size)
        x = like(wanted, with_image(wanted.shape, layout, extents))
        return Plan((x,), {"output_size": size, "layout": layout}, ranges=_SUMMABLE)

    def relax(x: Operand, output_size: Ints, layout: str, out_layout: str) -> str:
        return call(
            name, x, _adaptive_size(image_extents(x.type.shape, layout), output_size), layout
        )

    return Operator(
        name=name,
        inputs=(Input("data", FLOATS),),
        attributes={
            "output_size": attr.nullable(attr.integers((), least=1, lengths=(0, 1, dims))),
            **_layout_attributes(dims),
        },
        forward=_adaptive_type,
        gives=giving(FLOATS, (dims + 2,), empty=False),
        backward=backward,
        reference=_adaptive_mean,
        relax=relax,
    )


OPERATORS = (
    *(_sliding_pool(kind, dims) for kind in ("max", "avg") for dims in (1, 2, 3)),
    _global_pool("max", NUMBERS, greatest),
    _global_pool("avg", FLOATS, mean),
    *map(_adaptive_pool, (1, 2, 3)),
)

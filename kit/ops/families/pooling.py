"""Max and average pooling."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import ANY, FLOATS, NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops import windows as win
from kit.ops.attributes import Ints
from kit.ops.bounds import some, with_uncertainty
from kit.ops.emit import Operand, call
from kit.ops.families.reduction import reduce_max, reduce_mean
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import LIMITS, like, pick_extent, pick_flag
from kit.ops.size_limits import require_size
from kit.ops.space import Plan, Space
from kit.ops.sums import averaged, summed
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import MISHANDLED_INFINITY, Uncertainty, propagated
from kit.ops.windows import Window

_ONLY_PADDING = Uncertainty("a pooling window contains only padding, so its result is unspecified")
_SUMMABLE = {0: (-64.0, 64.0)}


def _layout_attributes(dims: int) -> dict[str, attr.Attribute]:
    layouts = win.data_layouts(dims)
    return {"layout": attr.choice(*layouts), "out_layout": attr.choice("", *layouts)}


def _sliding(shape: Shape, attrs: dict[str, Any]) -> tuple[list[Window], Shape, Shape]:
    """Return the windows, the input's spatial extents and the result's spatial extents."""
    windows = win.windows(attrs["pool_size"], attrs["strides"], attrs["dilation"], attrs["padding"])
    # Only lowering passes a dynamic extent, and only if any large extent emits the same code.
    extents = tuple(2**20 if n == ANY else n for n in win.image_extents(shape, attrs["layout"]))
    positions = (w.positions(n, attrs["ceil_mode"]) for w, n in zip(windows, extents, strict=True))
    return windows, extents, tuple(positions)


def _pool_type(x: TensorType, **attrs: Any) -> TensorType:
    win.checked_image(x, attrs["layout"], attrs["out_layout"])
    return like(x, win.with_image(x.shape, attrs["layout"], _sliding(x.shape, attrs)[2]))


def _covered(window: Window, extent: int, positions: int, with_padding: bool) -> Any:
    """Count the elements that the window covers at each position."""
    require_size((positions, window.size))
    starts = np.arange(positions) * window.stride
    places = np.add.outer(starts, np.arange(0, window.span, window.dilation))
    if with_padding:
        return np.sum(places < window.before + extent + window.after, axis=1)
    return np.sum((places >= window.before) & (places < window.before + extent), axis=1)


def _pool(x: Tensor, count_include_pad: bool | None = None, **attrs: Any) -> Tensor:
    """Evaluate a pool. `count_include_pad` is None for max pooling, which lacks that attribute."""
    windows, extents, positions = _sliding(x.data.shape, attrs)
    layout, standard = attrs["layout"], win.data_layouts(len(windows))[0]
    offsets = tuple(range(x.data.ndim, x.data.ndim + len(windows)))

    def patches(array: Array, fill: Any = 0) -> Array:
        view = win.unfolded(array.transpose(win.order(layout, standard)), windows, positions, fill)
        return view.transpose(win.order(standard, layout) + offsets)

    def counts(with_padding: bool) -> Array:
        covered = functools.partial(_covered, with_padding=with_padding)
        grid = functools.reduce(np.multiply.outer, map(covered, windows, extents, positions))
        return np.reshape(grid, win.with_image((1,) * x.data.ndim, layout, positions))

    elements = counts(with_padding=False)
    uncertainty = _ONLY_PADDING.at(elements == 0)
    if count_include_pad is None:
        lowest = np.finfo(x.dtype).min if x.dtype in FLOATS else LIMITS[x.dtype][0]
        error = None if x.error is None else patches(x.error)
        seen = Tensor(patches(x.data, lowest), error, propagated(x.uncertainties, patches))
        result = reduce_max(seen, offsets, False)
        if some(x.data < lowest):  # The padding hides an infinity from `reduce_max`.
            hidden = (seen.data < lowest).any(offsets) & (result.data == lowest)
            result = with_uncertainty(result, MISHANDLED_INFINITY.at(hidden))
        return with_uncertainty(result, uncertainty)
    total = summed(lambda array: patches(array).sum(offsets), (x,), math.prod(attrs["pool_size"]))
    count = counts(with_padding=True) if count_include_pad else elements
    return with_uncertainty(averaged(total, count), uncertainty)


def _pool_gap(x: TensorType, **attrs: Any) -> str | None:
    windows, extents, positions = _sliding(x.shape, attrs)
    for window, extent, count in zip(windows, extents, positions, strict=True):
        if attrs["ceil_mode"] and (count - 1) * window.stride >= window.before + extent:
            return "Unlike Relay, Relax drops a ceil_mode pooling window that starts in the padding"
    return None


def _sliding_pool(kind: str, dims: int) -> Operator:
    name, is_mean = f"nn.{kind}_pool{dims}d", kind == "avg"
    flags = ("ceil_mode", "count_include_pad") if is_mean else ("ceil_mode",)

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", win.data_layouts(dims))
        chosen = {flag: pick_flag(space, flag) for flag in flags}
        positions = win.image_extents(wanted.shape, layout)
        picked = [win.pick_sliding(space, count, chosen["ceil_mode"]) for count in positions]
        windows, extents = zip(*picked, strict=True)
        attrs: dict[str, AttrValue] = {"pool_size": tuple(window.size for window in windows)}
        attrs |= win.pick_window_attrs(space, windows) | {"layout": layout} | chosen
        x = like(wanted, win.with_image(wanted.shape, layout, extents))
        return Plan((x,), attrs, ranges=_SUMMABLE if is_mean else {})

    def relax(x: Operand, out_layout: str, **attrs: Any) -> str:
        return call(name, x, **attrs | {"padding": win.sides(_sliding(x.type.shape, attrs)[0])})

    return Operator(
        name=name,
        inputs=(Input("data", FLOATS if is_mean else NUMBERS),),
        attributes={
            "pool_size": attr.integers(least=1, lengths=(dims,)),
            **win.window_attributes(dims),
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
        win.checked_image(x, layout, out_layout)
        return TensorType(win.with_image(x.shape, layout, (1, 1)), x.dtype)

    def layouts(shape: Shape) -> list[str]:
        return [
            layout for layout in win.data_layouts(2) if win.image_extents(shape, layout) == (1, 1)
        ]

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", layouts(wanted.shape))
        shape = win.with_image(wanted.shape, layout, (pick_extent(space), pick_extent(space)))
        return Plan((like(wanted, shape),), {"layout": layout}, ranges=_SUMMABLE)

    def relax(x: Operand, layout: str, out_layout: str) -> str:
        if kind == "avg":
            return call("nn.adaptive_avg_pool2d", x, (1, 1), layout)
        return call("nn.max_pool2d", x, win.image_extents(x.type.shape, layout), layout=layout)

    images = giving(dtypes, (4,), empty=False)
    return Operator(
        name=f"nn.global_{kind}_pool2d",
        inputs=(Input("data", dtypes),),
        attributes=_layout_attributes(2),
        forward=forward,
        gives=lambda wanted: images(wanted) and bool(layouts(wanted.shape)),
        backward=backward,
        reference=lambda x, layout, out_layout: reduce(x, win.image_axes(layout), True),
        relax=relax,
    )


def _adaptive_size(extents: Shape, output_size: Ints | None) -> Shape:
    return output_size * (len(extents) // len(output_size)) if output_size else extents


def _adaptive_type(x: TensorType, output_size: Ints, layout: str, out_layout: str) -> TensorType:
    size = _adaptive_size(win.checked_image(x, layout, out_layout), output_size)
    return TensorType(win.with_image(x.shape, layout, size), x.dtype)


def _adaptive_mean(x: Tensor, output_size: Ints, layout: str, out_layout: str) -> Tensor:
    extents = win.image_extents(x.data.shape, layout)
    members = []
    for extent, count in zip(extents, _adaptive_size(extents, output_size), strict=True):
        require_size((count, extent))
        bins, places = np.arange(count)[:, None], np.arange(extent)
        members.append((bins * extent // count <= places) & (places * count < (bins + 1) * extent))
    ones = np.ones(win.with_image((1,) * x.data.ndim, layout, extents), int)
    counts = win.along_image(ones, layout, members)
    total = summed(lambda array: win.along_image(array, layout, members), (x,), int(counts.max()))
    return averaged(total, counts)


def _adaptive_pool(dims: int) -> Operator:
    name = f"nn.adaptive_avg_pool{dims}d"

    def backward(wanted: TensorType, space: Space) -> Plan:
        layout = space.pick("layout", win.data_layouts(dims))
        size = win.image_extents(wanted.shape, layout)
        extents = tuple(pick_extent(space) + space.pick("margin", (0, count)) for count in size)
        x = like(wanted, win.with_image(wanted.shape, layout, extents))
        return Plan((x,), {"output_size": size, "layout": layout}, ranges=_SUMMABLE)

    def relax(x: Operand, output_size: Ints, layout: str, out_layout: str) -> str:
        size = _adaptive_size(win.image_extents(x.type.shape, layout), output_size)
        return call(name, x, size, layout)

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
    _global_pool("max", NUMBERS, reduce_max),
    _global_pool("avg", FLOATS, reduce_mean),
    *map(_adaptive_pool, (1, 2, 3)),
)

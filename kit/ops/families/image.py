"""Resizing an image. TVM works out source coordinates in float32, whatever the dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import FLOATS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import moved, rounded, wide, with_uncertainty
from kit.ops.checks import require, require_implemented
from kit.ops.emit import Operand, call, shape_of
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import like, pick_divisor, pick_extent, pick_flag
from kit.ops.room import require_room
from kit.ops.space import Plan, Space
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import Uncertainty, carried
from kit.ops.windows import (
    along_image,
    checked_image,
    data_layouts,
    image_axes,
    image_extents,
    with_image,
)

_MODES = ("half_pixel", "asymmetric", "align_corners")
#: TVM nudges floor and ceil, so that a coordinate which should be whole counts as whole.
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round": np.rint,
    "floor": lambda at: np.floor(at + 1e-5),
    "ceil": lambda at: np.ceil(at - 1e-5),
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_NO_REGION = (0.0,) * 4
_MODEST = {0: (-64.0, 64.0)}


def _coordinates(extent: int, size: int, mode: str) -> tuple[Array, float]:
    """Where each pixel of the result lies in the source, and how far float32 may move that."""
    scale = (extent - 1) / (size - 1) if mode == "align_corners" else extent / size
    shift = 0.5 * (mode == "half_pixel")
    exact = scale * 256 % 1 == 0 and extent < 2**14
    return (np.arange(size) + shift) * scale - shift, 0.0 if exact else extent * 2.0**-22


def _nearest(extent: int, size: int, mode: str, rounding: str) -> tuple[Array, Array]:
    """Each pixel's source, and a mask of the pixels on whose source targets may differ."""
    rounding = rounding or ("round" if mode == "align_corners" else "floor")
    at, blur = _coordinates(extent, size, mode)
    # Versions differ on which way "round" takes a half.
    blur += 1e-9 * (rounding == "round")
    low, high = (np.clip(_ROUNDINGS[rounding](at + d), 0, extent - 1) for d in (-blur, blur))
    return low.astype(np.intp), low != high


def _interpolated(x: Tensor, size: Shape, layout: str, mode: str) -> Tensor:
    extents = image_extents(x.data.shape, layout)
    for pair in zip(size, extents, strict=True):
        require_room(pair)
    distances = [
        np.abs(
            np.clip(_coordinates(extent, count, mode)[0], 0, extent - 1)[:, None] - range(extent)
        )
        for extent, count in zip(extents, size, strict=True)
    ]
    weights = [np.maximum(1 - each, 0) for each in distances]
    neighbours = [each < 1.001 for each in distances]
    nearby = along_image(np.abs(wide(x)), layout, neighbours)
    spread = nearby * (sum(extents) * 2.0**-22)
    if x.error is not None:
        spread += along_image(x.error, layout, weights)
    result = rounded(along_image(wide(x), layout, weights), x.dtype, spread, scale=3 * nearby)
    inherited = carried(
        x.uncertainties, lambda mask: along_image(mask * 1.0, layout, neighbours) > 0
    )
    return with_uncertainty(result, inherited)


def _resize(
    x: Tensor,
    size: Shape,
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
    rounding_method: str,
    **_: Any,
) -> Tensor:
    if method == "linear":
        return _interpolated(x, size, layout, coordinate_transformation_mode)
    (down, across), (height, width) = image_axes(layout), image_extents(x.data.shape, layout)
    rows, open_rows = _nearest(height, size[0], coordinate_transformation_mode, rounding_method)
    columns, open_columns = _nearest(
        width, size[1], coordinate_transformation_mode, rounding_method
    )
    result = moved(lambda each: each.take(rows, down).take(columns, across), x)
    between = np.logical_or.outer(open_rows, open_columns)
    between = between.reshape(with_image((1,) * x.data.ndim, layout, size))
    return with_uncertainty(result, Uncertainty("a pixel lies between two sources").at(between))


def _resize_type(
    x: TensorType, size: Shape, layout: str, coordinate_transformation_mode: str, **_: Any
) -> TensorType:
    checked_image(x, layout)
    has_corners = coordinate_transformation_mode != "align_corners" or min(size) > 1
    require(has_corners, "align_corners needs a result of at least 2 by 2")
    return TensorType(with_image(x.shape, layout, size), x.dtype)


def _plan_resize(wanted: TensorType, space: Space) -> Plan:
    layout = space.pick("layout", data_layouts(2))
    size, extents = image_extents(wanted.shape, layout), (pick_extent(space), pick_extent(space))
    method = space.pick("method", ("linear", "nearest_neighbor"))
    mode = space.pick("mode", _MODES if min(size) > 1 else _MODES[:2])
    rounding = "round" if method == "linear" else space.pick("rounding", tuple(_ROUNDINGS))
    pairs = zip(extents, size, strict=True)
    if method != "linear" and any(_nearest(*pair, mode, rounding)[1].any() for pair in pairs):
        rounding = "floor"
    attrs: dict[str, AttrValue] = {"size": size, "roi": _NO_REGION, "layout": layout}
    attrs |= {"method": method, "coordinate_transformation_mode": mode, "rounding_method": rounding}
    return Plan((like(wanted, with_image(wanted.shape, layout, extents)),), attrs, ranges=_MODEST)


def _relax_resize(x: Operand, size: Shape, **attrs: Any) -> str:
    read = ("layout", "method", "coordinate_transformation_mode", "rounding_method")
    return call("image.resize2d", x, shape_of(size), **{name: attrs[name] for name in read})


def _as_resize(
    shape: Shape, scale_h: float, scale_w: float, layout: str, method: str, align_corners: bool
) -> dict[str, Any]:
    """The attributes of the resize that an upsampling is."""
    height, width = image_extents(shape, layout)
    size = (height * scale_h, width * scale_w)
    whole = all(each >= 1 and each.is_integer() for each in size)
    require_implemented(
        whole, f"the kit implements only scales that give whole extents, not {size}"
    )
    return {
        "size": tuple(map(int, size)),
        "layout": layout,
        "method": method.removeprefix("bi"),
        "coordinate_transformation_mode": "align_corners" if align_corners else "asymmetric",
        "rounding_method": "round" if align_corners else "floor",
    }


def _upsampling_type(x: TensorType, **attrs: Any) -> TensorType:
    checked_image(x, attrs["layout"])
    return _resize_type(x, **_as_resize(x.shape, **attrs))


def _plan_upsampling(wanted: TensorType, space: Space) -> Plan:
    layout = space.pick("layout", data_layouts(2))
    height, width = image_extents(wanted.shape, layout)
    down, across = pick_divisor(space, "scale", height), pick_divisor(space, "scale", width)
    method = space.pick("method", ("nearest_neighbor", "bilinear"))
    aligned = method == "bilinear" and min(height, width) > 1 and pick_flag(space, "align_corners")
    attrs: dict[str, AttrValue] = {"scale_h": float(down), "scale_w": float(across)}
    attrs |= {"layout": layout, "method": method, "align_corners": aligned}
    shape = with_image(wanted.shape, layout, (height // down, width // across))
    return Plan((like(wanted, shape),), attrs, ranges=_MODEST)


_DATA, _IMAGES = (Input("data", FLOATS),), giving(FLOATS, (4,), empty=False)

OPERATORS = (
    Operator(
        name="image.resize2d",
        inputs=_DATA,
        attributes={
            "size": attr.integers(least=1, lengths=(2,)),
            "roi": attr.spelled_out(attr.choice(None, _NO_REGION), _NO_REGION),
            "layout": attr.choice(*data_layouts(2)),
            "method": attr.choice("linear", "nearest_neighbor"),
            "coordinate_transformation_mode": attr.choice(*_MODES),
            "rounding_method": attr.choice(*_ROUNDINGS, ""),
            # Only methods and modes that the kit lacks read these three, which are often printed.
            "cubic_alpha": attr.choice(-0.5, -0.75),
            "cubic_exclude": attr.choice(0),
            "extrapolation_value": attr.choice(0.0),
            "out_dtype": attr.choice(""),
        },
        forward=_resize_type,
        gives=_IMAGES,
        backward=_plan_resize,
        reference=_resize,
        relax=_relax_resize,
    ),
    Operator(
        name="nn.upsampling",
        inputs=_DATA,
        attributes={
            "scale_h": attr.number(),
            "scale_w": attr.number(),
            "layout": attr.choice(*data_layouts(2)),
            "method": attr.choice("nearest_neighbor", "bilinear"),
            "align_corners": attr.flag(),
        },
        forward=_upsampling_type,
        gives=_IMAGES,
        backward=_plan_upsampling,
        reference=lambda x, **attrs: _resize(x, **_as_resize(x.data.shape, **attrs)),
        relax=lambda x, **attrs: _relax_resize(x, **_as_resize(x.type.shape, **attrs)),
    ),
)

"""Convolutions over one, two and three axes, and their transposes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import with_uncertainty
from kit.ops.checks import require, require_implemented, require_rank
from kit.ops.emit import Operand, call
from kit.ops.families.linear import (
    FACTOR_RANGES,
    OUT_DTYPE,
    contracted,
    pick_factor_dtype,
    product_dtype,
)
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import pick_divisor
from kit.ops.room import matmul, require_room
from kit.ops.space import Plan, Space
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import NOT_FINITE, everywhere
from kit.ops.windows import (
    Ints,
    Window,
    data_layouts,
    last_axes,
    order,
    pick_sliding,
    pick_window,
    rearranged,
    sides,
    spatial_axes,
    unfolded,
    window_attributes,
    windows,
    written_windows,
)


@dataclass(frozen=True)
class _Geometry:
    """A call's extents, whatever its layouts. Only a transposed one has `output_padding`."""

    batch: int
    #: Channels of the data, and how many of them the weight is made for.
    depth: int
    weight_depth: int
    channels: int
    extents: Shape
    moves: list[Window]
    output_padding: Ints | None

    @classmethod
    def of(cls, data: Shape, weight: Shape, attrs: dict[str, Any]) -> "_Geometry":
        spatial, groups = spatial_axes(len(data) - 2), attrs["groups"]
        batch, depth, *extents = rearranged(data, attrs["data_layout"], f"NC{spatial}")
        outs, ins, *sizes = rearranged(weight, attrs["kernel_layout"], f"OI{spatial}")
        moves = windows(tuple(sizes), attrs["strides"], attrs["dilation"], attrs["padding"])
        extra = attrs.get("output_padding")
        ins, outs = (ins * groups, outs) if extra is None else (ins, outs * groups)
        return cls(batch, depth, ins, outs, tuple(extents), moves, extra)

    @property
    def result_extents(self) -> Shape:
        if self.output_padding is None:
            return tuple(map(Window.positions, self.moves, self.extents))
        return tuple(
            (extent - 1) * move.stride + move.span - move.before - move.after + extra
            for extent, move, extra in zip(
                self.extents, self.moves, self.output_padding, strict=True
            )
        )


def _forward(x: TensorType, weight: TensorType, **attrs: Any) -> TensorType:
    layout, groups = attrs["data_layout"], attrs["groups"]
    require_rank(x, len(layout))
    require_rank(weight, len(layout), "weight")
    require_implemented(
        attrs["out_layout"] in ("", layout), "the kit implements no out_layout but the data's"
    )
    geometry = _Geometry.of(x.shape, weight.shape, attrs)
    require(
        geometry.depth == geometry.weight_depth,
        f"{x} has {geometry.depth} channels, but with groups={groups}, "
        f"the weight, {weight}, is made for {geometry.weight_depth}",
    )
    divide = geometry.channels % groups == geometry.depth % groups == 0
    require(divide, f"the channels do not divide into {groups} groups")
    sizes = tuple(move.size for move in geometry.moves)
    for name, actual in (("channels", geometry.channels), ("kernel_size", sizes)):
        stated = attr.written(attrs[name])
        require(
            attrs[name] in (None, actual),
            f"{name} is {stated}, but the weight, {weight}, has {attr.written(actual)}",
        )
    for move, extra in zip(geometry.moves, geometry.output_padding or (), strict=False):
        require(extra < move.stride, "output_padding must be less than the stride")
    extents = geometry.result_extents
    require(min(*extents, *geometry.extents, *sizes) > 0, "the image or the result has no elements")
    shape = (geometry.batch, geometry.channels, *extents)
    standard = data_layouts(len(sizes))[0]
    return TensorType(
        rearranged(shape, standard, layout), product_dtype(x, weight, attrs["out_dtype"])
    )


def _usual_kernel_layout(layout: str, depthwise: bool) -> str:
    spatial = spatial_axes(len(layout) - 2)
    if layout.startswith("NC"):
        return f"OI{spatial}"
    return "HWOI" if depthwise and spatial == "HW" else f"{spatial}IO"


def _relay_gap(x: TensorType, weight: TensorType, **attrs: Any) -> str | None:
    geometry, groups = _Geometry.of(x.shape, weight.shape, attrs), attrs["groups"]
    if geometry.output_padding is not None:
        if max(attrs["dilation"]) > 1:
            return "Relay does not dilate a transposed convolution"
        return "Relay does not group it" if groups > 1 and x.rank == 5 else None
    layout, kernel = attrs["data_layout"], attrs["kernel_layout"]
    depthwise = geometry.depth == geometry.channels == groups > 1
    if kernel in {_usual_kernel_layout(layout, each) for each in (False, depthwise)}:
        return None
    return f"Relay has no kernel for {layout} data with a {kernel} weight"


def _pick_spreading(space: Space, extent: int) -> tuple[Window, int, int]:
    """For a transposed convolution: a window, the data's extent and the output padding."""
    move = pick_window(space, dilated=False)
    if extent + move.before + move.after < move.size:
        move = move._replace(before=move.size - extent, after=0)
    steps, extra = divmod(extent + move.before + move.after - move.size, move.stride)
    return move, steps + 1, extra


def _backward(wanted: TensorType, space: Space, transposed: bool) -> Plan:
    dims = wanted.rank - 2
    spatial, (standard, channels_last) = spatial_axes(dims), data_layouts(dims)
    layout = standard if transposed else space.pick("layout", (standard, channels_last))
    batch, channels, *positions = rearranged(wanted.shape, layout, standard)
    groups = 1 if transposed and dims == 3 else pick_divisor(space, "groups", channels)
    depth = space.pick("extent", range(1, min(space.max_extent, 4) + 1))
    dtype, out_dtype = pick_factor_dtype(space, wanted.dtype)
    attrs: dict[str, AttrValue] = {}
    if transposed:
        moves, extents, extra = zip(*(_pick_spreading(space, n) for n in positions), strict=True)
        attrs["output_padding"] = extra
        kernel_layout, ins, outs = f"IO{spatial}", depth * groups, channels // groups
    else:
        moves, extents = zip(*(pick_sliding(space, n) for n in positions), strict=True)
        ins, outs = depth, channels
        kernel_layout = _usual_kernel_layout(
            layout, depthwise=depth == 1 and groups == channels > 1
        )
    sizes = tuple(move.size for move in moves)
    attrs |= written_windows(space, moves)
    # Relay's optimiser reads these two, though its type checker can do without them.
    attrs |= {"groups": groups, "channels": channels, "kernel_size": sizes}
    attrs |= {"data_layout": layout, "kernel_layout": kernel_layout, "out_dtype": out_dtype}
    data = rearranged((batch, depth * groups, *extents), standard, layout)
    weight = rearranged((outs, ins, *sizes), f"OI{spatial}", kernel_layout)
    return Plan((TensorType(data, dtype), TensorType(weight, dtype)), attrs, ranges=FACTOR_RANGES)


def _correlated(data: Array, weight: Array, geometry: _Geometry, groups: int) -> Array:
    """From channels-first data and a weight whose axes are outputs, inputs and then offsets."""
    dims, positions = len(geometry.moves), geometry.result_extents
    terms = math.prod(weight.shape[1:])
    patches = unfolded(data, geometry.moves, positions)
    patches = np.moveaxis(patches, range(-dims, 0), range(2, 2 + dims))
    columns = patches.reshape(geometry.batch, groups, terms, math.prod(positions))
    rows = weight.reshape(groups, geometry.channels // groups, terms)
    return np.reshape(matmul(rows, columns), (geometry.batch, geometry.channels, *positions))


def _spread(data: Array, weight: Array, geometry: _Geometry, groups: int) -> Array:
    """Each element of the data adds a copy of the kernel to the result."""
    batch, outs, ins = geometry.batch, geometry.channels // groups, geometry.depth // groups
    sizes, extents = weight.shape[2:], geometry.result_extents
    rows = weight.reshape(outs, groups, ins, math.prod(sizes)).transpose(1, 0, 3, 2)
    columns = data.reshape(batch, groups, 1, ins, math.prod(geometry.extents))
    copies = matmul(rows, columns).reshape(batch, geometry.channels, *sizes, *geometry.extents)
    uncut = [m.before + n + m.after for m, n in zip(geometry.moves, extents, strict=True)]
    require_room(shape := (batch, geometry.channels, *uncut))
    result = np.zeros(shape, copies.dtype)
    for offset in np.ndindex(*sizes):
        places = (
            slice(at * move.dilation, at * move.dilation + (n - 1) * move.stride + 1, move.stride)
            for at, move, n in zip(offset, geometry.moves, geometry.extents, strict=True)
        )
        result[last_axes(places)] += copies[(slice(None), slice(None), *offset)]
    kept = (slice(m.before, m.before + n) for m, n in zip(geometry.moves, extents, strict=True))
    return np.asarray(result[last_axes(kept)])


def _reference(x: Tensor, weight: Tensor, **attrs: Any) -> Tensor:
    geometry = _Geometry.of(x.data.shape, weight.data.shape, attrs)
    spatial, layout, groups = spatial_axes(x.data.ndim - 2), attrs["data_layout"], attrs["groups"]
    convolve = _correlated if geometry.output_padding is None else _spread

    def combine(data: Array, kernel: Array) -> Array:
        data = data.transpose(order(layout, f"NC{spatial}"))
        kernel = kernel.transpose(order(attrs["kernel_layout"], f"OI{spatial}"))
        return convolve(data, kernel, geometry, groups).transpose(order(f"NC{spatial}", layout))

    terms = geometry.depth // groups * math.prod(move.size for move in geometry.moves)
    result = contracted(combine, x, weight, terms, attrs["out_dtype"])
    # A kernel multiplies the weights by the zeros that pad the data, and the data by any zeros
    # that dilate the weights. So an infinity there may reach results that do not depend on it.
    exposed = (weight, x) if any(move.dilation > 1 for move in geometry.moves) else (weight,)
    uncertainties = [
        (each.uncertainties, NOT_FINITE.at(~np.isfinite(each.data))) for each in exposed
    ]
    return with_uncertainty(result, everywhere(uncertainties))


def _convolution(dims: int, transposed: bool) -> Operator:
    name, spatial = f"nn.conv{dims}d{'_transpose' * transposed}", spatial_axes(dims)
    layouts = data_layouts(dims)[: 1 if transposed else 2]
    kernels = (f"IO{spatial}",) if transposed else (f"OI{spatial}", f"{spatial}IO", f"{spatial}OI")
    attributes = window_attributes(dims) | {
        "groups": attr.integer(1, least=1),
        "channels": attr.integer(None),
        "kernel_size": attr.integers(None, lengths=(dims,)),
        "data_layout": attr.choice(*layouts),
        "kernel_layout": attr.choice(*kernels),
        "out_layout": attr.choice("", *layouts),
        "out_dtype": OUT_DTYPE,
    }
    if transposed:
        attributes["output_padding"] = attr.integers((0,) * dims, least=0, lengths=(dims,))
    elif dims == 1:
        attributes["padding"] = attr.integers((0, 0), least=0, lengths=(2,))

    def relax(x: Operand, weight: Operand, **attrs: Any) -> str:
        moves = _Geometry.of(x.type.shape, weight.type.shape, attrs).moves
        implied = ("channels", "kernel_size", "out_layout")
        kept = {key: value for key, value in attrs.items() if key not in implied and value != ""}
        return call(name, x, weight, **kept | {"padding": sides(moves)})

    return Operator(
        name=name,
        inputs=(Input("data", NUMBERS), Input("weight", NUMBERS)),
        attributes=attributes,
        forward=_forward,
        gives=giving(NUMBERS, (dims + 2,), empty=False),
        backward=lambda wanted, space: _backward(wanted, space, transposed),
        reference=_reference,
        relax=relax,
        gaps={"relay": _relay_gap},
    )


OPERATORS = tuple(
    _convolution(dims, transposed) for transposed in (False, True) for dims in (1, 2, 3)
)

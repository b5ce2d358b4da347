"""Layouts, padding and sliding windows, shared by the operators on images."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.attributes import Ints
from kit.ops.checks import require, require_implemented, require_rank
from kit.ops.size_limits import matmul, require_size
from kit.ops.space import Space
from kit.ops.tensor import Array


def spatial_axes(dims: int) -> str:
    return "DHW"[-dims:]


def data_layouts(dims: int) -> tuple[str, str]:
    """Return the channels-first layout, which is the standard one, and the channels-last layout."""
    return f"NC{spatial_axes(dims)}", f"N{spatial_axes(dims)}C"


def order(source: str, target: str) -> Ints:
    """Return the permutation of axes that converts layout `source` to layout `target`."""
    return tuple(map(source.index, target))


def rearranged(shape: Sequence[int], source: str, target: str) -> Shape:
    return tuple(shape[axis] for axis in order(source, target))


def image_axes(layout: str) -> Ints:
    return tuple(axis for axis, name in enumerate(layout) if name not in "NC")


def image_extents(shape: Shape, layout: str) -> Shape:
    return tuple(shape[axis] for axis in image_axes(layout))


def with_image(shape: Shape, layout: str, extents: Shape) -> Shape:
    first = image_axes(layout)[0]
    return shape[:first] + tuple(extents) + shape[first + len(extents) :]


def require_same_layout(layout: str, out_layout: str) -> None:
    reason = f"the kit implements only an out_layout equal to the data's layout, {layout}"
    require_implemented(out_layout in ("", layout), reason)


def checked_image(x: TensorType, layout: str, out_layout: str = "") -> Shape:
    require_rank(x, len(layout))
    require_same_layout(layout, out_layout)
    extents = image_extents(x.shape, layout)
    require(0 not in extents, f"the data, {x}, has a spatial axis of extent 0")
    return extents


def along_image(array: Array, layout: str, matrices: list[Array]) -> Array:
    """Multiply each spatial axis by its own matrix."""
    for axis, matrix in zip(image_axes(layout), matrices, strict=True):
        array = matmul(array.swapaxes(axis, -1), matrix.T).swapaxes(axis, -1)
    return array


def window_attributes(dims: int) -> dict[str, attr.Attribute]:
    """Declare a window. Padding is one width, one per axis, or all leading then all trailing."""
    return {
        "strides": attr.integers((1,) * dims, least=1, lengths=(dims,)),
        "padding": attr.integers((0,) * dims, least=0, lengths=(1, dims, 2 * dims)),
        "dilation": attr.integers((1,) * dims, least=1, lengths=(dims,)),
    }


class Window(NamedTuple):
    """The geometry of a sliding window along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, extent: int, ceil_mode: bool = False) -> int:
        spare = self.before + extent + self.after - self.span
        require(
            spare >= 0 and self.size > 0,
            f"a window spanning {self.span} does not fit in a padded extent of {spare + self.span}",
        )
        return (spare + (self.stride - 1) * ceil_mode) // self.stride + 1


def windows(sizes: Ints, strides: Ints, dilation: Ints, padding: Ints) -> list[Window]:
    dims = len(sizes)
    sides = padding * (2 * dims // len(padding))
    return list(map(Window, sizes, strides, dilation, sides[:dims], sides[dims:]))


def sides(axis_windows: Sequence[Window]) -> Ints:
    return (*(window.before for window in axis_windows), *(window.after for window in axis_windows))


def pick_window(space: Space, *, dilated: bool = True) -> Window:
    size = space.pick("window", (1, 2, 3))
    stride = space.pick("stride", (1, 2, 3))
    dilation = space.pick("dilation", (1, 2)) if dilated and size > 1 else 1
    before, after = (space.pick("padding", range(size)) for _ in range(2))
    return Window(size, stride, dilation, before, after)


def pick_sliding(space: Space, positions: int, ceil_mode: bool = False) -> tuple[Window, int]:
    """Pick a window and an extent that give `positions` outputs, none wholly in the padding."""
    window = pick_window(space)
    covered = (positions - 1) * window.stride + window.span
    if covered - window.before - window.after < window.dilation:
        window = window._replace(before=0, after=0)
    extent = covered - window.before - window.after
    if not ceil_mode:
        return window, extent + space.pick("leftover", range(window.stride))
    # The last window may extend past the end, provided that it starts on an element.
    most = min(window.stride, window.span - window.after, extent - window.dilation + 1)
    return window, extent - space.pick("overhang", range(most if positions > 1 else 1))


def pick_window_attrs(space: Space, axis_windows: Sequence[Window]) -> dict[str, AttrValue]:
    padding, dims = sides(axis_windows), len(axis_windows)
    if dims > 1 and padding[:dims] == padding[dims:]:
        padding = space.pick("padding spelling", (padding[:dims], padding))
    return {
        "strides": tuple(window.stride for window in axis_windows),
        "padding": padding,
        "dilation": tuple(window.dilation for window in axis_windows),
    }


def last_axes(slices: Iterable[slice]) -> Any:
    """Return an index that applies the slices to the last axes."""
    return (..., *slices)


def padded(array: Array, widths: Sequence[tuple[int, int]], fill: Any = 0) -> Array:
    """Pad the last axes. `np.pad` takes ten times as long on a small array."""
    lead = array.ndim - len(widths)
    spans = [(w[0], n, w[1]) for n, w in zip(array.shape[lead:], widths, strict=True)]
    require_size(shape := (*array.shape[:lead], *map(sum, spans)))
    result = np.full(shape, fill, array.dtype)
    result[last_axes(slice(before, before + n) for before, n, _ in spans)] = array
    return result


def unfolded(array: Array, axis_windows: Sequence[Window], positions: Ints, fill: Any = 0) -> Array:
    """Return a view in which the last axes become the window positions, then the offsets."""
    lead = array.ndim - len(axis_windows)
    widths = [
        (window.before, max((count - 1) * window.stride + window.span - window.before - extent, 0))
        for window, count, extent in zip(axis_windows, positions, array.shape[lead:], strict=True)
    ]
    sizes = (window.size for window in axis_windows)
    require_size(shape := (*array.shape[:lead], *positions, *sizes))
    whole = padded(array, widths, fill)
    steps = list(zip(whole.strides[lead:], axis_windows, strict=True))
    return np.lib.stride_tricks.as_strided(
        whole,
        shape,
        (
            *whole.strides[:lead],
            # A step longer than the array is never taken, and could overflow.
            *(step * min(window.stride, whole.size) for step, window in steps),
            *(step * min(window.dilation, whole.size) for step, window in steps),
        ),
        writeable=False,
    )

"""What operators on images share: layouts, padding, and a sliding window."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.checks import require, require_implemented, require_rank
from kit.ops.room import matmul, require_room
from kit.ops.space import Space
from kit.ops.tensor import Array

Ints = tuple[int, ...]


def spatial_axes(dims: int) -> str:
    return "DHW"[-dims:]


def data_layouts(dims: int) -> tuple[str, str]:
    """Channels first, which is the standard one, and channels last."""
    return f"NC{spatial_axes(dims)}", f"N{spatial_axes(dims)}C"


def order(source: str, target: str) -> Ints:
    """The permutation that takes one layout to another."""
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


def checked_image(x: TensorType, layout: str, out_layout: str = "") -> Shape:
    require_rank(x, len(layout))
    require_implemented(
        out_layout in ("", layout), "the kit implements no out_layout but the data's"
    )
    extents = image_extents(x.shape, layout)
    require(0 not in extents, f"the image in {x} has no elements")
    return extents


def along_image(array: Array, layout: str, matrices: list[Array]) -> Array:
    """Multiplies each axis of the image by its matrix."""
    for axis, matrix in zip(image_axes(layout), matrices, strict=True):
        array = matmul(array.swapaxes(axis, -1), matrix.T).swapaxes(axis, -1)
    return array


def window_attributes(dims: int) -> dict[str, attr.Attribute]:
    """Padding is one width, one for each axis, or all those before and then all those after."""
    return {
        "strides": attr.integers((1,) * dims, least=1, lengths=(dims,)),
        "padding": attr.integers((0,) * dims, least=0, lengths=(1, dims, 2 * dims)),
        "dilation": attr.integers((1,) * dims, least=1, lengths=(dims,)),
    }


class Window(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, extent: int, ceil_mode: bool = False) -> int:
        room = self.before + extent + self.after - self.span
        require(
            room >= 0 and self.size > 0,
            f"a window spanning {self.span} does not fit a padded extent of {room + self.span}",
        )
        return (room + (self.stride - 1) * ceil_mode) // self.stride + 1


def windows(sizes: Ints, strides: Ints, dilation: Ints, padding: Ints) -> list[Window]:
    dims = len(sizes)
    sides = padding * (2 * dims // len(padding))
    return list(map(Window, sizes, strides, dilation, sides[:dims], sides[dims:]))


def sides(moves: Sequence[Window]) -> Ints:
    return (*(move.before for move in moves), *(move.after for move in moves))


def pick_window(space: Space, *, dilated: bool = True) -> Window:
    size = space.pick("window", (1, 2, 3))
    stride = space.pick("stride", (1, 2, 3))
    dilation = space.pick("dilation", (1, 2)) if dilated and size > 1 else 1
    before, after = (space.pick("padding", range(size)) for _ in range(2))
    return Window(size, stride, dilation, before, after)


def pick_sliding(space: Space, positions: int, ceil_mode: bool = False) -> tuple[Window, int]:
    """A window, and an extent on which it takes that many positions, each on some element."""
    move = pick_window(space)
    reach = (positions - 1) * move.stride + move.span
    if reach - move.before - move.after < move.dilation:
        move = move._replace(before=0, after=0)
    extent = reach - move.before - move.after
    if not ceil_mode:
        return move, extent + space.pick("leftover", range(move.stride))
    # The last window may hang over the end, if it starts on an element.
    most = min(move.stride, move.span - move.after, extent - move.dilation + 1)
    return move, extent - space.pick("overhang", range(most if positions > 1 else 1))


def written_windows(space: Space, moves: Sequence[Window]) -> dict[str, AttrValue]:
    padding, dims = sides(moves), len(moves)
    if dims > 1 and padding[:dims] == padding[dims:]:
        padding = space.pick("padding spelling", (padding[:dims], padding))
    return {
        "strides": tuple(move.stride for move in moves),
        "padding": padding,
        "dilation": tuple(move.dilation for move in moves),
    }


def last_axes(slices: Iterable[slice]) -> Any:
    """An index that cuts the last axes."""
    return (..., *slices)


def padded(array: Array, widths: Sequence[tuple[int, int]], fill: Any = 0) -> Array:
    """Pads the last axes. `np.pad` takes ten times as long on a small array."""
    lead = array.ndim - len(widths)
    spans = [(w[0], n, w[1]) for n, w in zip(array.shape[lead:], widths, strict=True)]
    require_room(shape := (*array.shape[:lead], *map(sum, spans)))
    result = np.full(shape, fill, array.dtype)
    result[last_axes(slice(before, before + n) for before, n, _ in spans)] = array
    return result


def unfolded(array: Array, moves: Sequence[Window], positions: Ints, fill: Any = 0) -> Array:
    """A view with two axes for each of the last ones: all the positions, then all the offsets."""
    lead = array.ndim - len(moves)
    widths = [
        (move.before, max((count - 1) * move.stride + move.span - move.before - extent, 0))
        for move, count, extent in zip(moves, positions, array.shape[lead:], strict=True)
    ]
    require_room(shape := (*array.shape[:lead], *positions, *(move.size for move in moves)))
    whole = padded(array, widths, fill)
    steps = list(zip(whole.strides[lead:], moves, strict=True))
    return np.lib.stride_tricks.as_strided(
        whole,
        shape,
        (
            *whole.strides[:lead],
            # One that is longer than the array is never taken, and could overflow.
            *(step * min(move.stride, whole.size) for step, move in steps),
            *(step * min(move.dilation, whole.size) for step, move in steps),
        ),
        writeable=False,
    )

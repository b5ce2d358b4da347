"""Edits that shrink and simplify a program's input and constant tensors."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kit.ir.types import Shape
from kit.ops.tensor import Array

Simplifier: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Crop:
    """Crops extents between `least` and `most` to `extent`, on every axis or `only` on one."""

    least: float
    most: float
    extent: int
    only: tuple[Shape, int] | None = None
    #: Whether to keep the last elements instead of the first.
    from_end: bool = False

    def shape(self, shape: Shape) -> Shape:
        return tuple(
            self.extent
            if self.least <= extent <= self.most and self.only in (None, (shape, axis))
            else extent
            for axis, extent in enumerate(shape)
        )

    def array(self, array: Array) -> Array:
        kept = (slice(-e, None) if self.from_end else slice(e) for e in self.shape(array.shape))
        return np.array(array[tuple(kept)], order="C")


@dataclass(frozen=True)
class Squeeze:
    """Removes an axis of extent 1 from all tensors of one rank."""

    rank: int
    axis: int

    def shape(self, shape: Shape) -> Shape:
        fits = len(shape) == self.rank and shape[self.axis] == 1
        return shape[: self.axis] + shape[self.axis + 1 :] if fits else shape

    def array(self, array: Array) -> Array:
        return array.reshape(self.shape(array.shape))

    def renumbered(self, axis: int) -> int:
        """Return the index of another axis after the squeeze. A negative index stays negative."""
        if axis < 0:
            return axis + (axis < self.axis - self.rank)
        return axis - (axis > self.axis)


Resize: TypeAlias = Crop | Squeeze


def resizes(shapes: Collection[Shape]) -> Iterator[Resize]:
    """Yield resizes, largest first. Equal extents are often linked, so try them together first."""
    for extent in (1, 2):
        yield Crop(extent + 1, np.inf, extent)
    for extent in sorted({extent for shape in shapes for extent in shape}, reverse=True):
        yield from _crops(extent, None)
    for shape in sorted(set(shapes), reverse=True):
        for axis, extent in enumerate(shape):
            yield from _crops(extent, (shape, axis))
    for rank in sorted(set(map(len, shapes)), reverse=True):
        yield from (Squeeze(rank, axis) for axis in range(rank))


def _crops(extent: int, only: tuple[Shape, int] | None) -> Iterator[Crop]:
    if extent > 1:
        half = (extent + 1) // 2
        yield Crop(extent, extent, 1, only)
        yield Crop(extent, extent, half, only)
        yield Crop(extent, extent, half, only, from_end=True)


def _rounded(array: Array) -> Array:
    return np.asarray(np.round(array)) if array.dtype.kind == "f" else array


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, np.ones_like(array))


#: Ones are tried before zeros, because uninitialised memory often holds zeros too.
SIMPLIFIERS: tuple[Simplifier, ...] = (np.ones_like, np.zeros_like, _finite, _rounded)


def fingerprint(input_sets: Iterable[Mapping[str, Array]]) -> bytes:
    digest = hashlib.sha256()
    for inputs in input_sets:
        for array in inputs.values():
            digest.update(str(array.shape).encode() + array.tobytes())
    return digest.digest()


def measure(arrays: Iterable[Array]) -> tuple[int, int, int]:
    """Return the number of elements, the number of axes, and a score for the values' complexity."""
    elements = axes = complexity = 0
    for array in arrays:
        elements += array.size
        axes += array.ndim
        masks = (array != 1, (array != 1) & (array != 0), array != _rounded(_finite(array)))
        complexity += sum(map(np.count_nonzero, (*masks, ~np.isfinite(array))))
    return elements, axes, int(complexity)

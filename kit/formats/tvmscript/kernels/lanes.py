"""Tracks the lanes (the loop iterations that run together) and their times in a serial run.

Axis -1 of every array holds the elements of a TIR vector. Each enclosing loop that runs several
iterations at a time takes the next axis to the left. A value has extent 1 on the axes that it does
not depend on, which keeps index arithmetic small.

Times are integers. Each statement gets a span of times, and divides it among its parts.
"""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from kit.formats.tvmscript.kernels.state import CallState, NotEvaluated, Replan
from kit.ir.types import Shape
from kit.ops.bounds import every, some
from kit.ops.tensor import Array, Undefined

#: The maximum number of elements in a working array.
MAX_ARRAY_SIZE = 2**20

#: Only the iterations of a serial loop may depend on each other.
LoopKind: TypeAlias = Literal["serial", "parallel", "vectorized", "thread"]


@dataclass(frozen=True)
class Loop:
    node: ast.stmt
    #: The loop's index within a `T.grid`.
    position: int = 0
    kind: LoopKind = "serial"


@dataclass(frozen=True)
class Level:
    """A running loop. Its times exclude the offsets of the enclosing levels."""

    loop: Loop
    start: int
    span: int
    #: The span of one iteration.
    tick: int
    #: The time from the start of the loop to the start of each running iteration.
    offsets: Array

    @property
    def axis(self) -> int:
        return -self.offsets.ndim

    @property
    def width(self) -> int:
        return self.offsets.size


@dataclass(frozen=True)
class Lanes:
    state: CallState
    levels: tuple[Level, ...] = ()
    #: The active lanes, or None if all are active.
    mask: Array | None = None
    #: The start and the length of the current statement's span, without the levels' offsets.
    now: int = 0
    span: int = 2**62
    #: The buffers that the innermost block stores to, if all its axes are spatial.
    spatial_outputs: frozenset[str] = frozenset()
    #: How many of the levels are outside that block.
    block_depth: int = 0

    @property
    def shape(self) -> Shape:
        shape = [1] * self.rank
        for level in self.levels:
            if level.width > 1:
                shape[level.axis] = level.width
        return tuple(shape)

    @property
    def rank(self) -> int:
        return max([1, *(level.offsets.ndim for level in self.levels)])

    def share(self, parts: int) -> int:
        """Split the statement's logical time into `parts` equal steps, and return their length."""
        if parts > self.span:
            raise NotEvaluated("the loops are too long for the reference interpreter")
        return self.span // max(parts, 1)

    def within(self, loop: Loop, count: int, iterations: Array) -> Lanes:
        tick = self.share(count)
        level = Level(loop, self.now, self.span, tick, np.asarray(iterations * tick))
        return replace(self, levels=(*self.levels, level), span=tick)

    def where(self, condition: Array) -> Lanes | None:
        """Deactivate the lanes that fail the condition. Return None if no lane remains active."""
        if self.mask is not None:
            self.charge(condition.shape, self.mask.shape)
            condition = np.asarray(condition & self.mask)
        if not some(condition):
            return None
        return replace(self, mask=None if every(condition) else condition)

    def active(self, condition: Any) -> Array:
        return np.asarray(condition if self.mask is None else condition & self.mask)

    def any_active(self, condition: Any) -> bool:
        return some(condition) and self.where(np.asarray(condition)) is not None

    def charge(self, *shapes: Shape) -> Shape:
        """Charge the work for an array that these shapes broadcast to, and return its shape."""
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise NotEvaluated("an operation combines vectors of different lengths") from None
        size = math.prod(shape)
        self.split_to_fit(shape, size)
        self.state.spend(size)
        return shape

    def split_to_fit(self, shape: Shape, size: int) -> None:
        """If `size` is too large, split the outermost loop along which `shape` varies."""
        for level in self.levels if size > MAX_ARRAY_SIZE else ():
            if varies(shape, level):
                raise Replan(level.loop, max(level.width * MAX_ARRAY_SIZE // size, 1))

    def undefined(self, what: str) -> None:
        """Record undefined behaviour. It may be spurious if the lanes have read stale values."""
        state = self.state
        state.undefined = state.undefined or f"{what} on line {state.line}"
        self.raise_if_undefined()

    def raise_if_undefined(self) -> None:
        """Raise the recorded undefined behaviour, once no lanes can be running out of order."""
        if self.state.undefined and self.rank == 1:
            raise Undefined(self.state.undefined)


def varies(shape: Shape, level: Level) -> bool:
    """Return whether an array of this shape differs between a loop's running iterations."""
    return level.width > 1 and len(shape) >= -level.axis and shape[level.axis] > 1


@dataclass(frozen=True)
class Narrowing:
    """The positions on each axis at which some lane is active.

    Dropping the others keeps a statement such as `T.init` from paying for every lane.
    """

    kept: dict[int, Array]

    @classmethod
    def of(cls, mask: Array) -> Narrowing:
        axes = range(-mask.ndim, 0)
        used = {axis: mask.any(tuple(set(axes) - {axis})) for axis in axes}
        return cls({axis: np.flatnonzero(at) for axis, at in used.items() if not every(at)})

    def array(self, array: Array) -> Array:
        for axis, positions in self.kept.items():
            if array.ndim >= -axis and array.shape[axis] > 1:
                array = array.take(positions, axis)
        return array

    def lanes(self, lanes: Lanes) -> Lanes:
        assert lanes.mask is not None
        mask = self.array(lanes.mask)
        levels = (replace(level, offsets=self.array(level.offsets)) for level in lanes.levels)
        return replace(lanes, levels=tuple(levels), mask=None if every(mask) else mask)

"""The iterations that are running at once, and the time that each has in a serial run.

Axis -1 of every array is for the elements of a vector. Each enclosing loop that runs more than one
iteration at a time takes the next axis to the left. A value has extent 1 on the axes that it does
not depend on, so index arithmetic stays small.

Times are integers. A statement is given a span of them, and shares it out among its parts.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from kit.formats.tvmscript.kernels.progress import CallState, NotEvaluated, Replan
from kit.ir.types import Shape
from kit.ops.bounds import every, some
from kit.ops.tensor import Array, Undefined

#: The most elements in a working array.
WIDEST = 2**20

#: Only the iterations of a serial loop may depend on each other.
LoopKind: TypeAlias = Literal["serial", "parallel", "vectorized", "thread"]


@dataclass(frozen=True)
class Loop:
    node: ast.stmt
    #: Its place among the loops of a `T.grid`.
    position: int = 0
    kind: LoopKind = "serial"

    @property
    def key(self) -> Hashable:
        return self.node, self.position


@dataclass(frozen=True)
class Level:
    """A loop in progress. Its times leave out the offsets of the levels around it."""

    loop: Loop
    start: int
    span: int
    #: The span of one iteration.
    tick: int
    #: From the start of the loop to that of each running iteration.
    offsets: Array

    @property
    def axis(self) -> int:
        return -self.offsets.ndim

    @property
    def width(self) -> int:
        return self.offsets.size


@dataclass(frozen=True)
class Lanes:
    progress: CallState
    levels: tuple[Level, ...] = ()
    #: Which lanes are active. None if all are.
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
        """The span of each, if the current statement has that many parts."""
        if parts > self.span:
            raise NotEvaluated("its loops have too many iterations for the reference")
        return self.span // max(parts, 1)

    def within(self, loop: Loop, count: int, iterations: Array) -> Lanes:
        tick = self.share(count)
        level = Level(loop, self.now, self.span, tick, np.asarray(iterations * tick))
        return replace(self, levels=(*self.levels, level), span=tick)

    def where(self, condition: Array) -> Lanes | None:
        """These lanes with only those active that meet the condition, or None if none does."""
        if self.mask is not None:
            self.afford(condition.shape, self.mask.shape)
            condition = np.asarray(condition & self.mask)
        if not some(condition):
            return None
        return replace(self, mask=None if every(condition) else condition)

    def active(self, condition: Any) -> Array:
        return np.asarray(condition if self.mask is None else condition & self.mask)

    def meets(self, condition: Any) -> bool:
        """Whether some active lane meets the condition."""
        if not some(condition):
            return False
        return self.where(np.asarray(condition)) is not None

    def afford(self, *shapes: Shape) -> Shape:
        """Pays for an array that those shapes broadcast to, and returns its shape."""
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise NotEvaluated("it combines vectors of different lengths") from None
        size = math.prod(shape)
        self.make_room(shape, size)
        self.progress.spend(size)
        return shape

    def make_room(self, shape: Shape, size: int) -> None:
        """If `size` is too large, splits the outermost loop that `shape` varies along."""
        for level in self.levels if size > WIDEST else ():
            if varies(shape, level):
                raise Replan(level.loop.key, max(level.width * WIDEST // size, 1))

    def undefined(self, what: str) -> None:
        """The caller carries on, since the lanes may have read values that were out of date."""
        progress = self.progress
        progress.hazard = progress.hazard or f"{what} on line {progress.line}"
        self.settle()

    def settle(self) -> None:
        """Raises the undefined behaviour that was met, if no lanes are running out of order."""
        if self.progress.hazard and self.rank == 1:
            raise Undefined(self.progress.hazard)


def varies(shape: Shape, level: Level) -> bool:
    """Whether an array of that shape differs between the running iterations of a loop."""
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

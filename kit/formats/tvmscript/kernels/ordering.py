"""Checks that lanes access memory in serial order, and that parallel loops do not race."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kit.formats.tvmscript.kernels.lanes import Lanes, Level, varies
from kit.formats.tvmscript.kernels.state import NotEvaluated, Replan
from kit.ir.types import Shape
from kit.ops.bounds import some
from kit.ops.tensor import Array


class Access:
    """One load or store by all the active lanes, as flat arrays.

    Lanes that differ only on axes where the address and the mask do not vary share an entry.
    """

    def __init__(self, lanes: Lanes, address: Array) -> None:
        self.lanes = lanes
        masks = [] if lanes.mask is None else [lanes.mask.shape]
        self.shape: Shape = lanes.charge(address.shape, (1,) * lanes.rank, *masks)
        self.address = self.flat(address)

    def flat(self, array: Any) -> Array:
        whole, mask = np.broadcast_to(array, self.shape), self.lanes.mask
        return whole.ravel() if mask is None else whole[np.broadcast_to(mask, self.shape)]

    @cached_property
    def first(self) -> Array:
        """The time of each entry's earliest lane."""
        return self.flat(self.lanes.now + self._offsets(self.lanes.levels))

    @cached_property
    def last(self) -> Array:
        return self.first + sum(map(self.reach, self.lanes.levels))

    def reach(self, level: Level) -> int:
        """Return the time between the first and last lanes of one entry, within a loop."""
        shared = level.width > 1 and not varies(self.shape, level)
        return int(level.offsets.flat[-1] - level.offsets.flat[0]) if shared else 0

    def loop_start(self, depth: int) -> Array:
        levels = self.lanes.levels
        return self.flat(levels[depth].start + self._offsets(levels[:depth]))

    def iteration_start(self, depth: int) -> Array:
        levels = self.lanes.levels
        return self.flat(levels[depth].start + self._offsets(levels[: depth + 1]))

    def _offsets(self, levels: Sequence[Level]) -> Any:
        return sum(
            level.offsets if varies(self.shape, level) else level.offsets.flat[0]
            for level in levels
        )


@dataclass
class History:
    """The time of the last access to each element of one allocation, or 0 if there was none.

    The methods that record an access raise `Replan` if the access is out of order.
    """

    name: str
    #: The number of loops around the allocation. Each of their iterations has its own copy.
    depth: int
    #: The loops that TVM moves the allocation into, because they hold all its uses.
    sinks_into: frozenset[ast.stmt]
    written: Array
    read: Array
    #: The earliest read since the outermost parallel loop began.
    first_read: Array
    #: The latest update by `reducer`. Such updates may be made in any order.
    reduced: Array
    reducer: str | None = None

    @classmethod
    def blank(cls, name: str, size: int, depth: int, sinks_into: frozenset[ast.stmt]) -> History:
        return cls(name, depth, sinks_into, *np.zeros((4, size), np.int64))

    def cleared(self) -> History:
        return self.blank(self.name, self.written.size, self.depth, self.sinks_into)

    def load(self, access: Access) -> None:
        at = access.address
        changed = np.maximum(self.written[at], self.reduced[at])
        _check_order(access, changed)
        unordered = self._unordered(access)
        self._check_races(access, unordered + self._declared_spatial(access), changed)
        np.maximum.at(self.read, at, access.last)
        if shared := self._shared(access, unordered):
            stale = self.first_read[at] < access.loop_start(shared[0])
            self.first_read[at[stale]] = access.first[stale]
            np.minimum.at(self.first_read, at, access.first)

    def store(self, access: Access) -> Array:
        """Record a store, and return a mask of the entries that write their element last."""
        self._change(access, self.written, self.reduced)
        return np.asarray(self.written[access.address] == access.last)

    def reduce(self, access: Access, reducer: str) -> None:
        if self.reducer not in (None, reducer):
            np.maximum(self.written, self.reduced, out=self.written)
        self.reducer = reducer
        self._change(access, self.reduced, self.written)

    def _change(self, access: Access, own: Array, other: Array) -> None:
        at, commutes = access.address, own is self.reduced
        before = [other[at], self.read[at]] + ([] if commutes else [own[at]])
        _check_order(access, np.maximum.reduce(before))
        shared = self._shared(access, self._unordered(access))
        if shared:
            self._check_races(access, shared, *before, self.first_read[at])
        if commutes:  # TVM lowers a reduction over a GPU's threads to one that does not race.
            shared = [at for at in shared if access.lanes.levels[at].loop.kind != "thread"]
        earlier = own[at]
        np.maximum.at(own, at, access.last)
        if shared:
            self._check_races(access, shared, earlier, own[at])

    def _unordered(self, access: Access) -> list[int]:
        """Return the depths of the loops whose iterations may run in any order."""
        levels = list(enumerate(access.lanes.levels))[self.depth :]
        return [depth for depth, level in levels if level.loop.kind != "serial"]

    def _declared_spatial(self, access: Access) -> list[int]:
        """Return the loops that a block declares spatial, if TVM allocates the buffer in them."""
        lanes = access.lanes
        depths = range(self.depth, lanes.block_depth if self.name in lanes.spatial_outputs else 0)
        return [depth for depth in depths if lanes.levels[depth].loop.node in self.sinks_into]

    def _shared(self, access: Access, depths: list[int]) -> list[int]:
        """Filter `depths` to the loops whose iterations all write to one copy of the allocation."""
        levels = access.lanes.levels
        return [depth for depth in depths if levels[depth].loop.node not in self.sinks_into]

    def _check_races(self, access: Access, depths: list[int], *others: Array) -> None:
        for depth in depths:
            level = access.lanes.levels[depth]
            start, own = access.loop_start(depth), access.iteration_start(depth)
            for times in others:
                in_loop = (times >= start) & (times < start + level.span)
                elsewhere = (times < own + access.reach(level)) | (times >= own + level.tick)
                if not some(in_loop & elsewhere):
                    continue
                if level.loop.kind == "thread":
                    raise NotEvaluated(f"threads communicate through {self.name}")
                loop = f"a {level.loop.kind} loop"
                if level.loop.kind == "serial":
                    loop = "a block whose axes are all spatial"
                access.lanes.undefined(f"has a data race on {self.name} in {loop}")


def _check_order(access: Access, done: Array) -> None:
    """Raise `Replan` if `access` should have preceded a conflicting access made at time `done`."""
    late = done > access.first
    if not some(late):
        return
    entry = late.argmax()
    levels = list(enumerate(access.lanes.levels))
    for depth, level in reversed(levels):
        if done[entry] < access.loop_start(depth)[entry] + level.span:
            raise Replan(level.loop, 1)
    raise AssertionError("an access is out of order, but no loop carries the dependence")

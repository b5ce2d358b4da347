"""Allocations, and the buffers that view them."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kit.formats.tvmscript.kernels.lanes import Lanes
from kit.formats.tvmscript.kernels.ordering import Access, History
from kit.formats.tvmscript.kernels.state import NotEvaluated
from kit.ir.types import INTEGERS, Shape
from kit.ops.bounds import bounded, error_bound, moved, with_uncertainty
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import Uncertainty, UncertaintyKind


@dataclass(eq=False)
class Storage:
    """A flat array, with an error bound and uncertainties for each element."""

    name: str
    data: Array
    error: Array | None = None
    #: The keys are (text, operator). The masks are mutated in place.
    uncertainties: dict[tuple[str, str], Uncertainty] = field(default_factory=dict)
    #: None for an input, which the kernel must not change.
    history: History | None = None

    @classmethod
    def holding(cls, name: str, tensor: Tensor, writable: bool) -> Storage:
        flat = moved(np.ndarray.flatten if writable else np.ravel, tensor)
        history = History.blank(name, flat.data.size, 0, frozenset()) if writable else None
        return cls(name, flat.data, flat.error, _copies(flat.uncertainties), history)

    @classmethod
    def unwritten(
        cls, name: str, size: int, dtype: str, depth: int, sinks_into: frozenset[ast.stmt]
    ) -> Storage:
        text = f"a value depends on an uninitialised element of {name}"
        uncertainty = Uncertainty(text, UncertaintyKind.NO_ANSWER, np.ones(size, bool), "prim_func")
        history = History.blank(name, size, depth, sinks_into)
        return cls(name, np.zeros(size, dtype), None, {_key(uncertainty): uncertainty}, history)

    def copy(self) -> Storage:
        """Copy the contents and clear the history, which matters only within one loop nest."""
        error = None if self.error is None else self.error.copy()
        history = self.history and self.history.cleared()
        masks = _copies(self.uncertainties.values())
        return Storage(self.name, self.data.copy(), error, masks, history)

    def elements(self, at: Any) -> Tensor:
        uncertainties = [whole.at(whole.where[at]) for whole in self.uncertainties.values()]
        return bounded(self.data[at], None if self.error is None else self.error[at], uncertainties)

    def assign(self, at: Array, values: Tensor) -> None:
        self.data[at] = values.data
        if self.error is None and values.error is not None:
            self.error = np.zeros(self.data.size)
        if self.error is not None:
            self.error[at] = error_bound(values)
        for uncertainty in self.uncertainties.values():
            uncertainty.where[at] = False
        for uncertainty in values.uncertainties:
            if _key(uncertainty) not in self.uncertainties:
                nowhere = np.zeros(self.data.size, bool)
                self.uncertainties[_key(uncertainty)] = replace(uncertainty, where=nowhere)
            self.uncertainties[_key(uncertainty)].where[at] = uncertainty.where

    def load(self, lanes: Lanes, address: Array) -> Tensor:
        if self.history:
            self.history.load(Access(lanes, address))
        return self.elements(address)

    def store(self, lanes: Lanes, address: Array, values: Tensor) -> None:
        if not (history := self.history_for_store(lanes)):
            return
        shape = lanes.charge(address.shape, values.data.shape)
        access = Access(lanes, np.broadcast_to(address, shape))
        last = history.store(access)
        self.assign(access.address[last], moved(lambda x: access.flat(x)[last], values))

    def history_for_store(self, lanes: Lanes) -> History | None:
        if not self.history:
            lanes.undefined(f"writes to its input {self.name}")
        return self.history


def _copies(uncertainties: Iterable[Uncertainty]) -> dict[tuple[str, str], Uncertainty]:
    return {_key(old): replace(old, where=old.where.copy()) for old in uncertainties}


def _key(uncertainty: Uncertainty) -> tuple[str, str]:
    return uncertainty.text, uncertainty.operator


@dataclass(frozen=True)
class Pointer:
    """The `data` of a buffer."""

    storage: Storage
    #: Where each lane's copy of the allocation starts, and how many elements a copy has.
    base: Array
    size: int


@dataclass(frozen=True)
class Buffer:
    name: str
    pointer: Pointer
    shape: Shape
    #: `strides` and `offset` count buffer elements, each of which is `width` scalars.
    strides: Shape
    offset: Array
    width: int = 1

    @classmethod
    def whole(cls, storage: Storage, shape: Shape) -> Buffer:
        pointer = Pointer(storage, np.asarray(0), storage.data.size)
        return cls(storage.name, pointer, shape, row_major(shape), np.asarray(0))

    @property
    def storage(self) -> Storage:
        return self.pointer.storage

    @property
    def dtype(self) -> str:
        return Tensor(self.storage.data).dtype

    def load(self, lanes: Lanes, indices: Sequence[Tensor]) -> Tensor:
        address = self.address(lanes, indices, "reads")
        if address is None:
            return Tensor(np.zeros((), self.dtype))
        values = self.storage.load(lanes, address)
        return with_uncertainty(values, *(index.uncertainties for index in indices))

    def address(self, lanes: Lanes, indices: Sequence[Tensor], verb: str) -> Array | None:
        """Return each lane's index into the storage, or None if the buffer is empty.

        A lane that is out of bounds gets a harmless index.
        """
        if len(indices) != len(self.shape) or any(i.dtype not in INTEGERS for i in indices):
            raise NotEvaluated(f"{self.name} needs {len(self.shape)} integer indices")
        shapes = [self.pointer.base.shape, self.offset.shape, (self.width,)]
        lanes.charge(*shapes, *(index.data.shape for index in indices))
        offset = self.offset
        for axis, index in enumerate(indices):
            # A load from an index that depends on rounding is uncertain, but not undefined.
            for uncertainty in index.uncertainties:
                is_undefined = uncertainty.kind is UncertaintyKind.NO_ANSWER or verb != "reads"
                if is_undefined and lanes.any_active(uncertainty.where):
                    lanes.undefined(f"{verb} {self.name} at an unknown index ({uncertainty.text})")
            place = f"axis {axis} of {self.name}" if len(indices) > 1 else self.name
            inside = _checked(lanes, index.data, self.shape[axis], verb, place)
            offset = offset + inside * self.strides[axis]
        if self.width > 1:
            offset = offset * self.width + np.arange(self.width)
        offset = _checked(lanes, offset, self.pointer.size, verb, self.storage.name)
        return np.asarray(self.pointer.base + offset) if self.pointer.size else None


def _checked(lanes: Lanes, index: Array, extent: int, verb: str, place: str) -> Array:
    if index.min() >= 0 and index.max() < extent:
        return index.astype(np.int64, copy=False)
    outside = (index < 0) | (index >= extent)
    if offenders := lanes.where(np.asarray(outside)):
        mask = offenders.active(outside)
        first = np.broadcast_to(index, mask.shape)[mask].min()
        lanes.undefined(f"{verb} out of bounds (index {first} in {place}, of extent {extent})")
    return np.where(outside, 0, index).astype(np.int64)


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

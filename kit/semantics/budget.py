"""The time and memory that one run of the reference may take, and the way to stop it sooner."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from kit import limits
from kit.ops.tensor import Array, BeyondLimits
from kit.semantics.values import Value, tensors_in

#: Smaller arrays are not worth counting: the limit on steps keeps their sum low.
_COUNTED_BYTES = 512

_check_cancel: ContextVar[Callable[[], None]] = ContextVar("check_cancel", default=lambda: None)


@contextmanager
def stoppable(check_cancel: Callable[[], None]) -> Iterator[None]:
    """Every run within, such as those that try seeded inputs, ends when `check_cancel` raises."""
    outer = _check_cancel.get()

    def both() -> None:
        outer()
        check_cancel()

    token = _check_cancel.set(both)
    try:
        yield
    finally:
        _check_cancel.reset(token)


class Budget:
    """Its methods raise `BeyondLimits` once the run is past a limit."""

    def __init__(self) -> None:
        self._check_cancel = _check_cancel.get()
        self._deadline = time.thread_time() + limits.CPU_SECONDS
        self._memory = _Memory()

    def check_time(self) -> None:
        self._check_cancel()
        if time.thread_time() > self._deadline:
            raise BeyondLimits(f"the reference did not finish in {limits.CPU_SECONDS} seconds")

    def hold(self, result: Value) -> None:
        """Count an operator's result for as long as something refers to it."""
        for tensor in tensors_in(result):
            for array in (
                tensor.data,
                tensor.error,
                *(uncertainty.where for uncertainty in tensor.uncertainties),
            ):
                if array is not None:
                    self._memory.add(array)
        if self._memory.bytes > limits.MEMORY_BYTES:
            most = limits.in_bytes(limits.MEMORY_BYTES)
            raise BeyondLimits(f"the reference would hold more than {most} of tensors")


class _Memory:
    def __init__(self) -> None:
        self.bytes = 0
        self._alive: dict[int, weakref.ref[Array]] = {}

    def add(self, array: Array) -> None:
        while isinstance(array.base, np.ndarray):  # A view costs nothing, but keeps its base.
            array = array.base
        key, size = id(array), array.nbytes
        if size < _COUNTED_BYTES or key in self._alive:
            return

        def release(_: object) -> None:
            del self._alive[key]
            self.bytes -= size

        self._alive[key] = weakref.ref(array, release)
        self.bytes += size

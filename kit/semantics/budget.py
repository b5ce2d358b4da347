"""Time and memory limits for one run of the reference, and its cancellation."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from kit import limits
from kit.ops.tensor import Array, BeyondLimits
from kit.semantics.values import Value, tensors_in

#: Smaller arrays are not counted, because the step limit keeps their total low.
_COUNTED_BYTES = 512

_check_cancel: ContextVar[Callable[[], None]] = ContextVar("check_cancel", default=lambda: None)


@contextmanager
def cancellable(check_cancel: Callable[[], None]) -> Iterator[None]:
    """Cancel any run of the reference inside this context when `check_cancel` raises."""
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
    """The resources used by one run. The methods raise `BeyondLimits` when a limit is exceeded."""

    def __init__(self) -> None:
        self._check_cancel = _check_cancel.get()
        self._deadline = time.thread_time() + limits.CPU_SECONDS
        self._bytes = 0
        self._alive: dict[int, weakref.ref[Array]] = {}

    def check_time(self) -> None:
        self._check_cancel()
        if time.thread_time() > self._deadline:
            limit = f"{limits.CPU_SECONDS} seconds"
            raise BeyondLimits(f"the reference interpreter did not finish in {limit}")

    def hold(self, result: Value) -> None:
        """Count an operator's result against the memory limit until it is freed."""
        for tensor in tensors_in(result):
            masks = (uncertainty.where for uncertainty in tensor.uncertainties)
            for array in (tensor.data, tensor.error, *masks):
                if array is not None:
                    self._track(array)
        if self._bytes > limits.MEMORY_BYTES:
            limit = limits.in_bytes(limits.MEMORY_BYTES)
            raise BeyondLimits(f"the reference interpreter would hold more than {limit} of tensors")

    def _track(self, array: Array) -> None:
        while isinstance(array.base, np.ndarray):  # A view keeps its base array alive.
            array = array.base
        key, size = id(array), array.nbytes
        if size < _COUNTED_BYTES or key in self._alive:
            return

        def release(_: object) -> None:
            del self._alive[key]
            self._bytes -= size

        self._alive[key] = weakref.ref(array, release)
        self._bytes += size

"""A run of the reference that a click needs, and must not wait long for."""

import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from kit import limits
from kit.semantics.budget import stoppable
from kit.workers.supervisor import Stopped

T = TypeVar("T")


class Errand(Generic[T]):
    """It starts at once, on a thread, and stops when nothing refers to it any more.

    `finished` is called on that thread, if someone has asked for the result too soon.
    """

    def __init__(self, work: Callable[[], T], finished: Callable[[], object]) -> None:
        future: Future[T] = Future()
        self._future = future
        self._finished: Callable[[], object] | None = finished
        self._patience_ends = time.monotonic() + limits.CLICK_SECONDS
        wanted = weakref.ref(self)

        def check_cancel() -> None:
            if wanted() is None:
                raise Stopped

        def run() -> None:
            try:
                with stoppable(check_cancel):
                    future.set_result(work())
            except Stopped:
                pass
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def result(self) -> T | None:
        """None if it is not there yet. Raises what the work raised."""
        done = wait([self._future], max(self._patience_ends - time.monotonic(), 0)).done
        if not done and (finished := self._finished):
            self._finished = None
            self._future.add_done_callback(lambda _: finished())
        return self._future.result() if self._future.done() else None

"""Work that takes too long for the thread that answers the user."""

import threading
from collections.abc import Callable

from kit.errors import InputError
from kit.ui.panel import Banner


class Background:
    """One job at a time, since an install would disturb a run's timings."""

    def __init__(self, banner: Banner) -> None:
        self._banner = banner
        self._thread: threading.Thread | None = None
        self._doing = ""

    def start(
        self,
        doing: str,
        begin: Callable[[], object],
        work: Callable[[], object],
        end: Callable[[], object],
    ) -> None:
        """`begin` is called here and now, and `end` whatever becomes of `work`."""
        if self._doing:
            raise InputError(f"{self._doing} is under way. Stop it, or wait for it to end.")
        begin()
        self._doing = doing

        def job() -> None:
            with self._banner.catching():
                work()
            with self._banner.handling():
                self._doing = ""
                end()

        # A thread goes on while a cell is busy, which a task on the kernel's loop would not.
        self._thread = threading.Thread(target=job, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

"""Work that takes too long for the thread that answers the user."""

import threading
from collections.abc import Callable

from kit.errors import InputError
from kit.ui.panel import Banner
from kit.workers.supervisor import Stopped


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


class Task:
    """What a lane's work is given."""

    def __init__(self, lane: "Lane") -> None:
        self._lane = lane
        self.stop = threading.Event()

    def show(self, act: Callable[..., object], *arguments: object) -> None:
        """Unless a newer job has replaced this one, which must not show over it."""
        with self._lane.banner.handling():
            if self._lane.latest is self:
                act(*arguments)


class Lane:
    """Jobs of which only the latest matters: to start one is to abandon the one before."""

    def __init__(self, banner: Banner) -> None:
        self.banner = banner
        self.latest: Task | None = None
        self._thread: threading.Thread | None = None

    def start(self, work: Callable[[Task], object], end: Callable[[], object]) -> None:
        """`end` is called whatever becomes of `work`, unless it is abandoned."""
        self.abandon()
        self.latest = job = Task(self)

        def run() -> None:
            try:
                work(job)
            except Stopped:
                pass
            except Exception as error:
                job.show(_raise, error)
            job.show(end)

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """The job may still show what it has."""
        if self.latest:
            self.latest.stop.set()

    def abandon(self) -> None:
        self.stop()
        self.latest = None

    def wait(self) -> None:
        if self._thread:
            self._thread.join()


def _raise(error: Exception) -> None:
    raise error

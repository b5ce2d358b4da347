"""The warm workers of this process, shared by all its threads."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from kit.workers.environment import Environment
from kit.workers.host import usable_cores
from kit.workers.installation import Installation
from kit.workers.supervisor import POLL_SECONDS, CancelCheck, Limits, Worker

_MOST_WORKERS = 4
#: Idle workers beyond two for each place, so that versions side by side all stay warm.
_SPARE_WORKERS = 3


def default_size() -> int:
    """One core is left for the notebook and the browser."""
    return max(1, min(usable_cores() - 1, _MOST_WORKERS))


class Pool:
    """Lends out up to `size` workers at once, and lets one of them have the machine to itself."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._changed = threading.Condition()
        self._idle: list[Worker] = []
        self._lent = 0
        #: The borrowers that wait to be alone, or are. The first has the next turn.
        self._exclusive_queue: list[object] = []
        #: The threads that are working without a worker.
        self._busy: set[int] = set()

    def warm_up(self, environment: Environment) -> None:
        with self._changed:
            spare = sum(each.alive and each.environment == environment for each in self._idle)
            if not self._exclusive_queue:
                self._idle += (Worker(environment) for _ in range(self.size - self._lent - spare))

    @contextlib.contextmanager
    def borrow(self, environment: Environment, check_cancel: CancelCheck) -> Iterator[Worker]:
        with self._changed:
            self._rest()
            self._wait(lambda: self._lent < self.size and not self._exclusive_queue, check_cancel)
            worker = self._take(environment)
            self._lent += 1
        try:
            yield worker
        finally:
            with self._changed:
                self._lent -= 1
                self._idle.append(worker)
                while len(self._idle) > 2 * self.size + _SPARE_WORKERS:
                    self._idle.pop(0).close()
                self._changed.notify_all()

    @contextlib.contextmanager
    def busy(self, check_cancel: CancelCheck) -> Iterator[None]:
        """For this process's own heavy work, which must not overlap a timing either.

        It lapses if the thread turns to the pool again, as a source of programs that runs them may.
        """
        with self._changed:
            self._rest()
            self._wait(lambda: not self._exclusive_queue, check_cancel)
            self._busy.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._rest()

    @contextlib.contextmanager
    def exclusive(self, check_cancel: CancelCheck) -> Iterator[None]:
        """For a borrower: wait until every other worker is at rest, and keep them so."""
        ticket = object()
        try:
            with self._changed:
                self._exclusive_queue.append(ticket)
                self._changed.notify_all()
                self._wait(
                    lambda: (
                        self._exclusive_queue[0] is ticket
                        and len(self._exclusive_queue) == self._lent
                        and not self._busy
                    ),
                    check_cancel,
                )
                # No one can borrow them now, and one that is still importing TVM is busy too.
                idle = [each for each in self._idle if each.alive]
            for worker in idle:
                worker.wait_until_ready(check_cancel)
            yield
        finally:
            with self._changed:
                self._exclusive_queue.remove(ticket)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()

    def _take(self, environment: Environment) -> Worker:
        for worker in self._idle[::-1]:
            if not worker.alive or (worker.environment == environment and worker.is_outdated):
                self._idle.remove(worker)
                worker.close()
            elif worker.environment == environment:
                self._idle.remove(worker)
                return worker
        return Worker(environment)

    def _rest(self) -> None:
        self._busy.discard(threading.get_ident())
        self._changed.notify_all()

    def _wait(self, condition: Callable[[], bool], check_cancel: CancelCheck) -> None:
        while not self._changed.wait_for(condition, POLL_SECONDS):
            check_cancel()


_creating = threading.Lock()


def shared_pool() -> Pool:
    with _creating:
        return _pool_of(os.getpid())


def call_script(
    environment: Environment,
    script: str,
    name: str,
    pool: Pool | None = None,
    /,
    *,
    check_cancel: CancelCheck = lambda: None,
    limits: Limits | None = None,
    **arguments: Any,
) -> Any:
    """Call the script's function of that name in a worker, and return its result as JSON.

    If `check_cancel` raises, the script is ended at once, with the processes that it started.
    """
    with (
        (pool or shared_pool()).borrow(environment, check_cancel) as worker,
        worker.job(script, limits or Limits(), check_cancel) as job,
    ):
        return job.ask("call", name=name, arguments=arguments)["result"]


def installation_of(
    environment: Environment, pool: Pool | None = None, check_cancel: CancelCheck = lambda: None
) -> Installation:
    """The files that a worker really loads for that environment."""
    with (pool or shared_pool()).borrow(environment, check_cancel) as worker:
        worker.wait_until_ready(check_cancel)
        return worker.installation


@functools.cache
def _pool_of(pid: int) -> Pool:
    """Keyed by process, since a forked child must not talk to its parent's workers."""
    pool = Pool(default_size())
    atexit.register(lambda: pool.close() if os.getpid() == pid else None)
    return pool

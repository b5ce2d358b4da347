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
from kit.workers.supervisor import POLL_SECONDS, CancelCheck, Job, Limits, Worker

_MAX_WORKERS = 4
#: A pool keeps twice its size in idle workers, plus this many, so that several TVMs stay warm.
_SPARE_WORKERS = 3


def default_size() -> int:
    """Return the number of workers, leaving one core for the notebook and the browser."""
    return max(1, min(usable_cores() - 1, _MAX_WORKERS))


class Pool:
    """Lends out up to `size` workers at once, and lets one thread have the machine to itself."""

    def __init__(self, size: int, full_size: int = 0) -> None:
        self._usual_size, self._full_size = size, max(size, full_size)
        self._hurried = 0
        self._changed = threading.Condition()
        self._idle: list[Worker] = []
        self._lent = 0
        #: The threads that have exclusive use or are waiting for it, in order of their turns.
        self._exclusive_queue: list[object] = []
        #: The threads that are working without a worker.
        self._busy: set[int] = set()

    @property
    def size(self) -> int:
        return self._full_size if self._hurried else self._usual_size

    @contextlib.contextmanager
    def at_full_size(self) -> Iterator[None]:
        """Use the spare core too, for work during which the user only waits."""
        with self._changed:
            self._hurried += 1
        try:
            yield
        finally:
            with self._changed:
                self._hurried -= 1

    def warm_up(self, environment: Environment, most: int = _MAX_WORKERS) -> None:
        with self._changed:
            spare = sum(worker.alive and worker.environment == environment for worker in self._idle)
            if not self._exclusive_queue:
                count = min(most, self.size - self._lent) - spare
                self._idle += (Worker(environment) for _ in range(count))

    @contextlib.contextmanager
    def borrow(self, environment: Environment, check_cancel: CancelCheck) -> Iterator[Worker]:
        with self._changed:
            self._clear_busy()
            self._wait(lambda: self._lent < self.size and not self._exclusive_queue, check_cancel)
            worker = self._take(environment)
            self._lent += 1
        try:
            yield worker
        finally:
            with self._changed:
                self._lent -= 1
                self._idle.append(worker)
                unused = [idle for idle in self._idle if not idle.has_held_jobs]
                for oldest in unused[: -(2 * self.size + _SPARE_WORKERS)]:
                    self._idle.remove(oldest)
                    oldest.close()
                self._changed.notify_all()

    @contextlib.contextmanager
    def ready_worker(self, environment: Environment, check_cancel: CancelCheck) -> Iterator[Worker]:
        with self.borrow(environment, check_cancel) as worker:
            worker.wait_until_ready(check_cancel)
            yield worker

    @contextlib.contextmanager
    def job(
        self, environment: Environment, script: str, limits: Limits, check_cancel: CancelCheck
    ) -> Iterator[Job]:
        """Run a job on a worker. If `check_cancel` raises, kill the job and its children."""
        with (
            self.borrow(environment, check_cancel) as worker,
            worker.job(script, limits, check_cancel) as job,
        ):
            yield job

    @contextlib.contextmanager
    def busy(self, check_cancel: CancelCheck) -> Iterator[None]:
        """Mark heavy work in this process, which must not overlap a timing either.

        The mark is cleared if the thread uses the pool again, as a source of programs may do.
        """
        with self._changed:
            self._clear_busy()
            self._wait(lambda: not self._exclusive_queue, check_cancel)
            self._busy.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._clear_busy()

    @contextlib.contextmanager
    def exclusive(self, check_cancel: CancelCheck) -> Iterator[None]:
        """Wait until no worker is lent, and lend none. The caller may use its held jobs."""
        ticket, queue = object(), self._exclusive_queue

        def has_turn() -> bool:
            return queue[0] is ticket and not self._lent and not self._busy

        try:
            with self._changed:
                queue.append(ticket)
                self._clear_busy()
                self._wait(has_turn, check_cancel)
                # Idle workers cannot be borrowed now, but some may still be importing TVM.
                idle = [worker for worker in self._idle if worker.alive]
            for worker in idle:
                worker.wait_until_ready(check_cancel)
            yield
        finally:
            with self._changed:
                queue.remove(ticket)
                self._changed.notify_all()

    def end_kept_jobs(self) -> None:
        """Free the processes that builds have shared, which would otherwise wait for the next."""
        with self._changed:
            for worker in self._idle:
                worker.end_kept_job()

    def close(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()

    def _take(self, environment: Environment) -> Worker:
        for worker in self._idle[::-1]:
            if not worker.alive or worker.environment == environment:
                self._idle.remove(worker)
                if worker.alive and not worker.is_outdated:
                    return worker
                worker.close()
        return Worker(environment)

    def _clear_busy(self) -> None:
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
    environment: Environment, script: str, name: str, pool: Pool | None = None, /, **arguments: Any
) -> Any:
    """Call the named function of the script in a worker. Its result must be JSON-serialisable."""
    with (pool or shared_pool()).job(environment, script, Limits(), lambda: None) as job:
        return job.ask("call", name=name, arguments=arguments)["result"]


def installation_of(
    environment: Environment, pool: Pool | None = None, check_cancel: CancelCheck = lambda: None
) -> Installation:
    """Return the files that a worker actually loads for that environment."""
    with (pool or shared_pool()).ready_worker(environment, check_cancel) as worker:
        return worker.installation


def fingerprint_of(
    environment: Environment, pool: Pool | None = None, check_cancel: CancelCheck = lambda: None
) -> str:
    """Return the fingerprint of the TVM that a worker has loaded for that environment."""
    with (pool or shared_pool()).ready_worker(environment, check_cancel) as worker:
        return worker.fingerprint


@functools.cache
def _pool_of(pid: int) -> Pool:
    """Keep one pool for each process, since a forked child must not use its parent's workers."""
    pool = Pool(default_size(), min(usable_cores(), _MAX_WORKERS))
    atexit.register(lambda: pool.close() if os.getpid() == pid else None)
    return pool

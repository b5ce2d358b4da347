"""Where a hunt's tasks run: in processes of this machine, or on a Dask cluster.

Either way a task only supervises TVM, which runs in a process of its own. So a segfault is a
verdict, and not a lost task for Dask to try again.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from kit.errors import InputError
from kit.generator.settings import whole_number
from kit.hunter.store import RESUME
from kit.workers.host import family_cpu_seconds, usable_cores

_WORKERS = range(1, 1025)
_CONNECT_SECONDS = 15
_FOLLOW_SECONDS = 0.2


@dataclass(frozen=True)
class TaskPool:
    executor: Executor
    #: How many tasks it can run at once. A cluster's size can change.
    size: Callable[[], int]
    #: The CPU time that its workers have used. A cluster's may have other work, so it has none.
    cpu_seconds: Callable[[], float] | None = None


def task_pool(workers: int | None, scheduler: Any) -> AbstractContextManager[TaskPool]:
    if scheduler is not None and workers is not None:
        raise InputError("Give workers or a scheduler, not both: a cluster has its own workers.")
    if scheduler is not None:
        return _cluster(scheduler)
    count = usable_cores() if workers is None else whole_number("workers", workers, _WORKERS)
    return _local(count)


@contextmanager
def _local(count: int) -> Iterator[TaskPool]:
    # Unlike the standard library's executor, loky does not run the user's script again.
    import loky

    executor = loky.ProcessPoolExecutor(
        count, initializer=_serve, initargs=[os.getpid()], env={"OPENBLAS_NUM_THREADS": "1"}
    )
    try:
        workers = executor._processes  # By id. The caller's other children are not the hunt's.
        yield TaskPool(executor, lambda: count, lambda: sum(map(family_cpu_seconds, [*workers])))
    except BrokenExecutor:
        raise InputError(f"A worker of the hunt was killed by another process. {RESUME}") from None
    finally:
        executor.shutdown(kill_workers=True)


def _serve(hunter: int) -> None:
    """Leave Ctrl-C to the hunt's own process, and exit when that process ends for any reason."""

    def follow() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(hunter)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_FOLLOW_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _cluster(scheduler: Any) -> Iterator[TaskPool]:
    try:
        import distributed
    except ImportError:
        raise InputError('A hunt on a cluster needs Dask: pip install "relay-lab[dask]"') from None

    with ExitStack() as leaving:
        client: Any = scheduler
        if not isinstance(client, distributed.Client):
            try:
                # A client that is given a malformed address hangs when Python exits.
                distributed.comm.resolve_address(scheduler)
                client = distributed.Client(
                    scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"cannot join the Dask scheduler {scheduler}: {error}") from None
            leaving.enter_context(client)
        executor = client.get_executor(pure=False)
        leaving.callback(executor.shutdown, wait=False)
        try:
            yield TaskPool(executor, lambda: sum(client.nthreads().values()))
        except (OSError, CancelledError, distributed.KilledWorker) as error:
            raise InputError(f"The cluster failed ({error}). {RESUME}") from None

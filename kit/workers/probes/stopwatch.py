"""Calls a script's timer, and finds out how long it was kept waiting for a CPU.

The process's CPU time cannot show that. TVM's thread pool adds CPU time of its own, and the calling
thread spins while a thread of the pool waits. So each thread is considered alone.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class Stopwatch:
    def __init__(self, timer: Callable[[], float], on_main_thread: bool, on_cpu: bool) -> None:
        self.timer = timer
        # A thread that has handed its work to a GPU may sleep, which is not waiting for a CPU.
        self.reads_cpu_time = on_cpu and has_fine_cpu_clock()
        # TVM has a pool for each calling thread, so all timings share a thread. Its stack has the
        # size that the script set for its runs.
        self.thread = None if on_main_thread else ThreadPoolExecutor(1)

    def measure(self) -> dict[str, float | None]:
        return self.thread.submit(self.watched).result() if self.thread else self.watched()

    def watched(self) -> dict[str, float | None]:
        before = run_queue_seconds()
        start, cpu_start = time.perf_counter(), time.thread_time()
        seconds = self.timer()
        cpu, wall = time.thread_time() - cpu_start, time.perf_counter() - start
        waits = [total - before.get(thread, 0) for thread, total in run_queue_seconds().items()]
        if self.reads_cpu_time:
            # Unlike the run queue, this includes the time that a hypervisor takes away.
            waits.append(max(wall - cpu, 0))
        return {"seconds": seconds, "wall": wall, "waited": max(waits, default=None)}


def run_queue_seconds() -> dict[int, float]:
    """Return how long each working thread has been ready but without a CPU. Only Linux says."""
    waits = {}
    for file in Path("/proc/self/task").glob("*/schedstat"):
        thread = int(file.parent.name)
        is_only_relaying = thread == os.getpid() != threading.get_native_id()
        if not is_only_relaying:
            with contextlib.suppress(OSError):  # The thread has just ended.
                waits[thread] = int(file.read_bytes().split()[1]) / 1e9
    return waits


def has_fine_cpu_clock() -> bool:
    """On Windows and in some sandboxes, a tick of the CPU clock is longer than a whole timing."""
    readings = set()
    for _ in range(3):
        sum(range(2000))
        readings.add(time.thread_time())
    return len(readings) == 3

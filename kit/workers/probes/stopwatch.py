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

MOST_SETTLING_SECONDS = 1


class Stopwatch:
    def __init__(self, timer: Callable[[], float], on_main_thread: bool, on_cpu: bool) -> None:
        self.timer = timer
        # A thread that has handed its work to a GPU may sleep, which is not waiting for a CPU.
        self.reads_cpu_time = on_cpu and has_fine_cpu_clock()
        # TVM has a pool for each calling thread, so all timings share a thread. Its stack has the
        # size that the script set for its runs.
        self.thread = None if on_main_thread else ThreadPoolExecutor(1)
        wait_for_other_threads()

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


def wait_for_other_threads() -> None:
    """The pool of an earlier run spins for a while, and would compete with the timer's own pool."""
    deadline = time.monotonic() + MOST_SETTLING_SECONDS
    while runnable_threads() - {threading.get_native_id()} and time.monotonic() < deadline:
        time.sleep(0.005)


def runnable_threads() -> set[int]:
    states = thread_files("stat").items()
    return {thread for thread, text in states if text.rpartition(b")")[2].split()[0] == b"R"}


def run_queue_seconds() -> dict[int, float]:
    """Return how long each working thread has been ready but without a CPU."""
    waits = {
        thread: int(text.split()[1]) / 1e9 for thread, text in thread_files("schedstat").items()
    }
    if threading.get_native_id() != os.getpid():
        waits.pop(os.getpid(), None)  # The main thread only hands the work over.
    return waits


def thread_files(name: str) -> dict[int, bytes]:
    """Read the file of that name for each of this process's threads. Only Linux has any."""
    texts = {}
    with contextlib.suppress(FileNotFoundError):
        for folder in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # The thread has just ended.
                texts[int(folder.name)] = (folder / name).read_bytes()
    return {thread: text for thread, text in texts.items() if text}


def has_fine_cpu_clock() -> bool:
    """On Windows and in some sandboxes, a tick of the CPU clock is longer than a whole timing."""
    readings = set()
    for _ in range(3):
        sum(range(2000))
        readings.add(time.thread_time())
    return len(readings) == 3

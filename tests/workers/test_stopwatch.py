"""These tests assert only lower bounds on waiting, which no load on the machine can break."""

import hashlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.workers.probes.stopwatch import Stopwatch, has_fine_cpu_clock, runnable_threads

BLOCK = bytes(1 << 20)


def work(seconds):
    """Use that much CPU time, without holding the interpreter's lock."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        hashlib.sha256(BLOCK)
    return seconds


@pytest.mark.skipif(not has_fine_cpu_clock(), reason="the CPU clock is too coarse")
def test_another_threads_cpu_time_does_not_hide_waiting():
    def timer():
        helper = threading.Thread(target=work, args=(0.05,))
        helper.start()
        helper.join()
        return 1.0

    timing = Stopwatch(timer, on_main_thread=False, on_cpu=True).measure()
    assert timing["seconds"] == 1.0
    assert timing["waited"] > timing["wall"] / 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports the states of threads")
def test_a_stopwatch_lets_a_spinning_thread_finish_first(monkeypatch):
    monkeypatch.setattr("kit.workers.probes.stopwatch.MOST_SETTLING_SECONDS", 60)
    # This is one long call that does not hold the interpreter's lock.
    spinner = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 500_000))
    spinner.start()
    while spinner.is_alive() and spinner.native_id not in runnable_threads():
        time.sleep(0.001)
    Stopwatch(lambda: 1.0, on_main_thread=True, on_cpu=True)
    assert spinner.native_id not in runnable_threads() or not spinner.is_alive()
    spinner.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports waits in the run queue")
def test_the_waiting_of_a_pools_threads_is_noticed():
    core = {min(os.sched_getaffinity(0))}
    with ThreadPoolExecutor(3, initializer=os.sched_setaffinity, initargs=(0, core)) as pool:
        stopwatch = Stopwatch(lambda: sum(pool.map(work, [0.03] * 3)), False, on_cpu=False)
        assert stopwatch.measure()["waited"] > 0.015

"""How fast a hunt is, how it scales, and whether its memory grows.

    python -m benchmarks.hunting speed [--count 600]
    python -m benchmarks.hunting workers [--count 600]
    python -m benchmarks.hunting memory [--count 10000]

All three hunt programs of 10 operators on `llvm-quick`. The programs have no branches or other
constructs, on which a plain loop would not outlive TVM's segfaults.

`speed` compares CPU time, in turns, with a warm Python that only parses, builds and loads the same
programs' modules with TVM's defaults. The hunt's time is that of all its processes, and takes in
generating, running, judging, grouping and recording. Neither side's start-up is counted, nor is
examining a finding, which is done once for each however long the hunt.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import kit
from kit.generator.settings import FEATURES
from kit.workers.host import family_cpu_seconds

PLAN = {
    "targets": ["llvm-quick"],
    "ops": 10,
    **{name: getattr(kit.Settings(), name) for name in ("dtypes", "max_rank", "max_extent")},
    **dict.fromkeys(FEATURES, 0),
    "examine": False,
}
TURNS = 3
#: Programs at the start of each turn that are not counted, while its workers warm up.
WARM_UP = 20
PLAIN_LOOP = """
import json, sys, time, tvm
from tvm import relax
for line in sys.stdin:
    start = time.process_time()
    for text in json.loads(line):
        try:
            relax.VirtualMachine(relax.build(tvm.script.from_source(text), "llvm"), tvm.cpu())
        except Exception:
            pass
    print(time.process_time() - start, flush=True)
"""


def cpu_seconds():
    """Of this process and all below it, whether they have ended or not."""
    return family_cpu_seconds(os.getpid())


def sampled(store, count, measure, **plan):
    """The hunt, and at each record the number of programs with a measurement."""
    samples = []

    def sample(tally):
        samples.append((tally.programs, measure()))

    return kit.hunt(count, store, progress=sample, **PLAN | plan), samples


def turn_of(store, turn, count, measure, workers):
    """Resumes the hunt for its share of `count`. Gives it, the seeds measured, and their cost."""
    share = count // TURNS + WARM_UP
    hunt, samples = sampled(store, (turn + 1) * share, measure, workers=workers)
    first = next(each for each in samples if each[0] >= turn * share + WARM_UP)
    last = next(each for each in samples if each[0] == (turn + 1) * share)
    return hunt, range(first[0], last[0]), last[1] - first[1]


def speed(folder, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    loop = subprocess.Popen([sys.executable, "-c", PLAIN_LOOP], text=True, **pipes)

    def plain(programs):
        print(json.dumps([each.relax() for each in programs]), file=loop.stdin, flush=True)
        return float(loop.stdout.readline())

    plain([kit.generate(seed, ops=10) for seed in range(3)])
    programs = ours = theirs = 0
    for turn in range(TURNS):
        hunt, seeds, seconds = turn_of(folder / "hunt.db", turn, count, cpu_seconds, workers=1)
        programs, ours = programs + len(seeds), ours + seconds
        theirs += plain(map(hunt.program, seeds))
    loop.communicate()
    print(f"plain loop: {60 * programs / theirs:.0f} programs a CPU minute, over {programs}")
    print(f"hunt: {60 * programs / ours:.0f} programs a CPU minute, {theirs / ours:.2f} times")


def workers(folder, count):
    programs, seconds = {1: 0, 2: 0}, {1: 0, 2: 0}
    for turn in range(TURNS):
        for size in programs:
            _, seeds, spent = turn_of(folder / f"{size}.db", turn, count, time.monotonic, size)
            programs[size] += len(seeds)
            seconds[size] += spent
    one, two = (60 * programs[size] / seconds[size] for size in programs)
    print(f"one worker: {one:.0f} programs a minute; two: {two:.0f}, {two / one:.2f} times")


def megabytes():
    me, total = psutil.Process(), 0
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


def memory(folder, count):
    _, samples = sampled(folder / "hunt.db", count, megabytes)
    print("programs  peak MB of all processes, over the last twentieth")
    peaks = []
    for mark in (count // 10, count // 2, count):
        peaks.append(max(size for done, size in samples if mark - count // 20 < done <= mark))
        print(f"{mark:8}  {peaks[-1]:7.0f}  {peaks[-1] / peaks[0]:.2f} times")


if __name__ == "__main__":
    counts = {speed: 600, workers: 600, memory: 10_000}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=[each.__name__ for each in counts])
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    (chosen,) = (each for each in counts if each.__name__ == options.what)
    with tempfile.TemporaryDirectory() as scratch:
        chosen(Path(scratch), options.count or counts[chosen])

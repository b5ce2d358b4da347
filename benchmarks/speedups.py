"""How often `kit.compare` claims a speed-up that is false, and how often it finds a real one.

Each trial times a build, its identical twin, and a fused build that is really faster. The trials
run on the machine as it is, and then under a steady and a bursty load that this script starts.

    python -m benchmarks.speedups [TRIALS [CSV]]
"""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
import pandas as pd

import kit
from kit.workers.host import host_cpu, usable_cores

SIZES = (1024, 8192, 65536)
TARGETS = ["llvm", kit.target("llvm", label="twin"), kit.target("llvm-fused", label="fused")]
#: A claim about the real pair is false if it is further than this from the ratio without load.
TOLERANCE = 1.25

#: The processes share a seed and a clock, so that their bursts coincide.
LOAD = """
import os, random, sys, time
kind, until, parent = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
random.seed(0)
while os.getppid() == parent:
    until += random.uniform(0.02, 0.3)
    while time.time() < until:
        pass
    if kind == "bursty":
        until += random.uniform(0.02, 0.3)
        time.sleep(max(until - time.time(), 0))
"""


@contextlib.contextmanager
def load(kind: str) -> Iterator[None]:
    command = [sys.executable, "-c", LOAD, kind, str(time.time()), str(os.getpid())]
    count = 0 if kind == "no" else usable_cores() + 1
    processes = [subprocess.Popen(command) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def trials(count: int, kind: str) -> pd.DataFrame:
    tables = []
    with load(kind):
        for rows in islice(cycle(SIZES), count):
            text = f"def @main(%x: Tensor[({rows}, 8), float32]) {{ abs(%x * %x + %x) }}"
            inputs = {"x": np.ones((rows, 8), "float32")}
            table = kit.run(kit.parse(text, f"{rows} rows"), TARGETS, inputs)
            tables.append(kit.compare(table, "llvm").assign(load=kind))
    return pd.concat(tables, ignore_index=True)


def report(table: pd.DataFrame, truth: pd.Series) -> None:
    claimed = table[~table.within_noise.fillna(True)]
    twins, fused = (claimed[claimed.target == name] for name in ("twin", "fused"))
    right = (fused.speedup / truth[fused.program].to_numpy()).between(1 / TOLERANCE, TOLERANCE)
    count = len(table) // len(TARGETS)
    print(
        f"{table.load[0]} load: {len(twins)} of {count} twins are called different; the real"
        f" speed-up is claimed rightly {right.sum()} times and wrongly {(~right).sum()} times;"
        f" {table.speedup.isna().sum()} of {2 * count} pairs get no speed-up"
    )


if __name__ == "__main__":
    print(host_cpu())
    count = int(sys.argv[1]) if sys.argv[1:] else 18
    tables = [trials(count, kind) for kind in ("no", "steady", "bursty")]
    times = tables[0].pivot_table("run_ms", "program", "target", aggfunc="min")
    truth = times.llvm / times.fused
    print("real speed-ups:", ", ".join(f"{ratio:.2f} at {name}" for name, ratio in truth.items()))
    if tables[0].speedup.isna().mean() > 1 / 3:
        print("The machine was busy without this script's load, so those ratios are unreliable.")
    for table in tables:
        report(table, truth)
    if sys.argv[2:]:
        pd.concat(tables).drop(columns="outputs").to_csv(sys.argv[2], index=False)

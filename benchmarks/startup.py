"""How long it takes to import the kit and to get the command's help, each in a new process.

python -m benchmarks.startup
"""

import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time

from kit.workers.host import host_cpu

ROUNDS = 11
GOAL_MS = 500
COMMAND = shutil.which("relay-lab", path=sysconfig.get_path("scripts"))
LINES = {
    "python -c pass": [sys.executable, "-c", "pass"],
    "import kit": [sys.executable, "-c", "import kit"],
    "relay-lab --help": [COMMAND, "--help"],
    "relay-lab hunt --help": [COMMAND, "hunt", "--help"],
}


def cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def timed(line):
    wall, cpu = time.perf_counter(), cpu_seconds()
    subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - wall), 1000 * (cpu_seconds() - cpu)


def main():
    print(f"{host_cpu()}; medians of {ROUNDS}; the goal is {GOAL_MS} ms")
    rounds = [[timed(line) for line in LINES.values()] for _ in range(ROUNDS)]
    for name, times in zip(LINES, zip(*rounds, strict=True), strict=True):
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: {wall:.0f} ms, with {cpu:.0f} ms of CPU")


if __name__ == "__main__":
    main()

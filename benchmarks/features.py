"""How long each feature takes through Python, the command and the widget, beside TVM's own time.

    python -m benchmarks.features [--seed 7000] [FEATURE ...]

Each feature runs on a small and a large input, which `--seed` draws afresh. Python and the widget
are warm, from a trial on another input, and each gets a copy that it has not seen. A widget's
time is the kernel's, up to the state that it sends; `benchmarks.explorer` adds the browser's. The
command is a new process, and its peak memory is that of that process alone.

TVM's time is that of one plain parse, build and load of the program, in a warm Python. Each feature
that uses TVM needs at least that, and the command also needs the time to import it.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import kit
from kit.ui.reproducer.widget import Reproducer

#: The operators of a program, and the programs of a store.
SIZES = {"small": (20, 1000), "large": (100, 100_000)}
#: Every program has this call, whose result is wrong, so that there is something to find.
FAULTY = "nn.layer_norm(%x, %gamma, %beta, center=False)"
#: A segfault in a branch would come first.
STRAIGHT = {"branches": 0, "adt": 0, "recursion": 0}
HUNTED = 40
PLAIN = """
import json, sys, time
start = time.perf_counter()
import tvm
from tvm import relax
print(time.perf_counter() - start, flush=True)
for line in sys.stdin:
    start = time.perf_counter()
    module = tvm.script.from_source(json.loads(line))
    relax.VirtualMachine(relax.build(module, "llvm"), tvm.cpu())
    print(time.perf_counter() - start, flush=True)
"""


class Given(NamedTuple):
    seed: int
    ops: int
    program: kit.Program | None
    #: The program's file, or a store.
    path: Path


class Feature(NamedTuple):
    python: Callable | None
    #: The command's arguments, in terms of the fields of `Given` and a new folder `out`.
    command: str | None
    widget: Callable | None
    #: What it is given: "settings", "program", "failure" or "store".
    takes: str
    builds: bool = False


def explorer_run(given):
    explorer = kit.explorer(program=given.program, targets=["llvm"])
    explorer.run_panel.actions["run"]()
    explorer.wait()


def reproduced(given):
    """The reproducer also builds the program on the other installed TVMs, and with fusion."""
    widget = Reproducer()
    widget.report_panel.paste(given.path.read_text())
    widget.wait()
    widget.reproduce()
    widget.wait()
    return widget


def explorer_reduce(given):
    explorer = kit.explorer(program=given.program, targets=["llvm"])
    explorer.run_panel.actions["run"]()
    explorer.wait()
    explorer.results_panel.actions["reduce"](0)
    explorer.wait()
    assert explorer.repro


FEATURES = {
    "generate": Feature(
        lambda given: kit.generate(given.seed, ops=given.ops),
        "generate --seed {seed} --ops {ops}",
        lambda given: kit.explorer(seed=given.seed, ops=given.ops),
        "settings",
    ),
    "draw": Feature(
        lambda given: given.program.svg(),
        "show {path} --out {out}.svg",
        lambda given: kit.explorer(program=given.program),
        "program",
    ),
    "load": Feature(
        lambda given: kit.load(given.path),
        "show {path}",
        lambda given: kit.reproducer(given.path).wait(),
        "program",
    ),
    "run": Feature(
        lambda given: kit.run(given.program), "run {path}", explorer_run, "program", True
    ),
    "trace": Feature(
        lambda given: kit.trace(given.program),
        "passes {path}",
        lambda given: kit.pass_viewer(given.program),
        "program",
        True,
    ),
    "localise": Feature(
        lambda given: kit.localise(given.program), "run {path}", reproduced, "failure", True
    ),
    "reduce": Feature(
        lambda given: kit.reduce(given.program),
        "reduce {path} --out {out}",
        explorer_reduce,
        "failure",
        True,
    ),
    "export": Feature(
        lambda given: kit.export(given.program).files(),
        "reduce {path} --as-is --out {out}",
        None,
        "failure",
        True,
    ),
    "open a store": Feature(
        lambda given: kit.Hunt(given.path).findings(),
        "findings --store {path}",
        lambda given: kit.dashboard(given.path),
        "store",
    ),
    "export a store": Feature(
        lambda given: kit.Hunt(given.path).export(tempfile.mkdtemp(dir=given.path.parent)),
        "findings --store {path} --out {out}",
        None,
        "store",
    ),
}


class Inputs:
    def __init__(self, folder, seed):
        self.folder, self.seeds = folder, count(seed)

    def new(self, kind, size):
        ops, programs = SIZES[size]
        if kind == "store":
            return Given(0, 0, None, self.store(programs))
        while True:
            seed = next(self.seeds)
            if kind == "settings":
                return Given(seed, ops, None, self.folder)
            pattern = {"pattern": FAULTY, "near_misses": 0} if kind == "failure" else {}
            program = kit.generate(seed, ops=ops, **STRAIGHT, **pattern)
            program.save(path := self.folder / f"{seed}.relay")
            verdict = kit.run(kit.load(path), "llvm-quick", timed=False).verdict[0]
            if verdict == ("mismatch" if pattern else "ok"):
                return Given(seed, ops, program, path)

    def store(self, programs):
        """Repeats a real hunt's seeds, since 100,000 would take a day."""
        path = self.folder / f"{next(self.seeds)}.db"
        path.write_bytes(hunted(self.folder).read_bytes())
        copies = (
            "WITH RECURSIVE copies(shift) AS (SELECT :step UNION ALL"
            " SELECT shift + :step FROM copies WHERE shift + :step < :programs)"
        )
        with closing(sqlite3.connect(path)) as db, db:
            for table in ("programs", "results", "sightings"):
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                values = ({"seed": "seed + shift", "id": "NULL"}.get(name, name) for name in names)
                query = f"{copies} SELECT {', '.join(values)} FROM copies, {table}"
                db.execute(f"INSERT INTO {table} {query}", {"step": HUNTED, "programs": programs})
        os.sync()  # Otherwise writing the gigabytes would slow down the first reader.
        return path


@cache
def hunted(folder):
    return kit.hunt(HUNTED, folder / "hunt.db", examine=False, reduce=False).path


def seconds_of(action, given):
    start = time.perf_counter()
    action(given)
    return f"{time.perf_counter() - start:.2f} s"


def command_cost(line, given, folder):
    fields = given._asdict() | {"out": Path(tempfile.mkdtemp(dir=folder), "out")}
    words = [word.format(**fields) for word in line.split()]
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "kit.cli", *words], **quiet)
    peak = 0
    while process.poll() is None:
        # A child's `ru_maxrss` starts from that of the process that forked it.
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.01)
    assert process.returncode in (0, 1), words
    return f"{time.perf_counter() - start:.2f} s, {peak // 1024} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("names", nargs="*", metavar="FEATURE")
    options = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with (
        subprocess.Popen([sys.executable, "-c", PLAIN], text=True, env=variables, **pipes) as tvm,
        tempfile.TemporaryDirectory() as scratch,
    ):
        print(f"Importing TVM takes {float(tvm.stdout.readline()):.2f} s.")

        def plain(program):
            print(json.dumps(program.relax()), file=tvm.stdin, flush=True)
            return f"{float(tvm.stdout.readline()):.2f} s"

        inputs = Inputs(Path(scratch), options.seed)
        plain(inputs.new("program", "small").program)
        print("| Feature | Input | TVM | Python | Command | Widget |\n|---|---|---|---|---|---|")
        for name in options.names or FEATURES:
            feature = FEATURES[name]
            for action in filter(None, (feature.python, feature.widget)):
                action(inputs.new(feature.takes, "small"))
            for size in SIZES:
                given = inputs.new(feature.takes, size)
                least = plain(given.program) if feature.builds else ""
                command = command_cost(feature.command, given, scratch)
                python = seconds_of(feature.python, given)
                # A program caches its types and its layout, so the widget gets another copy.
                again = given._replace(program=given.program and kit.load(given.path))
                widget = seconds_of(feature.widget, again) if feature.widget else ""
                print(
                    f"| {name} | {size} | {least} | {python} | {command} | {widget} |", flush=True
                )


if __name__ == "__main__":
    main()

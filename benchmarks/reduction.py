"""How far and how fast ten failing programs of 100 or more nodes reduce.

Each recipe gives the first generated program that fails, with no signature taken more than twice.
The time is all that `kit.reduce` takes: running the program, naming its known faults, reducing it
and confirming the script. Each script is then run by a Python that has TVM and NumPy but no kit.
It installs TVM 0.19, and a second copy of the kit's own TVM in a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from uv import find_uv_bin

import kit
from kit.ir.types import DTYPES
from kit.reproduce.confirmation import confirm
from kit.reproduce.reduction import Reduction
from kit.reproduce.trials import run_trial
from kit.runner.runner import Runner
from kit.runner.signature import Signature
from kit.workers.pool import shared_pool
from kit.workers.supervisor import Limits

LEAST_NODES = 100
MOST_OF_A_KIND = 2
HARSH = {"dtypes": DTYPES, "extremes": 0.5, "motifs": 1}
STRAIGHT = {"ops": 60, "branches": 0, "adt": 0, "recursion": 0}
#: A target, the generator's settings, and the verdict to look for if not just any fault.
RECIPES: list[tuple[str, dict[str, Any], str | None]] = [
    ("llvm", {"ops": 45}, None),
    ("llvm", HARSH | STRAIGHT, None),
    ("llvm", HARSH | STRAIGHT, None),
    ("llvm", STRAIGHT, "mismatch"),
    ("llvm-fused", {"ops": 45}, None),
    ("llvm-fused", HARSH | {"ops": 45}, None),
    ("llvm-fused", HARSH | STRAIGHT, "mismatch"),
    ("c", STRAIGHT, None),
    ("relay-vm", {"ops": 45, "adt": 1}, None),
    ("relay-graph", HARSH | {"ops": 60}, None),
]


def failing_programs() -> Iterator[tuple[kit.Program, str]]:
    runner = Runner(shared_pool(), Limits(), lambda: None, timed=False)
    taken: Counter[Signature] = Counter()
    for number, (name, settings, verdict) in enumerate(RECIPES):
        for seed in count(1000 * number):
            program = kit.generate(seed, for_targets=name, **settings)
            if program.summary.nodes < LEAST_NODES:
                continue
            trial = run_trial(runner, program, list(program.input_sets), kit.target(name))
            is_wanted = (
                trial and trial.row.verdict.is_fault and verdict in (None, trial.row.verdict)
            )
            if trial and is_wanted and taken[trial.signature] < MOST_OF_A_KIND:
                taken[trial.signature] += 1
                yield program, name
                break


def python_without_the_kit(folder: str) -> str:
    python = str(Path(folder, "bin", "python"))
    pins = [f"{name}=={version(name)}" for name in ("apache-tvm", "apache-tvm-ffi", "numpy")]
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", python, *pins], check=True)
    return python


def reproduces_alone(reduction: Reduction, bare_python: str) -> bool:
    target = reduction.target
    python = target.environment.python
    python = bare_python if python == sys.executable else python
    finds_kit = subprocess.run([python, "-P", "-c", "import kit"], capture_output=True)
    assert finds_kit.returncode, f"{python} has the kit"
    elsewhere = replace(target, environment=replace(target.environment, python=python))
    trial = replace(reduction.trial, target=elsewhere)
    return confirm([reduction.script], trial, reduction.limits).confirmed


def main() -> None:
    os.environ.pop("PYTHONPATH", None)
    kit.add_tvm("0.19")
    results, faults, alone = [], set(), 0
    print(f"{'program':10} {'target':12} {'nodes':>9} {'builds':>6} {'seconds':>7} alone fault")
    with tempfile.TemporaryDirectory() as folder:
        bare_python = python_without_the_kit(folder)
        for program, target in failing_programs():
            results.append(result := kit.reduce(program, target))
            faults.add(fault := result.row.known or str(result.trial.signature))
            alone += (reproduces := reproduces_alone(result, bare_python))
            print(
                f"{program.name:10} {target:12} {result.original_nodes:4} → {result.nodes:2}"
                f" {result.builds:6} {result.seconds:7.1f} {reproduces!s:5}"
                f" {result.row.verdict}: {fault}",
                flush=True,
            )
    nodes, builds, seconds = (
        median(getattr(each, name) for each in results) for name in ("nodes", "builds", "seconds")
    )
    print(f"Medians: {nodes:g} nodes, {builds:g} builds, {seconds:.1f} s. {len(faults)} faults.")
    print(f"{alone} of {len(results)} scripts reproduce without the kit.")
    print(f"Load {os.getloadavg()[1]:.1f} on {os.cpu_count()} CPUs.")


if __name__ == "__main__":
    main()

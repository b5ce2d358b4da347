"""How fast a hunt is, how it scales, and whether its memory grows.

    python -m benchmarks.hunting speed [--count 1000]
    python -m benchmarks.hunting nnsmith PYTHON [--count 300]
    python -m benchmarks.hunting workers [--count 600]
    python -m benchmarks.hunting memory [--count 10000]

All four hunt programs of 10 operators, with a hunt's usual constructs, and do not reduce findings.

`speed` times the whole command, with its start and the examination of its findings. It then gives
the same programs to a warm Python that only parses, builds and loads them with TVM's defaults.

`nnsmith` times the whole command on TVM 0.19's graph executor, and then NNSmith for as long, once
it is warm. PYTHON needs TVM 0.19, `nnsmith==0.1.0`, `onnx==1.17.0` and PyTorch.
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
from statistics import median

import psutil

import kit
from kit.workers.host import family_cpu_seconds

PLAN = {"targets": ["llvm-quick"], "ops": 10, "reduce": False}
TURNS = 3
#: Programs at the start of each turn that are not counted, while its workers warm up.
WARM_UP = 20
PLAIN_LOOP = """
import json, sys, time, tvm
from tvm import relax
def build(texts):
    for text in texts:
        try:
            relax.VirtualMachine(relax.build(tvm.script.from_source(text), "llvm"), tvm.cpu())
        except Exception:
            pass
texts = json.load(sys.stdin)
build(texts[:WARM_UP])
wall, cpu = time.monotonic(), time.process_time()
build(texts)
print(len(texts), time.monotonic() - wall, time.process_time() - cpu)
""".replace("WARM_UP", str(WARM_UP))
NNSMITH = """
import functools, itertools, sys, time, torch
torch.set_num_threads(1)
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
from nnsmith.backends.factory import BackendFactory
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model, TestCase
from nnsmith.narrow_spec import auto_opset

kind, factory = Model.init("onnx", backend_target="cpu"), BackendFactory.init("tvm", optmax=True)
kind.add_seed_setter()
operators = auto_opset(kind, factory, vulops=False)
def check(seed):
    try:
        graph = model_gen(operators, "symbolic-cinit", max_nodes=10, seed=seed,
                          max_elem_per_tensor=65536, timeout_ms=10000)
        model = kind.from_gir(graph.make_concrete())
        model.refine_weights()
        factory.verify_testcase(TestCase(model, model.make_oracle()))
    except Exception:
        pass
check(0)
seconds, wall, cpu = float(sys.stdin.read()), time.monotonic(), time.process_time()
for count in itertools.count(1):
    check(count)
    if time.process_time() - cpu > seconds:
        break
print(count, time.monotonic() - wall, time.process_time() - cpu)
"""


def whole_command(store, count, target):
    """Returns the count, the wall time, and the CPU time of all the command's processes."""
    options = f"--ops 10 --target {target} --workers 1 --no-reduce --count {count} --store".split()
    start, cpu = time.monotonic(), 0
    hunt = subprocess.Popen([sys.executable, "-m", "kit.cli", "hunt", *options, store])
    # The hunt's workers are killed at its end, and the time that they used is then lost.
    while hunt.poll() is None:
        cpu = max(cpu, family_cpu_seconds(hunt.pid))
        time.sleep(0.2)
    return count, time.monotonic() - start, cpu


def compare(ours, rival, python, script, given):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    variables = os.environ | {"TOPHUB_LOCATION": "NONE", "OPENBLAS_NUM_THREADS": "1"}
    command, text = [python, "-c", script], json.dumps(given)
    done = subprocess.run(command, input=text, env=variables, text=True, check=True, **pipes)
    theirs = list(map(float, done.stdout.split()[-3:]))
    for place, unit in enumerate(("minute", "CPU minute"), 1):
        hunt, other = (60 * side[0] / side[place] for side in (ours, theirs))
        print(f"Programs a {unit}: hunt {hunt:.0f}, {rival} {other:.0f}, {hunt / other:.2f} times")


def speed(folder, count):
    ours = whole_command(store := folder / "hunt.db", count, "llvm-quick")
    hunt = kit.Hunt(store)
    seeds = hunt.programs().query("skipped.isna()").seed
    modules = [hunt.program(seed).relax() for seed in seeds]
    compare(ours, "plain loop", sys.executable, PLAIN_LOOP, modules)


def nnsmith(folder, count, python):
    kit.add_tvm("0.19")
    ours = whole_command(folder / "hunt.db", count, "relay-graph")
    compare(ours, "NNSmith", python, NNSMITH, ours[-1])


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
    # Examining a finding starts more TVMs for a moment, which raises the peak and not the median.
    print("programs  median MB  peak MB, of all processes over the last twentieth")
    for mark in (count // 10, count // 2, count):
        sizes = [size for done, size in samples if mark - count // 20 < done <= mark]
        print(f"{mark:8}  {median(sizes):9.0f}  {max(sizes):7.0f}")


if __name__ == "__main__":
    counts = {speed: 1000, nnsmith: 300, workers: 600, memory: 10_000}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=[each.__name__ for each in counts])
    parser.add_argument("python", nargs="*", metavar="PYTHON", help="NNSmith's Python")
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    (chosen,) = (each for each in counts if each.__name__ == options.what)
    with tempfile.TemporaryDirectory() as scratch:
        chosen(Path(scratch), options.count or counts[chosen], *options.python)

"""How fast programs are made, with their reference values, and how the cost grows with size.

    python -m benchmarks.generation [--nnsmith PYTHON]

PYTHON is that of an environment with `nnsmith==0.1.0` and PyTorch, which is then measured in the
same run: in turns with the kit, at its default settings, with 10 operators and one input set each.
"""

import argparse
import subprocess
import time
import tracemalloc
from itertools import count

import kit
from kit.generator.settings import CONSTRUCTS
from kit.semantics.interpreter import evaluate

TURNS, TURN_SECONDS = 3, 4
KINDS = {
    "operators only": dict.fromkeys(CONSTRUCTS, 0),
    "default constructs": {},
}
# Reads a number of CPU seconds from each line, and answers with what it made in that time.
NNSMITH = """
import itertools, sys, time
import torch
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model
from nnsmith.narrow_spec import auto_opset

torch.set_num_threads(1)
kind = Model.init("torch", backend_target="cpu")
kind.add_seed_setter()
operators, seeds = auto_opset(kind, None, vulops=False), itertools.count()
for line in sys.stdin:
    start, made = time.process_time(), 0
    while time.process_time() - start < float(line):
        generator = model_gen(operators, "symbolic-cinit", max_nodes=10, seed=next(seeds),
                              max_elem_per_tensor=65536, timeout_ms=10000)
        model = kind.from_gir(generator.make_concrete())
        model.refine_weights()
        model.make_oracle()
        made += 1
    print("made", made, time.process_time() - start, flush=True)
"""


def with_values(seed, **settings):
    program = kit.generate(seed, **settings)
    for inputs in program.input_sets:
        evaluate(program, inputs)
    return program


def our_turn(seeds, settings, seconds):
    start, made = time.process_time(), 0
    while time.process_time() - start < seconds:
        with_values(next(seeds), ops=10, input_sets=1, **settings)
        made += 1
    return made, time.process_time() - start


def their_turn(process, seconds):
    print(seconds, file=process.stdin, flush=True)
    _, made, spent = next(line for line in process.stdout if line.startswith("made ")).split()
    return int(made), float(spent)


def rates(nnsmith):
    seeds = count()
    players = {
        name: lambda seconds, settings=settings: our_turn(seeds, settings, seconds)
        for name, settings in KINDS.items()
    }
    if nnsmith:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([nnsmith, "-c", NNSMITH], text=True, **pipes)
        players["NNSmith"] = lambda seconds: their_turn(process, seconds)
    for play in players.values():
        play(0.5)
    turns = [{name: play(TURN_SECONDS) for name, play in players.items()} for _ in range(TURNS)]
    if nnsmith:
        process.communicate()
    rate = {
        name: sum(turn[name][0] for turn in turns) / sum(turn[name][1] for turn in turns)
        for name in players
    }
    for name, each in rate.items():
        ratio = f", {each / rate['NNSmith']:.1f} times NNSmith" if nnsmith and name in KINDS else ""
        print(f"{name}: {each:.0f} programs a CPU second{ratio}")


def growth():
    print("nodes  CPU ms a node  peak kB a node")
    for budget, seeds in ((42, 60), (420, 20), (4200, 5)):
        start = time.process_time()
        nodes = sum(with_values(seed, ops=budget).summary.nodes for seed in range(seeds))
        seconds = time.process_time() - start
        tracemalloc.start()
        one = with_values(0, ops=budget).summary.nodes
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"{nodes // seeds:5}  {1000 * seconds / nodes:13.2f}  {peak / 1024 / one:14.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nnsmith", metavar="PYTHON")
    rates(parser.parse_args().nnsmith)
    growth()

"""How much of a generated program runs, and how much of it can change the result.

    python -m benchmarks.liveness

A node has run if any input set evaluates it. An operator call affects the result if giving it
other values changes an output, or makes the run trap or loop, on some input set. That is tried on a
sample of each program's calls.

It also reports whether the deepest level of a program runs and affects the result, and how many
programs have the depth and arity asked for, over every preset and every position of both sliders.
"""

import argparse
import random
import statistics
from itertools import product

import numpy as np

import kit
from kit.generator.reach import shortfalls
from kit.generator.settings import RANGES
from kit.ir import nodes as n
from kit.ir.traverse import children, walk
from kit.ops import Tensor
from kit.semantics.interpreter import Interpreter, evaluate
from kit.ui.programs.controls import PRESETS

# The operator budgets that give about 30, 250 and 1,000 nodes, and the programs to try of each.
SIZES = ((10, 200), (100, 40), (420, 10))
CALLS_SAMPLED = 20
PROGRAMS_PER_DEPTH = 40
PROGRAMS_PER_POSITION = 5


class Corrupting(Interpreter):
    def __init__(self, module, victim):
        super().__init__(module)
        self.victim = victim

    def apply_operator(self, call, args):
        value = super().apply_operator(call, args)
        return corrupted(value) if call is self.victim else value


def corrupted(value):
    if isinstance(value, tuple):
        return tuple(map(corrupted, value))
    data = value.data
    if data.dtype == bool:
        return Tensor(np.asarray(~data))
    steps = (np.arange(data.size) % 3 + 1).reshape(data.shape).astype(data.dtype)
    return Tensor(np.asarray(steps - data))


def affects(program, call, clean):
    for inputs, expected in zip(program.input_sets, clean, strict=True):
        got = Corrupting(program.module, call).run_main(inputs)
        pairs = zip(got.outputs, expected.outputs, strict=False)
        if got.undefined or any(not np.array_equal(one.data, other.data) for one, other in pairs):
            return True
    return False


def measure(program, sampler):
    functions = program.module.functions.items()
    own = [
        node
        for name, function in functions
        if name not in program.prelude_functions
        for node in walk(function.body)
        if isinstance(node, n.Expr) and not isinstance(node, n.Local | n.Global | n.Block)
    ]
    ran = set()
    clean = [evaluate(program, each, lambda node, _: ran.add(node)) for each in program.input_sets]
    calls = [node for node in own if isinstance(node, n.OpCall)]
    sample = sampler.sample(calls, min(CALLS_SAMPLED, len(calls)))
    affecting = sum(call in ran and affects(program, call, clean) for call in sample)
    return sum(node in ran for node in own) / len(own), affecting / len(sample)


def at_level(node, level):
    """Yield the nodes that have at least `level` branches, arms and functions around them."""
    if level <= 0:
        yield node
    for number, child in enumerate(children(node)):
        opens = isinstance(node, n.Function | n.Arm) or (isinstance(node, n.If) and number > 0)
        yield from at_level(child, level - opens)


def deepest_level(program):
    """Return whether it runs, and whether one of its calls affects the result, if it has any."""
    ran = set()
    clean = [evaluate(program, one, lambda node, _: ran.add(node)) for one in program.input_sets]
    functions = program.module.functions
    bodies = [functions[name].body for name in functions if name not in program.prelude_functions]
    deepest = [node for body in bodies for node in at_level(body, program.summary.depth)]
    calls = [node for node in deepest if isinstance(node, n.OpCall)]
    matters = any(call in ran and affects(program, call, clean) for call in calls)
    return any(node in ran for node in deepest), matters if calls else None


def report_depths(scale):
    print("\ndepth  median nodes  deepest level runs  has calls  of those, affects the result")
    for depth in RANGES["depth"]:
        seeds = range(max(1, int(PROGRAMS_PER_DEPTH * scale)))
        programs = [kit.generate(seed, depth=depth) for seed in seeds]
        runs, matters = zip(*map(deepest_level, programs), strict=True)
        tried = [found for found in matters if found is not None]
        nodes = statistics.median(program.summary.nodes for program in programs)
        shares = f"{statistics.mean(runs):18.1%}  {len(tried) / len(programs):9.1%}"
        print(f"{depth:5}  {nodes:12.0f}  {shares}  {sum(tried) / max(len(tried), 1):28.1%}")


def report_reach(scale):
    def report(name, rows):
        deep, wide, both, allowed = zip(*rows, strict=True)
        possible = [reached for reached, may in zip(both, allowed, strict=True) if may]
        shares = "  ".join(f"{statistics.mean(column):6.1%}" for column in (deep, wide, both))
        share = f"{statistics.mean(possible):.1%} of {len(possible)}" if possible else "none"
        print(f"{name:14}  {len(rows):8}  {shares}  {share}", flush=True)

    print("\npreset          programs   depth   arity    both  both, where the settings allow it")
    everything = []
    repeats = range(max(1, int(PROGRAMS_PER_POSITION * scale)))
    for name, preset in PRESETS.items():
        rows = []
        for depth, arity, _ in product(RANGES["depth"], RANGES["arity"], repeats):
            settings = preset | {"depth": depth, "arity": arity}
            summary = kit.generate(len(everything) + len(rows), **settings).summary
            deep, wide = summary.depth == depth, summary.arity == arity
            rows.append((deep, wide, deep and wide, not shortfalls(kit.Settings(**settings))))
        report(name, rows)
        everything += rows
    report("All", everything)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the program counts")
    scale = parser.parse_args().scale
    print("programs  median nodes  nodes run  calls affecting the result")
    for budget, count in SIZES:
        programs = [kit.generate(seed, ops=budget) for seed in range(max(1, int(count * scale)))]
        ran, affecting = zip(*(measure(each, random.Random(0)) for each in programs), strict=True)
        nodes = statistics.median(each.summary.nodes for each in programs)
        means = f"{statistics.mean(ran):9.1%}  {statistics.mean(affecting):26.1%}"
        print(f"{len(programs):8}  {nodes:12.0f}  {means}", flush=True)
    report_depths(scale)
    report_reach(scale)


if __name__ == "__main__":
    main()

"""How much of a generated program runs, and how much of it can change the result.

    python -m benchmarks.liveness

A node has run if any input set evaluates it. An operator call affects the result if giving it
other values changes an output, or makes the run trap or loop, on some input set. That is tried on a
sample of each program's calls.
"""

import argparse
import random
import statistics

import numpy as np

import kit
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ops import Tensor
from kit.semantics.interpreter import Interpreter, evaluate

# The operator budgets that give about 30, 250 and 1,000 nodes, and the programs to try of each.
SIZES = ((10, 200), (100, 40), (420, 10))
CALLS_SAMPLED = 20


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


if __name__ == "__main__":
    main()

"""How many faults the judge catches, when they are put into programs on purpose.

    python -m benchmarks.seeded_faults [--count 500]

One node that runs is changed in a generated program. The changed program is lowered and run on TVM,
and judged against the reference's values for the original. The fault is caught if the verdict is
`mismatch`, or if the original passes and the changed program crashes or hangs. No mutant is left
out for computing the same values. Separately, one element of a float32 result is moved by 0.1%.
"""

import argparse
import random
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np

import kit
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite, walk
from kit.runner.case import Case
from kit.runner.runner import Runner
from kit.runner.targets import find_targets
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import evaluate
from kit.workers.pool import shared_pool
from kit.workers.supervisor import Limits

COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "equal", "not_equal"} | {
    f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")
}
# Within each group, the operators take and give the same types.
ALIKE = (
    ("add", "subtract", "multiply", "maximum", "minimum"),
    ("negative", "abs", "nn.relu", "sign"),
    ("exp", "sigmoid", "tanh", "sin", "cos", "erf", "atan"),
    ("floor", "ceil"),
    ("less", "greater"),
    ("less_equal", "greater_equal"),
    ("sum", "max", "min"),
)


def swapped_operands(program, node, dice):
    if isinstance(node, n.OpCall) and len(node.args) == 2 and node.op not in COMMUTATIVE:
        left, right = node.args
        same = isinstance(left, n.Local) and isinstance(right, n.Local) and left.var is right.var
        if program.types[left] == program.types[right] and not same:
            return replace(node, args=(right, left))
    return None


def changed_operator(program, node, dice):
    for group in ALIKE:
        if isinstance(node, n.OpCall) and node.op in group:
            return replace(node, op=dice.choice([name for name in group if name != node.op]))
    return None


def changed_constant(program, node, dice):
    if isinstance(node, n.Constant) and node.type.size:
        array = node.array
        return n.Constant.of(~array if array.dtype == bool else array + 1, node.type.dtype)
    return None


def swapped_arm(program, node, dice):
    """For a match, an arm that uses no name of its pattern lends its body to all."""
    if isinstance(node, n.If):
        return n.If(node.condition, node.otherwise, node.then)
    if isinstance(node, n.Match) and len(node.arms) > 1:
        for arm in node.arms:
            if not any(isinstance(part, n.Var) for part in walk(arm.pattern)):
                return n.Match(node.subject, (n.Arm(n.Wildcard(), arm.body),))
    return None


def dropped_write(program, node, dice):
    return n.Tuple(()) if isinstance(node, n.RefWrite) else None


MUTATIONS = (swapped_operands, changed_operator, changed_constant, swapped_arm, dropped_write)


def mutant_of(program, mutation, dice):
    ran = {}
    for inputs in program.input_sets:
        evaluate(program, inputs, lambda node, _: ran.setdefault(node))
    changes = [(node, new) for node in ran if (new := mutation(program, node, dice))]
    if not changes:
        return None
    old, new = dice.choice(changes)
    functions = {
        name: rewrite(function, lambda original, node: new if original is old else node)
        for name, function in program.module.functions.items()
    }
    return kit.Program.from_module(Module(functions, program.module.data_types))


def small_error_caught(case, dice):
    """None if the first run has no float32 element but 0."""
    expected = case.runs[0].expected
    outputs = [tensor.data.copy() for tensor in expected.outputs]
    places = [
        (array, at)
        for array in outputs
        if array.dtype == np.float32
        for at in np.flatnonzero(array)
    ]
    if not places:
        return None
    array, at = dice.choice(places)
    array.flat[at] *= 1.001
    return compare_outputs(expected, outputs).verdict == "mismatch"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500)
    each_kind = parser.parse_args().count // len(MUTATIONS)

    # With the planner off, one of TVM's own faults cannot pass for a catch.
    (quick,) = find_targets("llvm-quick")
    target = replace(quick, build=replace(quick.build, disabled_passes=("StaticPlanBlockMemory",)))
    runner = Runner(shared_pool(), Limits(seconds=10), lambda: None, timed=False)
    tried, caught, small = Counter(), Counter(), []
    for seed in count():
        wanted = [mutation for mutation in MUTATIONS if tried[mutation] < each_kind]
        if not wanted:
            break
        dice, program = random.Random(seed), kit.generate(seed, refs=0.5)
        case = Case.of(program, None, lambda: None)
        small.append(small_error_caught(case, dice))
        mutants = {each: found for each in wanted if (found := mutant_of(program, each, dice))}
        if not mutants or runner.rows(case, target)[0].verdict != "ok":
            continue
        for mutation, mutant in mutants.items():
            verdict = runner.rows(replace(case, program=mutant), target)[0].verdict
            tried[mutation] += 1
            caught[mutation] += verdict in ("mismatch", "crash", "timeout")

    for mutation in MUTATIONS:
        print(f"{mutation.__name__.replace('_', ' '):18}{caught[mutation]:4} of {tried[mutation]}")
    print(f"{caught.total() / tried.total():.1%} of {tried.total()} seeded faults were caught")
    judged = [each for each in small if each is not None]
    print(f"An error of 0.1% was caught in {np.mean(judged):.1%} of {len(judged)} programs")


if __name__ == "__main__":
    main()

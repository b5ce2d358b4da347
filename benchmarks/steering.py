"""Whether steering by feedback would find the planted bugs in operators sooner than fresh seeds.

    python -m benchmarks.steering [--count 400] [--seed 0]

Two series of programs are made with a hunt's settings, and without its sweep. One is all fresh. In
the other, a program is kept if it has a kernel that none had: an operator with those dtypes, ranks
and attributes. Every second program then repeats a kept one's choices, with a few made afresh.

Each bug is put into a copy of TVM, and found by the first program of a series that fails there and
passes on the unchanged TVM. Programs cost the same in both series, so they are counted, not timed.
"""

import argparse
import math
import random
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import kit
from benchmarks.planted_bugs import copy_tvm, operators_of, planted, read_bugs
from kit.generator.harsh import harsh_settings
from kit.ir.nodes import OpCall
from kit.ir.types import TensorType, walk_type
from kit.runner.case import Case
from kit.runner.faults.records import find_fault, with_workarounds
from kit.runner.runner import Runner
from kit.workers.pool import Pool

#: The share of a kept program's choices that are made afresh.
MUTATED = 0.05


class Mutating(kit.RandomPolicy):
    def __init__(self, seed, settings, earlier=()):
        super().__init__(seed, settings)
        self.earlier, self.record, self.rng = iter(earlier), [], random.Random(seed)

    def choose(self, question):
        answer = next(self.earlier, None)
        if answer is None or answer >= len(question.options) or self.rng.random() < MUTATED:
            answer = super().choose(question)
        self.record.append(answer)
        return answer


def kernels_of(program):
    for call in program.module.walk():
        if isinstance(call, OpCall):
            parts = (part for arg in call.args for part in walk_type(program.types[arg]))
            tensors = tuple((one.dtype, one.rank) for one in parts if isinstance(one, TensorType))
            yield call.op, tensors, tuple(sorted(call.attrs))


def series(seeds, steers):
    kept, reached, rng = [], set(), random.Random(seeds.start)
    for seed in seeds:
        settings, earlier = harsh_settings(seed, {"calls": ()}), ()
        if steers and kept and seed % 2:
            [(settings, earlier, _)] = rng.choices(kept, [novelty for *_, novelty in kept])
        policy = Mutating(seed, settings, earlier)
        with suppress(kit.InputError):
            program = kit.Program.generated(seed, settings, policy)
            if new := set(kernels_of(program)) - reached:
                kept.append((settings, policy.record, len(new)))
                reached |= new
            yield Case.of(program, None, lambda: None)
    print(f"{'Steered' if steers else 'Fresh'} programs reach {len(reached):,} kernels.")


def passing(cases, runner, target):
    """Yields each case's place, and a build with which it passes."""
    for place, case in enumerate(cases, 1):
        if (last := runner.rows(case, target)[-1]).verdict == "ok":
            yield place, case, with_workarounds(target.build, map(find_fault, last.faults))


def first_place(trials, operators, runner, target):
    using = (trial for trial in trials if operators & trial[1].program.constructs)
    failing = (
        at for at, case, build in using if runner.attempt(case, target, build).verdict.is_fault
    )
    return next(failing, math.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    bugs = {name: bug for name, bug in read_bugs().items() if not {"like", "drawn"} & set(bug)}
    quick, places = {"sharing": True, "parses_quickly": True}, []
    stock = kit.target("llvm-quick")
    both = [list(passing(series(seeds, steers), Runner(**quick), stock)) for steers in (0, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        python, tvm = copy_tvm(Path(scratch, "copy"))
        target = kit.target("llvm-quick", tvm=python)
        for name, bug in bugs.items():
            operators = operators_of(name, bug, Path(scratch))
            with planted(bug, tvm), closing(Pool(1)) as pool:
                runner = Runner(pool, **quick)
                places.append([first_place(one, operators, runner, target) for one in both])
            print(f"{name:46} fresh {places[-1][0]:4}  steered {places[-1][1]:4}", flush=True)
    for name, found in zip(("Fresh", "Steered"), zip(*places, strict=True), strict=True):
        count = sum(map(math.isfinite, found))
        print(f"{name} programs find {count} of {len(found)}, in a median of {median(found):g}.")
    sooner, later = (sum(one[side] < one[1 - side] for one in places) for side in (1, 0))
    print(f"Steering finds {sooner} bugs sooner, and {later} later.")


if __name__ == "__main__":
    main()

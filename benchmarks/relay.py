"""What real Relay makes of generated programs. It needs `relay-lab tvm add 0.19`.

    python -m benchmarks.relay types [--count 1000]
    python -m benchmarks.relay run [--count 300] [--target NAME]... [--opt-level N] [--out DIR]

`types` has real Relay parse and check programs at mixed settings, and compares its type with ours
at every expression and variable. `run` runs programs that were generated for the targets, and
lists each that is not `ok` on all of them, as asked or stepped around.
"""

import argparse
import random
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

import kit
from benchmarks import verdicts
from kit.generator.settings import CONSTRUCTS, FEATURES
from kit.ir.nodes import Constant
from kit.runner.session import stream
from kit.workers.pool import Pool, default_size
from kit.workers.supervisor import Failure
from tests.backends.real_relay import type_differences

TARGETS = ("relay-interpreter", "relay-vm")


def check_types(options):
    agreed = compared = 0
    for seed in range(options.seed, options.seed + options.count):
        program = verdicts.program(seed)
        try:
            count, differences = type_differences(program)
        except Failure as failure:
            count, differences = 0, [f"refused: {failure.message}"]
        # The back end would step around this, but it is the printed text that is on trial.
        if any(isinstance(node, Constant) and not node.data for node in program.module.walk()):
            differences.append("refused: TVM cannot load an empty constant")
        compared += count
        agreed += not differences
        for difference in differences[:1]:
            print(f"{program.name}: {difference[:300]}", flush=True)
    print(f"{agreed} of {options.count} accepted with the same types, at {compared:,} nodes")


def program_for(targets, seed, harsh):
    dice = random.Random(seed)
    return kit.generate(
        seed,
        for_targets=targets,
        depth=dice.randint(1, 5),
        arity=dice.randint(1, 4),
        dtypes=dice.choice(verdicts.DTYPE_SETS),
        **{feature: dice.choice((0, 0.5, 1)) for feature in (FEATURES if harsh else CONSTRUCTS)},
    )


def run(options):
    targets = options.target or TARGETS
    seeds = range(options.seed, options.seed + options.count)
    if options.defaults:
        programs = [kit.generate(seed, for_targets=targets) for seed in seeds]
    else:
        programs = [program_for(targets, seed, options.harsh) for seed in seeds]
    as_asked, in_all, known = 0, 0, Counter()
    pool = Pool(options.workers)
    rows = stream(programs, targets, timed=False, pool=pool, opt_level=options.opt_level)
    for position, group in groupby(rows, lambda row: row.position):
        program, every = programs[position], list(group)
        failed = [row for row in {row.target: row for row in every}.values() if row.verdict != "ok"]
        as_asked += all(row.verdict == "ok" for row in every)
        in_all += not failed
        known.update({name for row in every for name in row.faults})
        for row in failed:
            reason = row.known or " ".join(row.message.split())[:200]
            print(
                f"{program.name} on {row.target}: {row.verdict} in {row.stage}: {reason}",
                flush=True,
            )
        if failed and options.out:
            program.save(options.out / f"{program.name}.relay", overwrite=True)
    pool.close()

    for name, count in known.most_common():
        print(f"{count:6}  {name}")
    for how, count in (("as asked", as_asked), ("as asked or stepped around", in_all)):
        print(f"{count} of {len(programs)} ({count / len(programs):.1%}) ok on all targets, {how}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    typing, running = commands.add_parser("types"), commands.add_parser("run")
    for command, action, count in ((typing, check_types, 1000), (running, run, 300)):
        command.set_defaults(action=action)
        command.add_argument("--count", type=int, default=count)
        command.add_argument("--seed", type=int, default=0, help="the first seed")
    running.add_argument("--target", action="append")
    running.add_argument("--harsh", action="store_true", help="with extremes and ? extents too")
    running.add_argument("--defaults", action="store_true", help="in place of mixed settings")
    running.add_argument("--opt-level", type=int)
    running.add_argument("--workers", type=int, default=default_size())
    running.add_argument("--out", type=Path, help="a folder for the programs that are listed")
    options = parser.parse_args()
    start = time.perf_counter()
    options.action(options)
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

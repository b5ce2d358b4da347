"""What TVM makes of generated programs at mixed settings.

    python -m benchmarks.verdicts [--count 500] [--target llvm] [--out DIR]

Each program must type-check and survive printing and parsing. Every one that is not `ok`, as asked
or stepped around, is listed with its seed, from which `program(seed)` makes it again.
"""

import argparse
import random
import sys
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

import kit
from kit.generator.settings import FEATURES
from kit.ir.types import DTYPES
from kit.runner.pool import Pool, default_size
from kit.runner.session import stream

DTYPE_SETS = (("float32", "int32"), ("float32", "float64", "int32", "int64", "bool"), DTYPES)
GOAL = 0.95


def program(seed):
    """Generating a program checks its types, and so does parsing it."""
    dice = random.Random(seed)
    generated = kit.generate(
        seed,
        depth=dice.randint(1, 6),
        arity=dice.randint(1, 5),
        dtypes=dice.choice(DTYPE_SETS),
        **{feature: dice.choice((0, 0.5, 1)) for feature in FEATURES},
    )
    if not kit.parse(generated.astext()).same_as(generated):
        sys.exit(f"{generated.name} changes when it is printed and parsed")
    return generated


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--workers", type=int, default=default_size())
    parser.add_argument("--out", type=Path, help="a folder for the programs that are listed")
    options = parser.parse_args()

    start = time.perf_counter()
    programs = [program(options.seed + number) for number in range(options.count)]
    nodes = sorted(each.summary.nodes for each in programs)
    print(f"{len(programs)} programs type-check and round-trip", end=" ")
    print(f"({nodes[0]} to {nodes[-1]} nodes, median {nodes[len(nodes) // 2]})", flush=True)

    tally, passed = Counter(), 0
    pool = Pool(options.workers)
    rows = stream(programs, [options.target], timed=False, pool=pool)
    for position, group in groupby(rows, lambda row: row.position):
        name = programs[position].name
        asked, *stepped = group
        last = stepped[0] if stepped else asked
        sequel = f", {last.verdict} stepped around {last.known}" if stepped else ""
        tally[f"{asked.verdict}{sequel}"] += 1
        if last.verdict == "ok":
            passed += 1
            continue
        place = f" in {last.stage}" if last.stage else ""
        print(f"{name}: {last.verdict}{place}: {' '.join(last.message.split())[:200]}", flush=True)
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            programs[position].save(options.out / f"{name}.relay")
    pool.close()

    for outcome, count in tally.most_common():
        print(f"{count:6}  {outcome}")
    share, seconds = passed / len(programs), time.perf_counter() - start
    print(f"{share:.1%} ok on {options.target} (the goal is {GOAL:.0%}), in {seconds:.0f} s")


if __name__ == "__main__":
    main()

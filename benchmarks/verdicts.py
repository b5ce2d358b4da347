"""What TVM makes of generated programs at mixed settings.

    python -m benchmarks.verdicts [--count 500] [--target NAME]... [--out DIR]

Each program must type-check and survive printing and parsing. Every one that is not `ok`, as asked
or stepped around, is listed with its seed, from which `program(seed)` makes it again. DIR gets
those programs and a log, from which the same command resumes.
"""

import argparse
import json
import random
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kit
from kit.generator.settings import FEATURES
from kit.ir.types import DTYPES
from kit.runner.session import stream
from kit.workers.pool import Pool, default_size
from kit.workers.supervisor import KitBug

LOG = "log.jsonl"
DTYPE_SETS = (("float32", "int32"), ("float32", "float64", "int32", "int64", "bool"), DTYPES)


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


def outcomes_of(generated, targets, pool):
    try:
        rows = list(stream([generated], targets, timed=False, pool=pool))
    except KitBug as bug:
        return dict.fromkeys(targets, ("kit bug", "kit bug", str(bug)))
    return {name: outcome(*(row for row in rows if row.target == name)) for name in targets}


def outcome(asked, stepped=None):
    """The last word on the program, and the way that it came about."""
    last = stepped or asked
    known = f" ({last.known})" if last.known else ""
    story = f"{asked.verdict}, {last.verdict} stepped around" if stepped else asked.verdict
    return last.verdict, story + known, f"in {last.stage}: {last.message}"


def tried(seed, targets, pool, out):
    generated = program(seed)
    outcomes = outcomes_of(generated, targets, pool)
    for target, (verdict, story, detail) in outcomes.items():
        if verdict != "ok":
            detail = " ".join(detail.split())[:200]
            print(f"{generated.name} on {target}: {story} {detail}", flush=True)
            if out:
                generated.save(out / f"{generated.name}.relay", overwrite=True)
    record = {"seed": seed, "nodes": generated.summary.nodes, "outcomes": outcomes}
    if out:
        with (out / LOG).open("a", encoding="utf-8") as log:
            log.write(json.dumps(record) + "\n")
    return record


def logged(out, targets):
    """By seed, the records of earlier runs on all these targets."""
    out.mkdir(parents=True, exist_ok=True)
    (out / LOG).touch()
    records = map(json.loads, (out / LOG).read_text(encoding="utf-8").splitlines())
    return {each["seed"]: each for each in records if set(targets) <= set(each["outcomes"])}


def summarise(records, targets):
    nodes = [record["nodes"] for record in records]
    sizes = f"{min(nodes)} to {max(nodes)} nodes, median {statistics.median(nodes):.0f}"
    print(f"{len(nodes)} programs type-check and round-trip ({sizes})")
    for target in targets:
        outcomes = [record["outcomes"][target] for record in records]
        verdicts = Counter(verdict for verdict, _, _ in outcomes)
        shares = (f"{count} {name}" for name, count in verdicts.most_common())
        print(f"{target}, as asked or stepped around: {', '.join(shares)}")
        for story, count in Counter(story for _, story, _ in outcomes).most_common():
            print(f"{count:6}  {story}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--target", action="append", help="llvm by default")
    parser.add_argument("--workers", type=int, default=default_size())
    parser.add_argument("--out", type=Path, help="a folder for the log and the listed programs")
    options = parser.parse_args()
    targets, pool = options.target or ["llvm"], Pool(options.workers)
    done = logged(options.out, targets) if options.out else {}

    def record_of(seed):
        return done.get(seed) or tried(seed, targets, pool, options.out)

    start = time.perf_counter()
    with ThreadPoolExecutor(options.workers) as threads:
        records = list(threads.map(record_of, range(options.seed, options.seed + options.count)))
    pool.close()
    summarise(records, targets)
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

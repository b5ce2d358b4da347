"""How much CPU time a default hunt takes to find each planted bug.

    python -m benchmarks.planted_hunt [--minutes 10] [--workers N] [--seed 0] [NAME ...]

One default hunt runs on the kit's own TVM, and the CPU time of all its processes is noted as it
goes. Each bug of planted_bugs.toml is then put alone into a copy of TVM, and the hunt's seeds are
tried there in order. A seed finds the bug if it has a failure that is not catalogued, and had none
on the unchanged TVM. The failure must come again in a new process, without the hunt's shortcuts.

Until a hunt on the copy meets the bug, it does what this hunt did. So the CPU time at which this
hunt recorded that seed is the time to find the bug. Only the seeds that use the bug's operator or
draw its pass are tried, and a bug in an operator is looked for in each seed's first build alone.
"""

import argparse
import math
import multiprocessing
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import kit
from benchmarks.planted_bugs import GOAL, copy_tvm, operators_of, planted, read_bugs
from kit.formats.relay.program import Program
from kit.hunter.avoidance import FaultHistory
from kit.hunter.checking import check, runner_for
from kit.hunter.plan import DEFAULT_TARGETS, HuntPlan
from kit.hunter.store import Store
from kit.runner.case import Case
from kit.upstream import stages
from kit.workers.host import family_cpu_seconds, usable_cores

FIRST_BUILD = {"targets": DEFAULT_TARGETS[:1], "random_passes": 0, "random_schedules": 0}


def timed_hunt(store, options):
    """Returns the hunt, and the CPU time at which it had recorded each seed."""
    start, seconds = family_cpu_seconds(os.getpid()), []

    def note(tally):
        now = family_cpu_seconds(os.getpid()) - start
        seconds.extend([now] * (tally.programs - len(seconds)))

    limits = {"minutes": options.minutes, "workers": options.workers}
    hunt = kit.hunt(store=store, seed=options.seed, progress=note, **limits)
    return hunt, dict(enumerate(seconds, options.seed))


def seeds_for(name, bug, hunt, folder):
    if "drawn" in bug:
        results = hunt.results()
        seeds = results.seed[results.options.str.contains(bug["drawn"], regex=False)]
    else:
        operators = [f"{operator}(" for operator in operators_of(name, bug, folder)]
        programs = hunt.programs().dropna(subset="text").itertuples()
        seeds = [row.seed for row in programs if any(map(row.text.__contains__, operators))]
    with Store(hunt.path).connected() as db:
        failing = {seed for (seed,) in db.execute("SELECT seed FROM sightings WHERE known IS NULL")}
    return sorted(set(map(int, seeds)) - failing)


def first_seed(copies, first, history, task):
    bug, seeds = task
    python, tvm = copy = copies.get()
    try:
        with planted(bug, tvm):
            builds = {} if "drawn" in bug else FIRST_BUILD
            plan = HuntPlan.of(tvm=python, seed=first, reduce=False, **builds)
            for seed in seeds:
                avoided = (met._replace(tvm=plan.specs[0].tvm) for met in history.avoided_by(seed))
                if finds(plan, check(plan, seed, frozenset(avoided))):
                    return seed
            return None
    finally:
        copies.put(copy)


def finds(plan, checked):
    def comes_again(spec):
        case = Case.of(Program.from_text(checked.text, "finding"), None, lambda: None)
        return runner_for(plan).uncached().attempt(case, spec.target, spec.build).verdict.is_fault

    # A planted lambda gives its kernel a name that TVM cannot parse back.
    new = (one for one in checked.occurrences if not one.known and one.stage != stages.ROUND_TRIP)
    return any(comes_again(found.spec.at_default_settings) for found in new)


def main():
    bugs = {name: bug for name, bug in read_bugs().items() if "like" not in bug}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these bugs")
    options = parser.parse_args()
    names = options.names or list(bugs)
    if unknown := set(names) - set(bugs):
        parser.error(f"there is no bug {min(unknown)}")
    times = {}
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Manager() as manager:
        hunt, seconds = timed_hunt(Path(scratch, "hunt.db"), options)
        print(f"{len(seconds)} programs in {max(seconds.values()):.0f} CPU seconds", flush=True)
        history = FaultHistory(HuntPlan.of(seed=options.seed), Store(hunt.path))
        copies = manager.Queue()
        for number in range(options.workers):
            copies.put(copy_tvm(Path(scratch, f"copy-{number}")))
        tasks = [(bugs[name], seeds_for(name, bugs[name], hunt, Path(scratch))) for name in names]
        # A new process for each bug, so that no TVM worker has the previous bug loaded.
        with multiprocessing.get_context("spawn").Pool(options.workers, maxtasksperchild=1) as pool:
            seeds = pool.imap(partial(first_seed, copies, options.seed, history), tasks)
            for name, seed in zip(names, seeds, strict=True):
                times[name] = seconds.get(seed, math.inf)
                outcome = "missed" if seed is None else f"seed {seed}, {times[name]:.0f} s"
                print(f"{name:50} {outcome}", flush=True)
    found = sum(map(math.isfinite, times.values()))
    print(f"\n{found} of {len(names)} found ({found / len(names):.0%})")
    print(f"The median CPU time to find a bug is {median(times.values()):.0f} s.")
    return found < GOAL * len(names)


if __name__ == "__main__":
    sys.exit(main())

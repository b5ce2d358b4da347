"""The task that a hunt runs for each seed."""

import threading
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kit.api import generate
from kit.errors import InputError, NoTvm
from kit.generator.coverage import Coverage
from kit.hunter.aims import Aim
from kit.hunter.causes import cause_of, known_cause
from kit.hunter.draws import aims_for, settings_for
from kit.hunter.plan import Plan
from kit.hunter.records import Checked, Sighting
from kit.program import Program
from kit.reproduce.trials import Trials
from kit.runner.bench import leaves_process_sound
from kit.runner.case import Case
from kit.runner.faults import known_faults
from kit.runner.pool import Pool
from kit.runner.rows import Row
from kit.runner.verdict import Verdict

LONGEST_MESSAGE = 2000
_CHECK_STAGES = ("WellFormed", "PrintAndParse")
# A Dask worker runs tasks on several threads, and each needs a TVM of its own.
_this_thread = threading.local()


def bench_for(plan: Plan, fresh: Pool | None = None) -> Trials:
    """On this thread's warm worker, or with a process for each build on a `fresh` one."""
    if not hasattr(_this_thread, "pool"):
        _this_thread.pool = Pool(1)
    catalogue = known_faults() if plan.catalogue else ()
    usual = Trials(_this_thread.pool, plan.limits, lambda: None, timed=False, catalogue=catalogue)
    return replace(usual, pool=fresh) if fresh else replace(usual, sharing=True)


def check(plan: Plan, seed: int) -> Checked:
    """A bug in the kit costs one program. Only trouble with this machine ends the hunt."""
    checked = Checked(seed, settings_for(plan, seed))
    try:
        program = generate(seed, **checked.settings)
    except InputError as reason:
        return replace(checked, skipped=str(reason))
    except Exception:
        return replace(checked, kit_bug=traceback.format_exc())
    text, nodes = program.astext(), program.summary.nodes
    checked = replace(checked, text=text, nodes=nodes, coverage=_coverage(program))
    try:
        bench = bench_for(plan)
        case = Case.of(program, None, bench.checkpoint)
        for aim in aims_for(plan, seed):
            _try(bench, case, aim, plan, checked)
    except NoTvm:
        raise
    except Exception:
        return replace(checked, kit_bug=traceback.format_exc())
    if all(result["verdict"] == Verdict.UNSUPPORTED for result in checked.results):
        return replace(checked, skipped=checked.results[0]["message"])
    return checked


def sighting_of(cause: str, aim: Aim, row: Row, known: str | None = None) -> Sighting:
    return Sighting(cause, aim, row.verdict.value, row.stage, row.message[:LONGEST_MESSAGE], known)


def _try(bench: Trials, case: Case, aim: Aim, plan: Plan, checked: Checked) -> None:
    rows = bench.rows(case, aim.target)
    for row in rows:
        may_have_shared = leaves_process_sound(row) or bench.foretold(row, case, aim.build)
        checked.results.append(_result(row, aim, may_have_shared))
    if rows[0].verdict.is_fault:
        checked.sightings.extend(sightings_on(bench, case, aim, rows[0], plan.reduce))
    if (rows[-1].stage or "").startswith(_CHECK_STAGES):
        # A failed check ends the build, which would hide what the values have to tell.
        _try(bench, case, aim.with_options(checks=()), plan, checked)


def sightings_on(
    bench: Trials, case: Case, aim: Aim, asked: Row, may_reduce: bool
) -> Iterator[Sighting]:
    """The known faults that explain the failure, or else what is left once they are avoided."""
    if names := asked.faults:
        for name in names:
            alone = replace(aim, around=tuple(other for other in names if other != name))
            row = bench.attempt(case, aim.target, alone.build)
            yield sighting_of(
                known_cause(name), alone, row if row.verdict.is_fault else asked, name
            )
        return
    search = bench.fault_search(case, aim.target)
    faults, row = search.past_known_faults(asked)
    aim = replace(aim, around=tuple(fault.name for fault in faults))
    if certain := search.beyond_doubt(row):
        yield sighting_of(known_cause(certain), aim, row, certain)
    else:
        yield sighting_of(cause_of(bench, case, aim.target, row, may_reduce), aim, row)


def _result(row: Row, aim: Aim, may_have_shared: bool) -> dict[str, Any]:
    shared = "a shared process" if may_have_shared else None
    kept = ("target", "options", "tvm", "stage", "known", "stepped_around", "compile_ms")
    return {name: getattr(row, name) for name in (*kept, "max_error")} | {
        "verdict": row.verdict.value,
        "message": row.message[:LONGEST_MESSAGE],
        "shortcut": ", ".join(filter(None, (aim.shortcut, shared))) or None,
    }


def _coverage(program: Program) -> dict[tuple[str, str, str], int]:
    coverage = Coverage()
    coverage.add(program)
    kinds = {"nestings": coverage.nestings, "operators": coverage.operators}
    return {(kind, *pair): count for kind in kinds for pair, count in kinds[kind].items()}

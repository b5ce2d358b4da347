"""The task that a hunt runs for each new cause: confirm it, reduce it, try it on other versions."""

import traceback
from contextlib import closing
from dataclasses import replace

from kit.errors import NoTvm
from kit.hunter.aims import Aim
from kit.hunter.checking import LONGEST_MESSAGE, bench_for, sighting_of
from kit.hunter.plan import Plan
from kit.hunter.records import Sighting, Status, Triage
from kit.program import Program
from kit.reproduce.export import Repro
from kit.reproduce.reduction import shrunk
from kit.reproduce.signature import normalised, signature_of
from kit.reproduce.trials import Trial, Trials
from kit.runner.case import Case
from kit.runner.pool import Pool
from kit.runner.rows import Row
from kit.runner.verdict import Verdict

_ATTEMPTS = 3
_MOST_BUILDS = 200


def triage(plan: Plan, text: str, sighting: Sighting) -> Triage:
    program = Program.from_text(text, "finding")
    unexamined = Triage(Status.NOT_REPRODUCED, sighting, text, program.summary.nodes)
    try:
        with closing(Pool(1)) as fresh:
            for base in dict.fromkeys((sighting.aim.at_default_settings.base, sighting.aim.base)):
                if found := _examined(plan, fresh, program, sighting, base):
                    return found
    except NoTvm:
        raise
    except Exception:
        bug = replace(sighting, message=traceback.format_exc()[-LONGEST_MESSAGE:])
        return replace(unexamined, status=Status.KIT_BUG, sighting=bug)
    return unexamined


def _examined(
    plan: Plan, fresh: Pool, program: Program, sighting: Sighting, base: str
) -> Triage | None:
    aim = replace(sighting.aim, base=base)
    case = Case.of(program, None, lambda: None)
    # A bench builds nothing twice, so each attempt has its own.
    rows = [bench_for(plan, fresh).attempt(case, aim.target, aim.build) for _ in range(_ATTEMPTS)]
    failed = [row for row in rows if _fails_like(row, sighting)]
    if not failed:
        return None
    bench = bench_for(plan)
    trial = bench.explained(Trial(case, aim.target, failed[0], case))
    if plan.reduce:
        trial = bench.explained(shrunk(bench, trial, _MOST_BUILDS, thorough=True))
    aim, trial = _plainest(bench, aim, trial)
    trial = bench.on_each_version(trial)
    assert isinstance(trial.program, Program)
    repro = Repro(trial, plan.limits, prior=None)
    status = Status.CONFIRMED if len(failed) == _ATTEMPTS and repro.confirmed else Status.FLAKY
    return Triage(
        Status.SHORTCUT_ONLY if aim.shortcut else status,
        sighting_of(sighting.cause, aim, trial.row, sighting.known),
        trial.program.astext(),
        trial.program.summary.nodes,
        {version.label: version.outcome for version in trial.versions},
        {name: contents.decode() for name, contents in repro.files().items()},
    )


def _fails_like(row: Row, sighting: Sighting) -> bool:
    """A fault of memory is a crash in one build, and an error or a wrong value in the next."""
    if not row.verdict.is_fault or row.stage != sighting.stage:
        return False
    if row.stage == "run":
        return True
    # The message of an error in the build is TVM's own text.
    same_error = normalised(row.message) == normalised(sighting.message)
    return row.verdict == sighting.verdict and (same_error or row.verdict is not Verdict.ERROR)


def _plainest(bench: Trials, aim: Aim, trial: Trial) -> tuple[Aim, Trial]:
    """The aim that the reduction has come to, without the step-arounds and checks it can spare."""
    aim = replace(Aim.of(trial.target), around=aim.around)
    for spared in ("around", "checks"):
        simpler = replace(aim, around=()) if spared == "around" else aim.with_options(checks=())
        if simpler == aim:
            continue
        row = bench.attempt(trial.case, simpler.target, simpler.build)
        if row.verdict.is_fault and signature_of(row) == trial.signature:
            plain = bench.explained(replace(trial, target=simpler.target))
            if plain.known_faults == trial.known_faults:
                aim, trial = simpler, plain
    return aim, trial

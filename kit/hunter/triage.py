"""The tasks that examine what a hunt has seen: they confirm it and, for a finding, reduce it."""

import traceback
from contextlib import closing
from dataclasses import replace
from functools import partial

from kit.errors import NoTvm
from kit.formats.registry import format_of, text_file_of
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.hunter.baselines import ComparingRunner, HuntBaseline
from kit.hunter.causes import known_cause
from kit.hunter.checking import runner_for
from kit.hunter.occurrences import LONGEST_MESSAGE, IsolatedFailure
from kit.hunter.own_blame import exposed_fault
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Occurrence, Provenance, Slowdown, Status, Triage, Unexamined
from kit.hunter.rounds import in_rounds
from kit.hunter.slowdowns import retimed
from kit.hunter.sources import GENERATED
from kit.reproduce.export import repro_of
from kit.reproduce.reduction import shrunk
from kit.reproduce.trials import Trial
from kit.reproduce.versions import OnVersion, Standing
from kit.runner.case import Case
from kit.runner.runner import Runner
from kit.runner.target_spec import TargetSpec
from kit.workers.pool import Pool

_ATTEMPTS = 3
_MOST_BUILDS = 200


def triage(plan: HuntPlan, stored: Unexamined) -> Triage:
    _, seed, text, nodes, occurrence = stored
    unexamined = Triage(Status.NOT_REPRODUCED, occurrence, text, nodes)
    try:
        if not (program := _program(plan, seed, text)):
            return unexamined
        case = Case.of(program, None, lambda: None)
        if plan.baseline:
            return _examined_with_baseline(plan, plan.baseline, case, unexamined)
        for spec in _plainest_first(occurrence.spec):
            if found := _examined(plan, case, occurrence, spec):
                return found
    except NoTvm:
        raise
    except Exception:
        bug = replace(occurrence, message=traceback.format_exc()[-LONGEST_MESSAGE:])
        return replace(unexamined, status=Status.KIT_BUG, occurrence=bug)
    return unexamined


def _program(plan: HuntPlan, seed: int, text: str) -> Subject | None:
    """A model is drawn again, since its stored text may be code from whoever made the store."""
    if plan.sources.name_at(seed) == GENERATED:
        return Program.from_text(text, "finding")
    model = plan.sources.model_at(seed).model
    return model if model and model.stored_text() == text else None


def retime(plan: HuntPlan, text: str, suspected: Slowdown) -> Slowdown:
    assert plan.baseline
    case = Case.of(Program.from_text(text, "slowdown"), None, lambda: None)
    return retimed(runner_for(plan), case, suspected, plan.baseline)


def _plainest_first(spec: TargetSpec) -> list[TargetSpec]:
    return [spec.at_default_settings, spec] if spec.shortcut else [spec]


def _examined(
    plan: HuntPlan, case: Case, occurrence: Occurrence, spec: TargetSpec
) -> Triage | None:
    with closing(Pool(1)) as pool:
        fresh = replace(runner_for(plan).uncached(), pool=pool)
        rows = [fresh.attempt(case, spec.target, spec.build) for _ in range(_ATTEMPTS)]
    wanted = occurrence.signature
    failed = [row for row in rows if row.signature.matches(wanted, across_builds=True)]
    if not failed:
        return None
    runner = runner_for(plan)
    trial = _reduced(plan, runner, Trial(case, spec.target, failed[0], case))
    found, is_confirmed = _exported(runner, trial, occurrence)
    is_steady = (len(failed) == _ATTEMPTS and is_confirmed) or found.occurrence.spec.shortcut
    return found if is_steady else replace(found, status=Status.FLAKY)


def _examined_with_baseline(
    plan: HuntPlan, baseline: HuntBaseline, case: Case, unexamined: Triage
) -> Triage:
    runner, occurrence = runner_for(plan), unexamined.occurrence
    target, wanted = occurrence.spec.target, occurrence.signature
    if is_fix := occurrence.provenance is Provenance.FIXED:
        baseline = HuntBaseline(plan.specs[0].tvm, plan.specs[0].version)
    # With own passes, both sides share a worker, so the rounds can wait for a smaller program.
    row = None if plan.is_gate else runner.attempt(case, target, target.tvm_build)
    is_confirmed = False
    if not row or not row.signature.matches(wanted, across_builds=True):
        rounds = in_rounds(runner, case, target, baseline, wanted, restart=plan.is_gate)
        if is_fix or rounds.status is not Status.CONFIRMED:
            return replace(unexamined, status=rounds.status)
        row, is_confirmed = rounds.failures[0], True
    first = Trial(case, target, row, case)
    smallest = _reduced(plan, ComparingRunner.like(runner, baseline), first)
    trial = _steady(runner, smallest, baseline) or _steady(runner, first, baseline, is_confirmed)
    if not trial:
        return replace(unexamined, status=Status.FLAKY)
    # The kit may be able to read what the pass makes of a small program, but not of a large one.
    if not plan.is_gate and (known := _exposed(runner, trial)):
        excused = replace(occurrence, cause=known_cause(known), known=known)
        excused = replace(excused, provenance=Provenance.EXPOSED)
        return replace(unexamined, status=Status.CONFIRMED, occurrence=excused)
    trial = replace(trial, versions=_both_sides(plan, runner, trial, baseline))
    return _exported(runner, trial, occurrence)[0]


def _steady(
    runner: Runner, trial: Trial, baseline: HuntBaseline, is_confirmed: bool = False
) -> Trial | None:
    """Return the trial, without a shortcut if it can do so, provided that rounds confirm it.

    If earlier rounds have confirmed it, then only a failure of the baseline overturns them.
    """
    given, wanted = TargetSpec.of(trial.target), trial.signature
    for spec in _plainest_first(given):
        rounds = in_rounds(runner, trial.case, spec.target, baseline, wanted)
        rows = [row for row in rounds.failures if row.signature.matches(wanted, across_builds=True)]
        is_steady = rounds.status is Status.CONFIRMED
        if spec == given:
            rows += [*rounds.failures, trial.row]
            is_steady |= is_confirmed and not rounds.is_shared
        if is_steady and rows:
            found = _explained(runner, replace(trial, target=spec.target, row=rows[0]))
            return found if baseline.tvm or found.row.needs_own_pass is not False else None
    return None


def _exposed(runner: Runner, trial: Trial) -> str | None:
    named = next(iter(trial.row.faults), None)
    return named or exposed_fault(runner, trial.case, trial.target, trial.row)


def _both_sides(
    plan: HuntPlan, runner: Runner, trial: Trial, baseline: HuntBaseline
) -> tuple[OnVersion, ...]:
    """Return the outcomes on the hunt's TVMs. No other TVM bears on a comparison."""
    sides = [(trial.target.environment, Standing.FAILS, trial.row)]
    if other := baseline.environment:
        sides.append((other, Standing.PASSES, baseline.attempt(runner, trial.case, trial.target)))
    return tuple(
        OnVersion(tvm, standing, row.verdict.value, plan.fingerprints[tvm.name])
        for tvm, standing, row in sides
    )


def _reduced(plan: HuntPlan, runner: Runner, first: Trial) -> Trial:
    """Return the smallest trial, without any needless workarounds and checks."""
    trial = _explained(runner, first)
    if plan.reduce:
        trial = _explained(runner, shrunk(runner, trial, _MOST_BUILDS, thorough=True))
    for simplify in (partial(replace, workarounds=()), partial(TargetSpec.with_options, checks=())):
        spec = TargetSpec.of(trial.target)
        if (simpler := simplify(spec)) == spec:
            continue
        row = runner.attempt(trial.case, simpler.target, simpler.build)
        if row.signature.matches(trial.signature):
            plain = replace(trial, target=simpler.target).explained(runner)
            if plain.known_faults == trial.known_faults:
                trial = plain
    return trial


def _explained(runner: Runner, trial: Trial) -> Trial:
    """Name the trial's known faults, unless it happens to pass this time."""
    explained = trial.explained(runner)
    return explained if explained.row.verdict.is_fault else trial


def _exported(runner: Runner, trial: Trial, first: Occurrence) -> tuple[Triage, bool]:
    """Return the triage of a failure that is steady, and whether its script was confirmed."""
    spec, repro = TargetSpec.of(trial.target), repro_of(runner, trial)
    text = trial.program.stored_text()
    found = Triage(
        Status.SHORTCUT_ONLY if spec.shortcut else Status.CONFIRMED,
        IsolatedFailure(spec, trial.row, first.known).occurrence(first.cause),
        text,
        trial.program.node_count,
        {version.label: version.outcome for version in repro.trial.versions},
        {text_file_of(format_of(trial.program).name): text, **repro.texts()},
    )
    return found, repro.confirmed

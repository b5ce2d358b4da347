"""The task that a hunt runs for each new cause: confirm it, reduce it, try it on other versions."""

import traceback
from contextlib import closing
from dataclasses import replace
from functools import partial

from kit.errors import NoTvm
from kit.formats.relay.program import Program
from kit.hunter.checking import LONGEST_MESSAGE, occurrence_of, runner_for
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Occurrence, Status, Triage
from kit.reproduce.export import repro_of
from kit.reproduce.reduction import shrunk
from kit.reproduce.signature import signature_of
from kit.reproduce.trials import Trial
from kit.runner.case import Case
from kit.runner.runner import Runner
from kit.runner.target_spec import TargetSpec
from kit.workers.pool import Pool

_ATTEMPTS = 3
_MOST_BUILDS = 200


def triage(plan: HuntPlan, text: str, occurrence: Occurrence) -> Triage:
    program = Program.from_text(text, "finding")
    unexamined = Triage(Status.NOT_REPRODUCED, occurrence, text, program.summary.nodes)
    try:
        with closing(Pool(1)) as fresh:
            spec = occurrence.spec
            for base in dict.fromkeys((spec.at_default_settings.base, spec.base)):
                if found := _examined(plan, fresh, program, occurrence, base):
                    return found
    except NoTvm:
        raise
    except Exception:
        bug = replace(occurrence, message=traceback.format_exc()[-LONGEST_MESSAGE:])
        return replace(unexamined, status=Status.KIT_BUG, occurrence=bug)
    return unexamined


def _examined(
    plan: HuntPlan, fresh: Pool, program: Program, occurrence: Occurrence, base: str
) -> Triage | None:
    spec = replace(occurrence.spec, base=base)
    case = Case.of(program, None, lambda: None)
    # A runner builds nothing twice, so each attempt has its own.
    runners = (runner_for(plan, fresh) for _ in range(_ATTEMPTS))
    rows = [runner.attempt(case, spec.target, spec.build) for runner in runners]
    wanted = occurrence.signature
    failed = [row for row in rows if signature_of(row).matches(wanted, across_builds=True)]
    if not failed:
        return None
    runner = runner_for(plan)
    trial = Trial(case, spec.target, failed[0], case).explained(runner)
    if plan.reduce:
        trial = shrunk(runner, trial, _MOST_BUILDS, thorough=True).explained(runner)
    spec, trial = _plainest(runner, trial)
    repro = repro_of(runner, trial)
    status = Status.CONFIRMED if len(failed) == _ATTEMPTS and repro.confirmed else Status.FLAKY
    return Triage(
        Status.SHORTCUT_ONLY if spec.shortcut else status,
        occurrence_of(occurrence.cause, spec, trial.row, occurrence.known),
        trial.program.astext(),
        trial.program.node_count,
        {version.label: version.outcome for version in repro.trial.versions},
        {name: contents.decode() for name, contents in repro.files().items()},
    )


def _plainest(runner: Runner, trial: Trial) -> tuple[TargetSpec, Trial]:
    """Return the reduced trial's target spec, without any needless workarounds and checks."""
    spec = TargetSpec.of(trial.target)
    for simplify in (partial(replace, workarounds=()), partial(TargetSpec.with_options, checks=())):
        simpler = simplify(spec)
        if simpler == spec:
            continue
        row = runner.attempt(trial.case, simpler.target, simpler.build)
        if signature_of(row).matches(trial.signature):
            plain = replace(trial, target=simpler.target).explained(runner)
            if plain.known_faults == trial.known_faults:
                spec, trial = simpler, plain
    return spec, trial

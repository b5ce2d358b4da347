"""The task that a hunt runs for each seed."""

import threading
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kit.errors import InputError, NoTvm
from kit.formats.relay.program import Program
from kit.formats.sampling import Variation
from kit.generator import separate_calls
from kit.generator.coverage import Coverage
from kit.generator.settings import Settings
from kit.hunter.avoidance import MetFault, cheapest_build, faults_met
from kit.hunter.baselines import has_passed
from kit.hunter.comparing import compared_occurrences
from kit.hunter.draws import schedule_for, seeded, settings_for, specs_for
from kit.hunter.following import followed_occurrences
from kit.hunter.occurrences import LONGEST_MESSAGE, also_around, has_failed_a_check, occurrences_on
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Provenance, SeedResult
from kit.hunter.slowdowns import suspected_slowdowns
from kit.hunter.sources import GENERATED
from kit.runner.case import Case
from kit.runner.faults.records import known_faults
from kit.runner.rows import Row
from kit.runner.runner import BuildLog, Runner, leaves_process_sound
from kit.runner.target_spec import TargetSpec
from kit.semantics.extra_inputs import Inputs, with_extra_sets
from kit.semantics.interpreter import evaluate
from kit.semantics.verdict import Verdict
from kit.workers.pool import Pool

# A Dask worker runs tasks on several threads, and each needs a TVM of its own.
_this_thread = threading.local()


def runner_for(plan: HuntPlan) -> Runner:
    """Return a runner on this thread's warm workers, whose programs may share a process."""
    if not hasattr(_this_thread, "pool"):
        _this_thread.pool = Pool(1)
    catalogue = known_faults() if plan.catalogue else ()
    runner = Runner(_this_thread.pool, plan.limits, catalogue=catalogue, log=BuildLog())
    # A patch may be to the parser itself.
    return replace(runner, sharing=True, parses_quickly=not plan.is_gate)


def check(plan: HuntPlan, seed: int, avoided: frozenset[MetFault] = frozenset()) -> SeedResult:
    """Try one seed. A bug in the kit loses only that program; an unusable TVM ends the hunt.

    Each build also avoids the known faults that the seed's earlier builds have met.
    """
    policy = plan.extensions.installed()  # This comes first, since a pattern may use the operators.
    if plan.sources.name_at(seed) != GENERATED:
        return _check_model(plan, seed)
    checked = SeedResult(seed, settings_for(plan, seed))
    try:
        settings = Settings.from_keywords(checked.settings)
        program = Program.generated(seed, settings, policy(seed, settings))
        extra_sets = extra_sets_for(program, settings, plan.is_gate)
    except InputError as reason:
        return replace(checked, skipped=str(reason))
    except Exception:
        return replace(checked, kit_bug=traceback.format_exc())
    text = program.with_inputs((*program.input_sets, *extra_sets)).astext()
    nodes = program.summary.nodes
    checked = replace(checked, text=text, nodes=nodes, coverage=_coverage(program))
    try:
        runner = runner_for(plan)
        case = Case.of(program, None, runner.check_cancel, extra_sets=extra_sets)
        for spec in plan.timed_specs:
            assert plan.baseline
            checked.slowdowns.extend(suspected_slowdowns(runner, case, seed, spec, plan.baseline))
        for spec in specs_for(plan, seed, program):
            _try(runner, case, cheapest_build(runner, spec, case, avoided), plan, checked)
            avoided |= faults_met(plan, checked.occurrences)
        if not settings.calls and (drawn := schedule_for(plan, seed)):
            spec = cheapest_build(runner, drawn[0], case, avoided)
            _try_scheduled(runner, case, spec, drawn[1], plan, checked)
        is_clean = all(found.provenance is not Provenance.NEW for found in checked.occurrences)
        if plan.is_gate and is_clean:
            checked.occurrences.extend(followed_occurrences(runner, program, seed, plan))
    except NoTvm:
        raise
    except Exception:
        return replace(checked, kit_bug=traceback.format_exc())
    if all(result["verdict"] == Verdict.UNSUPPORTED for result in checked.results):
        return replace(checked, skipped=checked.results[0]["message"])
    return checked


def _check_model(plan: HuntPlan, seed: int) -> SeedResult:
    """A model gets only the plan's own builds, since it is drawn to test the importer."""
    operator = plan.sources.operator_at(seed)
    checked = SeedResult(
        seed, {"operator": operator}, source=plan.sources.name_at(seed), operator=operator
    )
    try:
        drawn = plan.sources.model_at(seed)
        if not (model := drawn.model):
            return replace(checked, skipped=drawn.refusal)
        checked.settings["variations"] = drawn.variations
        alone = None if Variation.CHAIN in drawn.variations else operator
        checked = replace(checked, operator=alone, text=model.stored_text(), nodes=model.node_count)
        runner = runner_for(plan)
        case = Case.of(model, None, runner.check_cancel)
        for spec in plan.specs:
            _try(runner, case, seeded(spec, seed), plan, checked)
    except NoTvm:
        raise
    except Exception:
        return replace(checked, kit_bug=traceback.format_exc())
    return checked


def extra_sets_for(program: Program, settings: Settings, is_gate: bool) -> Sequence[Inputs]:
    """Return seeded input sets, where they are worth their cost. Mild values hide many bugs."""
    if settings.calls:
        return separate_calls.extra_sets(program)
    return with_extra_sets(program.inputs()[0], partial(evaluate, program))[1:] if is_gate else ()


def _try(runner: Runner, case: Case, spec: TargetSpec, plan: HuntPlan, checked: SeedResult) -> None:
    rows = runner.rows(case, spec.target)
    asked, baseline, baseline_verdict = rows[0], plan.baseline, None
    if baseline and (plan.is_gate or asked.verdict.is_fault):
        found = compared_occurrences(runner, case, spec, asked, baseline, plan.reduce)
        baseline_verdict = baseline.attempt(runner, case, spec.target).verdict.value
    else:
        found = occurrences_on(runner, case, spec, asked, plan.reduce)
    checked.occurrences.extend(found)
    for row in rows:
        may_have_shared = leaves_process_sound(row) or runner.is_predicted(row, case, spec.build)
        compared = {"baseline_verdict": baseline_verdict if row is asked else None}
        checked.results.append(_result(row, spec, may_have_shared) | compared)
        for name, has_changed in row.changes.items():
            checked.changes[name] = checked.changes.get(name) or has_changed
    if has_failed_a_check(rows[-1]):
        # A failed check ends the build, so build again without checks to compare the values.
        _try(runner, case, spec.with_options(checks=()), plan, checked)


def _try_scheduled(
    runner: Runner, case: Case, spec: TargetSpec, schedule: str, plan: HuntPlan, checked: SeedResult
) -> None:
    """Schedule only a build that works, so that no time goes on the failures that it has anyway."""
    last = runner.rows(case, spec.target)[-1]
    if has_passed(last):
        scheduled = also_around(spec, last.faults).with_options(schedule=schedule)
        _try(runner, case, scheduled, plan, checked)


def _result(row: Row, spec: TargetSpec, may_have_shared: bool) -> dict[str, Any]:
    shared = "a shared process" if may_have_shared else None
    around = (f"the workaround for {name}" for name in spec.workarounds)
    kept = ("target", "options", "tvm", "stage", "known", "stepped_around", "compile_ms")
    return {name: getattr(row, name) for name in (*kept, "max_error")} | {
        "verdict": row.verdict.value,
        "message": row.message[:LONGEST_MESSAGE],
        "shortcut": ", ".join(filter(None, (spec.shortcut, shared, *around))) or None,
    }


def _coverage(program: Program) -> dict[tuple[str, str, str], int]:
    coverage = Coverage()
    coverage.add(program)
    kinds = {"nestings": coverage.nestings, "operators": coverage.operators}
    return {(kind, *pair): count for kind in kinds for pair, count in kinds[kind].items()}

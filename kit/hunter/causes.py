"""Naming the cause of a failure, as a text that all failures from one fault should share.

A build error is named by its message. For a wrong value or a crash at run time, passes are left out
until it disappears, or else the program is reduced. A schedule's failure is named by its guilty
primitive, and a model's by the converter of its first failing call. A cause depends only on the
failure, not on the hunt's history, so a seed has the same causes in any order and on any machine.
"""

import re
from dataclasses import replace

from kit.backends.build import Build
from kit.backends.pass_config import checked_config, config_of
from kit.hunter.baselines import ComparingRunner
from kit.hunter.converters import converter_of
from kit.hunter.single_calls import calls_alone
from kit.ir import nodes as n
from kit.reproduce.divergence import Divergence, divergence
from kit.reproduce.localise import guilty_pass
from kit.reproduce.reduction import shrunk
from kit.reproduce.trials import Trial, run_trial
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.semantics.mismatches import WrongType
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import passes_where
from kit.workers.symptoms import Died, Raised

_CONTROL_FLOW = frozenset({"If", "Match", "Call", "RefWrite"})
#: Operators that one piece of TVM implements together, and their shared name.
_FAMILIES = {r"[123]d": "", "min": "max", r"(relax\.)?nn\.(layer|group|instance)_norm": "a norm"}
_RELAX_OPERATOR = re.compile(r"\brelax(?:\.\w+)+")
_INTRINSIC = re.compile(r"\btirx?\.\w+")
_RETYPING_STAGES = (*passes_where("relax", lambda facts: facts.checks_result_types), stages.RUN)
_MOST_BUILDS = 60


def known_cause(name: str) -> str:
    return f"known fault {name}"


def cause_of(runner: Runner, case: Case, target: Target, row: Row, may_reduce: bool) -> str:
    build = target.tvm_build
    if call := row.failing_call:
        case, row = call.case, replace(call.row, failing_call=call)
    place = build.language.capitalize()
    if row.stage in (stages.PARSE, stages.RUN) and (framework := case.program.traits.framework):
        place = framework + " on Relay" * build.needs_relay
    return f"{place}: {_cause(runner, case, target, build, row, may_reduce)}"


def _cause(
    runner: Runner, case: Case, target: Target, build: Build, row: Row, may_reduce: bool
) -> str:
    signature = row.signature
    is_error = row.verdict is Verdict.ERROR
    if row.needs_schedule:
        return _in_a_schedule(row)
    # Many passes can reach one check in TVM, but the well-formedness check names a single pass.
    message = _INTRINSIC.sub("_", signature.message) if is_error else str(signature)
    if (row.stage or "").startswith(stages.WELL_FORMED):
        return f"ill-formed IR{(row.stage or '').removeprefix('WellFormed')}"
    if (call := row.failing_call) and row.stage in (stages.PARSE, stages.RUN):
        converter = converter_of(call.operator, case.program, target, runner.pool)
        # One converter emits many of Relax's operators, and each describes its own operands.
        gist = _RELAX_OPERATOR.sub("_", message).partition(". ")[0]
        message = f"{gist}, from {converter}"
    elif _may_follow_wrong_type(row) and (
        culprit := _mistyped_operator(runner, case, target, build)
    ):
        return f"{WrongType.kind}, from {_family_names(frozenset({culprit}))}"
    if row.verdict is Verdict.CRASH and row.stage != stages.RUN:
        function = row.symptom.function if isinstance(row.symptom, Died) else ""
        return f"{message}, in {function}" if function else message
    if row.stage != stages.RUN or (is_error and build.compiles_as_it_runs):
        return message

    def is_cured(changed: Build) -> bool:
        return not runner.attempt(case, target, changed).verdict.is_fault

    # The memory planner comes first, because any other change can hide a memory bug by chance.
    planners = passes_where(build.language, lambda facts: facts.plans_memory_for == build.executor)
    planner = next(iter(planners), None)
    if planner and planner not in build.disabled_passes:
        build = build.without_passes(planner)
        if is_cured(build):
            return f"a failed run, from {planner}"
        row = replace(runner.attempt(case, target, build), failing_call=call)
        return _cause(runner, case, target, build, row, may_reduce)
    for name in config_of(checked_config(target.options.get("config", ()))):
        others = {key: value for key, value in build.config.items() if key != name}
        if is_cured(replace(build, config=others)):
            return f"a failed run, from the setting {name}"
    trial = Trial(case, replace(target, build=build), row, case)
    if build.passes and is_cured(replace(build, passes=())):
        guilty = guilty_pass(runner, trial, even_at_limits=True).blame.guilty
        if guilty and guilty.place is not None:
            return f"a failed run, from {guilty.name}"
    if call or is_error or not may_reduce or row.verdict.is_at_a_limit:
        return message
    # A patch can change most programs, and a gate cannot afford to reduce them all.
    if isinstance(runner, ComparingRunner) and (
        first := _first_wrong_operator(runner.plain, trial)
    ):
        return f"{signature.message}, from {_family_names(frozenset({first}))}"
    least = shrunk(runner, trial, _MOST_BUILDS)
    return f"{signature.message}, from {_family_names(least.program.constructs)}"


def _in_a_schedule(row: Row) -> str:
    """A wrong loop nest gives a wrong value in one program and a crash in the next."""
    signature = row.signature
    if row.stage == stages.RUN and row.verdict is not Verdict.ERROR:
        return f"a failed run, from {row.guilty_pass}"
    what = signature.message if row.verdict is Verdict.ERROR else str(signature)
    is_named = row.verdict is not Verdict.ERROR and row.stage == row.guilty_pass
    return what if is_named else f"{what}, from {row.guilty_pass}"


def _first_wrong_operator(runner: Runner, trial: Trial) -> str | None:
    found = divergence(runner, trial) if trial.row.verdict is Verdict.MISMATCH else None
    if not isinstance(found, Divergence):
        return None
    vertices = trial.program.scene().root.vertices()
    node = next(vertex.node for vertex in vertices if vertex.key == found.key)
    return node.op if isinstance(node, n.OpCall) else None


def _may_follow_wrong_type(row: Row) -> bool:
    """Whether the error may come from an operator whose operand had the wrong type."""
    is_internal = isinstance(row.symptom, Raised) and row.symptom.error == "InternalError"
    return row.verdict is Verdict.ERROR and row.stage in _RETYPING_STAGES and not is_internal


def _mistyped_operator(runner: Runner, case: Case, target: Target, build: Build) -> str | None:
    """Return the first operator that returns the wrong type when it is run alone."""
    for call, alone in calls_alone(case.reading) if case.reading else ():
        trial = run_trial(runner, alone, [], replace(target, build=replace(build, passes=())))
        if trial and trial.row.verdict.is_fault and isinstance(trial.row.symptom, WrongType):
            return call.op
    return None


def _family_names(constructs: frozenset[str]) -> str:
    operators = {name for name in constructs if name[0].islower()}
    for pattern, shared in _FAMILIES.items():
        operators = {re.sub(pattern, shared, name) for name in operators}
    return " and ".join(sorted(constructs & _CONTROL_FLOW or operators)) or "no operator"

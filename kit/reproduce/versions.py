"""Trying a failing program on each installed TVM."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum, auto

from kit.backends import Unsupported
from kit.backends.pass_specs import is_own_pass
from kit.backends.schedules.specs import built_in_module
from kit.errors import InputError
from kit.runner.case import Case
from kit.runner.discovery import passes_of
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.validation import rejection_of
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.environment import Environment, label_of
from kit.workers.pool import fingerprint_of
from kit.workers.supervisor import Failure, KitBug
from kit.workers.symptoms import Raised
from kit.workers.tvms import find_environment, list_environments

CANNOT_RUN = "cannot run"


class Standing(Enum):
    #: It fails in the same stage.
    FAILS = auto()
    PASSES = auto()
    #: It could not be tried, could not be checked, or failed in another stage.
    UNKNOWN = auto()


@dataclass(frozen=True)
class OnVersion:
    environment: Environment
    standing: Standing
    #: A verdict, or a few words on why this version says nothing about the failure.
    outcome: str
    #: None if that TVM does not start.
    fingerprint: str | None = None

    @property
    def label(self) -> str:
        return label_of(self.environment.name, self.environment.version)


def on_each_version(
    runner: Runner, case: Case, target: Target, failure: Row
) -> tuple[OnVersion, ...]:
    """Return the TVM that produced `failure`, followed by every other installed TVM."""
    runner = runner.uncached()
    failing = target.environment
    fingerprint = fingerprint_of(failing, runner.pool, runner.check_cancel)
    others = [
        replace(target, environment=environment)
        for environment in list_environments()
        if environment.installed
        and environment.name != failing.name
        and (environment.has_relay or not target.tvm_build.needs_relay)
    ]
    with ThreadPoolExecutor(runner.pool.size) as threads:
        tried = threads.map(lambda other: _tried(runner, case, other, failure), others)
        return OnVersion(failing, Standing.FAILS, failure.verdict.value, fingerprint), *tried


def _tried(runner: Runner, case: Case, target: Target, failure: Row) -> OnVersion:
    try:
        # A build that the user has added may be another version by now.
        environment = find_environment(target.environment.name)
        target = replace(target, environment=environment)
        if target.unavailable:
            return OnVersion(environment, Standing.UNKNOWN, CANNOT_RUN)
        fingerprint = fingerprint_of(environment, runner.pool, runner.check_cancel)
        return OnVersion(environment, *_compared(runner, case, target, failure), fingerprint)
    except (InputError, Failure, KitBug):
        return OnVersion(target.environment, Standing.UNKNOWN, CANNOT_RUN)


def _compared(runner: Runner, case: Case, target: Target, failure: Row) -> tuple[Standing, str]:
    if built_in_module(target.tvm_build.schedule or "") and rejection_of(target):
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value
    try:
        row = runner.attempt(case, target, target.tvm_build)
    except Unsupported:
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value
    except KitBug:  # The script itself fails if it asks for a pass that this version lacks.
        if set(target.tvm_build.passes) <= set(passes_of(target, runner.pool)):
            raise
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value
    if row.is_parse_error and isinstance(row.symptom, Raised) and row.symptom.own_traceback:
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value  # It cannot import the own pass.
    if not row.verdict.is_fault:
        got_past = row.verdict is Verdict.COMPILED and failure.stage not in (stages.JIT, stages.RUN)
        is_fine = row.verdict is Verdict.OK or got_past
        return Standing.PASSES if is_fine else Standing.UNKNOWN, row.verdict.value
    # An own pass is written for one TVM's API, so on another it may raise for that reason alone.
    is_other = is_own_pass(row.stage or "") and not row.signature.matches(failure.signature)
    if row.stage == failure.stage and not is_other:
        return Standing.FAILS, row.verdict.value
    if row.stage == stages.PARSE:  # That version probably lacks one of the operators.
        return Standing.UNKNOWN, "not parsed"
    return Standing.UNKNOWN, f"a different {row.verdict}, in {row.stage}"

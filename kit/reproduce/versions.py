"""What each TVM at hand makes of a failing program."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from kit.backends import Unsupported
from kit.errors import InputError
from kit.runner.bench import Bench
from kit.runner.case import Case
from kit.runner.discovery import passes_of
from kit.runner.environment import Environment, label_of
from kit.runner.environments import find_environment, list_environments
from kit.runner.pool import installation_of
from kit.runner.rows import Row
from kit.runner.supervisor import Failure, KitBug
from kit.runner.target import Target
from kit.runner.verdict import Verdict

CANNOT_RUN = "cannot run"


class Standing(Enum):
    #: It fails in the same stage.
    FAILS = auto()
    PASSES = auto()
    #: It could not be tried, could not be judged, or failed in another stage.
    UNKNOWN = auto()


@dataclass(frozen=True)
class OnVersion:
    environment: Environment
    standing: Standing
    #: A verdict, or a few words on why there is none that bears on this fault.
    outcome: str
    #: None if that TVM does not start.
    fingerprint: str | None = None

    @property
    def label(self) -> str:
        return label_of(self.environment.name, self.environment.version)


def on_each_version(
    bench: Bench, case: Case, target: Target, failure: Row
) -> tuple[OnVersion, ...]:
    """First the TVM that gave `failure`, and then each other that is installed."""
    assert target.build
    # A plain bench, so that these builds do not count towards a reduction's limit.
    bench = Bench(bench.pool, bench.limits, bench.checkpoint, timed=False)
    failing = target.environment
    fingerprint = installation_of(failing, bench.pool, bench.checkpoint).fingerprint()
    others = (
        _tried(bench, case, replace(target, environment=environment), failure)
        for environment in list_environments()
        if environment.installed
        and environment.name != failing.name
        and (environment.has_relay or not target.build.needs_relay)
    )
    return OnVersion(failing, Standing.FAILS, failure.verdict.value, fingerprint), *others


def _tried(bench: Bench, case: Case, target: Target, failure: Row) -> OnVersion:
    assert target.build
    try:
        # A build that the user has added may be another version by now.
        environment = find_environment(target.environment.name)
        target = replace(target, environment=environment)
        if target.unavailable:
            return OnVersion(environment, Standing.UNKNOWN, CANNOT_RUN)
        fingerprint = installation_of(environment, bench.pool, bench.checkpoint).fingerprint()
        return OnVersion(environment, *_compared(bench, case, target, failure), fingerprint)
    except (InputError, Failure, KitBug):
        return OnVersion(target.environment, Standing.UNKNOWN, CANNOT_RUN)


def _compared(bench: Bench, case: Case, target: Target, failure: Row) -> tuple[Standing, str]:
    assert target.build
    try:
        row = bench.attempt(case, target, target.build)
    except Unsupported:
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value
    except KitBug:  # The script itself fails if it asks for a pass that this version lacks.
        if set(target.build.passes) <= set(passes_of(target, bench.pool)):
            raise
        return Standing.UNKNOWN, Verdict.UNSUPPORTED.value
    if not row.verdict.is_fault:
        got_past = row.verdict is Verdict.COMPILED and failure.stage not in ("jit", "run")
        is_fine = row.verdict is Verdict.OK or got_past
        return Standing.PASSES if is_fine else Standing.UNKNOWN, row.verdict.value
    if row.stage == failure.stage:
        return Standing.FAILS, row.verdict.value
    if row.stage == "parse":  # That version probably lacks one of the operators.
        return Standing.UNKNOWN, "not parsed"
    return Standing.UNKNOWN, f"{row.verdict} elsewhere, in {row.stage}"

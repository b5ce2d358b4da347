"""Running one program on one target: first as requested, then with any workarounds that apply."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.formats.subject import Subject
from kit.runner.attribution import OwnPassSearch
from kit.runner.baseline import with_baseline
from kit.runner.case import Case, worst
from kit.runner.execution import try_build, with_outcome
from kit.runner.false_positives.evidence import Evidence
from kit.runner.false_positives.filters import filtered, filtered_own_module
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.models import ModelSearch
from kit.runner.faults.records import KnownFault, known_faults
from kit.runner.faults.search import FaultSearch
from kit.runner.rows import Replay, Row, Timeable
from kit.runner.schedule_blame import ScheduleSearch
from kit.runner.schedules import with_schedule_log
from kit.runner.target import Target
from kit.runner.validation import missing_name
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.environment import Environment
from kit.workers.host import host_cpu
from kit.workers.pool import Pool, shared_pool
from kit.workers.supervisor import CancelCheck, Job, Limits, cancel_check_of


@dataclass(frozen=True)
class BuildLog:
    """The builds that a runner has made, kept to count them and to avoid repeating one."""

    rows: WeakKeyDictionary[Case, dict[str, Row]] = field(default_factory=WeakKeyDictionary)
    seconds: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Runner:
    """Runs programs on a pool of workers, within limits."""

    pool: Pool = field(default_factory=shared_pool)
    limits: Limits = field(default_factory=Limits)
    check_cancel: CancelCheck = lambda: None
    #: Whether to prepare each build for timing. `Bench` does the timing itself.
    timed: bool = False
    #: Is given each build that can be timed, with its job, which it may hold.
    offer: Callable[[Timeable, Job], None] = lambda build, job: None
    catalogue: tuple[KnownFault, ...] = field(default_factory=known_faults)
    #: Whether programs may share a process. A failure that an earlier one may have caused is rerun.
    sharing: bool = False
    #: Whether to take a shortcut through TVMScript's parser. It changes no module and no error.
    parses_quickly: bool = False
    #: Whether builds have quick code and no failure is rerun, so that rows are only a guide.
    is_rough: bool = False
    #: Whether known faults are looked for with rough builds, if such a build shows the failure.
    names_roughly: bool = False
    log: BuildLog | None = None

    @classmethod
    def taking(cls, options: dict[str, Any], stop: threading.Event | None = None) -> Self:
        """Remove `time_limit`, `memory_limit_mb` and `pool` from `options`, and use them."""
        seconds = options.pop("time_limit", Limits.seconds)
        limits = Limits(seconds, options.pop("memory_limit_mb", Limits.memory_mb))
        return cls(options.pop("pool", None) or shared_pool(), limits, cancel_check_of(stop))

    @property
    def builds(self) -> int:
        return len(self.log.seconds) if self.log else 0

    def uncached(self) -> "Runner":
        """Return an untimed runner that caches no build and takes no shortcut."""
        plain = replace(self, sharing=False, parses_quickly=False, is_rough=False)
        return replace(plain, timed=False, log=None)

    def rough(self) -> Self:
        """Return a runner that takes every shortcut. The caller must check what it concludes."""
        return replace(self, sharing=True, parses_quickly=True, is_rough=True)

    def rows(self, case: Case, target: Target) -> list[Row]:
        if target.refusal:
            gap = f"The target cannot run here: {target.refusal}"
            return [unsupported_row(case.program, target, gap)]
        if case.program.driver and target.build:
            return case.program.driver.rows(self, case, target)
        case = case.for_build(target.build, self.check_cancel)
        first, *rest = self._own_rows(case, target)
        if first.contradicts_only_the_user(case):
            remark = "TVM's outputs match the kit's own, so check your expected outputs"
            first = replace(first, remarks=(remark, *first.remarks))
        if first.input_set and (sizes := case.runs[first.input_set].sizes_remark):
            first = replace(first, remarks=(sizes.removesuffix("."), *first.remarks))
        # A replay keeps the source that failed, so that a later edit cannot get into a reduction.
        if case.given_outputs is not None or first.needs_own_pass is not None:
            first = replace(first, replay=Replay(case, target))
        return [first, *rest]

    def _own_rows(self, case: Case, target: Target) -> list[Row]:
        program = case.program
        if case.reading and not case.reading.first_order_result:
            result = case.reading.signature.result
            gap = f"@main returns {result}, but only tensors and tuples of tensors can be compared"
            return [unsupported_row(program, target, gap)]
        if target.build is None:
            with self.pool.busy(self.check_cancel):
                return [_reference_row(case, target)]
        try:
            asked = self.attempt(case, target, target.build)
        except Unsupported as gap:
            return [unsupported_row(program, target, str(gap))]
        if target.build.schedule and asked.verdict.is_fault:
            rows = self.schedule_search(case, target).explained(asked, target.build)
        else:
            rows = self._explained(case, target, asked, target.build)
        is_explained = rows[0].faults or rows[0].needs_own_pass or rows[0].needs_schedule
        if program.traits.is_imported and asked.verdict.is_fault and not is_explained:
            rows[0] = self._model_search(target).explained(case, rows[0])
        if asked.is_parse_error and not (program.is_external or is_explained):
            missing = partial(_missing_name, program, target.build, target.environment)
            parses = partial(self._parses_on_own_tvm, case, target)
            return [filtered_own_module(asked, missing, parses)]
        return rows

    def _explained(self, case: Case, target: Target, row: Row, build: Build) -> list[Row]:
        target = replace(target, build=build)
        if build.own_names:
            return self.attribution(case, target).explained(row, build)
        is_plain_fault = row.verdict.is_fault and not (row.verdict.is_at_a_limit or build.schedule)
        if self.names_roughly and is_plain_fault:
            rough = self.rough()
            if (again := rough.attempt(case, target, build)).signature.matches(row.signature):
                named, *rest = rough.fault_search(case, target).explained(again)
                return [replace(row, faults=named.faults), *rest]
        return self.fault_search(case, target).explained(row)

    def attempt(self, case: Case, target: Target, build: Build) -> Row:
        """Return the row of exactly this build, adding no workarounds. May raise `Unsupported`."""
        case = case.for_build(build, self.check_cancel)
        if not self.log:
            return self._attempt(case, target, build)
        rows = self.log.rows.setdefault(case, {})
        key = repr((target.environment, build, self.is_rough))
        if key not in rows:
            started = time.monotonic()
            rows[key] = self._attempt(case, target, build)
            self.log.seconds.append(time.monotonic() - started)
        return rows[key]

    def _attempt(self, case: Case, target: Target, build: Build) -> Row:
        try:
            return self._checked_row(case, target, build)
        except Unsupported:
            if not (build.needs_relay and build.passes):
                raise
            # Try anyway: the passes run first, and may fail or remove what the executor lacks.
            row = self._checked_row(case, target, replace(build, allow_unsupported=True))
            if row.verdict.is_fault and row.stage not in build.pass_names:
                raise
            return row

    def judged(self, case: Case, target: Target, build: Build | None = None) -> Case:
        """Return the case with its expected values, taken from a baseline if it has no oracle."""
        build = build or target.build
        case = self._runnable(case.for_build(build, self.check_cancel), target, build)
        case = case.on_release(target.environment.release, self.check_cancel)
        if case.oracle or case.baseline_failure or not case.runs or not build:
            return case
        return with_baseline(case, build, target.environment, self.job)

    def _runnable(self, case: Case, target: Target, build: Build | None) -> Case:
        """Drop the runs at other sizes if the module for this TVM and build has static extents."""
        if not (build and case.has_other_sizes):
            return case
        is_symbolic = case.program.takes_other_sizes(build, target.environment.release)
        return case if is_symbolic else case.at_own_size()

    def job(self, environment: Environment, script: str) -> AbstractContextManager[Job]:
        return self.pool.job(environment, script, self.limits, self.check_cancel)

    def filtered(self, row: Row, case: Case, target: Target, build: Build) -> Row:
        rebuild = partial(replace(self, timed=False).attempt, case, target)
        missing = partial(_missing_name, case.program, build, target.environment)
        return filtered(Evidence(row, case, build, rebuild, missing))

    def fault_search(self, case: Case, target: Target) -> FaultSearch:
        def attempt(case: Case, build: Build) -> Row:
            return self.attempt(case, target, build)

        return FaultSearch(self.catalogue, case, target.tvm_build, attempt)

    def attribution(self, case: Case, target: Target) -> OwnPassSearch:
        untimed, uncached = replace(self, timed=False), self.uncached()
        return OwnPassSearch(
            self.fault_search(case, target),
            untimed.fault_search(case, target),
            partial(uncached.attempt, case, target),
        )

    def schedule_search(self, case: Case, target: Target) -> ScheduleSearch:
        untimed = replace(self, timed=False)

        def explain(row: Row, build: Build, suspects: tuple[KnownFault, ...]) -> list[Row]:
            return replace(untimed, catalogue=suspects)._explained(case, target, row, build)

        attempts = (partial(runner.attempt, case, target) for runner in (self, untimed))
        return ScheduleSearch(self.catalogue, explain, *attempts)

    def _model_search(self, target: Target) -> ModelSearch:
        untimed, build = replace(self, timed=False), target.tvm_build.without_own_passes()
        target = replace(target, build=replace(build, schedule=None))
        return ModelSearch(
            self.catalogue,
            target,
            lambda program: Case.of(program, None, self.check_cancel),
            lambda case: untimed.attempt(case, target, target.tvm_build),
            lambda case: untimed.rows(case, target),
        )

    def is_predicted(self, row: Row, case: Case, build: Build) -> bool:
        """Whether a known fault predicts this result, so it need not be rerun in a new process."""
        evidence = FaultEvidence(row, case, build)
        return any(fault.predicts(evidence) for fault in self.catalogue)

    def _checked_row(self, case: Case, target: Target, build: Build) -> Row:
        case = self._runnable(case, target, build)
        input_sets, release = [run.inputs for run in case.runs], target.environment.release
        with self.pool.busy(self.check_cancel):
            scripted = build.with_quick_code() if self.is_rough else build
            script = case.program.script(scripted, input_sets, release)
        case = self.judged(case, target, build)
        return self.filtered(self._script_row(case, target, build, script), case, target, build)

    def _script_row(self, case: Case, target: Target, build: Build, script: str) -> Row:
        # What the user's code registers or remembers would stay in the process for later builds.
        sharing = self.sharing and not build.own_homes
        is_script = not (build.needs_relay or case.program.traits.is_imported)
        quickly = self.parses_quickly and is_script
        with (
            self.pool.borrow(target.environment, self.check_cancel) as worker,
            worker.job(script, self.limits, self.check_cancel, sharing) as job,
        ):
            row = replace(case_row(case, target), tvm=worker.tvm, llvm=worker.llvm)
            row, trial_seconds = try_build(case, build, job, row, self.timed, quickly)
            row = replace(row, changes=job.changes)
            row = with_schedule_log(row, build, job.schedule)
            if trial_seconds is not None:
                timeable = Timeable(case, target, build, script, trial_seconds)
                row = replace(row, to_time=timeable)
                self.offer(timeable, job)
            job.keep = sharing and leaves_process_sound(row) and not case.undefined_runs
        is_in_doubt = job.predecessors and not (job.keep or self.is_rough)
        if is_in_doubt and not self.is_predicted(row, case, build):
            return self._script_row(case, target, build, script)
        return row

    def _parses_on_own_tvm(self, case: Case, target: Target) -> bool:
        if target.environment == Environment() or (target.build and target.build.needs_relay):
            return False
        # This raises `KitBug` if the kit's own TVM refuses the module too.
        replace(self, timed=False).rows(case, Target(target.name, "", Build({"kind": "llvm"})))
        return True


def leaves_process_sound(row: Row) -> bool:
    """Whether the program passed, or TVM raised an ordinary error before running any of it."""
    return row.stage is None or (row.verdict is Verdict.ERROR and row.stage != stages.RUN)


def blank_row(program: Subject, target: Target) -> Row:
    name, options, tvm = target.variant
    return Row(program.name, name, tvm, Verdict.OK, options=options, cpu=host_cpu())


def unsupported_row(program: Subject, target: Target, gap: str) -> Row:
    reason = Reason(ReasonKind.MISSING, gap)
    return replace(blank_row(program, target), verdict=Verdict.UNSUPPORTED, reason=reason)


def case_row(case: Case, target: Target) -> Row:
    return replace(blank_row(case.program, target), judge=case.oracle, input_sets=len(case.runs))


def _missing_name(program: Subject, build: Build, environment: Environment) -> str | None:
    if not program.is_external and environment == Environment():
        return None
    module = program.relax_for(build, environment.release)
    return module and missing_name(environment, module)


def _reference_row(case: Case, target: Target) -> Row:
    """Return an untimed row, since most of the reference's time goes into error bounds."""
    if not case.oracle:
        gap = f"The reference interpreter cannot run this program: {case.unread}"
        return unsupported_row(case.program, target, gap)
    outcomes = []
    for run in case.runs:
        outputs = [tensor.data for tensor in run.expected.outputs]
        outcomes.append(run.undefined() if run.expected.undefined else run.judged(outputs))
    return with_outcome(case_row(case, target), worst(outcomes))

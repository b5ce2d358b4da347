"""The rows of a report that has code of its own: the worst of all that the code does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kit.backends.build import Build
from kit.errors import InputError
from kit.runner.account import (
    Account,
    Culprit,
    Experiment,
    ScriptCall,
    ScriptFailure,
    distinct_inputs,
)
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.execution import with_outcome
from kit.runner.false_positives import filtered_script, filtered_unbuilt
from kit.runner.options import takes, with_options
from kit.runner.rows import Replay, Row
from kit.runner.runner import Runner, blank_row, unsupported_row
from kit.runner.signature import Signature
from kit.runner.target import Target
from kit.runner.targets import target_of
from kit.runner.validation import validate
from kit.semantics.mismatches import ChangedInput
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.environment import Environment
from kit.workers.symptoms import Ending
from kit.workers.tvms import relay_environment

OWN_CHECKS = "the script's own checks"
PLAIN = Build({"kind": "llvm"})

#: The row of a build as it was asked for, and then any that steps around a known fault.
Rows = list[Row]


class Driver(ABC):
    """The code around a program in a report. `Subject.driver` holds one."""

    @property
    @abstractmethod
    def typical_build(self) -> Build:
        """The one that the report seems to be about."""

    @property
    def home(self) -> Environment | None:
        """The TVM that it needs, if the kit's own will not do."""
        relay = relay_environment()
        return relay if self.typical_build.needs_relay and relay.installed else None

    @abstractmethod
    def account(self, environment: Environment, runner: Runner) -> Account: ...

    def failed_check(self, environment: Environment, runner: Runner) -> int | None:
        """The line of a check of its own that fails on TVM's results, if no account shows that."""
        return None

    def rows(self, runner: Runner, case: Case, target: Target) -> Rows:
        if target.as_reported and target.on_any_tvm and self.home:
            target = replace(target, environment=self.home)
        account = self.account(target.environment, runner)
        rows = _ReportRows(runner, case, target, account).rows()
        is_clear = (
            rows[0].verdict is Verdict.OK and target.as_reported and case.given_inputs is None
        )
        untimed = replace(runner, timed=False)
        if is_clear and (line := self.failed_check(target.environment, untimed)):
            text = f"The report's check on line {line} fails, but rounding explains the difference"
            return [_unless_a_fault(rows[0], Reason(ReasonKind.ROUNDING, text))]
        return rows


@dataclass(frozen=True)
class _ReportRows:
    runner: Runner
    #: The report's program, with any inputs and outputs that the user gave.
    case: Case
    target: Target
    account: Account

    def rows(self) -> Rows:
        found = list(self._observed() if self._is_the_scripts_own_run else self._repeated())
        if not found:
            text = "The script builds no module and checks no value, so nothing was judged"
            row = blank_row(self.case.program, self.target)
            found = [[_unless_a_fault(row, Reason(ReasonKind.NO_ORACLE, text))]]
        first, *rest = max(found, key=lambda rows: rows[0].verdict.severity)
        is_all_given = self.case.given_inputs is not None and not self.target.as_reported
        if self.account.gap and not is_all_given:
            first = _unless_a_fault(first, self.account.gap)
        return [replace(row, program=self.case.program.name) for row in (first, *rest)]

    @property
    def _options(self) -> dict[str, object]:
        return {name: value for name, value in self.target.options.items() if name != "tvm"}

    @property
    def _has_given_values(self) -> bool:
        return self.case.given_inputs is not None or self.case.given_outputs is not None

    @property
    def _is_the_scripts_own_run(self) -> bool:
        """Whether the script's own run is what the user asked about."""
        account, asked = self.account, self.target.build
        if not (account.is_observed and asked):
            return False
        if not account.experiments:
            return True
        is_alike = self.target.as_reported or any(
            Build({"kind": each.build.target["kind"]}, executor=each.build.executor) == asked
            for each in account.experiments
        )
        is_told_otherwise = self._options or self.target.has_given_passes or self._has_given_values
        return is_alike and not is_told_otherwise

    @property
    def _keeps_its_builds(self) -> bool:
        return self.target.as_reported or self._is_the_scripts_own_run

    def _repeated(self) -> Iterator[Rows]:
        """The kit makes each build itself."""
        experiments = self.account.experiments or (
            Experiment(self.case.program.without_driver(), PLAIN, 0),
        )
        if not self.target.as_reported:
            experiments = _by_program(experiments)
        if self._has_given_values:  # They are for that program only.
            text = self.case.program.astext()
            own = tuple(each for each in experiments if each.program.astext() == text)
            experiments = own or experiments
        for each in experiments:
            rows = self._made_again(each)
            yield [_unless_a_fault(rows[0], each.caveat), *rows[1:]]
        for failure in self.account.failures:
            # What the script meets before any build, it meets whatever the options are.
            if failure.source is Culprit.TVM and failure.stage in (
                stages.PARSE,
                stages.IMPORT,
                stages.SCRIPT,
            ):
                yield from self._of_failure(failure, [])
            elif not failure.experiment and self.target.as_reported and not self._has_given_values:
                text = f"As it stands, the script fails on line {failure.line}"
                row = blank_row(self.case.program, self.target)
                is_harmless = failure.was_caught and failure.source is Culprit.SCRIPT
                yield [
                    row if is_harmless else _unless_a_fault(row, Reason(ReasonKind.NO_ORACLE, text))
                ]

    def _made_again(self, experiment: Experiment, timed: bool = True) -> Rows:
        target, obstacle = self._target_for(experiment.build)
        try:
            if self._keeps_its_builds:
                validate(target)
        except InputError as refusal:  # As for a pass that this version does not have.
            return [unsupported_row(experiment.program, target, str(refusal).rstrip("."))]
        if reason := target.unavailable:
            return [unsupported_row(experiment.program, target, f"It cannot run here: {reason}")]
        case = self._case_of(experiment)
        untimed = replace(self.runner, timed=False)
        first, *rest = (self.runner if timed else untimed).rows(case, target)
        if self._keeps_its_builds and target.build and not experiment.is_built:
            first = filtered_unbuilt(first, target.build, partial(untimed.attempt, case, target))
        first = replace(_unless_a_fault(first, obstacle), replay=Replay(case, target))
        return [self._placed(first, experiment, target), *rest]

    def _target_for(self, build: Build) -> tuple[Target, Reason | None]:
        """With the reason why that is not the report's own build, if it should be and is not."""
        environment, obstacle = self.target.environment, None
        if not self._keeps_its_builds:
            return self.target, None
        if build.needs_relay and not environment.has_relay:
            text = f"The report is built by real Relay, which TVM {environment.name} lacks, so the"
            obstacle = Reason(ReasonKind.NO_ORACLE, f"{text} program was lowered to Relax instead")
            build = PLAIN
        target = target_of(build, environment)
        fitting = {name: value for name, value in self._options.items() if takes(target, name)}
        return with_options(target, fitting), obstacle

    def _case_of(self, experiment: Experiment) -> Case:
        asked, program = self.case, experiment.program
        inputs = asked.given_inputs or [call.inputs for call in experiment.calls] or None
        case = Case.of(program, inputs, self.runner.check_cancel, asked.given_outputs)
        if not (meaning := experiment.meaning) or asked.given_outputs is not None:
            return case
        try:
            sets = [
                dict(zip(meaning.input_types, x.inputs.values(), strict=False)) for x in case.runs
            ]
            meant = Case.of(meaning, sets, self.runner.check_cancel)
        except InputError:  # The steps between them have changed the parameters.
            meant = None
        if meant and meant.is_validated:
            runs = (
                replace(x, expected=y.expected) for x, y in zip(case.runs, meant.runs, strict=True)
            )
            return replace(case, runs=tuple(runs), oracle=meant.oracle, is_validated=True)
        caveat = Reason(ReasonKind.NO_ORACLE, "Nothing checked the steps that made this module")
        return replace(case, runs=tuple(replace(run, caveat=caveat) for run in case.runs))

    def _placed(self, row: Row, experiment: Experiment, target: Target) -> Row:
        """Says which of the report's builds it is, unless that is plain."""
        is_plain = not (target.options or self.account.experiments[1:])
        if is_plain or not (self._keeps_its_builds and experiment.line):
            return row
        return replace(row, remarks=(f"As built on line {experiment.line}", *row.remarks))

    def _observed(self) -> Iterator[Rows]:
        """The script's own calls and failures. The kit builds only what the script left undone."""
        account = self.account
        failing = [each.experiment for each in account.failures]
        judged: list[tuple[Case, Experiment, Row]] = []
        for each in account.experiments:
            if returned := tuple(call for call in each.calls if call.outputs is not None):
                each = replace(each, calls=returned)
                judged.append(self._judged(each))
                yield self._completed(self._with_own_check(judged[-1][2], each), each)
            elif each not in failing:
                first, *rest = self._made_again(each)
                yield [self._with_own_check(_unless_a_fault(first, each.caveat), each), *rest]
        for failure in account.failures:
            yield from self._of_failure(failure, judged)
        if account.has_passed_a_check and not account.experiments:
            yield [replace(blank_row(self.case.program, self.target), judge=OWN_CHECKS)]

    def _judged(self, experiment: Experiment) -> tuple[Case, Experiment, Row]:
        target, _ = self._target_for(experiment.build)
        assert target.build
        case = self._case_of(experiment).on_release(
            target.environment.release, self.runner.check_cancel
        )
        case = self.runner.judged(case, target)
        written = case.program.written_inputs
        outcomes = [
            _outcome(run, call, written)
            for run, call in zip(case.runs, experiment.calls, strict=True)
        ]
        row = replace(blank_row(case.program, target), judge=case.oracle, input_sets=len(case.runs))
        row = self.runner.filtered(with_outcome(row, worst(outcomes)), case, target, target.build)
        return (
            case,
            experiment,
            self._placed(_unless_a_fault(row, experiment.caveat), experiment, target),
        )

    def _with_own_check(self, row: Row, experiment: Experiment) -> Row:
        """Where no oracle can judge, a comparison of the script's own that passed is the check."""
        is_unjudged = row.reason and row.reason.kind in (ReasonKind.NO_ORACLE, ReasonKind.LIMIT)
        if experiment.is_checked and is_unjudged and not row.symptom:
            return replace(row, verdict=Verdict.OK, reason=None, judge=OWN_CHECKS)
        return row

    def _completed(self, seen: Row, experiment: Experiment) -> Rows:
        """The kit makes the build again: to name a fault and localise it, or else to time it."""
        if seen.verdict.is_fault:
            again = self._made_again(experiment, timed=False)
            return again if again[0].verdict is seen.verdict else [seen]
        if not (self.runner.timed and seen.verdict is Verdict.OK and seen.judge != OWN_CHECKS):
            return [seen]
        timed = self._made_again(replace(experiment, calls=experiment.calls[:1]))[0]
        times = ("compile_ms", "run_ms", "run_spread_ms", "repeats", "timing", "llvm")
        return [replace(seen, **{name: getattr(timed, name) for name in times})]

    def _of_failure(
        self, failure: ScriptFailure, judged: Sequence[tuple[Case, Experiment, Row]]
    ) -> Iterator[Rows]:
        experiment, target, again = failure.experiment, self.target, []
        if failure.stage == stages.PARSE and self.case.runs and not self.account.experiments:
            experiment = Experiment(self.case.program.without_driver(), PLAIN, 0)
        if failure.source is Culprit.TVM and experiment:
            again = self._made_again(experiment, timed=False)
            # The kit's own build has a finer stage, and all the evidence that the rules ask for.
            if _fails_alike(again[0], failure):
                yield again
                return
            target, _ = self._target_for(experiment.build)
        is_check = failure.source is Culprit.CHECK
        place = f"Line {failure.line} of the script" if failure.line else "The script"
        row = replace(
            blank_row(self.case.program, target),
            verdict=Verdict.MISMATCH if is_check else failure.symptom.verdict,
            stage=stages.RUN if is_check else failure.stage,
            symptom=failure.symptom,
            judge=OWN_CHECKS if is_check else None,
            remarks=(f"{place} fails{' its own check' * is_check}",),
        )
        calls = [
            (run, call.outputs or ())
            for case, each, its_row in judged
            for run, call in zip(case.runs, each.calls, strict=True)
            if case.is_validated and not its_row.verdict.is_fault
        ]
        rows = [each for *_, each in judged]
        if filtered := filtered_script(row, failure, [*rows, *again[:1]], calls):
            yield [filtered]


def _fails_alike(row: Row, failure: ScriptFailure) -> bool:
    """A script's stages are coarser than the kit's, and its parser adds its own context."""
    if (row.stage == stages.PARSE) != (failure.stage in (stages.PARSE, stages.IMPORT)):
        return False
    symptom = None if row.stage == stages.PARSE else failure.symptom
    own = (
        Signature.of(row.symptom.verdict, None, row.symptom)
        if isinstance(row.symptom, Ending)
        else None
    )
    return bool(own and own.matches(Signature.of(failure.symptom.verdict, None, symptom)))


def _outcome(run: Run, call: ScriptCall, written: frozenset[str]) -> Outcome:
    if run.expected.undefined:
        return run.undefined()
    if changed := [name for name in call.changed if name not in written]:
        return Outcome(Verdict.MISMATCH, ChangedInput(changed[0]), None, stages.RUN, run.index)
    return run.judged(call.outputs or ())


def _unless_a_fault(row: Row, uncertainty: Reason | None) -> Row:
    if not uncertainty or row.verdict.is_fault or row.stage == stages.PARSE:
        return row
    if uncertainty.kind is ReasonKind.NO_ORACLE and row.reason:  # Its own reason says more.
        return row
    if row.reason:
        uncertainty = replace(uncertainty, text=f"{uncertainty}. {row.reason}")
    return replace(row, verdict=Verdict.INCONCLUSIVE, reason=uncertainty, input_set=None)


def _by_program(experiments: Sequence[Experiment]) -> tuple[Experiment, ...]:
    """For a build of the user's choice: each program once, with all its calls."""
    merged: dict[int, Experiment] = {}
    for each in experiments:
        earlier = merged.get(id(each.program))
        calls = (*(earlier.calls if earlier else ()), *each.calls)
        merged[id(each.program)] = replace(
            each, calls=tuple(map(ScriptCall, distinct_inputs(calls)))
        )
    return tuple(merged.values())

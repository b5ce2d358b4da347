"""Running a report that has its own script. Its row is the worst result of the script's builds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kit.backends.build import Build
from kit.errors import InputError
from kit.runner.account import Account, Culprit, Experiment, ScriptCall, ScriptFailure
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.execution import with_outcome
from kit.runner.false_positives.scripts import filtered_script, filtered_unbuilt
from kit.runner.options import takes, with_options
from kit.runner.rows import Replay, Row
from kit.runner.runner import Runner, blank_row, case_row, unsupported_row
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

#: The stages of a script that come before any build, and so do not depend on the target's options.
_BEFORE_BUILD = (stages.PARSE, stages.IMPORT, stages.SCRIPT)

#: The row of the requested build, followed by a row with workarounds if a known fault explains it.
Rows = list[Row]
#: A build whose calls were observed while the script ran, with the case and the row for them.
_Observed = tuple[Case, Experiment, Row]


class Driver(ABC):
    """The script that builds and runs a report's program. `Subject.driver` holds one."""

    @property
    @abstractmethod
    def typical_build(self) -> Build:
        """The build that the report seems to be about."""

    @property
    def home(self) -> Environment | None:
        """The TVM that the script needs, if it cannot run on the kit's own."""
        relay = relay_environment()
        return relay if self.typical_build.needs_relay and relay.installed else None

    @abstractmethod
    def account(self, environment: Environment, runner: Runner) -> Account: ...

    def failed_check(self, environment: Environment, runner: Runner) -> int | None:
        """Return the line of an assertion in the script that fails on TVM's results, or None."""
        return None

    def rows(self, runner: Runner, case: Case, target: Target) -> Rows:
        if target.as_reported and target.on_any_tvm and self.home:
            target = replace(target, environment=self.home)
        account = self.account(target.environment, runner)
        rows = _ReportRows(runner, case, target, account).rows()
        is_own_run = target.as_reported and case.given_inputs is None
        is_clear = is_own_run and rows[0].verdict is Verdict.OK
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
            text = "The script builds no module and checks no value, so there is nothing to test"
            found = [[self._inconclusive(text)]]
        first, *rest = max(found, key=lambda rows: rows[0].verdict.severity)
        is_all_given = self.case.given_inputs is not None and not self.target.as_reported
        if self.account.gap and not is_all_given:
            first = _unless_a_fault(first, self.account.gap)
        return [replace(row, program=self.case.program.name) for row in (first, *rest)]

    def _inconclusive(self, text: str) -> Row:
        row = blank_row(self.case.program, self.target)
        return _unless_a_fault(row, Reason(ReasonKind.NO_ORACLE, text))

    @property
    def _has_given_values(self) -> bool:
        return self.case.given_inputs is not None or self.case.given_outputs is not None

    @property
    def _is_the_scripts_own_run(self) -> bool:
        """Whether the script was run, and the user asked for the build and inputs that it used."""
        account, asked = self.account, self.target.build
        if not (account.is_observed and asked):
            return False
        if not account.experiments:
            return True
        builds = (experiment.build for experiment in account.experiments)
        plain = (Build({"kind": build.target["kind"]}, executor=build.executor) for build in builds)
        is_same_target = self.target.as_reported or asked in plain
        has_options = self.target.overrides or self.target.has_given_passes
        return is_same_target and not (has_options or self._has_given_values)

    @property
    def _keeps_its_builds(self) -> bool:
        return self.target.as_reported or self._is_the_scripts_own_run

    def _repeated(self) -> Iterator[Rows]:
        """Yield the rows of the report's builds, each made by the kit and not by the script."""
        merge = not self.target.as_reported
        experiments = self.account.by_program() if merge else self.account.experiments
        experiments = experiments or (self._default_experiment(),)
        if self._has_given_values:  # The user's values fit only the report's main program.
            text = self.case.program.astext()
            own = tuple(other for other in experiments if other.program.astext() == text)
            experiments = own or experiments
        for experiment in experiments:
            first, *rest = self._rebuilt(experiment)
            yield [_unless_a_fault(first, experiment.caveat), *rest]
        for failure in self.account.failures:
            if failure.source is Culprit.TVM and failure.stage in _BEFORE_BUILD:
                yield from self._of_failure(failure, [])
            elif not failure.experiment and self.target.as_reported and not self._has_given_values:
                if failure.was_caught and failure.source is Culprit.SCRIPT:
                    yield [blank_row(self.case.program, self.target)]
                else:
                    yield [self._inconclusive(f"The script itself fails on line {failure.line}")]

    def _default_experiment(self) -> Experiment:
        return Experiment(self.case.program.without_driver(), PLAIN, 0)

    def _rebuilt(self, experiment: Experiment, timed: bool = True) -> Rows:
        target, caveat = self._target_for(experiment.build)
        try:
            if self._keeps_its_builds:
                validate(target)
        except InputError as refusal:  # For example, this version lacks one of the passes.
            return [unsupported_row(experiment.program, target, str(refusal).rstrip("."))]
        if reason := target.unavailable:
            text = f"The target cannot run here: {reason}"
            return [unsupported_row(experiment.program, target, text)]
        case = self._case_of(experiment)
        untimed = replace(self.runner, timed=False)
        first, *rest = (self.runner if timed else untimed).rows(case, target)
        if self._keeps_its_builds and target.build and not experiment.is_built:
            first = filtered_unbuilt(first, target.build, partial(untimed.attempt, case, target))
        first = replace(_unless_a_fault(first, caveat), replay=Replay(case, target))
        return [self._with_line(first, experiment, target), *rest]

    def _target_for(self, build: Build) -> tuple[Target, Reason | None]:
        """Return the target, with a caveat if it had to differ from the report's own build."""
        environment, caveat = self.target.environment, None
        if not self._keeps_its_builds:
            return self.target, None
        if build.needs_relay and not environment.has_relay:
            text = f"The report builds with Relay, which TVM {environment.name} lacks, so the"
            caveat = Reason(ReasonKind.NO_ORACLE, f"{text} program was lowered to Relax instead")
            build = PLAIN
        target = target_of(replace(build, sources=self.target.tvm_build.sources), environment)
        options = self.target.overrides.items()
        return with_options(target, {k: v for k, v in options if takes(target, k)}), caveat

    def _case_of(self, experiment: Experiment) -> Case:
        asked, program = self.case, experiment.program
        inputs = asked.given_inputs or [call.inputs for call in experiment.calls] or None
        case = Case.of(program, inputs, self.runner.check_cancel, asked.given_outputs)
        case = case.for_build(self.target.build, self.runner.check_cancel)
        if not (meaning := experiment.meaning) or asked.given_outputs is not None:
            return case
        names = meaning.input_types
        sets = [dict(zip(names, run.inputs.values(), strict=False)) for run in case.runs]
        try:
            original = Case.of(meaning, sets, self.runner.check_cancel)
            original = original.for_build(self.target.build, self.runner.check_cancel)
        except InputError:  # The steps that derived the program have changed its parameters.
            original = None
        if original and original.is_validated:
            pairs = zip(case.runs, original.runs, strict=True)
            runs = tuple(replace(run, expected=other.expected) for run, other in pairs)
            return replace(case, runs=runs, oracle=original.oracle, is_validated=True)
        caveat = Reason(ReasonKind.NO_ORACLE, "Earlier changes to this module were not checked")
        return replace(case, runs=tuple(replace(run, caveat=caveat) for run in case.runs))

    def _with_line(self, row: Row, experiment: Experiment, target: Target) -> Row:
        """Add a remark that says which of the report's builds this is, unless that is obvious."""
        is_obvious = not (target.options or self.account.experiments[1:])
        if is_obvious or not (self._keeps_its_builds and experiment.line):
            return row
        return replace(row, remarks=(f"As built on line {experiment.line}", *row.remarks))

    def _observed(self) -> Iterator[Rows]:
        """Yield rows for the script's calls and failures, and run the builds it never called."""
        account = self.account
        failing = [failure.experiment for failure in account.failures]
        observed: list[_Observed] = []
        for experiment in account.experiments:
            if returned := tuple(call for call in experiment.calls if call.outputs is not None):
                experiment = replace(experiment, calls=returned)
                case, row = self._checked(experiment)
                observed.append((case, experiment, row))
                yield self._completed(_with_own_check(row, experiment), experiment)
            elif experiment not in failing:
                row, *rest = self._rebuilt(experiment)
                yield [_with_own_check(_unless_a_fault(row, experiment.caveat), experiment), *rest]
        for failure in account.failures:
            yield from self._of_failure(failure, observed)
        if account.has_passed_a_check and not account.experiments:
            yield [replace(blank_row(self.case.program, self.target), judge=OWN_CHECKS)]

    def _checked(self, experiment: Experiment) -> tuple[Case, Row]:
        """Compare the outputs that the script's calls returned with the oracle's."""
        target, _ = self._target_for(experiment.build)
        case = self.runner.judged(self._case_of(experiment), target)
        pairs = zip(case.runs, experiment.calls, strict=True)
        outcome = worst([_outcome(run, call, case.program.written_inputs) for run, call in pairs])
        row = with_outcome(case_row(case, target), outcome)
        row = self.runner.filtered(row, case, target, target.tvm_build)
        return case, self._with_line(_unless_a_fault(row, experiment.caveat), experiment, target)

    def _completed(self, seen: Row, experiment: Experiment) -> Rows:
        """Repeat an observed build, to name and localise its fault or, if it passed, to time it."""
        if seen.verdict.is_fault:
            again = self._rebuilt(experiment, timed=False)
            return again if again[0].verdict is seen.verdict else [seen]
        if not (self.runner.timed and seen.verdict is Verdict.OK and seen.judge != OWN_CHECKS):
            return [seen]
        timed = self._rebuilt(replace(experiment, calls=experiment.calls[:1]))[0]
        return [replace(seen, compile_ms=timed.compile_ms, llvm=timed.llvm, to_time=timed.to_time)]

    def _of_failure(self, failure: ScriptFailure, observed: Sequence[_Observed]) -> Iterator[Rows]:
        experiment, target, again = failure.experiment, self.target, []
        if failure.stage == stages.PARSE and self.case.runs and not self.account.experiments:
            experiment = self._default_experiment()
        if failure.source is Culprit.TVM and experiment:
            again = self._rebuilt(experiment, timed=False)
            # Prefer the kit's build: it has a more precise stage, and the evidence for the filters.
            if _is_same_failure(again[0], failure):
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
            for case, built, its_row in observed
            for run, call in zip(case.runs, built.calls, strict=True)
            if case.is_validated and not its_row.verdict.is_fault
        ]
        rows = [its_row for *_, its_row in observed]
        if filtered := filtered_script(row, failure, [*rows, *again[:1]], calls):
            yield [filtered]


def _is_same_failure(row: Row, failure: ScriptFailure) -> bool:
    """Compare loosely: a script's stages are coarser, and its parser adds context to an error."""
    in_parser = row.stage == stages.PARSE
    if in_parser != (failure.stage in (stages.PARSE, stages.IMPORT)):
        return False
    scripts = Signature.of(failure.symptom.verdict, None, None if in_parser else failure.symptom)
    own = row.symptom
    return isinstance(own, Ending) and Signature.of(own.verdict, None, own).matches(scripts)


def _with_own_check(row: Row, experiment: Experiment) -> Row:
    """If no oracle can check the row, accept a comparison that the script made and that passed."""
    is_unchecked = row.reason and row.reason.kind in (ReasonKind.NO_ORACLE, ReasonKind.LIMIT)
    if experiment.is_checked and is_unchecked and not row.symptom:
        return replace(row, verdict=Verdict.OK, reason=None, judge=OWN_CHECKS)
    return row


def _outcome(run: Run, call: ScriptCall, written: frozenset[str]) -> Outcome:
    if run.expected.undefined:
        return run.undefined()
    if changed := [name for name in call.changed if name not in written]:
        return Outcome(Verdict.MISMATCH, ChangedInput(changed[0]), None, stages.RUN, run.index)
    return run.judged(call.outputs or ())


def _unless_a_fault(row: Row, uncertainty: Reason | None) -> Row:
    """Make the row inconclusive for the given reason, unless it is a fault or failed to parse."""
    if not uncertainty or row.verdict.is_fault or row.stage == stages.PARSE:
        return row
    if uncertainty.kind is ReasonKind.NO_ORACLE and row.reason:  # The row's reason says more.
        return row
    if row.reason:
        uncertainty = replace(uncertainty, text=f"{uncertainty}. {row.reason}")
    return replace(row, verdict=Verdict.INCONCLUSIVE, reason=uncertainty, input_set=None)

"""A trial: one build and run of a program."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.errors import InputError
from kit.formats.subject import Subject
from kit.reproduce.versions import OnVersion
from kit.runner.case import Case, Run
from kit.runner.rows import Row
from kit.runner.runner import BuildLog, Runner
from kit.runner.schedules import narrowed
from kit.runner.signature import Signature
from kit.runner.target import Target
from kit.runner.targets import TargetChoice, find_targets
from kit.runner.validation import validate
from kit.semantics.expected import GivenOutputs
from kit.semantics.inputs import GivenInputs, Inputs
from kit.workers.supervisor import Stopped


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    target: Target
    row: Row
    #: The case, with the baseline's results as its expected values if it has no others.
    judged: Case
    #: The outcome on each installed TVM, and the search for the guilty pass as sentences.
    #: `repro_of` fills in both.
    versions: tuple[OnVersion, ...] = ()
    blame: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # The row counts its input sets in the case that the build was judged on.
        for name in ("case", "judged"):
            object.__setattr__(self, name, getattr(self, name).for_build(self.target.build))

    @property
    def program(self) -> Subject:
        return self.case.program

    @property
    def build(self) -> Build:
        return self.target.tvm_build

    @property
    def failing_run(self) -> Run | None:
        return None if self.row.input_set is None else self.judged.runs[self.row.input_set]

    @property
    def inputs(self) -> list[Inputs]:
        """The input sets that fit the program's types. Those of other sizes follow from them."""
        return [run.inputs for run in self.case.runs if not run.is_resized]

    @property
    def signature(self) -> Signature:
        return self.row.signature

    @property
    def known_faults(self) -> set[str]:
        return set(self.row.faults)

    @property
    def assurance(self) -> int:
        """Rate the program's validity: 2 if its oracle ran it, 1 if a baseline did, else 0."""
        return (1 + self.judged.is_validated) * bool(
            self.judged.oracle and self.judged.defined_runs
        )

    def explained(self, runner: Runner) -> Trial:
        """Return the trial with its known faults named. This takes a build per workaround."""
        return replace(self, row=runner.rows(self.case, self.target)[0])

    def narrowed(self, runner: Runner) -> Trial:
        """Return the trial with its schedule as the steps that fail, or without a needless one."""
        if not self.build.schedule or self.program.driver:
            return self
        known = self.explained(runner).row if self.row.needs_schedule is None else self.row
        if (target := narrowed(self.target, known)).build == self.build:
            return replace(self, row=known) if known.verdict.is_fault else self
        row = runner.attempt(self.case, target, target.tvm_build)
        if not row.signature.matches(self.signature, across_builds=True):
            return self
        row = replace(row, faults=known.faults, needs_own_pass=known.needs_own_pass)
        if known.needs_schedule:
            row = replace(row, needs_schedule=True, guilty_pass=known.guilty_pass)
        return replace(self, target=target, row=row)


def run_trial(
    runner: Runner, program: Subject, inputs: list[Inputs], target: Target
) -> Trial | None:
    """Build and run the program once. Return None if the target does not support it."""
    case = Case.of(program, inputs or None, runner.check_cancel)
    try:
        row = runner.attempt(case, target, target.tvm_build)
    except Unsupported:
        return None
    return Trial(case, target, row, runner.judged(case, target))


def first_trial(
    program: Subject,
    target: TargetChoice,
    inputs: GivenInputs | None,
    stop: threading.Event | None = None,
    row: Row | None = None,
    *,
    expected: GivenOutputs | None = None,
    to_reduce: bool = False,
    **options: Any,
) -> tuple[Runner, Trial]:
    """Return the failure to start from. If `row` is given, the program is not run again.

    If it is `to_reduce`, its known faults only guide the search, so rough builds may name them.
    """
    if not isinstance(program, Subject):
        raise InputError("Give one program, from kit.generate, kit.load or kit.parse.")
    runner = replace(Runner.taking(options, stop), log=BuildLog())
    chosen, *others = find_targets(target, **options)
    if others:
        raise InputError(f"Choose one target and one TVM, not {1 + len(others)}.")
    if to_reduce and chosen.build and not chosen.unavailable:
        with runner.pool.at_full_size():
            runner.pool.warm_up(chosen.environment)
    validate(chosen)
    try:
        case = Case.of(program, inputs, runner.check_cancel, expected)
        row = row or replace(runner, names_roughly=to_reduce).rows(case, chosen)[0]
        case, chosen = row.replay or (case, chosen)
        judged = runner.judged(case, chosen) if row.verdict.is_fault else case
    except Stopped:
        raise InputError(f"The run was stopped before {program.name} showed a failure.") from None
    if not row.verdict.is_fault:
        where = f"{chosen.name} {chosen.options_text}".strip() + f", TVM {row.tvm}" * bool(row.tvm)
        why = f": {row.message}" if row.message else "."
        raise InputError(
            f"{program.name} does not fail on {where}. The verdict is {row.verdict}{why}"
        )
    if case.program.driver:
        raise InputError(
            f"This failure appears only when the script in {program.name} itself runs, so use that"
            f" script as the repro. The verdict is {row.verdict}: {row.message}"
        )
    return runner, Trial(case, chosen, row, judged)

"""Splitting a failed build into the known faults that explain it, and whatever they leave."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kit.hunter.causes import cause_of, known_cause
from kit.hunter.records import Occurrence, Provenance
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.schedules import narrowed
from kit.runner.target_spec import TargetSpec
from kit.semantics.verdict import Verdict
from kit.upstream import stages

LONGEST_MESSAGE = 2000


class IsolatedFailure(NamedTuple):
    #: The build that shows it, with workarounds for the other known faults.
    spec: TargetSpec
    row: Row
    known: str | None = None

    def occurrence(self, cause: str, provenance: Provenance = Provenance.NEW) -> Occurrence:
        spec, row, known = self
        message = row.message[:LONGEST_MESSAGE]
        return Occurrence(cause, spec, row.verdict.value, row.stage, message, known, provenance)

    def cause(self, runner: Runner, case: Case, may_reduce: bool) -> str:
        if self.known:
            return known_cause(self.known)
        if self.spec.shortcut and self.row.stage == stages.RUN and not self.row.failing_call:
            # A kernel that checks its arguments may name what here is only a wrong value.
            usual = self.spec.at_default_settings.target
            row = runner.attempt(case, usual, usual.tvm_build)
            if row.verdict is Verdict.ERROR:
                return cause_of(runner, case, usual, row, may_reduce)
        return cause_of(runner, case, self.spec.target, self.row, may_reduce)


def occurrences_on(
    runner: Runner, case: Case, spec: TargetSpec, asked: Row, may_reduce: bool
) -> Iterator[Occurrence]:
    for failure in isolated_failures(runner, case, spec, asked):
        yield failure.occurrence(failure.cause(runner, case, may_reduce))


def isolated_failures(
    runner: Runner, case: Case, spec: TargetSpec, asked: Row
) -> Iterator[IsolatedFailure]:
    """Yield the known faults that explain the failure, and what their workarounds leave."""
    if not asked.verdict.is_fault:
        return
    if spec.build.schedule and asked.needs_schedule is not None:
        yield from _with_a_schedule(runner, case, spec, asked)
        return
    if spec.build.own_names:
        # The runner has searched already, and knows that stopping a pass from firing is no cure.
        yield from (IsolatedFailure(spec, asked, name) for name in asked.faults or [None])
        if hidden := asked.hidden_failure:
            yield IsolatedFailure(also_around(spec, hidden.faults), hidden)
        return
    if names := asked.faults:
        for name in names:
            alone = also_around(spec, (other for other in names if other != name))
            row = runner.attempt(case, spec.target, alone.build)
            shown = (alone, row) if row.verdict.is_fault else (spec, asked)
            yield IsolatedFailure(*shown, name)
        if not asked.hidden_failure:
            return
    search = runner.fault_search(case, spec.target)
    faults, row = search.past_known_faults(asked)
    spec = also_around(spec, (fault.name for fault in faults))
    yield IsolatedFailure(spec, row, search.named_by_message(row))


def _with_a_schedule(
    runner: Runner, case: Case, spec: TargetSpec, asked: Row
) -> Iterator[IsolatedFailure]:
    """Give each failure only the steps that it needs, so that every TVM would take the same."""
    target = narrowed(spec.target, asked)
    narrow = replace(spec, overrides=target.overrides)
    if asked.needs_schedule:
        row = replace(asked, remarks=())
        yield from (IsolatedFailure(narrow, row, name) for name in asked.faults or [None])
    else:
        yield from isolated_failures(runner, case, narrow, runner.rows(case, narrow.target)[0])
    if (hidden := asked.hidden_failure) and hidden.needs_schedule:
        around = also_around(spec, hidden.faults)
        yield from _with_a_schedule(runner, case, around, replace(hidden, faults=()))


def also_around(spec: TargetSpec, faults: Iterable[str]) -> TargetSpec:
    return replace(spec, workarounds=tuple(dict.fromkeys((*spec.workarounds, *faults))))


def has_failed_a_check(row: Row) -> bool:
    return (row.stage or "").startswith((stages.WELL_FORMED, stages.ROUND_TRIP))

"""Comparing one build with the baseline's, to decide whose failures are whose.

Each failure is compared alone, with the workarounds for the program's other faults on both sides.
So a known fault that both share hides nothing else in that program. A fix is the same comparison
with the sides exchanged.
"""

from collections.abc import Iterator
from dataclasses import replace

from kit.errors import InputError
from kit.hunter.baselines import ComparingRunner, HuntBaseline, has_passed
from kit.hunter.causes import known_cause
from kit.hunter.occurrences import (
    IsolatedFailure,
    also_around,
    has_failed_a_check,
    isolated_failures,
)
from kit.hunter.own_blame import exposed_fault, own_cause
from kit.hunter.records import Occurrence, Provenance
from kit.runner.case import Case
from kit.runner.faults.records import find_fault
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target_spec import TargetSpec
from kit.runner.targets import target as variant_of
from kit.semantics.verdict import Verdict

#: A crash or a wrong value may come by chance, so the baseline gets this many more tries to fail.
_SECOND_CHANCES = 2


def compared_occurrences(
    runner: Runner,
    case: Case,
    spec: TargetSpec,
    asked: Row,
    baseline: HuntBaseline,
    may_reduce: bool,
) -> Iterator[Occurrence]:
    """Yield the failures in the build's row `asked` and, in a gate, those of only the baseline."""
    yield from _one_way(runner, case, spec, asked, baseline, may_reduce)
    if not baseline.tvm:
        return
    there = replace(spec, tvm=baseline.tvm, version=baseline.version)
    counterpart = baseline.attempt(runner, case, spec.target)
    # A fix behind a shared failure is not worth more builds, since other programs will show it.
    if counterpart.verdict.is_fault and counterpart.signature != asked.signature:
        here, explained = HuntBaseline(spec.tvm, spec.version), runner.rows(case, there.target)[0]
        for found in _one_way(runner, case, there, explained, here, may_reduce):
            if found.provenance is Provenance.NEW:
                yield replace(found, provenance=Provenance.FIXED)
    if asked.verdict is Verdict.UNSUPPORTED and has_passed(counterpart):
        yield IsolatedFailure(spec, asked).occurrence(asked.message, Provenance.DROPPED)


def _one_way(
    runner: Runner,
    case: Case,
    spec: TargetSpec,
    asked: Row,
    baseline: HuntBaseline,
    may_reduce: bool,
) -> Iterator[Occurrence]:
    for failure in isolated_failures(runner, case, spec, asked):
        if not baseline.tvm and failure.row.needs_own_pass is False:
            yield _counted(failure, Provenance.SHARED)
            continue
        counterpart = _counterpart(runner, case, failure, baseline)
        if baseline.lacks(failure.row, counterpart):
            yield _blamed(runner, case, failure, baseline, may_reduce)
        elif not counterpart.verdict.is_fault:
            yield _counted(failure, Provenance.UNCOMPARED)
        else:
            yield _counted(failure, Provenance.SHARED)
            if further := _past_baseline(runner, case, failure, baseline, counterpart):
                row = runner.rows(case, further.target)[0]
                yield from _one_way(runner, case, further, row, baseline, may_reduce)


def _counterpart(
    runner: Runner, case: Case, failure: IsolatedFailure, baseline: HuntBaseline
) -> Row:
    row = baseline.attempt(runner, case, failure.spec.target)
    for _ in range(_SECOND_CHANCES if failure.row.signature.is_vague else 0):
        if has_passed(row):
            row = baseline.attempt(runner.uncached(), case, failure.spec.target)
    return row


def _past_baseline(
    runner: Runner, case: Case, failure: IsolatedFailure, baseline: HuntBaseline, counterpart: Row
) -> TargetSpec | None:
    """Return a build that avoids the baseline's failure, in case this one has another cause."""
    spec = failure.spec
    if failure.known:
        return None
    if has_failed_a_check(counterpart) and not has_failed_a_check(failure.row):
        return spec.with_options(checks=())
    search = runner.fault_search(case, baseline.counterpart(spec.target))
    faults, row = search.past_known_faults(counterpart)
    further = also_around(spec, (fault.name for fault in faults))
    return further if further != spec and has_passed(row) else None


def _blamed(
    runner: Runner, case: Case, failure: IsolatedFailure, baseline: HuntBaseline, may_reduce: bool
) -> Occurrence:
    if baseline.tvm:
        if failure.known and _has_fault_in_a_pass(runner, failure.known, baseline):
            return _counted(failure, Provenance.EXPOSED)
        comparing = ComparingRunner.like(runner, baseline)
        return failure.occurrence(failure.cause(comparing, case, may_reduce))
    target, row = failure.spec.target, failure.row
    if known := failure.known or exposed_fault(runner, case, target, row):
        return _counted(failure._replace(known=known), Provenance.EXPOSED)
    return failure.occurrence(own_cause(runner, case, target, row))


def _has_fault_in_a_pass(runner: Runner, name: str, baseline: HuntBaseline) -> bool:
    """Whether the known fault is not an operator's, and its own program shows it on the baseline.

    Any change to the IR can then lead a program into it, so that says nothing against the patch.
    """
    fault, tvm = find_fault(name), baseline.environment
    if not fault.workaround or fault.workaround.operator_rewrites:
        return False
    try:
        target = variant_of(fault.target, tvm=tvm, **fault.options)
    except InputError:  # For example, the fault is Relay's.
        return False
    return (
        name in runner.rows(Case.of(fault.program(), None, runner.check_cancel), target)[0].faults
    )


def _counted(failure: IsolatedFailure, provenance: Provenance) -> Occurrence:
    """Return the occurrence of a failure that is only counted, so its cause is worth no build."""
    cause = known_cause(failure.known) if failure.known else str(failure.row.signature)
    return failure.occurrence(cause, provenance)

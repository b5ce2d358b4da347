"""The order of the filters, and how they are applied.

The oracle says what a run should return, and the worker says what it did. Where they differ, the
row is a fault unless one of `FILTERS` finds a reason why TVM may be right. The first filter that
applies decides, so their order matters. docs/verdicts.md lists them for users.
"""

from collections.abc import Callable
from dataclasses import replace

from kit.runner.false_positives import asked_for, invalid_programs, missing_features, own_limits
from kit.runner.false_positives.evidence import (
    Evidence,
    missing,
    not_a_fault,
)
from kit.runner.rows import Row
from kit.semantics.reasons import Reason
from kit.semantics.verdict import Verdict
from kit.workers.supervisor import KitBug

FILTERS: tuple[Callable[[Evidence], Reason | None], ...] = (
    missing_features.importer_lacks_it,
    missing_features.release_lacks_it,
    missing_features.calls_an_unregistered_function,
    missing_features.needs_a_gpu,
    invalid_programs.divides_by_zero,
    invalid_programs.is_invalid,
    invalid_programs.has_bad_syntax,
    invalid_programs.may_be_ill_typed,
    invalid_programs.breaks_a_precondition,
    asked_for.changes_the_parameters,
    asked_for.is_asked_too_much,
    asked_for.changes_the_meaning,
    asked_for.is_near_the_users_values,
    invalid_programs.may_forbid_its_inputs,
    invalid_programs.framework_disagrees_with_itself,
    asked_for.reassociates,
    asked_for.reassociates_special_values,
    asked_for.approximates,
    own_limits.overflows_the_stack,
    own_limits.schedules_too_slowly,
)


def filtered(evidence: Evidence) -> Row:
    """Return the evidence's row, which remains a fault only if no filter applies."""
    row = evidence.row
    for filter_ in FILTERS if row.verdict.is_fault else ():
        if reason := filter_(evidence):
            return not_a_fault(row, reason)
    return row


def filtered_own_module(
    row: Row, missing_name: Callable[[], str | None], parses_on_own_tvm: Callable[[], bool]
) -> Row:
    """Filter a parse error in a module that the kit emitted, when no known fault explains it.

    TVM infers types as it parses, so the error may be TVM's bug. But it is taken to be the kit's
    bug unless the kit's own TVM accepts the module.
    """
    if name := missing_name():
        reason = missing(f"TVM {row.tvm} has no {name}")
        return replace(row, verdict=Verdict.UNSUPPORTED, stage=None, symptom=None, reason=reason)
    if not parses_on_own_tvm():
        raise KitBug(f"TVM rejects the module emitted for {row.program}:\n{row.message}")
    return row

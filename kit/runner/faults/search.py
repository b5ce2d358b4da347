"""Naming the known faults behind a failure, by building again with their workarounds.

A fault is a *suspect* if its trigger is present and it could cause a failure of this kind. It is
*named* only if the program passes with the workarounds, fails without this one, and then shows the
fault's own symptom. Any other failure is new.

A *dead end* is a failure whose message alone identifies a known fault, and which no workaround
removes. A build that gets past its first failure to a dead end counts as passing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.formats.relay.program import Program
from kit.runner.case import Case
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.records import KnownFault, with_workarounds
from kit.runner.rows import Row
from kit.semantics.mismatches import WrongValue
from kit.upstream import stages
from kit.workers.symptoms import Died

Faults: TypeAlias = tuple[KnownFault, ...]


@dataclass(frozen=True)
class FaultSearch:
    catalogue: Faults
    case: Case
    #: The build that was asked for.
    build: Build
    #: Builds and runs a case on the TVM that was asked for.
    attempt: Callable[[Case, Build], Row]
    #: The result of each build so far, keyed by the faults that it worked around.
    _tried: dict[Faults, FaultEvidence] = field(default_factory=dict, init=False)

    def explained(self, asked: Row) -> list[Row]:
        """Return the row with its known faults named, followed by a row that works around them."""
        if not asked.verdict.is_fault:
            return [asked]
        rows = self._named(asked)
        if self.case.program.is_external and not rows[1:]:
            return self._through_translation(rows[0])
        return rows

    def past_known_faults(self, asked: Row) -> tuple[Faults, Row]:
        """Return the faults that were worked around, and the resulting row.

        That row passes only if every one of the faults is confirmed. Otherwise it is a dead end,
        or the failure that no known fault explains.
        """
        faults, row, _ = self._search(asked)
        return faults, row

    def named_by_message(self, row: Row) -> str | None:
        """Return the fault that the message alone identifies, without trying a workaround."""
        evidence = FaultEvidence(row, self.case, self.build)
        conclusive = (fault for fault in self.catalogue if fault.signature.conclusive)
        return next((fault.name for fault in conclusive if fault.may_explain(evidence)), None)

    def _search(self, asked: Row) -> tuple[Faults, Row, bool]:
        """Return what `past_known_faults` does, and whether all those faults are confirmed."""
        self._tried.clear()
        self._tried[()] = FaultEvidence(asked, self.case, self.build)
        faults = self._suspected()
        last = self._around(faults).row
        dead_end = self.named_by_message(last) if _may_follow(last, asked) else None

        def passes(faults: Faults) -> bool:
            row = self._around(faults).row
            return not row.verdict.is_fault or bool(
                dead_end and self.named_by_message(row) == dead_end
            )

        if not passes(faults) or passes(()):
            return faults, last, False
        faults = self._needed(faults, passes)
        for fault in faults:
            if not self._has_shown(fault):
                others = _without(faults, fault)
                if passes(others):
                    return (), asked, False
                if not fault.explains(self._around(others), self.catalogue):
                    return others, self._around(others).row, False
        return faults, self._around(faults).row, True

    def _around(self, faults: Faults) -> FaultEvidence:
        if faults not in self._tried:
            row = self.attempt(self.case, with_workarounds(self.build, faults))
            self._tried[faults] = FaultEvidence(row, self.case, self.build)
        return self._tried[faults]

    def _suspected(self) -> Faults:
        """Add suspects until the program passes or none is left: one fault can hide another."""
        faults: Faults = ()
        while (evidence := self._around(faults)).row.verdict.is_fault:
            suspects = [
                fault
                for fault in self.catalogue
                if fault not in faults
                and fault.may_explain(evidence)
                and fault.workaround
                and fault.workaround.changes(self.case.program)
                and fault.workaround.applied_to(self.build) != self.build
            ]
            if not suspects:
                break
            faults = (*faults, *suspects)
        return faults

    def _needed(self, faults: Faults, passes: Callable[[Faults], bool]) -> Faults:
        """Drop needless suspects. If two share a workaround, keep the one whose symptom shows."""
        for fault in sorted(faults, key=self._has_shown):
            fewer = _without(faults, fault)
            # Any change can hide a memory bug by chance, so keep a suspect for the first failure.
            keeps_a_suspect = any(other.may_explain(self._around(())) for other in fewer)
            if keeps_a_suspect and passes(fewer):
                faults = fewer
        return faults

    def _has_shown(self, fault: KnownFault) -> bool:
        exposed = (evidence for around, evidence in self._tried.items() if fault not in around)
        return any(fault.explains(evidence, self.catalogue) for evidence in exposed)

    def _named(self, asked: Row) -> list[Row]:
        faults, row, is_confirmed = self._search(asked)
        if is_confirmed and (dead_end := self.named_by_message(row)):
            names = dict.fromkeys([*(fault.name for fault in faults), dead_end])
            return [replace(asked, faults=tuple(names))]
        if row.verdict.is_fault:
            certain = self.named_by_message(asked)
            is_new = not (row.signature.matches(asked.signature) or self.named_by_message(row))
            hidden = worked_around(row, faults) if is_new else None
            return [replace(asked, faults=(certain,) if certain else (), hidden_failure=hidden)]
        passed = worked_around(row, faults)
        return [replace(asked, faults=passed.faults), passed]

    def _through_translation(self, asked: Row) -> list[Row]:
        """Search on an external module's translation, since most workarounds rewrite the IR."""
        case, translation = self.case, self.case.reading
        evidence = FaultEvidence(asked, case, self.build)
        others = (case.program.reading_at(run.inputs) for run in case.runs)
        if not (isinstance(translation, Program) and all(one is translation for one in others)):
            return [asked]
        suspects = {fault.name for fault in self.catalogue if fault.may_explain(evidence)}
        if not suspects:
            return [asked]
        lowered = replace(self, case=replace(case, program=translation))
        try:
            again = self.attempt(lowered.case, self.build)
        except Unsupported:
            return [asked]
        if not _is_same_failure(asked, again):
            return [asked]
        first, *passed = lowered._named(again)
        # Two errors of one class can still have different causes.
        if suspects.isdisjoint(first.faults):
            return [asked]
        remark = "The workaround was tested on a translation of this module with the same failure"
        passed = [replace(row, remarks=(remark, *row.remarks)) for row in passed]
        return [replace(asked, faults=first.faults), *passed]


def worked_around(row: Row, faults: Faults) -> Row:
    names = tuple(fault.name for fault in faults)
    steps = [fault.workaround.description for fault in faults if fault.workaround]
    remarks = (f"Built {' and '.join(steps)}", *row.remarks)
    return replace(row, faults=names, stepped_around=True, remarks=remarks)


def _may_follow(later: Row, earlier: Row) -> bool:
    """Whether a build that failed as `later` may have got past the failure `earlier`.

    Only a failure to build counts: one run that fails says nothing of another's wrong result.
    """
    places = {stages.PARSE: 0, stages.CODEGEN: 2, stages.JIT: 3, stages.RUN: 4}
    first, second = (places.get(row.stage or stages.RUN, 1) for row in (earlier, later))
    return first <= second and first < places[stages.RUN]


def _without(faults: Sequence[KnownFault], fault: KnownFault) -> Faults:
    return tuple(other for other in faults if other is not fault)


def _is_same_failure(one: Row, other: Row) -> bool:
    """Whether a module and its translation fail in the same way, down to the wrong values."""
    if not one.signature.matches(other.signature) or one.input_set != other.input_set:
        return False
    match one.symptom, other.symptom:
        case Died() as first_death, Died() as second_death:
            return first_death.function == second_death.function
        case WrongValue(output=output), WrongValue() as second_value:
            return output == second_value.output and np.array_equal(
                (one.outputs or ())[output], (other.outputs or ())[output], equal_nan=True
            )
    return True

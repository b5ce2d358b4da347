"""Naming the known faults behind a failure, by building again with their workarounds.

A fault is a *suspect* if its trigger is present and it could cause a failure of this kind. It is
*named* only if the program passes with the workarounds, fails without this one, and then shows the
fault's own symptom. Any other failure is new.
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
from kit.runner.signature import Signature
from kit.semantics.mismatches import WrongValue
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
    #: By the faults that were worked around.
    _tried: dict[Faults, FaultEvidence] = field(default_factory=dict, init=False)

    def explained(self, asked: Row) -> list[Row]:
        """The row with its known faults named, and then the row that works around them."""
        if not asked.verdict.is_fault:
            return [asked]
        rows = self._named(asked)
        return (
            self._through_reading(rows[0])
            if self.case.program.is_external and not rows[1:]
            else rows
        )

    def past_known_faults(self, asked: Row) -> tuple[Faults, Row]:
        """The faults that were worked around, and the row that is left.

        That row passes only if every one of the faults has earned its name. Otherwise it is the
        failure that no known fault explains.
        """
        self._tried.clear()
        self._tried[()] = FaultEvidence(asked, self.case, self.build)
        faults = self._suspected()
        if self._around(faults).row.verdict.is_fault:
            return faults, self._around(faults).row
        faults = self._needed(faults)
        for fault in faults:
            if not self._has_shown(fault):
                others = _without(faults, fault)
                found = self._around(others)
                if not found.row.verdict.is_fault:
                    return (), asked
                if not fault.explains(found, self.catalogue):
                    return others, found.row
        return faults, self._around(faults).row

    def named_by_message(self, row: Row) -> str | None:
        """The fault that a failure's own message gives away, with no workaround to confirm it."""
        found = FaultEvidence(row, self.case, self.build)
        conclusive = (fault for fault in self.catalogue if fault.signature.conclusive)
        return next((fault.name for fault in conclusive if fault.may_explain(found)), None)

    def _around(self, faults: Faults) -> FaultEvidence:
        if faults not in self._tried:
            row = self.attempt(self.case, with_workarounds(self.build, faults))
            self._tried[faults] = FaultEvidence(row, self.case, self.build)
        return self._tried[faults]

    def _suspected(self) -> Faults:
        """One fault can hide another, so suspects are added until it passes or none is left."""
        faults: Faults = ()
        while (found := self._around(faults)).row.verdict.is_fault:
            suspects = [
                fault
                for fault in self.catalogue
                if fault not in faults
                and fault.may_explain(found)
                and fault.workaround
                and fault.workaround.changes(self.case.program)
            ]
            if not suspects:
                break
            faults = (*faults, *suspects)
        return faults

    def _needed(self, faults: Faults) -> Faults:
        """Of two faults that share a workaround, the one that has shown its symptom is kept."""
        for fault in sorted(faults, key=self._has_shown):
            fewer = _without(faults, fault)
            # Any change can hide a memory fault by luck, so a suspect of the first failure stays.
            keeps_a_suspect = any(other.may_explain(self._around(())) for other in fewer)
            if keeps_a_suspect and not self._around(fewer).row.verdict.is_fault:
                faults = fewer
        return faults

    def _has_shown(self, fault: KnownFault) -> bool:
        exposed = (found for around, found in self._tried.items() if fault not in around)
        return any(fault.explains(found, self.catalogue) for found in exposed)

    def _named(self, asked: Row) -> list[Row]:
        faults, row = self.past_known_faults(asked)
        if row.verdict.is_fault:
            certain = self.named_by_message(asked)
            return [replace(asked, faults=(certain,) if certain else ())]
        names = tuple(fault.name for fault in faults)
        steps = [fault.workaround.description for fault in faults if fault.workaround]
        remarks = (f"Built {' and '.join(steps)}", *row.remarks)
        return [
            replace(asked, faults=names),
            replace(row, faults=names, stepped_around=True, remarks=remarks),
        ]

    def _through_reading(self, asked: Row) -> list[Row]:
        """Most workarounds respell a program, so a given module's reading stands in for it."""
        case, reading = self.case, self.case.reading
        found = FaultEvidence(asked, case, self.build)
        if not (
            isinstance(reading, Program)
            and all(case.program.reading_at(run.inputs) is reading for run in case.runs)
            and (suspects := {fault.name for fault in self.catalogue if fault.may_explain(found)})
        ):
            return [asked]
        lowered = replace(self, case=replace(case, program=reading))
        try:
            again = self.attempt(lowered.case, self.build)
        except Unsupported:
            return [asked]
        if not _fail_alike(asked, again):
            return [asked]
        first, *passed = lowered._named(again)
        # Two errors of one class can still have different causes.
        if suspects.isdisjoint(first.faults):
            return [asked]
        lead = "The step-around was applied to a translation of this module, which fails alike"
        passed = [replace(row, remarks=(lead, *row.remarks)) for row in passed]
        return [replace(asked, faults=first.faults), *passed]


def _without(faults: Sequence[KnownFault], fault: KnownFault) -> Faults:
    return tuple(other for other in faults if other is not fault)


def _fail_alike(one: Row, other: Row) -> bool:
    """Whether a module and its translation have one failure, down to the wrong values."""
    first, second = (Signature.of(row.verdict, row.stage, row.symptom) for row in (one, other))
    if not first.matches(second) or one.input_set != other.input_set:
        return False
    match one.symptom, other.symptom:
        case Died() as first_death, Died() as second_death:
            return first_death.function == second_death.function
        case WrongValue(output=output), WrongValue() as second_value:
            return output == second_value.output and np.array_equal(
                (one.outputs or ())[output], (other.outputs or ())[output], equal_nan=True
            )
    return True

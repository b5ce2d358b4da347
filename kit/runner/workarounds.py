"""Naming the known faults behind a failure, by building again with their step-arounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.program import Program
from kit.runner.case import Case
from kit.runner.faults import Fault, stepped_around
from kit.runner.rows import Row
from kit.runner.verdict import Verdict


@dataclass(frozen=True)
class FaultSearch:
    catalogue: tuple[Fault, ...]
    case: Case
    #: The build that was asked for.
    build: Build
    #: Builds and runs a case on the TVM that was asked for.
    attempt: Callable[[Case, Build], Row]

    def explained(self, asked: Row) -> list[Row]:
        """The row with its known faults named, and then the row that steps around them."""
        rows = self._stepping_around(asked)
        return (
            self._through_reading(rows[0]) if self.case.program.as_given and not rows[1:] else rows
        )

    def past_known_faults(self, asked: Row) -> tuple[list[Fault], Row]:
        """The faults that were stepped around, and the last row, which may still be a failure."""
        return self._rounds(asked)[-1]

    def beyond_doubt(self, row: Row) -> str | None:
        """The fault that a failure's signature gives away, with no step-around to confirm it."""
        program = self.case.program
        for fault in (each for each in self.catalogue if each.signature.conclusive):
            suspected = fault.signature.fits if program.as_given else fault.may_explain
            if suspected(row, program, self.build):
                return fault.name
        return None

    def _rounds(self, asked: Row) -> list[tuple[list[Fault], Row]]:
        """One fault can hide another, so suspects are added until it passes or none is left."""
        faults: list[Fault] = []
        row = asked
        rounds = [(faults, row)]
        while row.verdict.is_fault:
            others = (each for each in self.catalogue if each.step_around and each not in faults)
            suspects = [fault for fault in others if self._suspects(fault, row)]
            if not suspects:
                break
            faults = faults + suspects
            row = self.attempt(self.case, stepped_around(self.build, faults))
            rounds.append((faults, row))
        return rounds

    def _stepping_around(self, asked: Row) -> list[Row]:
        """With the faults whose step-arounds make it pass, less the needless ones."""
        *failures, (faults, row) = self._rounds(asked)
        if row.verdict.is_fault:
            certain = self.beyond_doubt(asked)
            return [replace(asked, faults=(certain,) if certain else ())]
        for fault in list(faults):
            fewer = [each for each in faults if each is not fault]
            if any(fewer == too_few for too_few, _ in failures):
                continue
            # Any change can hide a fault of memory by luck, so the first failure keeps a suspect.
            if any(self._suspects(each, asked) for each in fewer):
                without = self.attempt(self.case, stepped_around(self.build, fewer))
                if not without.verdict.is_fault:
                    faults, row = fewer, without
        return _explained(asked, row, faults) if faults else [asked]

    def _through_reading(self, asked: Row) -> list[Row]:
        """Most step-arounds respell a program, so a given module's reading stands in for it."""
        case, reading = self.case, self.case.reading
        if not (
            isinstance(reading, Program)
            and all(case.program.reading_at(run.inputs) is reading for run in case.runs)
            and any(fault.may_explain(asked, reading, self.build) for fault in self.catalogue)
        ):
            return [asked]
        lowered = replace(self, case=replace(case, program=reading))
        try:
            again = self.attempt(lowered.case, self.build)
        except Unsupported:
            return [asked]
        same_value = again.verdict is not Verdict.MISMATCH or again.message == asked.message
        if (again.verdict, again.stage) != (asked.verdict, asked.stage) or not same_value:
            return [asked]
        first, *passed = lowered._stepping_around(again)
        lead = "The step-around was applied to a translation of this module, which fails alike"
        passed = [replace(row, remarks=(lead, *row.remarks)) for row in passed]
        return [replace(asked, faults=first.faults or asked.faults), *passed]

    def _suspects(self, fault: Fault, row: Row) -> bool:
        return fault.may_explain(row, self.case.program, self.build)


def _explained(asked: Row, passed: Row, faults: list[Fault]) -> list[Row]:
    names = tuple(fault.name for fault in faults)
    steps = [fault.step_around.description for fault in faults if fault.step_around]
    remarks = (f"Built {' and '.join(steps)}", *passed.remarks)
    return [
        replace(asked, faults=names),
        replace(passed, faults=names, stepped_around=True, remarks=remarks),
    ]

"""One failure, with all that the catalogue's entries may ask about it."""

from dataclasses import dataclass
from functools import cached_property

from kit.backends.build import Build
from kit.runner.case import Case, Run
from kit.runner.faults.reference_run import Execution
from kit.runner.rows import Row
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True, eq=False)
class FaultEvidence:
    row: Row
    case: Case
    #: The build that was asked for, with no workaround.
    build: Build

    @property
    def run(self) -> Run:
        """The run that failed, or the first if the build did."""
        return self.case.runs[self.row.input_set or 0]

    @cached_property
    def reading(self) -> TypedProgram | None:
        return self.case.program.reading_at(self.run.inputs) if self.case.runs else None

    @property
    def program(self) -> TypedProgram:
        """The reading, for code that runs only where there is one."""
        assert self.reading
        return self.reading

    @cached_property
    def execution(self) -> Execution:
        return Execution(self.program, self.run.inputs)

"""What a filter is given, and the kinds of reason that it may return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kit.backends.build import Build
from kit.formats.subject import Subject
from kit.ops.tensor import Array
from kit.runner.case import Case, Run
from kit.runner.rows import Row
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Raised

Outputs = Sequence[Array]
missing = partial(Reason, ReasonKind.MISSING)
invalid = partial(Reason, ReasonKind.INVALID)
undefined = partial(Reason, ReasonKind.UNDEFINED)
by_design = partial(Reason, ReasonKind.BY_DESIGN)
rounding = partial(Reason, ReasonKind.ROUNDING)


@dataclass(frozen=True)
class Evidence:
    """A failure, with the queries that a filter may make about it. Each query borrows a worker."""

    row: Row
    case: Case
    build: Build
    #: Builds and runs the same case in another way, on the same TVM.
    rebuild: Callable[[Build], Row]
    #: Returns the first function or keyword that the module uses and this TVM lacks, if any.
    missing_name: Callable[[], str | None]

    @property
    def program(self) -> Subject:
        return self.case.program

    @property
    def run(self) -> Run | None:
        """The run that failed, or None if the build failed."""
        return None if self.row.input_set is None else self.case.runs[self.row.input_set]

    @property
    def error(self) -> str:
        """TVM's exception with its text, or "" if it raised none."""
        return str(self.row.symptom) if isinstance(self.row.symptom, Raised) else ""

    @property
    def refused(self) -> bool:
        """Whether TVM's parser or importer refused a program that the kit did not write."""
        return self.row.is_parse_error and self.program.is_external


def not_a_fault(row: Row, reason: Reason) -> Row:
    verdict = Verdict.UNSUPPORTED if reason.kind is ReasonKind.MISSING else Verdict.INCONCLUSIVE
    stage = None if row.verdict is Verdict.MISMATCH else row.stage
    return replace(row, verdict=verdict, stage=stage, reason=reason)

"""Finding the call at which a model first goes wrong, and naming its known fault.

An importer's fault has no workaround. It is named only if the first call that goes wrong meets its
trigger and shows its symptom, so other faults may lie behind it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from kit.formats.imported import ImportedFormat, ImportedModel
from kit.formats.model_calls import ModelCalls
from kit.formats.registry import format_of
from kit.formats.subject import Subject
from kit.runner.case import Case
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.records import KnownFault
from kit.runner.rows import FailingCall, Row
from kit.runner.target import Target
from kit.semantics.mismatches import WrongType, WrongValue
from kit.upstream import stages

#: The search builds parts of the model, which for a larger one would take far longer than its run.
_MOST_NODES = 100


@dataclass(frozen=True)
class ModelSearch:
    catalogue: tuple[KnownFault, ...]
    target: Target
    #: Makes a case of a program that has its inputs.
    case_of: Callable[[Subject], Case]
    #: Both build a case on the target. The second also names the known faults of Relax.
    attempt: Callable[[Case], Row]
    rows: Callable[[Case], list[Row]]

    def explained(self, case: Case, asked: Row) -> Row:
        """Return the row with its failing call, and with any known fault named."""
        model, known = case.program, format_of(case.program)
        is_small = model.node_count <= _MOST_NODES
        if asked.verdict.is_at_a_limit or not (case.runs and (is_small or asked.is_parse_error)):
            return asked
        assert isinstance(known, ImportedFormat)
        inputs = case.runs[asked.input_set or 0].inputs
        if not ((calls := known.calls(model, inputs)) and calls.operators):
            return asked
        if not is_small:  # Only the importer's message can tell which call it was.
            suspects = self._in_the_importer(calls, range(len(calls.operators)), case, asked)
            return replace(asked, faults=suspects if len(suspects) == 1 else ())
        at, case, row = self._first_failure(calls, case, asked)
        # Calls that give no tensor cannot be built by themselves, so the next one fails for them.
        places = [at] if calls.first(at) else range(at + 1)
        faults = self._in_the_importer(calls, places, case, row)[:1] or self._in_relax(case, row)
        return replace(
            asked, faults=faults, failing_call=FailingCall(calls.operators[at], case, row)
        )

    def _first_failure(self, calls: ModelCalls, whole: Case, asked: Row) -> tuple[int, Case, Row]:
        """Bisect for the fewest first calls that fail, and return the position of the last."""

        @cache
        def failure(at: int) -> tuple[Case, Row] | None:
            case = (model := calls.first(at + 1)) and self.case_of(model)
            return (case, row) if case and _may_cause(row := self.attempt(case), asked) else None

        last = len(calls.operators) - 1
        at = bisect_left(range(last), True, key=lambda at: failure(at) is not None)
        return at, *((at < last and failure(at)) or (whole, asked))

    def _in_the_importer(
        self, calls: ModelCalls, places: Iterable[int], case: Case, row: Row
    ) -> tuple[str, ...]:
        evidence = FaultEvidence(row, case, self.target.tvm_build)
        named = (
            fault.name
            for at in places
            for fault in self.catalogue
            if fault.explains_call(calls, at, evidence)
        )
        return tuple(dict.fromkeys(named))

    def _in_relax(self, case: Case, row: Row) -> tuple[str, ...]:
        """Name the faults of the imported module, if that fails in the same way by itself."""
        assert isinstance(case.program, ImportedModel)
        if row.stage == stages.PARSE or self.target.tvm_build.needs_relay or not self.catalogue:
            return ()
        inputs = case.runs[row.input_set or 0].inputs
        if not (module := case.program.as_relax(inputs, self.target.environment)):
            return ()
        again = self.rows(self.case_of(module))[0]
        return again.faults if row.signature.matches(again.signature) else ()


def _may_cause(part: Row, whole: Row) -> bool:
    """Whether the failure of a model's first calls can be why the whole model fails."""
    if whole.stage == stages.PARSE:  # Only the importer has run, and it sees only types.
        is_early = part.stage == stages.PARSE or part.mismatch == WrongType.kind
        return part.verdict.is_fault and is_early
    return part.verdict.is_fault and (whole.stage == stages.RUN or part.mismatch != WrongValue.kind)

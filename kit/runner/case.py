"""A subject with its inputs, and what its judge says that it should give."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from kit.errors import InputError
from kit.formats.subject import Subject
from kit.ir.types import FLOATS, TensorType
from kit.ops.conventions import as_documented_by, narrowed_operators
from kit.ops.tensor import Array
from kit.semantics.budget import stoppable
from kit.semantics.comparison import as_reported, compare_outputs
from kit.semantics.expected import JUDGE, GivenOutputs, expected_outputs
from kit.semantics.inputs import GivenInputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.typed import TypedProgram
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.releases import release_for
from kit.workers.supervisor import CancelCheck, Failure
from kit.workers.symptoms import Symptom

UNJUDGED = Evaluation()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of one run, or the worst of several."""

    verdict: Verdict
    symptom: Symptom | None = None
    reason: Reason | None = None
    stage: str | None = None
    input_set: int | None = None
    max_error: float | None = None
    outputs: tuple[Array, ...] | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """One input set."""

    index: int
    #: In the order of the entry's parameters.
    inputs: dict[str, Array]
    #: `UNJUDGED` until a control has given it, if the subject could not.
    expected: Evaluation
    #: Whether someone reported a wrong value here, as `compare_outputs` takes it.
    reported: bool = False
    #: Why it would prove little to agree with `expected`.
    caveat: Reason | None = None
    #: Whether it is a seeded set after the first. Such a set counts only if it shows a fault.
    is_extra: bool = False
    #: What the oracle gave, if the user's own outputs have taken its place.
    overruled: Evaluation | None = None

    @property
    def demanded(self) -> Evaluation:
        """`expected`, with only the doubts that excuse a difference in this run."""
        return as_reported(self.expected) if self.reported and not self.is_extra else self.expected

    def judged(self, outputs: Sequence[Array]) -> Outcome:
        if self.expected is UNJUDGED:
            return Outcome(Verdict.INCONCLUSIVE, reason=self.caveat, outputs=tuple(outputs))
        found = compare_outputs(self.expected, outputs, self.reported and not self.is_extra)
        if self.is_extra and found.verdict != "mismatch":
            return Outcome(Verdict.OK, outputs=tuple(outputs))
        seen = Outcome(Verdict.OK, max_error=found.max_error, outputs=tuple(outputs))
        if found.verdict == "ok":
            caveat = self.caveat
            return replace(seen, verdict=Verdict.INCONCLUSIVE, reason=caveat) if caveat else seen
        return replace(
            seen,
            verdict=Verdict(found.verdict),
            symptom=found.mismatch,
            reason=found.reason,
            stage=stages.RUN if found.verdict == "mismatch" else None,
            input_set=self.index,
        )

    def undefined(self) -> Outcome:
        because = self.expected.because
        state = "is undefined" if because is ReasonKind.UNDEFINED else "cannot be judged"
        reason = Reason(because, f"The run {state}: {self.expected.undefined}")
        return Outcome(Verdict.INCONCLUSIVE, reason=reason, input_set=self.index)


@dataclass(frozen=True, eq=False)
class Case:
    program: Subject
    runs: tuple[Run, ...]
    #: What gave the runs' expected values. None until a control has, if the subject could not.
    oracle: str | None = "reference"
    #: Whether the kit made up the inputs.
    seeded: bool = False
    #: Why no control could be had, once that has been tried.
    baseline_failure: Failure | None = None
    #: What each control has given, for all the targets that the case is run on.
    baselines: dict[Hashable, list[Evaluation] | Failure] = field(default_factory=dict)
    #: What the user gave, which overrules what a report's own code has.
    given_inputs: GivenInputs | None = None
    given_outputs: GivenOutputs | None = None
    #: Whether something other than TVM has found the program valid.
    is_validated: bool = False

    @classmethod
    def of(
        cls,
        program: Subject,
        inputs: GivenInputs | None,
        check_cancel: CancelCheck,
        outputs: GivenOutputs | None = None,
    ) -> Case:
        seeded = inputs is None and not program.input_sets
        if outputs is not None and seeded and program.input_types:
            raise InputError(
                f"Expected outputs need inputs, and {program.name} has none of its own."
            )
        with stoppable(check_cancel):
            input_sets = program.inputs(inputs)
        expected = [program.expected(each, check_cancel) for each in input_sets]
        oracles = expected
        if outputs is not None:
            expected = [*expected_outputs(outputs, oracles)]
        is_judged = bool(expected) and None not in expected
        runs = (
            Run(
                index,
                {name: each[name] for name in program.input_types},
                _kept(expected[index], is_judged),
                program.is_external,
                is_extra=seeded and index > 0,
                overruled=None if outputs is None else oracles[index],
            )
            for index, each in enumerate(input_sets)
        )
        oracle = (program.oracle if outputs is None else JUDGE) if is_judged else None
        return cls(
            program,
            tuple(runs),
            oracle,
            seeded,
            given_inputs=inputs,
            given_outputs=outputs,
            is_validated=is_judged,
        )

    def on_release(self, release: str, check_cancel: CancelCheck) -> Case:
        """With the closer answers that this release documents, where releases differ."""
        narrowed = narrowed_operators(release_for(release))
        if self.oracle != "reference" or not narrowed & self.program.constructs:
            return self
        with as_documented_by(release_for(release)):
            expected = [self.program.expected(run.inputs, check_cancel) for run in self.runs]
        pairs = zip(self.runs, expected, strict=True)
        runs = (replace(run, expected=closer or run.expected) for run, closer in pairs)
        return replace(self, runs=tuple(runs))

    @property
    def reading(self) -> TypedProgram | None:
        """On the first input set."""
        return self.program.reading_at(self.runs[0].inputs) if self.runs else None

    @property
    def unread(self) -> str:
        reasons = (self.program.why_no_reading(run.inputs) for run in self.runs)
        return next(filter(None, reasons), self.program.why_unrunnable or "")

    @property
    def has_floats(self) -> bool:
        """True also where the kit cannot read the program, and so cannot tell."""
        if not (reading := self.reading):
            return True
        types = reading.types.values()
        return any(isinstance(each, TensorType) and each.dtype in FLOATS for each in types)

    @property
    def defined_runs(self) -> list[Run]:
        return [run for run in self.runs if not run.expected.undefined]

    @property
    def undefined_runs(self) -> list[Run]:
        return [run for run in self.runs if run.expected.undefined]


def _kept(expected: Evaluation | None, all_judged: bool) -> Evaluation:
    """A row has one judge, but a run that is undefined is so whichever that is."""
    return expected if expected and (all_judged or expected.undefined) else UNJUDGED


def worst(outcomes: Sequence[Outcome]) -> Outcome:
    """Of runs that gave an answer, in the order of their input sets."""
    chosen = max(outcomes, key=lambda outcome: outcome.verdict.severity)
    if chosen.verdict.is_fault:
        return chosen
    errors = [each.max_error for each in outcomes if each.max_error is not None]
    return replace(chosen, max_error=max(errors, default=None), outputs=outcomes[0].outputs)

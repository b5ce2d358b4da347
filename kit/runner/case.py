"""A program with its inputs, and what the reference says that it should give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kit.ir.types import FLOATS, TensorType
from kit.ops.tensor import Array
from kit.runner.rows import Verdict
from kit.runner.supervisor import Checkpoint
from kit.semantics.inputs import GivenInputs, input_sets_for
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.judge import judge
from kit.semantics.typed import TypedProgram

_MILDEST_FIRST = (Verdict.OK, Verdict.INCONCLUSIVE, Verdict.MISMATCH)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What came of one run, or the worst of several."""

    verdict: Verdict
    message: str = ""
    stage: str | None = None
    max_error: float | None = None
    outputs: tuple[Array, ...] | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """One input set."""

    index: int
    #: In the order of `main`'s parameters.
    inputs: dict[str, Array]
    expected: Evaluation
    #: What starts a message about this run: nothing, if it is the only one.
    prefix: str

    def judged(self, outputs: Sequence[Array]) -> Outcome:
        judgement = judge(self.expected, outputs)
        verdict = Verdict(judgement.verdict)
        message = "" if verdict is Verdict.OK else self.prefix + judgement.message
        stage = "run" if verdict.is_fault else None
        return Outcome(verdict, message, stage, judgement.max_error, tuple(outputs))

    def undefined(self, sequel: str = "") -> Outcome:
        message = f"{self.prefix}The run is undefined: {self.expected.undefined}{sequel}"
        return Outcome(Verdict.INCONCLUSIVE, message)


@dataclass(frozen=True, eq=False)
class Case:
    program: TypedProgram
    runs: tuple[Run, ...]

    @classmethod
    def of(cls, program: TypedProgram, inputs: GivenInputs | None, checkpoint: Checkpoint) -> Case:
        input_sets = input_sets_for(program, inputs)
        runs = (
            Run(
                index,
                {name: each[name] for name in program.input_types},
                evaluate(program, each, observe=lambda *_: checkpoint()),
                f"Input set {index + 1} of {len(input_sets)}: " if len(input_sets) > 1 else "",
            )
            for index, each in enumerate(input_sets)
        )
        return cls(program, tuple(runs))

    @property
    def has_floats(self) -> bool:
        types = self.program.types.values()
        return any(isinstance(each, TensorType) and each.dtype in FLOATS for each in types)

    @property
    def defined_runs(self) -> list[Run]:
        return [run for run in self.runs if not run.expected.undefined]

    @property
    def undefined_runs(self) -> list[Run]:
        return [run for run in self.runs if run.expected.undefined]


def worst(outcomes: Sequence[Outcome]) -> Outcome:
    """Of runs that gave an answer, in the order of their input sets."""
    chosen = max(outcomes, key=lambda each: _MILDEST_FIRST.index(each.verdict))
    if chosen.verdict.is_fault:
        return chosen
    errors = [each.max_error for each in outcomes if each.max_error is not None]
    return replace(chosen, max_error=max(errors, default=None), outputs=outcomes[0].outputs)

"""Judging a module that the reference cannot read, by another build of it.

The control is built with as little optimisation as TVM allows. It still shares the lowering of
operators and the code generator with the build that it judges, so where the version is not the
kit's own, that one is asked too.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.ops.tensor import Array
from kit.runner.case import Case, Run
from kit.runner.environment import Environment
from kit.runner.rows import Verdict
from kit.runner.supervisor import Failure, Job
from kit.runner.trial import outputs_in
from kit.semantics.approximate import approximate, coarsest, nudged
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation

#: Starts a script on a TVM.
Start: TypeAlias = Callable[[Environment, str], AbstractContextManager[Job]]

_TIR_OPTIMISATIONS = (
    "CommonSubexprElim",
    "CommonSubexprElimTIR",
    "InsertHoistIfThenElse",
    "LoopPartition",
    "NarrowDataType",
    "RenormalizeSplitPattern",
    "UnrollLoop",
)
_PLAIN = Build(
    {"kind": "llvm", "opt-level": 0},
    disabled_passes=(
        "RewriteDataflowReshape",
        "StaticPlanBlockMemory",
        *(f"{home}.{name}" for home in ("tir", "tirx", "s_tir") for name in _TIR_OPTIMISATIONS),
    ),
    config={"tirx.disable_vectorize": True, "tirx.disable_storage_rewrite": True},
)
#: They say what `batch_norm` means, so a control without them would be another program.
_SETTLE_THE_MEANING = ("DecomposeOpsForInference", "DecomposeOpsForTraining")

# Each tensor gets fresh memory, which glibc fills with a byte of our choice.
_WITH_FILLED_MEMORY = """

def load(executable):
    return tvm.relax.VirtualMachine(executable, tvm.cpu(), memory_cfg="naive")


def fill_new_memory(byte):
    import ctypes

    M_PERTURB = -6
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(M_PERTURB, byte ^ 0xFF)
"""
_FILLINGS = (0x3C, 0x45)
_UNWRITTEN = "the control's result changes with what memory held before, or from run to run"


@dataclass(frozen=True)
class Control:
    environment: Environment
    passes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        passes = f" after {', '.join(self.passes)}" if self.passes else ""
        return f"control: TVM {self.environment.name} unoptimised{passes}"


def controlled(case: Case, build: Build, environment: Environment, start: Start) -> Case:
    """The case, with what the first control that works gives as its expected values."""
    needed = tuple(name for name in build.passes if name in _SETTLE_THE_MEANING)
    independent = [Control(each, needed) for each in dict.fromkeys([environment, Environment()])]
    answers = [(each, _answers(case, each, start)) for each in independent]
    working = [(each, found) for each, found in answers if not isinstance(found, Failure)]
    if working:
        (control, found), (other, second) = working[0], working[-1]
        runs = (
            replace(run, expected=expected, caveat=_dissent(run, expected, other, opinion))
            for run, expected, opinion in zip(case.runs, found, second, strict=True)
        )
        return replace(case, runs=tuple(runs), judge=control.name)
    failure = answers[0][1]
    assert isinstance(failure, Failure)
    control = Control(environment, build.passes)
    if build.passes != needed and not isinstance(last := _answers(case, control, start), Failure):
        caveat = (
            "It agrees with the control, but that has the same passes: none builds without them"
        )
        pairs = zip(case.runs, last, strict=True)
        runs = (replace(run, expected=expected, caveat=caveat) for run, expected in pairs)
        return replace(case, runs=tuple(runs), judge=control.name)
    return replace(case, control_failure=failure)


def _dissent(run: Run, expected: Evaluation, other: Control, opinion: Evaluation) -> str | None:
    if opinion is expected or expected.undefined or opinion.undefined:
        return None
    outcome = replace(run, expected=opinion, prefix="").judged([x.data for x in expected.outputs])
    if outcome.verdict is not Verdict.MISMATCH:
        return None
    theirs = f"TVM {other.environment.name}"
    return f"It agrees with its control but not with {theirs}, so one is wrong: {outcome.message}"


def _answers(case: Case, control: Control, start: Start) -> list[Evaluation] | Failure:
    if control not in case.controls:
        try:
            case.controls[control] = _evaluated(case, control, start)
        except Failure as failure:
            case.controls[control] = failure
        except Unsupported as gap:
            case.controls[control] = Failure(Verdict.UNSUPPORTED, "parse", str(gap))
    return case.controls[control]


def _evaluated(case: Case, control: Control, start: Start) -> list[Evaluation]:
    subject, count = case.program, len(case.runs)
    written = re.findall(r"b?float\d+", subject.astext())
    dtype = coarsest([*written, *(each.dtype for each in subject.input_types.values())])
    nearby = [nudged(run.inputs, dtype) for run in case.runs]
    input_sets: list[Inputs] = [run.inputs for run in case.runs]
    input_sets += [inputs for each in nearby for inputs in each]
    build = replace(_PLAIN, passes=control.passes)
    script = subject.script(build, input_sets, control.environment.release) + _WITH_FILLED_MEMORY
    with start(control.environment, script) as job:
        job.ask("build")
        repeats = []
        for byte in _FILLINGS:
            job.ask("call", name="fill_new_memory", arguments=[byte])
            repeats.append([outputs_in(job.ask("run", index=index)) for index in range(count)])
        neighbours = iter(_as_far_as_it_goes(job, range(count, len(input_sets))))
    evaluations = []
    for outputs, again, sets in zip(*repeats, nearby, strict=True):
        around = [each for _ in sets if (each := next(neighbours, None)) is not None]
        steady = _identical(outputs, again)
        evaluations.append(
            approximate(outputs, around, dtype) if steady else Evaluation(undefined=_UNWRITTEN)
        )
    return evaluations


def _as_far_as_it_goes(job: Job, indices: range) -> list[list[Array]]:
    """A nudge may take an input out of the module's domain."""
    found = []
    try:
        for index in indices:
            found.append(outputs_in(job.ask("run", index=index)))
    except Failure:
        pass
    return found


def _identical(one: Sequence[Array], other: Sequence[Array]) -> bool:
    return len(one) == len(other) and all(
        np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in zip(one, other, strict=True)
    )

"""Judging a module that the reference cannot read, by another build of it.

The control is built with as little optimisation as TVM allows. It still shares the lowering of
operators and the code generator with the build that it judges, so where the version is not the
kit's own, that one is asked too, and overrules an older release.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

import numpy as np

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.ops.bounds import NOT_FINITE, doubting
from kit.ops.tensor import Array
from kit.runner.case import Case
from kit.runner.environment import Environment
from kit.runner.supervisor import Failure, Job, KitBug
from kit.runner.symptoms import Raised
from kit.runner.trial import outputs_in
from kit.runner.verdict import Verdict
from kit.semantics.approximate import approximate, coarsest, nudged
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.reasons import Because, Reason

#: Starts a script on a TVM.
Start: TypeAlias = Callable[[Environment, str], AbstractContextManager[Job]]

_TIR_OPTIMISATIONS = (
    "CommonSubexprElim",
    "CommonSubexprElimTIR",
    "InsertHoistIfThenElse",
    "LoopPartition",
    "NarrowDataType",
    "RenormalizeSplitPattern",
    "Simplify",
    "StmtSimplify",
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
_WITHOUT_A_POOL = """

def load(executable):
    return tvm.relax.VirtualMachine(executable, tvm.cpu(), memory_cfg="naive")
"""
_WITH_FILLED_MEMORY = """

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
    executor: str = "relax"

    @property
    def build(self) -> Build:
        if self.executor == "relax":
            return replace(_PLAIN, passes=self.passes)
        # Relay's VM builds nothing at opt level 0.
        opt_level = int(self.executor == "vm")
        return Build(_PLAIN.target, self.passes, executor=self.executor, opt_level=opt_level)

    @property
    def name(self) -> str:
        executor = "" if self.executor == "relax" else f", relay-{self.executor}"
        passes = f" after {', '.join(self.passes)}" if self.passes else ""
        return f"control: TVM {self.environment.name} unoptimised{executor}{passes}"


def controlled(case: Case, build: Build, environment: Environment, start: Start) -> Case:
    """The case, with what the best control gives as its expected values.

    A run that the reference has found undefined stays so, and no control tries it.
    """
    judged = _controlled(replace(case, runs=tuple(case.defined_runs)), build, environment, start)
    runs = sorted([*judged.runs, *case.undefined_runs], key=lambda run: run.index)
    return replace(judged, runs=tuple(runs))


def _controlled(case: Case, build: Build, environment: Environment, start: Start) -> Case:
    settling = _SETTLE_THE_MEANING if "nn.batch_norm" in case.program.constructs else ()
    needed = tuple(name for name in build.passes if name in settling)
    own, other = Control(environment, needed), Control(Environment(), needed)
    if build.needs_relay:
        is_plain = build.executor == "interpreter" and not build.passes
        other = Control(environment, executor="vm")
        own = other if is_plain else Control(environment, executor="interpreter")
    first, second = (_answers(case, each, start) for each in (own, other))
    if not isinstance(first, Failure):
        dissent = None if isinstance(second, Failure) else _dissent(case, first, second)
        if not dissent:
            return _judged_by(case, own, first)
        if build.needs_relay or not _is_outdated(case, environment):
            caveat = f"It agrees with its own control, but not with the {other.name} ({dissent})"
            return _judged_by(case, own, first, caveat)
    if not isinstance(second, Failure):
        return _judged_by(case, other, second)
    assert isinstance(first, Failure)
    alike = replace(own, passes=build.passes)
    if isinstance(last := _answers(case, alike, start), Failure):
        lack = f"the control fails in {first.stage} ({first.message})"
        reason = Reason(
            Because.NO_ORACLE, f"It ran, but nothing can judge it: {case.unread}, and {lack}"
        )
        runs = tuple(replace(run, caveat=reason) for run in case.runs)
        return replace(case, runs=runs, control_failure=first)
    caveat = "It agrees with the control, but that has the same passes: none builds without them"
    return _judged_by(case, alike, last, caveat)


def _judged_by(
    case: Case, control: Control, answers: list[Evaluation], caveat: str | None = None
) -> Case:
    """A control can show that a build is wrong, but never that it is right."""
    for run in case.runs:
        if failure := case.program.reader_failure(run.inputs):
            raise KitBug(f"TVM runs {case.program.name}, but {failure}") from failure
    caveat = caveat or (
        "It agrees with an unoptimised build, so the passes changed nothing in the result, but both"
        f" may be wrong. The reference cannot judge it: {case.unread}"
    )
    reason = Reason(Because.NO_ORACLE, caveat)
    pairs = zip(case.runs, answers, strict=True)
    runs = tuple(replace(run, expected=expected, caveat=reason) for run, expected in pairs)
    return replace(case, runs=runs, judge=control.name)


def _dissent(case: Case, answers: list[Evaluation], opinions: list[Evaluation]) -> str | None:
    for run, answer, opinion in zip(case.runs, answers, opinions, strict=True):
        outcome = replace(run, expected=opinion).judged([each.data for each in answer.outputs])
        if outcome.verdict is Verdict.MISMATCH and not answer.undefined:
            return str(outcome.symptom)
    return None


def _is_outdated(case: Case, environment: Environment) -> bool:
    """Whether it is an older release, and the kit's own cannot differ from it by design."""
    is_release = environment.name == environment.release
    return is_release and not case.program.traits.depends_on_release


def _answers(case: Case, control: Control, start: Start) -> list[Evaluation] | Failure:
    if control not in case.controls:
        try:
            case.controls[control] = _evaluated(case, control, start)
        except Failure as failure:
            case.controls[control] = failure
        except Unsupported as gap:
            case.controls[control] = Failure("parse", Raised("Unsupported", str(gap)))
    return case.controls[control]


def _evaluated(case: Case, control: Control, start: Start) -> list[Evaluation]:
    subject, count = case.program, len(case.runs)
    input_dtypes = (type_.dtype for type_ in subject.input_types.values())
    dtype = coarsest([*subject.traits.float_dtypes, *input_dtypes])
    nearby = [nudged(run.inputs, dtype) for run in case.runs]
    input_sets: list[Inputs] = [run.inputs for run in case.runs]
    input_sets += [inputs for each in nearby for inputs in each]
    script = subject.script(control.build, input_sets, control.environment.release)
    script += _WITH_FILLED_MEMORY + ("" if control.build.needs_relay else _WITHOUT_A_POOL)
    with start(control.environment, script) as job:
        job.ask("build")
        repeats = []
        for byte in _FILLINGS:
            job.ask("call", name="fill_new_memory", arguments=[byte])
            repeats.append([outputs_in(job.ask("run", index=index)) for index in range(count)])
        neighbours = iter(_as_far_as_it_goes(job, range(count, len(input_sets))))
    evaluations = []
    for run, outputs, again, sets in zip(case.runs, *repeats, nearby, strict=True):
        expected = approximate(outputs, list(islice(neighbours, len(sets))), dtype)
        if not all(np.isfinite(each).all() for each in run.inputs.values()):
            expected = Evaluation(tuple(doubting(x, NOT_FINITE) for x in expected.outputs))
        steady = _identical(outputs, again)
        evaluations.append(expected if steady else Evaluation(undefined=_UNWRITTEN))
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

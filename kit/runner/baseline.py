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
from kit.ops.bounds import NOT_FINITE, with_uncertainty
from kit.ops.tensor import Array
from kit.runner.case import Case
from kit.runner.execution import outputs_in
from kit.semantics.approximate import approximate, coarsest, nudged
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import (
    PASSES,
    TIR_NAMESPACES,
    passes_where,
)
from kit.workers.environment import Environment
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure, Job, KitBug
from kit.workers.symptoms import Raised

#: Starts a script on a TVM.
Start: TypeAlias = Callable[[Environment, str], AbstractContextManager[Job]]

_TIR_OPTIMISATIONS = passes_where("tir", lambda facts: not facts.off_switch)
_PLAIN = Build(
    {"kind": "llvm", "opt-level": 0},
    disabled_passes=(
        *passes_where("relax", lambda facts: facts.shares_buffers),
        *(f"{namespace}.{name}" for namespace in TIR_NAMESPACES for name in _TIR_OPTIMISATIONS),
    ),
    config={facts.off_switch: True for facts in PASSES["tir"].values() if facts.off_switch},
)
_FILLINGS = (0x3C, 0x45)
_UNWRITTEN = "the control's result changes with what memory held before, or from run to run"


@dataclass(frozen=True)
class Baseline:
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


def with_baseline(case: Case, build: Build, environment: Environment, start: Start) -> Case:
    """The case, with what the best control gives as its expected values.

    A run that the reference has found undefined stays so, and no control tries it.
    """
    judged = _with_baseline(replace(case, runs=tuple(case.defined_runs)), build, environment, start)
    runs = sorted([*judged.runs, *case.undefined_runs], key=lambda run: run.index)
    return replace(judged, runs=tuple(runs))


def _with_baseline(case: Case, build: Build, environment: Environment, start: Start) -> Case:
    # Such a pass says what `batch_norm` means, so a build without it would be another program.
    has_modes = "nn.batch_norm" in case.program.constructs
    needed = tuple(build.passes_that(lambda facts: facts.selects_mode and has_modes))
    own, other = Baseline(environment, needed), Baseline(Environment(), needed)
    if build.needs_relay:
        is_plain = build.executor == "interpreter" and not build.passes
        other = Baseline(environment, executor="vm")
        own = other if is_plain else Baseline(environment, executor="interpreter")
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
            ReasonKind.NO_ORACLE, f"It ran, but nothing can judge it: {case.unread}, and {lack}"
        )
        runs = tuple(replace(run, caveat=reason) for run in case.runs)
        return replace(case, runs=runs, baseline_failure=first)
    caveat = "It agrees with the control, but that has the same passes: none builds without them"
    return _judged_by(case, alike, last, caveat)


def _judged_by(
    case: Case, baseline: Baseline, answers: list[Evaluation], caveat: str | None = None
) -> Case:
    """A control can show that a build is wrong, but never that it is right."""
    for run in case.runs:
        if failure := case.program.translator_failure(run.inputs):
            raise KitBug(f"TVM runs {case.program.name}, but {failure}") from failure
    caveat = caveat or (
        "It agrees with an unoptimised build, so the passes changed nothing in the result, but both"
        f" may be wrong. The reference cannot judge it: {case.unread}"
    )
    reason = Reason(ReasonKind.NO_ORACLE, caveat)
    pairs = zip(case.runs, answers, strict=True)
    runs = tuple(replace(run, expected=expected, caveat=reason) for run, expected in pairs)
    return replace(case, runs=runs, oracle=baseline.name)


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


def _answers(case: Case, baseline: Baseline, start: Start) -> list[Evaluation] | Failure:
    if baseline not in case.baselines:
        try:
            case.baselines[baseline] = _evaluated(case, baseline, start)
        except Failure as failure:
            case.baselines[baseline] = failure
        except Unsupported as gap:
            case.baselines[baseline] = Failure(stages.PARSE, Raised("Unsupported", str(gap)))
    return case.baselines[baseline]


def _evaluated(case: Case, baseline: Baseline, start: Start) -> list[Evaluation]:
    subject, count = case.program, len(case.runs)
    input_dtypes = (type_.dtype for type_ in subject.input_types.values())
    dtype = coarsest([*subject.traits.float_dtypes, *input_dtypes])
    nearby = [nudged(run.inputs, dtype) for run in case.runs]
    input_sets: list[Inputs] = [run.inputs for run in case.runs]
    input_sets += [inputs for each in nearby for inputs in each]
    script = subject.script(baseline.build, input_sets, baseline.environment.release)
    with start(baseline.environment, with_probe("kit.workers.probes.memory", script)) as job:
        if not baseline.build.needs_relay:
            job.ask("call", name="disable_memory_pool")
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
            expected = Evaluation(tuple(with_uncertainty(x, NOT_FINITE) for x in expected.outputs))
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

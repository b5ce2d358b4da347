"""Building one program in a worker and running it on all its input sets."""

import base64
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kit.backends.build import Build
from kit.ops.tensor import Array
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.rows import Row
from kit.runner.timings import Timing
from kit.semantics.mismatches import ChangedInput
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure, Job
from kit.workers.worker import Message, digest

#: An undefined run may never end, so it gets only this long to show what TVM does with it.
_UNDEFINED_SECONDS = 2


def try_build(
    case: Case, build: Build, job: Job, row: Row, timed: bool, parses_quickly: bool = False
) -> tuple[Row, float | None]:
    """Return `row` with the results filled in, and how long a trial of the timer took, if one ran.

    The trial makes a failure on repeated calls part of the verdict, like any other failure.
    """
    if _is_unsafe(case) and (build.pipeline or build.passes_that(lambda facts: facts.runs_kernels)):
        return with_outcome(row, _withheld(case.undefined_runs[0], "built")), None
    try:
        built = job.ask("build", quickly=parses_quickly)
    except Failure as failure:
        return with_outcome(
            row, Outcome(failure.verdict, failure.symptom, stage=failure.stage)
        ), None
    row = replace(row, compile_ms=built["seconds"] * 1000)
    if built["obstacle"]:
        reason = Reason(ReasonKind.MISSING, built["obstacle"])
        return replace(row, verdict=Verdict.COMPILED, reason=reason), None
    if not case.runs:
        reason = Reason(ReasonKind.LIMIT, f"Built, but not run: {case.program.why_unrunnable}")
        return replace(row, verdict=Verdict.INCONCLUSIVE, reason=reason), None
    outcomes: dict[int, Outcome] = {}
    seconds = []
    trial_seconds = None
    # Undefined runs come last, since they may kill the job or corrupt its memory.
    try:
        for run in case.defined_runs:
            answer = job.ask("run", index=run.index)
            outcomes[run.index] = _checked(run, answer, case.program.written_inputs)
            if build.compiles_as_it_runs:
                first, answer = answer, job.ask("run", index=run.index)
                late_ms = max(first["seconds"] - answer["seconds"], 0) * 1000
                row = replace(row, compile_ms=(row.compile_ms or 0) + late_ms)
            seconds.append(answer["seconds"])
        if timed and seconds and case.program.is_repeatable(case.defined_runs[0].inputs):
            run = case.defined_runs[0]
            trial_seconds = start_timing(job, build, run.index, seconds[0]).wall
    except Failure as failure:
        outcome = Outcome(failure.verdict, failure.symptom, None, failure.stage, run.index)
        return with_outcome(row, outcome), None
    outcomes |= _try_undefined(case, job)
    return with_outcome(row, worst([outcomes[index] for index in sorted(outcomes)])), trial_seconds


def start_timing(job: Job, build: Build, input_set: int, seconds: float) -> Timing:
    """Make the job ready for `measure`, and return a first timing, which is only a trial."""
    probe = with_probe("kit.workers.probes.stopwatch")
    job.ask("watch", index=input_set, probe=probe, on_cpu=build.runs_on_cpu)
    return measure(job, seconds)


def measure(job: Job, seconds: float) -> Timing:
    """Time the run once. It is expected to take no more than about `seconds`."""
    # A run that is within the time limit must not time out just because the timer warms up.
    answer = job.ask("measure", within=job.limits.seconds + 4 * seconds)
    return Timing(answer["seconds"], answer["wall"], answer["waited"])


def with_outcome(row: Row, outcome: Outcome) -> Row:
    return replace(row, **vars(outcome))


def outputs_in(answer: Message) -> list[Array]:
    outputs = []
    for array in answer["outputs"]:
        elements = np.frombuffer(base64.b64decode(array["data"]), array["dtype"])
        outputs.append(elements.reshape(array["shape"]).copy())
    return outputs


def _checked(run: Run, answer: Message, written: Collection[str]) -> Outcome:
    outcome = run.judged(outputs_in(answer))
    for (name, before), after in zip(run.inputs.items(), answer["inputs"], strict=True):
        if name not in written and digest(before) != after:
            changed = Outcome(Verdict.MISMATCH, ChangedInput(name), None, stages.RUN, run.index)
            return replace(changed, max_error=outcome.max_error, outputs=outcome.outputs)
    return outcome


def _try_undefined(case: Case, job: Job) -> dict[int, Outcome]:
    """Try the first undefined run, only to report what TVM does. It never counts as a fault."""
    if not case.undefined_runs:
        return {}
    run = case.undefined_runs[0]
    if _is_unsafe(case):
        return {run.index: _withheld(run, "run")}
    try:
        answer = job.ask("run", within=min(_UNDEFINED_SECONDS, job.limits.seconds), index=run.index)
    except Failure as failure:
        return {run.index: replace(run.undefined(), symptom=failure.symptom)}
    return {run.index: replace(run.undefined(), outputs=tuple(outputs_in(answer)))}


def _is_unsafe(case: Case) -> bool:
    """Whether some run would let an untrusted kernel do something undefined in native code."""
    return bool(case.undefined_runs) and case.program.traits.has_untrusted_kernels


def _withheld(run: Run, step: str) -> Outcome:
    outcome = run.undefined()
    assert outcome.reason
    text = f"{outcome.reason}. The module was not {step}, because it is not trusted"
    return replace(outcome, reason=replace(outcome.reason, text=text))

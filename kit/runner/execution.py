"""One build of one program, run on all its input sets: from a script to a row."""

import base64
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kit.backends.build import Build
from kit.ops.tensor import Array
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.rows import Row
from kit.semantics.mismatches import ChangedInput
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.supervisor import Failure, Job
from kit.workers.worker import Message, digest

#: Keeps all other workers at rest.
ExclusiveUse: TypeAlias = Callable[[], AbstractContextManager[None]]

#: A run that may never end is given only this long to show what TVM makes of it.
_UNDEFINED_SECONDS = 2
_TIMING_SECONDS = 2
#: In seconds. A repeat calls a quick program until at least 2 ms have passed.
_LONGEST_QUICK_REPEAT = 0.01
_FEWEST_REPEATS, _MOST_REPEATS = 3, 15


def try_build(
    case: Case,
    build: Build,
    job: Job,
    row: Row,
    exclusive: ExclusiveUse | None,
    repeats: int | None,
) -> Row:
    """`row`, completed. The run is timed only if `exclusive` is given."""
    if _is_unsafe(case) and (build.pipeline or build.passes_that(lambda x: x.runs_kernels)):
        return with_outcome(row, _withheld(case.undefined_runs[0], "built"))
    try:
        built = job.ask("build")
    except Failure as failure:
        return with_outcome(row, failed(failure))
    row = replace(row, compile_ms=built["seconds"] * 1000)
    if built["obstacle"]:
        return replace(
            row, verdict=Verdict.COMPILED, reason=Reason(ReasonKind.MISSING, built["obstacle"])
        )
    if not case.runs:
        reason = Reason(ReasonKind.LIMIT, f"Built, but not run: {case.program.why_unrunnable}")
        return replace(row, verdict=Verdict.INCONCLUSIVE, reason=reason)
    outcomes: dict[int, Outcome] = {}
    seconds = []
    # Undefined runs come last, since they may end the job or spoil its memory.
    try:
        for run in case.defined_runs:
            answer = job.ask("run", index=run.index)
            outcomes[run.index] = _judged(run, answer, case.program.written_inputs)
            if build.compiles_as_it_runs:
                first, answer = answer, job.ask("run", index=run.index)
                late_ms = max(first["seconds"] - answer["seconds"], 0) * 1000
                row = replace(row, compile_ms=(row.compile_ms or 0) + late_ms)
            seconds.append(answer["seconds"])
        if exclusive and seconds and case.program.is_repeatable(case.defined_runs[0].inputs):
            run = case.defined_runs[0]
            row = _timed(row, job, run, seconds[0], exclusive, repeats)
    except Failure as failure:
        return with_outcome(row, failed(failure, run.index))
    outcomes |= _try_undefined(case, job)
    return with_outcome(row, worst([outcomes[index] for index in sorted(outcomes)]))


def with_outcome(row: Row, outcome: Outcome) -> Row:
    return replace(row, **vars(outcome))


def failed(failure: Failure, input_set: int | None = None) -> Outcome:
    return Outcome(failure.verdict, failure.symptom, stage=failure.stage, input_set=input_set)


def outputs_in(answer: Message) -> list[Array]:
    return list(map(_decode, answer["outputs"]))


def _judged(run: Run, answer: Message, written: Collection[str]) -> Outcome:
    outcome = run.judged(outputs_in(answer))
    for (name, before), after in zip(run.inputs.items(), answer["inputs"], strict=True):
        if name not in written and digest(before) != after:
            changed = Outcome(Verdict.MISMATCH, ChangedInput(name), None, stages.RUN, run.index)
            return replace(changed, max_error=outcome.max_error, outputs=outcome.outputs)
    return outcome


def _timed(
    row: Row, job: Job, run: Run, seconds: float, exclusive: ExclusiveUse, repeats: int | None
) -> Row:
    repeats = repeats or int(np.clip(_TIMING_SECONDS / seconds, _FEWEST_REPEATS, _MOST_REPEATS))
    # A run that keeps the time limit must not break it by being repeated.
    allowance = job.limits.seconds + 2 * max(seconds, _LONGEST_QUICK_REPEAT) * (repeats + 1)
    with exclusive():
        answer = job.ask("measure", within=allowance, index=run.index, repeats=repeats)
    low, median, high = map(float, np.percentile(answer["seconds"], [25, 50, 75]) * 1000)
    return replace(row, run_ms=median, run_spread_ms=(high - low) / 2, repeats=repeats)


def _try_undefined(case: Case, job: Job) -> dict[int, Outcome]:
    """Only the first is run, to tell what TVM does. Nothing that it does is a fault."""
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
    """Whether some run would let a stranger's kernel do something undefined in native code."""
    return bool(case.undefined_runs) and case.program.traits.has_untrusted_kernels


def _withheld(run: Run, step: str) -> Outcome:
    outcome = run.undefined()
    assert outcome.reason
    text = f"{outcome.reason}. It was not {step}, because the module is not trusted"
    return replace(outcome, reason=replace(outcome.reason, text=text))


def _decode(array: Message) -> Array:
    return (
        np.frombuffer(base64.b64decode(array["data"]), array["dtype"])
        .reshape(array["shape"])
        .copy()
    )

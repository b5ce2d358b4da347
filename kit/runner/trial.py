"""One build of one program, run on all its input sets: from a script to a row."""

import base64
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kit.backends.script import STACK_MB
from kit.ir import nodes as n
from kit.ops.tensor import Array
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Failure, Job
from kit.runner.worker import Message

#: Keeps all other workers at rest.
Solitude: TypeAlias = Callable[[], AbstractContextManager[None]]

#: A run that may never end is given only this long to show what TVM makes of it.
_UNDEFINED_SECONDS = 2
_TIMING_SECONDS = 2
_FEWEST_REPEATS, _MOST_REPEATS = 3, 15
#: One Relay call takes about 4 kB of the VM's stack for each Relax call that it becomes.
_SAFE_CALL_DEPTH = STACK_MB * 1024 // 32
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod", "trunc_divide", "trunc_mod")
_DIVISION_BY_ZERO = re.compile("SIGFPE|divide by zero", re.IGNORECASE)


def try_build(case: Case, job: Job, row: Row, alone: Solitude | None) -> Row:
    """`row`, completed. The run is timed only if `alone` is given."""
    try:
        built = job.ask("build")
    except Failure as failure:
        return with_outcome(row, _build_failure(case, failure))
    row = replace(row, compile_ms=built["seconds"] * 1000)
    if built["obstacle"]:
        return replace(row, verdict=Verdict.COMPILED, message=built["obstacle"])
    outcomes: dict[int, Outcome] = {}
    seconds = []
    # Undefined runs come last, since they may end the job or spoil its memory.
    try:
        for run in case.defined_runs:
            answer = job.ask("run", index=run.index)
            outcomes[run.index] = _judged(run, answer)
            seconds.append(answer["seconds"])
        if alone and seconds:
            run = case.defined_runs[0]
            row = _timed(row, job, run, seconds[0], alone)
    except Failure as failure:
        return with_outcome(row, _run_failure(run, failure))
    outcomes |= _try_undefined(case, job)
    return with_outcome(row, worst([outcomes[index] for index in sorted(outcomes)]))


def with_outcome(row: Row, outcome: Outcome) -> Row:
    return replace(row, **vars(outcome))


def _judged(run: Run, answer: Message) -> Outcome:
    outcome = run.judged(list(map(_decode, answer["outputs"])))
    after = dict(zip(run.inputs, map(_decode, answer["inputs"]), strict=True))
    for name, before in run.inputs.items():
        if before.tobytes() != after[name].tobytes():
            message = f"{run.prefix}The run changed its input %{name}"
            return replace(outcome, verdict=Verdict.MISMATCH, stage="run", message=message)
    return outcome


def _timed(row: Row, job: Job, run: Run, seconds: float, alone: Solitude) -> Row:
    repeats = int(np.clip(_TIMING_SECONDS / seconds, _FEWEST_REPEATS, _MOST_REPEATS))
    # A run that keeps the time limit must not break it by being repeated.
    allowance = job.limits.seconds + 2 * seconds * (repeats + 1)
    with alone():
        answer = job.ask("measure", within=allowance, index=run.index, repeats=repeats)
    low, median, high = map(float, np.percentile(answer["seconds"], [25, 50, 75]) * 1000)
    return replace(row, run_ms=median, run_spread_ms=(high - low) / 2, repeats=repeats)


def _try_undefined(case: Case, job: Job) -> dict[int, Outcome]:
    """Only the first is run, to tell what TVM does. Nothing that it does is a fault."""
    if not case.undefined_runs:
        return {}
    run = case.undefined_runs[0]
    try:
        answer = job.ask("run", within=min(_UNDEFINED_SECONDS, job.limits.seconds), index=run.index)
    except Failure as failure:
        return {run.index: run.undefined(f". On TVM: {failure.message}")}
    return {run.index: replace(run.undefined(), outputs=tuple(map(_decode, answer["outputs"])))}


def _build_failure(case: Case, failure: Failure) -> Outcome:
    if _DIVISION_BY_ZERO.search(failure.message):
        if undefined := case.undefined_runs:
            sequel = f". TVM met it while compiling: {failure.message}"
            return replace(undefined[0].undefined(sequel), stage=failure.stage)
        if _has_zero_divisor(case):
            # TVM does so on purpose, even in floats and in code that does not run.
            message = f"TVM refuses to divide by a constant zero: {failure.message}"
            return Outcome(Verdict.INCONCLUSIVE, message, failure.stage)
    return Outcome(failure.verdict, failure.message, failure.stage)


def _has_zero_divisor(case: Case) -> bool:
    return any(
        isinstance(node, n.OpCall)
        and node.op in _DIVISIONS
        and isinstance(divisor := node.args[1], n.Constant)
        and not divisor.array.all()
        for node in case.program.module.walk()
    )


def _run_failure(run: Run, failure: Failure) -> Outcome:
    depth = run.expected.call_depth
    if "SIGSEGV" in failure.message and depth > _SAFE_CALL_DEPTH:
        message = f"{run.prefix}Calls nest {depth:,} deep, which may have overflowed the VM's stack"
        return Outcome(Verdict.INCONCLUSIVE, message, failure.stage)
    return Outcome(failure.verdict, run.prefix + failure.message, failure.stage)


def _decode(array: Message) -> Array:
    return (
        np.frombuffer(base64.b64decode(array["data"]), array["dtype"])
        .reshape(array["shape"])
        .copy()
    )

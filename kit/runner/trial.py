"""One build of one program, run on all its input sets: from a script to a row."""

import base64
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kit.backends.build import Build
from kit.backends.script import STACK_MB
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import FLOATS
from kit.ops.tensor import Array, Tensor
from kit.runner.case import Case, Outcome, Run, worst
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Failure, Job
from kit.runner.worker import Message, digest

#: Keeps all other workers at rest.
Solitude: TypeAlias = Callable[[], AbstractContextManager[None]]

#: A run that may never end is given only this long to show what TVM makes of it.
_UNDEFINED_SECONDS = 2
_TIMING_SECONDS = 2
#: In seconds. A repeat calls a quick program until at least 2 ms have passed.
_LONGEST_QUICK_REPEAT = 0.01
_FEWEST_REPEATS, _MOST_REPEATS = 3, 15
#: One Relay call takes about 4 kB of the VM's stack for each Relax call that it becomes.
_SAFE_CALL_DEPTH = STACK_MB * 1024 // 32
#: Relay's interpreter goes deeper with each binding that it passes, not only with each call.
_INTERPRETER_KB_PER_NODE = 1
#: Relative, or absolute below 1. It leaves room for terms that are far larger, and cancel.
_REGROUPING_MARGIN = {"float16": 0.1, "float32": 1e-3, "float64": 1e-9}
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod", "trunc_divide", "trunc_mod")
_DIVISION_BY_ZERO = re.compile("SIGFPE|divide by zero", re.IGNORECASE)


def try_build(
    case: Case, build: Build, job: Job, row: Row, alone: Solitude | None, repeats: int | None
) -> Row:
    """`row`, completed. The run is timed only if `alone` is given."""
    try:
        built = job.ask("build")
    except Failure as failure:
        return with_outcome(row, _build_failure(case, failure))
    row = replace(row, compile_ms=built["seconds"] * 1000)
    if built["obstacle"]:
        return replace(row, verdict=Verdict.COMPILED, message=built["obstacle"])
    if not case.runs:
        message = f"Built, but not run: {case.program.unrunnable}"
        return replace(row, verdict=Verdict.INCONCLUSIVE, message=message)
    outcomes: dict[int, Outcome] = {}
    seconds = []
    # Undefined runs come last, since they may end the job or spoil its memory.
    try:
        for run in case.defined_runs:
            answer = job.ask("run", index=run.index)
            outcomes[run.index] = _judged(run, answer, case.program.written_inputs, build)
            if build.compiles_as_it_runs:
                first, answer = answer, job.ask("run", index=run.index)
                late_ms = max(first["seconds"] - answer["seconds"], 0) * 1000
                row = replace(row, compile_ms=(row.compile_ms or 0) + late_ms)
            seconds.append(answer["seconds"])
        if alone and seconds:
            run = case.defined_runs[0]
            row = _timed(row, job, run, seconds[0], alone, repeats)
    except Failure as failure:
        return with_outcome(row, _run_failure(case, build, run, failure))
    outcomes |= _try_undefined(case, job)
    return with_outcome(row, worst([outcomes[index] for index in sorted(outcomes)]))


def with_outcome(row: Row, outcome: Outcome) -> Row:
    return replace(row, **vars(outcome))


def outputs_in(answer: Message) -> list[Array]:
    return list(map(_decode, answer["outputs"]))


def _judged(run: Run, answer: Message, written: Collection[str], build: Build) -> Outcome:
    outcome = run.judged(outputs_in(answer))
    for (name, before), after in zip(run.inputs.items(), answer["inputs"], strict=True):
        if name not in written and digest(before) != after:
            message = f"{run.prefix}The run changed its input %{name}"
            return replace(outcome, verdict=Verdict.MISMATCH, stage="run", message=message)
    regrouped = outcome.verdict is Verdict.MISMATCH and build.regrouping_pass
    if regrouped and _nearly_right(run.expected.outputs, outcome.outputs or ()):
        message = f"{build.regrouping_pass} regroups sums, which may explain it: {outcome.message}"
        return replace(outcome, verdict=Verdict.INCONCLUSIVE, stage=None, message=message)
    return outcome


def _nearly_right(expected: Sequence[Tensor], outputs: Sequence[Array]) -> bool:
    """Whether floats alone differ, and those by less than anyone would call a wrong value."""

    def is_near(wanted: Tensor, got: Array) -> bool:
        if (got.shape, got.dtype) != (wanted.data.shape, wanted.data.dtype):
            return False
        if wanted.dtype not in FLOATS:
            return bool(wanted.doubt) or np.array_equal(got, wanted.data)
        margin = _REGROUPING_MARGIN[wanted.dtype]
        return bool(wanted.doubt) or np.allclose(got, wanted.data, margin, margin, equal_nan=True)

    return len(outputs) == len(expected) and all(map(is_near, expected, outputs))


def _timed(
    row: Row, job: Job, run: Run, seconds: float, alone: Solitude, repeats: int | None
) -> Row:
    repeats = repeats or int(np.clip(_TIMING_SECONDS / seconds, _FEWEST_REPEATS, _MOST_REPEATS))
    # A run that keeps the time limit must not break it by being repeated.
    allowance = job.limits.seconds + 2 * max(seconds, _LONGEST_QUICK_REPEAT) * (repeats + 1)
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
    return {run.index: replace(run.undefined(), outputs=tuple(outputs_in(answer)))}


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
    nodes = case.reading.module.walk() if case.reading else ()
    return any(
        isinstance(node, n.OpCall)
        and node.op in _DIVISIONS
        and isinstance(divisor := node.args[1], n.Constant)
        and not divisor.array.all()
        for node in nodes
    )


def _run_failure(case: Case, build: Build, run: Run, failure: Failure) -> Outcome:
    depth = run.expected.call_depth
    if "SIGSEGV" in failure.message and depth > _safe_call_depth(case, build):
        message = f"{run.prefix}Calls nest {depth:,} deep, which may have overflowed the stack"
        return Outcome(Verdict.INCONCLUSIVE, message, failure.stage)
    return Outcome(failure.verdict, run.prefix + failure.message, failure.stage)


def _safe_call_depth(case: Case, build: Build) -> int:
    if build.executor != "interpreter" or not case.reading:
        return _SAFE_CALL_DEPTH
    largest = max(len(list(walk(each))) for each in case.reading.module.functions.values())
    return STACK_MB * 1024 // (largest * _INTERPRETER_KB_PER_NODE)


def _decode(array: Message) -> Array:
    return (
        np.frombuffer(base64.b64decode(array["data"]), array["dtype"])
        .reshape(array["shape"])
        .copy()
    )

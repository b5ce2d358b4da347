"""Runs a loop's iterations as lanes, as many at a time as is correct and fits in memory."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kit.formats.common.python import argument, callee, dotted, elements, string
from kit.formats.tvmscript.kernels.expressions import KernelScope, MutableScalar
from kit.formats.tvmscript.kernels.lanes import MAX_ARRAY_SIZE, Loop, LoopKind
from kit.formats.tvmscript.kernels.memory import Buffer, Pointer, Storage
from kit.formats.tvmscript.kernels.scalars import promoted
from kit.formats.tvmscript.kernels.state import NotEvaluated, Replan, unsupported
from kit.ops.tensor import Tensor

Body: TypeAlias = Callable[[KernelScope], None]

_KINDS: dict[str, LoopKind] = {
    "range": "serial",
    "T.serial": "serial",
    "T.unroll": "serial",
    "T.parallel": "parallel",
    "T.vectorized": "vectorized",
    "T.thread_binding": "thread",
}
#: NumPy broadcasts no more than 32 axes.
_MAX_AXES = 30
#: A `while` loop divides its span of time among this many iterations.
_MAX_ITERATIONS = 2**16


@dataclass(frozen=True)
class Header:
    loop: Loop
    variable: str
    stop: ast.expr
    start: ast.expr | None = None
    step: ast.expr | None = None


def headers_of(statement: ast.For) -> list[Header]:
    """Return a header for each loop in the statement, outermost first."""
    call, names = statement.iter, list(map(dotted, elements(statement.target)))
    if not isinstance(call, ast.Call) or statement.orelse:
        raise unsupported(call)
    if callee(call) == "T.grid" and len(names) == len(call.args):
        pairs = enumerate(zip(names, call.args, strict=True))
        return [Header(Loop(statement, position), *pair) for position, pair in pairs]
    kind = _KINDS.get(callee(call))
    start, stop = argument(call, 0, "start"), argument(call, 1, "stop")
    if kind is None or start is None or len(names) != 1:
        raise unsupported(call)
    step = argument(call, 2 if callee(call) == "range" else len(call.args), "step")
    if stop is None or string(stop):
        return [Header(Loop(statement, 0, kind), names[0], start, None, step)]
    return [Header(Loop(statement, 0, kind), names[0], stop, start, step)]


def run_loops(scope: KernelScope, headers: Sequence[Header], body: Body) -> None:
    if not headers:
        return body(scope)
    inner_loops = partial(run_loops, headers=headers[1:], body=body)
    return _until_in_order(scope, lambda: _run_loop(scope, headers[0], inner_loops))


def run_threads(
    scope: KernelScope, statement: ast.stmt, call: ast.expr, target: ast.expr | None, body: Body
) -> None:
    if not isinstance(call, ast.Call) or len(call.args) != 2:
        raise unsupported(call)
    header = Header(Loop(statement, 0, "thread"), dotted(target or call.args[0]), call.args[1])
    run_loops(scope, [header], body)


def run_while(scope: KernelScope, statement: ast.While, body: Body) -> None:
    def run() -> None:
        running: KernelScope | None = scope
        for index in range(_MAX_ITERATIONS):
            assert running
            inner = running.inner(running.lanes.within(loop, _MAX_ITERATIONS, np.asarray(index)))
            condition = inner.truth(statement.test)
            running, chosen = running.where(condition), inner.where(condition)
            if not chosen:
                return
            body(chosen)
        raise NotEvaluated(f"a while loop runs more than {_MAX_ITERATIONS:,} times")

    loop = Loop(statement)
    _until_in_order(scope, run)


def _until_in_order(scope: KernelScope, run: Callable[[], None]) -> None:
    """Run a loop. If it is the outermost, restart it each time that `Replan` is raised."""
    if scope.lanes.levels:
        return run()
    state = scope.lanes.state
    storages = {storage for storage in map(_storage, scope.names.values()) if storage}
    saved = {storage: storage.copy() for storage in storages if storage.history}
    while True:
        try:
            return run()
        except Replan as plan:
            state.steps[plan.loop] = plan.step
            state.undefined = None
            for storage, before in saved.items():
                vars(storage).update(vars(before.copy()))


def _storage(value: Any) -> Storage | None:
    value = value.buffer if isinstance(value, MutableScalar) else value
    return value.storage if isinstance(value, Buffer | Pointer) else None


def _run_loop(scope: KernelScope, header: Header, body: Body) -> None:
    lanes, state = scope.lanes, scope.lanes.state
    bounds = promoted(scope.value(header.start or ast.Constant(0)), scope.value(header.stop))
    start, stop = map(scope.integer, bounds)
    stride = scope.extent(header.step) if header.step else 1
    if stride < 1:
        raise NotEvaluated(f"a loop has a step of {stride}")
    lanes.charge(start.shape, stop.shape)
    counts = np.asarray(-((start - stop) // stride))
    count = int(np.where(lanes.active(True), counts, 0).max())
    at_once = state.steps.get(header.loop, MAX_ARRAY_SIZE) if lanes.rank < _MAX_AXES else 1
    work_before = state.work
    for done in range(0, count, at_once):
        width = min(at_once, count - done)
        iterations = np.arange(done, done + width).reshape((-1, *[1] * lanes.rank) * (width > 1))
        inner: KernelScope | None = scope.inner(lanes.within(header.loop, count, iterations))
        assert inner
        inner.lanes.charge(counts.shape, iterations.shape)
        values = np.asarray(start + iterations * stride).astype(bounds[0].dtype)
        inner.names[header.variable] = Tensor(values)
        if counts.ndim:
            inner = inner.where(np.asarray(iterations < counts))
        if inner:
            body(inner)
        lanes.raise_if_undefined()
        if done:  # The first iteration is often atypical, so do not extrapolate from it.
            finished = done + width
            state.check_limit((state.work - work_before) * (count - finished) // finished // 2)

"""Executes TIR statements."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kit.formats.common.python import callee, calls, dotted, keyword
from kit.formats.tvmscript.kernels import buffers
from kit.formats.tvmscript.kernels.blocks import NO_OPS, entered, is_init
from kit.formats.tvmscript.kernels.expressions import KernelScope, MutableScalar, Symbol, symbol_of
from kit.formats.tvmscript.kernels.loops import headers_of, run_loops, run_threads, run_while
from kit.formats.tvmscript.kernels.memory import Buffer
from kit.formats.tvmscript.kernels.reductions import as_reduction, reduce_into
from kit.formats.tvmscript.kernels.scalars import cast, converted, parse_dtype, promoted, typed
from kit.formats.tvmscript.kernels.state import NotEvaluated, unsupported
from kit.formats.tvmscript.syntax import nodes_in
from kit.ops.tensor import Array, Tensor

_BLOCKS = ("T.block", "T.sblock")


class Returned(Exception):
    def __init__(self, value: Tensor) -> None:
        self.value = value


class Statements:
    """Executes the statements of one kernel."""

    def __init__(self, kernel: ast.FunctionDef, matched: Sequence[ast.stmt]) -> None:
        #: The `T.match_buffer` statements of parameters, which the caller has already handled.
        self._matched = matched
        self._is_tirx = any(keyword(decorator, "s_tir") for decorator in kernel.decorator_list)
        self._has_blocks = any(calls(kernel, *_BLOCKS))
        self._uses: dict[str, list[ast.Name]] = defaultdict(list)
        self._reassigned: set[str] = set()
        self._indexed: set[str] = set()
        self._loops = nodes_in(ast.For, kernel)
        #: Where each loop variable starts, for `T.axis.remap`.
        self._starts: dict[str, ast.expr | None] = {}
        for node in ast.walk(kernel):
            match node:
                case ast.Name(name, ast.Load()):
                    self._uses[name].append(node)
                case ast.Subscript(ast.Name(name)):
                    self._indexed.add(name)
                case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)):
                    self._reassigned.add(name)

    def run(self, body: Sequence[ast.stmt], scope: KernelScope, first: Array | None = None) -> None:
        """Execute `body`. In a block, `first` marks the lanes that start a reduction."""
        scope = scope.inner()
        start, span = scope.lanes.now, scope.lanes.share(len(body) + 1)
        for position, statement in enumerate(body, 1):
            scope.lanes = replace(scope.lanes, now=start + position * span, span=span)
            scope.lanes.state.line = statement.lineno
            match statement:
                case ast.Expr(call) | ast.Assign(_, call) if callee(call) == "T.launch_thread":
                    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
                    run_threads(scope, statement, call, target, partial(self.run, body[position:]))
                    break
                case ast.With() if is_init(statement) and first is not None:
                    if inner := scope.where(first):
                        self.run(statement.body, inner)
                case _ if statement not in self._matched:
                    self._statement(statement, scope)

    def _statement(self, statement: ast.stmt, scope: KernelScope) -> None:
        match statement:
            case ast.Assign([ast.Subscript() as target], value):
                self._store(target, value, scope)
            case ast.AugAssign(target, sign, value):
                self._statement(ast.Assign([target], ast.BinOp(target, sign, value)), scope)
            case ast.Assign([target], value):
                self._assign(target, value, scope)
            case ast.AnnAssign(ast.Name(name), annotation, value):
                self._declare(name, annotation, value, scope)
            case ast.For(body=body):
                headers = headers_of(statement)
                self._starts |= {header.variable: header.start for header in headers}
                run_loops(scope, headers, partial(self.run, body))
            case ast.While(body=body, orelse=[]):
                run_while(scope, statement, partial(self.run, body))
            case ast.If(test, then, otherwise):
                condition = scope.truth(test)
                for branch, taken in ((then, condition), (otherwise, ~condition)):
                    if branch and (inner := scope.where(taken)):
                        self.run(branch, inner)
            case ast.With([ast.withitem(ast.Call() as call, target)], body):
                self._with(statement, call, target, scope.inner())
            case ast.Return(ast.expr() as value) if not scope.lanes.levels:
                raise Returned(typed(scope.value(value)))
            case ast.Expr(ast.Call(args=[value]) as call) if callee(call) == "T.ret":
                self._statement(ast.Return(value), scope)
            case ast.Assert(test):
                _require(test, scope)
            case ast.Expr(ast.Call(args=[test, *_]) as call) if callee(call) == "T.assume":
                _require(test, scope)
            case ast.Expr(ast.Call(args=[value]) as call) if callee(call) == "T.evaluate":
                self._statement(ast.Expr(value), scope)
            case ast.Expr(value) if callee(value) not in NO_OPS:
                scope.value(value)
            case ast.Expr() | ast.Pass():
                pass
            case _:
                raise unsupported(statement)

    def _with(
        self, statement: ast.With, call: ast.Call, target: ast.expr | None, scope: KernelScope
    ) -> None:
        function, body = callee(call), statement.body
        if function in _BLOCKS:
            if block := entered(body, scope, self._starts):
                self.run(*block)
        elif function == "T.launch_thread":
            run_threads(scope, statement, call, target, partial(self.run, body))
        else:
            if function == "T.Assert" and call.args:
                _require(call.args[0], scope)
            elif function == "T.LetStmt" and call.args and target:
                scope.names[dotted(target)] = _bound(scope.value(call.args[0]))
            elif target:
                self._assign(target, call, scope)
            elif function not in NO_OPS:
                raise unsupported(call)
            self.run(body, scope)

    def _store(self, target: ast.Subscript, value: ast.expr, scope: KernelScope) -> None:
        buffer, lanes = scope.buffer(target.value), scope.lanes
        address = buffer.address(lanes, scope.indices(target.slice), "writes")
        if address is None:
            return
        if lanes.rank > 1 and (reduction := as_reduction(target, value)):
            reducer, term = reduction
            match term:
                case ast.BinOp(left, ast.Mult(), right) if reducer == "add":
                    factors = promoted(scope.value(left), scope.value(right))
                case _:
                    factors = [typed(scope.value(term))]
            widths = {at.shape[-1] for at in (address, *(f.data for f in factors)) if at.ndim}
            is_logical = reducer.startswith("logical")
            fits = factors[0].dtype == buffer.dtype and is_logical == (buffer.dtype == "bool")
            if fits and widths <= {1, *address.shape[-1:]}:
                reduce_into(lanes, buffer.storage, address, reducer, factors)
                return
        stored = cast(scope.value(value), buffer.dtype)
        if stored.data.shape[-1:] not in ((), (1,), address.shape[-1:]):
            raise NotEvaluated(f"a vector stored to {buffer.name} has the wrong length")
        buffer.storage.store(lanes, address, stored)

    def _assign(self, target: ast.expr, value: ast.expr, scope: KernelScope) -> None:
        match target, value:
            case ast.Tuple(names), ast.Tuple(items) if all(map(symbol_of, items)):
                for name, item in zip(names, items, strict=False):
                    self._assign(name, item, scope)
            case ast.Tuple(names), _:
                values = scope.value(value)
                if not isinstance(values, tuple) or len(values) != len(names):
                    raise unsupported(target)
                for name, part in zip(names, values, strict=True):
                    _bind(dotted(name), part, scope)
            case ast.Name(name), _ if symbol := symbol_of(value):
                scope.names.setdefault(name, symbol)
            case ast.Name(name), ast.Call() as call if made := buffers.declared(
                scope, name, call, self._sinks_into(name, call)
            ):
                scope.names[name] = made
            case ast.Name(name), ast.Subscript() if name in self._indexed:
                scope.names[name] = buffers.region(scope, name, value)
            case ast.Name(name), _:
                _bind(name, scope.value(value), scope)
            case _:
                raise unsupported(target)

    def _declare(
        self, name: str, annotation: ast.expr, value: ast.expr | None, scope: KernelScope
    ) -> None:
        """Execute `x: T.int32 = 0`, which is a let before TIRx and a mutable variable since."""
        is_let = isinstance(annotation, ast.Subscript) and dotted(annotation.value) == "T.let"
        stated = dotted(annotation.slice if isinstance(annotation, ast.Subscript) else annotation)
        initial = None if value is None else scope.value(value)
        if stated == "T.let" and initial is not None:
            scope.names[name] = _bound(initial)
            return
        dtype, width = parse_dtype(stated.removeprefix("T."))
        if self._is_tirx and not is_let and name in self._reassigned:
            pointer = buffers.allocate(scope, name, width, dtype)
            scope.names[name] = MutableScalar(Buffer(name, pointer, (), (), np.asarray(0), width))
            if initial is not None:
                _bind(name, converted(initial, dtype), scope)
        else:
            scope.names[name] = Symbol(dtype) if initial is None else converted(initial, dtype)

    def _sinks_into(self, name: str, call: ast.Call) -> frozenset[ast.stmt]:
        """Return the loops that contain every use of a block's buffer. TVM allocates it in them."""
        is_old = callee(call) == "T.alloc_buffer" and self._has_blocks and not self._is_tirx
        if not (is_old or callee(call) == "T.sblock_alloc_buffer"):
            return frozenset()
        lines = [use.lineno for use in self._uses[name]]
        return frozenset(
            loop
            for loop in self._loops
            if all(loop.lineno <= line <= (loop.end_lineno or 0) for line in lines)
        )


def _bound(value: Any) -> Any:
    """Give a Python number a dtype, as TVM does when the number is bound to a name."""
    return typed(value) if isinstance(value, int | float) else value


def _bind(name: str, value: Any, scope: KernelScope) -> None:
    match scope.names.get(name):
        case MutableScalar(buffer):
            address = buffer.address(scope.lanes, [], "writes")
            assert address is not None
            buffer.storage.store(scope.lanes, address, cast(value, buffer.dtype))
        case Tensor():
            raise NotEvaluated(f"{name} is reassigned, which TVM releases interpret differently")
        case _:
            scope.names[name] = _bound(value)


def _require(test: ast.expr, scope: KernelScope) -> None:
    if scope.lanes.any_active(~scope.truth(test)):
        scope.lanes.undefined("fails an assertion")

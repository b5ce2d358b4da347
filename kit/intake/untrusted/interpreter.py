"""Interprets a subset of Python over plain data.

A construct that is not understood is noted and yields an opaque value. Interpretation continues,
since later builds may still show a real fault.
"""

import ast
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from kit.formats.common import safe_numpy
from kit.formats.common.literals import is_tvmscript
from kit.formats.common.static_values import OPAQUE, Exhausted, NotUnderstood, StandIn
from kit.intake.untrusted.expressions import YIELDED, Evaluator, Scope
from kit.intake.untrusted.tvm_functions import Tvm

#: Importing these packages does not affect TVM.
_INERT = {*sys.stdlib_module_names, "numpy", "onnx", "onnxruntime", "pytest", "scipy", "torch"}


@dataclass
class _Jump(Exception):
    by: type[ast.stmt]
    value: Any = None


class ScriptInterpreter(Evaluator):
    def __init__(self, tvm: Tvm) -> None:
        super().__init__(tvm)
        self.variables: Scope = ChainMap({"__name__": "__main__"})
        #: The functions that have not been called.
        self.uncalled: dict[ast.FunctionDef, Callable[..., Any]] = {}

    def run(self, tree: ast.Module) -> None:
        self.attempt(lambda: self._block(tree.body, self.variables))

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            with np.errstate(all="ignore"):
                action()
        except (Exhausted, RecursionError, MemoryError):
            self._tvm.note("it does too much work to evaluate without running the script")
        except _Jump:
            pass

    def _block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            with self._noting(statement):
                self._execute(statement, scope)

    def _is_module(self, node: ast.stmt) -> bool:
        return is_tvmscript(node) or self._tvm.is_program(node)

    def _execute(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.FunctionDef() | ast.ClassDef() if self._is_module(node):
                scope[node.name] = OPAQUE
                scope[node.name] = self._tvm.defined(node, scope)
            case ast.FunctionDef():
                scope[node.name] = self.uncalled[node] = self._closure(node, scope)
                if node.decorator_list:
                    raise NotUnderstood("decorators cannot be read without running the script")
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.Assign(targets, value):
                result = self._value(value, scope)
                for target in targets:
                    self._assign(target, result, scope)
            case ast.AnnAssign(target, _, value):
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, sign, value):
                name = f"i{safe_numpy.OPERATORS[type(sign)].rstrip('_')}"
                old, change = self._value(target, scope), self._value(value, scope)
                if isinstance(old, np.ndarray) and change is OPAQUE:
                    bool(change)
                self._assign(target, self._operate(name, old, change), scope)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.If(test, body, orelse):
                self._block(body if self._holds(test, scope) else orelse, scope)
            case ast.For() | ast.While():
                self._loop(node, scope)
            case ast.With(items, body):
                with ExitStack() as stack:
                    for item in items:
                        self._enter(item, scope, stack)
                    self._block(body, scope)
            case ast.Try(body, _, orelse, finalbody):
                # Handlers are skipped. If TVM raises in the body, the kit's own build shows it.
                try:
                    self._block([*body, *orelse], scope)
                finally:
                    self._block(finalbody, scope)
            case ast.Assert(test):
                if not self._value(test, scope):
                    raise AssertionError
            case ast.Return(value):
                raise _Jump(ast.Return, self._value(value, scope))
            case ast.Break() | ast.Continue():
                raise _Jump(type(node))
            case ast.Raise():
                raise NotUnderstood("it would raise an error even if TVM's outputs were correct")
            case ast.Pass() | ast.Delete([ast.Name(), *_]):
                pass
            case _:
                if isinstance(node, ast.ClassDef):
                    scope[node.name] = OPAQUE
                raise NotUnderstood("the statement cannot be read without running the script")

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            path = prefix + alias.name
            package = path.partition(".")[0]
            name = alias.asname or (alias.name if prefix else package)
            scope[name] = self._named(path if prefix or alias.asname else package)
            if alias.name == "*" or not (package in _INERT or package.startswith("tvm")):
                self._tvm.note(f"the effect of importing {path} is unknown")

    def _loop(self, node: ast.For | ast.While, scope: Scope) -> None:
        def iterations() -> Iterator[None]:
            if isinstance(node, ast.For):
                for item in self._items(node.iter, scope):
                    self._assign(node.target, item, scope)
                    yield None
            while isinstance(node, ast.While) and self._value(node.test, scope):
                yield None

        for _ in iterations():
            try:
                self._block(node.body, scope)
            except _Jump as jump:
                if jump.by is ast.Return:
                    raise
                if jump.by is ast.Break:
                    return
        self._block(node.orelse, scope)

    def _enter(self, item: ast.withitem, scope: Scope, stack: ExitStack) -> None:
        value = self._value(item.context_expr, scope)
        if isinstance(value, StandIn):
            stack.enter_context(value.member("with")())
        if item.optional_vars:
            self._assign(item.optional_vars, value, scope)

    def _closure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Callable[..., Any]:
        spec = node.args
        names = [param.arg for param in (*spec.posonlyargs, *spec.args)]
        defaults = dict(zip(names[::-1], self._values(spec.defaults, scope)[::-1], strict=False))
        for param, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True):
            defaults |= {param.arg: self._value(default, scope)} if default else {}
        every = {*names, *(param.arg for param in spec.kwonlyargs)}
        is_generator = any(isinstance(inner, ast.Yield) for inner in ast.walk(node))

        def call(*arguments: Any, **keywords: Any) -> Any:
            own = defaults | dict(zip(names, arguments, strict=False))
            own |= {name: keywords.pop(name) for name in every & keywords.keys()}
            if every - own.keys() or (keywords and not spec.kwarg):
                raise TypeError
            own |= {spec.vararg.arg: arguments[len(names) :]} if spec.vararg else {}
            own |= {spec.kwarg.arg: keywords} if spec.kwarg else {}
            if isinstance(node, ast.Lambda):
                return self._value(node.body, scope.new_child(own))
            self.uncalled.pop(node, None)
            result, own[YIELDED] = None, []
            try:
                self._block(node.body, scope.new_child(own))
            except _Jump as jump:
                result = jump.value
            return own[YIELDED] if is_generator else result

        return call

"""Follows a subset of Python over plain data.

What it does not understand is noted and gives an opaque value, and it goes on, since the builds
that it finds after that may still show a real fault.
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
from kit.formats.common.static_values import OPAQUE, Exhausted, NotUnderstood, StandIn, WorkLimit
from kit.intake.untrusted.expressions import YIELDED, Evaluator, Scope, World

#: To import one of these changes nothing that TVM does.
_INERT = {*sys.stdlib_module_names, "numpy", "onnx", "onnxruntime", "pytest", "scipy", "torch"}


@dataclass
class _Leaving(Exception):
    by: type[ast.stmt]
    value: Any = None


class ScriptInterpreter(Evaluator):
    def __init__(self, world: World, budget: WorkLimit) -> None:
        super().__init__(world, budget)
        self.variables: Scope = ChainMap({"__name__": "__main__"})
        #: The functions that nothing has called.
        self.uncalled: dict[ast.FunctionDef, Callable[..., Any]] = {}

    def run(self, tree: ast.Module) -> None:
        self.attempt(lambda: self._block(tree.body, self.variables))

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            with np.errstate(all="ignore"):
                action()
        except (Exhausted, RecursionError, MemoryError):
            self._world.note("it does more work than the kit will follow")
        except _Leaving:
            pass

    def _block(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            with self._noting(statement):
                self._execute(statement, scope)

    def _execute(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.FunctionDef() | ast.ClassDef() if is_tvmscript(node) or self._world.is_program(
                node
            ):
                scope[node.name] = OPAQUE
                scope[node.name] = self._world.defined(node, scope)
            case ast.FunctionDef():
                scope[node.name] = self.uncalled[node] = self._closure(node, scope)
                if node.decorator_list:
                    raise NotUnderstood("the kit does not know what its decorator does")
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
                # If TVM raises in the body, the kit's own build will show that.
                try:
                    self._block([*body, *orelse], scope)
                finally:
                    self._block(finalbody, scope)
            case ast.Assert(test):
                if not self._value(test, scope):
                    raise AssertionError
            case ast.Return(value):
                raise _Leaving(ast.Return, self._value(value, scope))
            case ast.Break() | ast.Continue():
                raise _Leaving(type(node))
            case ast.Raise():
                raise NotUnderstood("it raises even on the reference's values")
            case ast.Pass() | ast.Delete([ast.Name(), *_]):
                pass
            case _:
                if isinstance(node, ast.ClassDef):
                    scope[node.name] = OPAQUE
                raise NotUnderstood("the kit does not follow such a statement")

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            path = home + alias.name
            package = path.partition(".")[0]
            name = alias.asname or (alias.name if home else package)
            scope[name] = self._named(path if home or alias.asname else package)
            if alias.name == "*" or not (package in _INERT or package.startswith("tvm")):
                self._world.note(f"the kit does not know what importing {path} does")

    def _loop(self, node: ast.For | ast.While, scope: Scope) -> None:
        def turns() -> Iterator[None]:
            if isinstance(node, ast.For):
                for item in self._items(node.iter, scope):
                    self._assign(node.target, item, scope)
                    yield None
            while isinstance(node, ast.While) and self._value(node.test, scope):
                yield None

        for _ in turns():
            try:
                self._block(node.body, scope)
            except _Leaving as leaving:
                if leaving.by is ast.Return:
                    raise
                if leaving.by is ast.Break:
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
        names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        defaults = dict(zip(names[::-1], self._values(spec.defaults, scope)[::-1], strict=False))
        for param, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True):
            defaults |= {param.arg: self._value(default, scope)} if default else {}
        every = {*names, *(each.arg for each in spec.kwonlyargs)}
        is_generator = any(isinstance(each, ast.Yield) for each in ast.walk(node))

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
            except _Leaving as leaving:
                result = leaving.value
            return own[YIELDED] if is_generator else result

        return call

"""Evaluates a script's expressions. One that is not understood is noted and becomes opaque."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from kit.formats.common import safe_numpy
from kit.formats.common.static_values import OPAQUE, Named, NotUnderstood, StandIn, WorkLimit
from kit.intake.untrusted import library
from kit.intake.untrusted.tvm_functions import Tvm

Scope: TypeAlias = ChainMap[str, Any]

#: The names that a script may use without importing them, since reports often omit imports.
_USUAL_NAMES = {
    **{name: f"tvm.{name}" for name in ("relax", "relay", "tir", "tirx", "transform")},
    "np": "numpy",
    "numpy": "numpy",
    "tvm": "tvm",
    "math": "math",
    "R": "tvm.script.relax",
}
_SCRIPT_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError, AttributeError)
#: The kit's own builds set these environment variables too.
_HARMLESS_VARIABLES = ("TOPHUB_LOCATION", "TVM_COMPILE_FORCE_FALLBACK")
_UNSUPPORTED_TARGET = "this kind of assignment cannot be read without running the script"
#: A generator is run eagerly, and collects its values in the variable with this name.
YIELDED = "<yielded>"


class Evaluator(ABC):
    def __init__(self, tvm: Tvm) -> None:
        self._tvm, self._budget = tvm, WorkLimit()
        self._library = library.SafeLibrary(self._budget)

    @abstractmethod
    def _closure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Callable[..., Any]: ...

    @contextmanager
    def _noting(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        self._budget.spend()
        self._tvm.line = node.lineno
        try:
            yield
        except NotUnderstood as why:
            self._tvm.note(str(why), node.lineno)
        except AssertionError:
            self._tvm.note("its assertion fails even on correct outputs", node.lineno)
        except _SCRIPT_ERRORS as error:
            self._tvm.note(f"it seems to raise {type(error).__name__}", node.lineno)

    def _holds(self, test: ast.expr, scope: Scope) -> bool:
        """Evaluate a condition. An unknown condition counts as true."""
        with self._noting(test):
            return bool(self._value(test, scope))
        return True

    def _items(self, node: ast.expr, scope: Scope) -> list[Any]:
        """Evaluate an iterable. An unknown iterable has one opaque item."""
        with self._noting(node):
            values = self._value(node, scope)
            items = list(bool(values) if values is OPAQUE else values)  # type: ignore[arg-type]
            self._budget.spend(len(items))
            return items
        return [OPAQUE]

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                values = [OPAQUE] * len(targets) if value is OPAQUE else value
                for item, part in zip(targets, values, strict=True):
                    self._assign(item, part, scope)
            case ast.Subscript(owner, ast.Constant(str(name))) if (
                ast.unparse(owner) == "os.environ" and name in _HARMLESS_VARIABLES
            ):
                pass
            case ast.Subscript(owner, index):
                container, place = self._value(owner, scope), self._value(index, scope)
                is_array = isinstance(container, np.ndarray)
                if not (is_array or isinstance(container, list | dict)):
                    raise NotUnderstood(_UNSUPPORTED_TARGET)
                if self._budget.has_opaque(place, [value] if is_array else []):
                    bool(OPAQUE)
                if is_array:
                    safe_numpy.check_indexing(container, place)
                    self._budget.spend(0 if isinstance(place, int) else container.size // 64)
                container[place] = value
            case _ if ast.unparse(target) != "sys.excepthook":
                raise NotUnderstood(_UNSUPPORTED_TARGET)

    def _value(self, node: ast.expr | None, scope: Scope) -> Any:
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        with self._noting(node):
            return self._evaluate(node, scope)
        return OPAQUE

    def _values(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        values = []
        for node in nodes:
            is_many = isinstance(node, ast.Starred)
            values += self._items(node.value, scope) if is_many else [self._value(node, scope)]  # type: ignore[attr-defined]
        return values

    def _evaluate(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Name(name):
                if name in scope:
                    return scope[name]
                return self._named(_USUAL_NAMES.get(name, f"builtins.{name}"))
            case ast.Tuple(items):
                return tuple(self._values(items, scope))
            case ast.List(items) | ast.Set(items):
                return self._values(items, scope)
            case ast.Dict(keys, values):
                made: dict[Any, Any] = {}
                for key, value in zip(keys, self._values(values, scope), strict=True):
                    self._budget.has_opaque(name := self._value(key, scope))
                    made |= {name: value} if key else value
                return made
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner, scope), name)
            case ast.Subscript(owner, index):
                return self._item(self._value(owner, scope), self._value(index, scope))
            case ast.Slice(lower, upper, step):
                return slice(*(self._value(bound, scope) for bound in (lower, upper, step)))
            case ast.UnaryOp(sign, operand):
                return self._operate(safe_numpy.OPERATORS[type(sign)], self._value(operand, scope))
            case ast.BinOp(left, sign, right):
                name = safe_numpy.OPERATORS[type(sign)]
                return self._operate(name, *self._values([left, right], scope))
            case ast.Compare(left, signs, rights):
                operands = self._values([left, *rights], scope)
                results = list(map(self._compare, signs, operands, operands[1:]))
                return all(results) if results[1:] else results[0]
            case ast.BoolOp(sign, operands):
                for operand in operands[:-1]:
                    if bool(value := self._value(operand, scope)) == isinstance(sign, ast.Or):
                        return value
                return self._value(operands[-1], scope)
            case ast.IfExp(test, body, orelse):
                return self._value(body if self._holds(test, scope) else orelse, scope)
            case ast.NamedExpr(ast.Name(name), value):
                scope[name] = self._value(value, scope)
                return scope[name]
            case ast.JoinedStr(parts):
                return self._text(parts, scope)
            case ast.Lambda():
                return self._closure(node, scope)
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                scopes = self._iterations(clauses, scope.new_child())
                return [self._value(item, inner) for inner in scopes]
            case ast.DictComp(key, value, clauses):
                iterations = self._iterations(clauses, scope.new_child())
                pairs = [self._values([key, value], inner) for inner in iterations]
                return self._library.metered(dict)(pairs)
            case ast.Yield(value):
                return scope[YIELDED].append(self._value(value, scope))
            case ast.Call():
                return self._call(node, scope)
        raise NotUnderstood("this kind of expression cannot be read without running the script")

    def _iterations(self, clauses: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not clauses:
            yield scope
            return
        for item in self._items(clauses[0].iter, scope):
            self._budget.spend()
            self._assign(clauses[0].target, item, scope)
            if all(self._holds(test, scope) for test in clauses[0].ifs):
                yield from self._iterations(clauses[1:], scope)

    def _text(self, parts: list[ast.expr], scope: Scope) -> Any:
        """Evaluate an f-string of strings and integers. Any other is taken to be just printed."""
        fields = [part for part in parts if isinstance(part, ast.FormattedValue)]
        nodes = [part.value if isinstance(part, ast.FormattedValue) else part for part in parts]
        values = self._values(nodes, scope)
        is_plain = all(field.conversion < 0 and not field.format_spec for field in fields)
        if is_plain and all(isinstance(value, str | int) for value in values):
            return self._library.metered(lambda texts: "".join(map(str, texts)))(values)
        return OPAQUE

    def _named(self, path: str) -> Any:
        return safe_numpy.CONSTANTS.get(path, Named(path, self._call_named))

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner is OPAQUE or name in ("__version__", "__name__"):
            return OPAQUE
        if isinstance(owner, Named):
            return self._named(f"{owner.path}.{name}")
        if isinstance(owner, StandIn):
            return owner.member(name)
        return self._library.attribute(owner, name)

    def _item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, StandIn):
            return owner.member("item")(index)
        if owner is OPAQUE or self._budget.has_opaque(index):
            return OPAQUE
        if not isinstance(owner, np.ndarray | list | tuple | dict | str | range):
            raise NotUnderstood("this subscript cannot be read without running the script")
        if isinstance(owner, np.ndarray):
            safe_numpy.check_indexing(owner, index)
        return self._budget.charge(owner[index])

    def _operate(self, name: str, *operands: Any) -> Any:
        if any(isinstance(operand, Named) for operand in operands):
            raise NotUnderstood("it depends on a value that is unknown until the script runs")
        if name in ("add", "iadd") and all(isinstance(operand, list) for operand in operands):
            return self._library.metered(safe_numpy.operate)(name, *operands)
        return self._library.strict(safe_numpy.operate)(name, *operands)

    def _compare(self, sign: ast.cmpop, left: Any, right: Any) -> Any:
        if not isinstance(sign, ast.In | ast.NotIn):
            return self._operate(safe_numpy.OPERATORS[type(sign)], left, right)
        found = self._operate("contains", right, left)
        return found if isinstance(sign, ast.In) else self._operate("not_", found)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        function, arguments = self._value(node.func, scope), self._values(node.args, scope)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self._value(keyword.value, scope)
            keywords |= {keyword.arg: value} if keyword.arg else value
        self._tvm.line = node.lineno
        if function is OPAQUE:
            self._tvm.note_unknown_call(arguments)
            # A method of an opaque value, such as a time, is harmless if its arguments are plain.
            if all(isinstance(arg, str | int | type) for arg in (*arguments, *keywords.values())):
                return OPAQUE
            raise NotUnderstood("it calls a function that is unknown until the script runs")
        self._budget.has_opaque(arguments, keywords)
        if isinstance(function, type):
            function = self._library.strict(function)
        return function(*arguments, **keywords)

    def _call_named(self, path: str, /, *arguments: Any, **keywords: Any) -> Any:
        if path == "builtins.getattr" and isinstance(arguments[1], str):
            return self._attribute(arguments[0], arguments[1])
        if path in ("sys.exit", "builtins.exit") and not any(arguments):
            return None
        if not (function := self._tvm.function(path) or self._library.function(path)):
            self._tvm.note_unknown_call(list(arguments))
            raise NotUnderstood(
                f"{path.removeprefix('builtins.')} cannot be evaluated without running the script"
            )
        return function(*arguments, **keywords)

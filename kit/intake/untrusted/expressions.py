"""Works out the expressions of a script. One that is not understood is noted, and is opaque."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import numpy as np

from kit.formats.common import safe_numpy
from kit.formats.common.static_values import (
    OPAQUE,
    Named,
    NotUnderstood,
    StandIn,
    WorkLimit,
    elements_in,
)
from kit.intake.untrusted import library

Scope: TypeAlias = ChainMap[str, Any]

#: For a script whose imports were left out.
_USUAL_NAMES = {
    **{name: f"tvm.{name}" for name in ("relax", "relay", "tir", "tirx", "transform")},
    "np": "numpy",
    "numpy": "numpy",
    "tvm": "tvm",
    "math": "math",
    "R": "tvm.script.relax",
}
_SCRIPTS_OWN_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError, AttributeError)


#: A generator is run to its end at once, and keeps its values under this name.
YIELDED = "<yielded>"


class World(Protocol):
    """What a script finds where it would find TVM."""

    line: int

    def note(self, why: str, line: int | None = None) -> None: ...

    def function(self, path: str) -> Callable[..., Any] | None: ...

    def defined(self, node: ast.FunctionDef | ast.ClassDef, scope: Scope) -> Any: ...

    def is_program(self, node: ast.stmt) -> bool: ...

    def note_unknown_call(self, arguments: list[Any]) -> None: ...


class Evaluator(ABC):
    def __init__(self, world: World, budget: WorkLimit) -> None:
        self._world, self._budget = world, budget
        self._library = library.SafeLibrary(budget)

    @abstractmethod
    def _closure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Callable[..., Any]: ...

    @contextmanager
    def _noting(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        self._budget.spend()
        self._world.line = node.lineno
        try:
            yield
        except NotUnderstood as why:
            self._world.note(str(why), node.lineno)
        except AssertionError:
            self._world.note("its check fails even on the reference's values", node.lineno)
        except _SCRIPTS_OWN_ERRORS as error:
            self._world.note(f"it seems to raise {type(error).__name__}", node.lineno)

    def _holds(self, test: ast.expr, scope: Scope) -> bool:
        """If that is not known, the body is followed."""
        with self._noting(test):
            return bool(self._value(test, scope))
        return True

    def _items(self, node: ast.expr, scope: Scope) -> list[Any]:
        """If they are not known, one opaque item stands for them."""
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
                for each, part in zip(targets, values, strict=True):
                    self._assign(each, part, scope)
            case ast.Subscript(owner, index):
                container, place = self._value(owner, scope), self._value(index, scope)
                is_array = isinstance(container, np.ndarray)
                if not (is_array or isinstance(container, list | dict)):
                    raise NotUnderstood("it changes something that the kit does not follow")
                if self._budget.has_opaque(place, [value] if is_array else []):
                    bool(OPAQUE)
                if is_array:
                    safe_numpy.indexed(container, place)
                    self._budget.spend(0 if isinstance(place, int) else container.size // 64)
                container[place] = value
            case _ if ast.unparse(target) != "sys.excepthook":
                raise NotUnderstood("it changes something that the kit does not follow")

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
                return slice(*(self._value(each, scope) for each in (lower, upper, step)))
            case ast.UnaryOp(sign, operand):
                return self._operate(safe_numpy.OPERATORS[type(sign)], self._value(operand, scope))
            case ast.BinOp(left, sign, right):
                return self._operate(
                    safe_numpy.OPERATORS[type(sign)], *self._values([left, right], scope)
                )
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
                return [self._value(item, each) for each in self._turns(clauses, scope.new_child())]
            case ast.DictComp(key, value, clauses):
                turns = self._turns(clauses, scope.new_child())
                pairs = [self._values([key, value], each) for each in turns]
                return self._library.paid(dict)(pairs)
            case ast.Yield(value):
                return scope[YIELDED].append(self._value(value, scope))
            case ast.Call():
                return self._call(node, scope)
        raise NotUnderstood("the kit does not follow such an expression")

    def _turns(self, clauses: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not clauses:
            yield scope
            return
        for item in self._items(clauses[0].iter, scope):
            self._budget.spend()
            self._assign(clauses[0].target, item, scope)
            if all(self._holds(test, scope) for test in clauses[0].ifs):
                yield from self._turns(clauses[1:], scope)

    def _text(self, parts: list[ast.expr], scope: Scope) -> Any:
        """Only names and numbers are worth putting together. Other text is for printing."""
        fields = [each for each in parts if isinstance(each, ast.FormattedValue)]
        values = self._values([getattr(x, "value") if x in fields else x for x in parts], scope)  # noqa: B009
        is_plain = all(each.conversion < 0 and not each.format_spec for each in fields)
        if is_plain and all(isinstance(each, str | int) for each in values):
            return self._library.paid(lambda texts: "".join(map(str, texts)))(values)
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
            raise NotUnderstood("the kit does not know what is indexed there")
        if isinstance(owner, np.ndarray):
            safe_numpy.indexed(owner, index)
        item = owner[index]
        self._budget.spend(elements_in(item))
        return item

    def _operate(self, name: str, *operands: Any) -> Any:
        if any(isinstance(each, Named) for each in operands):
            raise NotUnderstood("it depends on a value that the kit cannot work out")
        if name in ("add", "iadd") and all(isinstance(each, list) for each in operands):
            return self._library.paid(safe_numpy.operate)(name, *operands)
        return self._library.strict(safe_numpy.operate)(name, *operands)

    def _compare(self, sign: ast.cmpop, left: Any, right: Any) -> Any:
        if not isinstance(sign, ast.In | ast.NotIn):
            return self._operate(safe_numpy.OPERATORS[type(sign)], left, right)
        found = self._operate("contains", right, left)
        return found if isinstance(sign, ast.In) else self._operate("not_", found)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        function, arguments = self._value(node.func, scope), self._values(node.args, scope)
        keywords: dict[str, Any] = {}
        for each in node.keywords:
            value = self._value(each.value, scope)
            keywords |= {each.arg: value} if each.arg else value
        self._world.line = node.lineno
        if function is OPAQUE:
            self._world.note_unknown_call(arguments)
            # The methods of a time or a printed text are harmless, if they are given nothing.
            if all(isinstance(each, str | int | type) for each in (*arguments, *keywords.values())):
                return OPAQUE
            raise NotUnderstood("the kit does not know what is called there")
        self._budget.has_opaque(arguments, keywords)
        if isinstance(function, type):
            function = self._library.strict(function)
        return function(*arguments, **keywords)

    def _call_named(self, path: str, /, *arguments: Any, **keywords: Any) -> Any:
        if path == "builtins.getattr" and isinstance(arguments[1], str):
            return self._attribute(arguments[0], arguments[1])
        if path in ("sys.exit", "builtins.exit") and not any(arguments):
            return None
        if not (function := self._world.function(path) or self._library.function(path)):
            self._world.note_unknown_call(list(arguments))
            raise NotUnderstood(f"the kit does not know {path.removeprefix('builtins.')}")
        return function(*arguments, **keywords)

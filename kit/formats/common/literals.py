"""The values that a script writes out, worked out without running it.

They are wanted before the module that uses them can be read, and so before the script is followed.
"""

import ast
import base64
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np

from kit.formats.common.python import callee, decorator, dotted
from kit.formats.common.safe_numpy import OPERATORS, numpy_function, operate
from kit.formats.common.static_values import OPAQUE, NotUnderstood
from kit.ir.types import DTYPES

#: For all of one script, in elements made. A step counts as several.
_BUDGET, _STEP = 1 << 25, 32
_NAMED: dict[str, Any] = {
    **{
        f"{module}.{n}": getattr(math, n) for module in ("np", "math") for n in ("inf", "nan", "pi")
    },
    **{f"np.{dtype}": dtype for dtype in DTYPES},
    "np.bool_": "bool",
}
_OF_TVMSCRIPT = ("ir_module", "function", "prim_func")


class NotLiteral(Exception):
    """Only running the script would tell."""


def is_tvmscript(node: ast.AST) -> bool:
    mark = decorator(node) if isinstance(node, ast.FunctionDef | ast.ClassDef) else ""
    return mark.rpartition(".")[2] in _OF_TVMSCRIPT


def driver_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """All the nodes outside TVMScript."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if not is_tvmscript(node):
            yield node
            pending += reversed(list(ast.iter_child_nodes(node)))


class Literals:
    """A variable is known only if the script gives it one value, and never changes it."""

    def __init__(self, tree: ast.AST) -> None:
        #: Every value that each name is given. None stands for one that is not written out.
        self.bindings: dict[str, list[ast.expr | None]] = defaultdict(list)
        assigned: dict[ast.AST, ast.expr] = {}
        for node in driver_nodes(tree):
            match node:
                case ast.Assign(targets, value):
                    for target in targets:
                        assigned |= _pairs(target, value)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    assigned[target] = value
                case ast.Name(name, ast.Store()):
                    self.bindings[name].append(assigned.get(node))
                case (
                    ast.arg(name)
                    | ast.FunctionDef(name)
                    | ast.ClassDef(name)
                    | ast.Subscript(ast.Name(name), _, ast.Store())
                    | ast.Expr(ast.Call(ast.Attribute(ast.Name(name))))
                    | ast.Expr(ast.Call(ast.Attribute(_, "shuffle"), [ast.Name(name)]))
                ):
                    self.bindings[name].append(None)
                case ast.alias(name, alias):
                    self.bindings[alias or name.partition(".")[0]].append(None)
        self._spent = 0

    def definition(self, name: str) -> ast.expr | None:
        values = self.bindings.get(name, [None])
        alike = all(values) and len({ast.dump(each) for each in values if each}) == 1
        return values[0] if alike else None

    def value(self, node: ast.expr | None) -> Any:
        """Raises `NotLiteral`."""
        try:
            with np.errstate(all="ignore"):
                return self._value(node)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError, NotUnderstood):
            raise NotLiteral from None

    def get(self, node: ast.expr | None) -> Any:
        """None if it is not known."""
        try:
            return self.value(node)
        except NotLiteral:
            return None

    def _value(self, node: ast.expr | None) -> Any:
        if self._spent > _BUDGET:
            raise NotLiteral
        value = self._worked_out(node)
        if value is OPAQUE:
            raise NotLiteral
        self._spent += _STEP + _size(value)
        return value

    def _worked_out(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._value(self.definition(name))
            case ast.Tuple(items):
                return tuple(map(self._value, items))
            case ast.List(items):
                return list(map(self._value, items))
            case ast.Dict(keys, values):
                return dict(zip(map(self._value, keys), map(self._value, values), strict=True))
            case ast.Attribute(
                ast.Call(_, [dtype]) as info, "min" | "max" | "eps" | "tiny" as limit
            ):
                limits = {"np.iinfo": np.iinfo, "np.finfo": np.finfo}[_numpy(callee(info))]
                found = getattr(limits(self._value(dtype)), limit, None)
                return np.asarray(found).item()
            case ast.Attribute():
                return _NAMED[_numpy(dotted(node))]
            case ast.UnaryOp(sign, operand):
                return operate(OPERATORS[type(sign)], self._value(operand))
            case ast.BinOp(left, sign, right):
                return operate(OPERATORS[type(sign)], self._value(left), self._value(right))
            case ast.Call():
                return self._call(node)
        raise NotLiteral

    def _call(self, node: ast.Call) -> Any:
        name = _numpy(callee(node))
        arguments = list(map(self._value, node.args))
        keywords = {each.arg or "": self._value(each.value) for each in node.keywords}
        of_numpy = name in _OF_NUMPY and numpy_function(name.removeprefix("np."))
        if make := of_numpy or _CONSTRUCTORS.get(name):
            made = make(*arguments, **keywords)
        elif isinstance(node.func, ast.Attribute) and node.func.attr in ("astype", "reshape"):
            array = self._value(node.func.value)
            if not isinstance(array, np.ndarray | np.generic):
                raise NotLiteral
            if node.func.attr == "astype":
                return array.astype(_dtype(*arguments, **keywords))
            made = array.reshape(*arguments, **keywords)
        else:
            raise NotLiteral
        if isinstance(made, np.ndarray):
            _dtype(made.dtype.name)
        return made


def _pairs(target: ast.expr, value: ast.expr) -> dict[ast.AST, ast.expr]:
    match target, value:
        case ast.Tuple(names), ast.Tuple(values) if len(names) == len(values):
            return dict(zip(names, values, strict=True))
    return {target: value}


def _numpy(name: str) -> str:
    return name.replace("numpy.", "np.", 1)


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, Sized) else 0


def _dtype(dtype: Any) -> Any:
    if dtype is not None and dtype not in DTYPES:
        raise NotLiteral
    return dtype


def _constant(value: Any, dtype: Any = None) -> Any:
    """Relax narrows what comes with no dtype."""
    array = np.array(value, _dtype(dtype))
    narrower = {"int64": "int32", "float64": "float32"}.get(array.dtype.name)
    return array.astype(narrower) if narrower and not dtype else array


_OF_NUMPY = [
    f"np.{name}"
    for name in ("array", "asarray", "full", "zeros", "ones", "arange", "linspace", "frombuffer")
]
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "base64.b64decode": base64.b64decode,
    "relax.const": _constant,
    "R.const": _constant,
    **{f"np.{dtype}": np.dtype(dtype).type for dtype in DTYPES},
}

"""Constant evaluation of the values that a script writes out.

A TVMScript module may use such values, so they are needed before the module can be read. The
interpreter in `kit.intake.untrusted` needs the module, so it cannot supply them.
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

#: The budget for one script, in array elements, and the cost of evaluating one node.
_BUDGET, _STEP = 1 << 25, 32
_NAMED: dict[str, Any] = {
    **{f"{lib}.{n}": getattr(math, n) for lib in ("np", "math") for n in ("inf", "nan", "pi")},
    **{f"np.{dtype}": dtype for dtype in DTYPES},
    "np.bool_": "bool",
}
_LIMITS = ("min", "max", "eps", "tiny")
_TVMSCRIPT_DECORATORS = ("ir_module", "function", "prim_func")


class NotLiteral(Exception):
    """The value cannot be known without running the script."""


def is_tvmscript(node: ast.AST) -> bool:
    name = decorator(node) if isinstance(node, ast.FunctionDef | ast.ClassDef) else ""
    return name.rpartition(".")[2] in _TVMSCRIPT_DECORATORS


def driver_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield every node that is outside TVMScript."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if not is_tvmscript(node):
            yield node
            pending += reversed(list(ast.iter_child_nodes(node)))


class Literals:
    """A script's constants: the variables that it assigns one value and never modifies."""

    def __init__(self, tree: ast.AST) -> None:
        #: The expressions assigned to each name. None stands for any other kind of binding.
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
        is_constant = all(values) and len({ast.dump(value) for value in values if value}) == 1
        return values[0] if is_constant else None

    def value(self, node: ast.expr | None) -> Any:
        """Return the expression's value, or raise `NotLiteral`."""
        try:
            with np.errstate(all="ignore"):
                return self._value(node)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError, NotUnderstood):
            raise NotLiteral from None

    def get(self, node: ast.expr | None) -> Any:
        """Return the expression's value, or None if it is not constant."""
        try:
            return self.value(node)
        except NotLiteral:
            return None

    def _value(self, node: ast.expr | None) -> Any:
        if self._spent > _BUDGET:
            raise NotLiteral
        value = self._evaluate(node)
        if value is OPAQUE:
            raise NotLiteral
        self._spent += _STEP + _size(value)
        return value

    def _evaluate(self, node: ast.expr | None) -> Any:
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
            case ast.Attribute(ast.Call(_, [dtype]) as call, limit) if limit in _LIMITS:
                info = {"np.iinfo": np.iinfo, "np.finfo": np.finfo}[_numpy(callee(call))]
                return np.asarray(getattr(info(self._value(dtype)), limit, None)).item()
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
        keywords = {keyword.arg or "": self._value(keyword.value) for keyword in node.keywords}
        from_numpy = name.startswith("np.") and name[3:] in _NUMPY and numpy_function(name[3:])
        if make := from_numpy or _CONSTRUCTORS.get(name):
            result = make(*arguments, **keywords)
        elif isinstance(node.func, ast.Attribute) and node.func.attr in ("astype", "reshape"):
            array = self._value(node.func.value)
            if not isinstance(array, np.ndarray | np.generic):
                raise NotLiteral
            if node.func.attr == "astype":
                return array.astype(_dtype(*arguments, **keywords))
            result = array.reshape(*arguments, **keywords)
        else:
            raise NotLiteral
        if isinstance(result, np.ndarray):
            _dtype(result.dtype.name)
        return result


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
    """Mimic `relax.const`, which narrows a 64-bit value that has no explicit dtype."""
    array = np.array(value, _dtype(dtype))
    narrower = {"int64": "int32", "float64": "float32"}.get(array.dtype.name)
    return array.astype(narrower) if narrower and not dtype else array


_NUMPY = ("array", "asarray", "full", "zeros", "ones", "arange", "linspace", "frombuffer")
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "base64.b64decode": base64.b64decode,
    "relax.const": _constant,
    "R.const": _constant,
    **{f"np.{dtype}": np.dtype(dtype).type for dtype in DTYPES},
}

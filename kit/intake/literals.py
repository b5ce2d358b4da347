"""The values that a script writes out, worked out without running it.

Only numbers, containers and a few of NumPy's constructors are known here, and sizes are bounded.
"""

import ast
import base64
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np

from kit.ir.types import DTYPES
from kit.tvmscript.syntax import callee, decorator, dotted

_MOST_ELEMENTS = 1 << 22
_LARGEST_NUMBER = 1 << 128
#: For all of one script, in elements made. A step counts as several.
_BUDGET, _STEP = 1 << 25, 32
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_NAMED: dict[str, Any] = {
    **{
        f"{module}.{n}": getattr(math, n) for module in ("np", "math") for n in ("inf", "nan", "pi")
    },
    **{f"np.{dtype}": dtype for dtype in DTYPES},
    "np.bool_": "bool",
}
#: These put their first argument on a device, and leave its value alone.
_WRAPPERS = ("tvm.nd.array", "nd.array", "tvm.runtime.tensor", "tvm.runtime.ndarray.array")
_OF_TVMSCRIPT = ("ir_module", "function", "prim_func")


class NotLiteral(Exception):
    """Only running the script would tell."""


def driver_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """All the nodes outside TVMScript."""
    pending = [tree]
    while pending:
        node = pending.pop()
        mark = decorator(node) if isinstance(node, ast.FunctionDef | ast.ClassDef) else ""
        if mark.rpartition(".")[2] not in _OF_TVMSCRIPT:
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
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError, MemoryError):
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
                return _OPERATORS[type(sign)](self._value(operand))
            case ast.BinOp(left, sign, right):
                return _arithmetic(type(sign), self._value(left), self._value(right))
            case ast.Call(_, [first, *_]) if callee(node) in _WRAPPERS:
                return self._value(first)
            case ast.Call():
                return self._call(node)
        raise NotLiteral

    def _call(self, node: ast.Call) -> Any:
        name = _numpy(callee(node))
        arguments = list(map(self._value, node.args))
        keywords = {each.arg or "": self._value(each.value) for each in node.keywords}
        if name in _CONSTRUCTORS:
            made = _CONSTRUCTORS[name](*arguments, **keywords)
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


def _bounded(count: float) -> None:
    if not abs(count) <= _MOST_ELEMENTS:
        raise NotLiteral


def _dtype(dtype: Any) -> Any:
    if dtype is not None and dtype not in DTYPES:
        raise NotLiteral
    return dtype


def _arithmetic(sign: type, left: Any, right: Any) -> Any:
    if isinstance(left, list | tuple) and sign in (ast.Add, ast.Mult):
        _dtype(np.asarray(left).dtype.name)
        _bounded(np.size(left) * right if sign is ast.Mult else np.size(left) + np.size(right))
    elif all(isinstance(each, int | float | np.ndarray | np.generic) for each in (left, right)):
        _bounded(math.prod(np.broadcast_shapes(np.shape(left), np.shape(right))))
    else:
        raise NotLiteral
    if sign in (ast.Pow, ast.LShift) and isinstance(right, int) and right > 128:
        raise NotLiteral
    result = _OPERATORS[sign](left, right)
    if isinstance(result, int) and abs(result) > _LARGEST_NUMBER:
        raise NotLiteral
    return result


def _array(values: Any, dtype: Any = None) -> Any:
    return np.array(values, _dtype(dtype))


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    _bounded(np.prod(shape, dtype=float))
    return np.full(shape, fill_value, _dtype(dtype))


def _arange(*bounds: float, dtype: Any = None) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    _bounded((stop - start) / step)
    return np.arange(start, stop, step, dtype=_dtype(dtype))


def _linspace(start: float, stop: float, num: int = 50, dtype: Any = None) -> Any:
    _bounded(num)
    return np.linspace(float(start), float(stop), num, dtype=_dtype(dtype))


def _constant(value: Any, dtype: Any = None) -> Any:
    """Relax narrows what comes with no dtype."""
    array = np.array(value, _dtype(dtype))
    narrower = {"int64": "int32", "float64": "float32"}.get(array.dtype.name)
    return array.astype(narrower) if narrower and not dtype else array


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "np.array": _array,
    "np.asarray": _array,
    "np.full": _full,
    "np.zeros": lambda shape, dtype="float64": _full(shape, 0, dtype),
    "np.ones": lambda shape, dtype="float64": _full(shape, 1, dtype),
    "np.arange": _arange,
    "np.linspace": _linspace,
    "np.frombuffer": lambda data, dtype: np.frombuffer(data, _dtype(dtype)),
    "base64.b64decode": base64.b64decode,
    "relax.const": _constant,
    "R.const": _constant,
    **{f"np.{dtype}": np.dtype(dtype).type for dtype in DTYPES},
}

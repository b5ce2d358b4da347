"""Evaluates a TIR expression in every lane at once."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from kit.formats.common.python import argument, callee, dotted, string
from kit.formats.tvmscript.arithmetic import SIGNS, fold
from kit.formats.tvmscript.kernels import scalars
from kit.formats.tvmscript.kernels.intrinsics import INTRINSICS, ramp
from kit.formats.tvmscript.kernels.lanes import Lanes, Narrowing
from kit.formats.tvmscript.kernels.memory import Buffer, Pointer
from kit.formats.tvmscript.kernels.scalars import cast, match_dtypes, operate, typed
from kit.formats.tvmscript.kernels.state import NotEvaluated, unsupported
from kit.formats.tvmscript.syntax import unquoted
from kit.ir.types import INTEGERS
from kit.ops.bounds import moved
from kit.ops.tensor import Array, Tensor

#: With these, a Python integer takes the other operand's dtype. With others it is an int32.
_ON_BITS = (ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor)


@dataclass(frozen=True)
class Symbol:
    """A variable that has been declared, as in `n = T.int64()`, but has no value yet."""

    dtype: str


@dataclass(frozen=True)
class MutableScalar:
    """A scalar that is reassigned, and is therefore kept in a buffer."""

    buffer: Buffer


@dataclass
class KernelScope:
    lanes: Lanes
    names: dict[str, Any]

    def inner(self, lanes: Lanes | None = None) -> KernelScope:
        return KernelScope(lanes or self.lanes, dict(self.names))

    def where(self, condition: Array) -> KernelScope | None:
        """Return a scope for statements that only some lanes run, or None if no lane runs them."""
        lanes = self.lanes.where(condition)
        if lanes is None:
            return None
        if lanes.mask is None:
            return self.inner(lanes)
        narrowing = Narrowing.of(lanes.mask)
        names = {name: _narrowed(value, narrowing) for name, value in self.names.items()}
        return KernelScope(narrowing.lanes(lanes), names)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._named(name)
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.value, items))
            case ast.Subscript(whole, index):
                return self._item(self.value(whole), index)
            case ast.Attribute(owner, field) if isinstance(self.names.get(dotted(owner)), Buffer):
                return _field(self.names[dotted(owner)], field)
            case ast.UnaryOp(sign, operand):
                return self._operated(sign, self.value(operand))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return self._operated(sign, self.value(left), self.value(right))
            case ast.BoolOp(sign, operands):
                return reduce(lambda a, b: self._operated(sign, a, b), map(self.value, operands))
            case ast.Call():
                return self._called(node)
        raise unsupported(node)

    def integer(self, value: Any) -> Array:
        """Return an extent or offset for each lane. An uncertain value is undefined behaviour."""
        x = typed(value)
        if x.dtype not in INTEGERS or x.data.shape[-1:] not in ((), (1,)):
            raise NotEvaluated("an extent or offset is not a scalar integer")
        return self._certain(x, "uses an extent or offset of unknown value").astype(np.int64)

    def extent(self, node: ast.expr) -> int:
        """Evaluate an integer that is the same in every lane. In a signature it may be quoted."""
        values = self.integer(self.value(unquoted(node)))
        if values.min() != values.max():
            raise NotEvaluated(f"`{ast.unparse(node)[:40]}` differs between iterations")
        return int(values.flat[0])

    def truth(self, node: ast.expr) -> Array:
        return self._certain(_scalar(self.value(node)), "branches on an uncertain value")

    def indices(self, node: ast.expr) -> list[Tensor]:
        items = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        return [self._ramp(i) if isinstance(i, ast.Slice) else typed(self.value(i)) for i in items]

    def buffer(self, node: ast.expr) -> Buffer:
        if not isinstance(found := self.value(node), Buffer):
            raise NotEvaluated(f"`{ast.unparse(node)[:40]}` is not a buffer")
        return found

    def _certain(self, x: Tensor, otherwise: str) -> Array:
        for uncertainty in x.uncertainties:
            if self.lanes.any_active(uncertainty.where):
                self.lanes.undefined(f"{otherwise} ({uncertainty.text})")
        return x.data

    def _named(self, name: str) -> Any:
        value = self.names.get(name)
        if value is None or isinstance(value, Symbol):
            raise NotEvaluated(f"{name} has no value")
        return value.buffer.load(self.lanes, []) if isinstance(value, MutableScalar) else value

    def _item(self, whole: Any, index: ast.expr) -> Any:
        if isinstance(whole, Buffer):
            return whole.load(self.lanes, self.indices(index))
        if isinstance(whole, tuple) and -len(whole) <= (at := self.extent(index)) < len(whole):
            return whole[at]
        raise NotEvaluated("a subscript is applied to something other than a buffer")

    def _ramp(self, node: ast.Slice) -> Tensor:
        if node.upper is None:
            raise unsupported(node)
        lower = node.lower or ast.Constant(0)
        step = self.extent(node.step) if node.step else 1
        length = self.extent(ast.BinOp(node.upper, ast.Sub(), lower))
        return ramp(self.lanes, self.value(lower), step, step and -(-length // step))

    def _operated(self, sign: ast.AST, *operands: Any) -> Any:
        if type(sign) not in SIGNS:
            raise NotEvaluated(f"the kit does not implement Python's {type(sign).__name__}")
        name, in_python = SIGNS[type(sign)]
        if in_python and all(isinstance(operand, int | float) for operand in operands):
            return fold(in_python, operands, NotEvaluated)
        # Before 0.26, comparisons match dtypes too. The narrower float's error bound covers both.
        has_float = any(isinstance(operand, float) for operand in operands)
        if isinstance(sign, _ON_BITS) or (isinstance(sign, ast.cmpop) and has_float):
            return operate(self.lanes, name, *match_dtypes(*operands))
        return operate(self.lanes, name, *operands)

    def _called(self, call: ast.Call) -> Any:
        name = dotted(call.func)
        # Old releases pass the result's dtype to every intrinsic.
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        dtype = [self.value(keywords.pop("dtype"))] if "dtype" in keywords else []
        where = keywords.get("where")
        match call.func, call.args:
            case _, [body] if name == "T.Let" and isinstance(where, ast.Dict):
                parts = map(typed, map(self.value, where.values))
                bound = dict(zip(map(dotted, where.keys), parts, strict=True))
                return KernelScope(self.lanes, self.names | bound).value(body)
            case _ if keywords:
                raise unsupported(call)
            case _, [condition, then, otherwise] if name == "T.if_then_else":
                return self._chosen(condition, then, otherwise)
            case _, [ast.Constant(str() as text)] if name == "float":
                return fold(float, [text], NotEvaluated)
            case ast.Attribute(owner, "astype"), [target]:
                return scalars.converted(self.value(owner), self.value(target))
            case ast.Attribute(ast.Name("T"), function), [value] if scalars.is_dtype(function):
                return scalars.converted(self.value(value), function)
            case ast.Attribute(ast.Name("T"), function), arguments if function in INTRINSICS:
                values = list(map(self.value, arguments))
                if function == "reinterpret":
                    values = [*dtype, *values]
                elif function == "cast":
                    values += dtype
                if _takes(function, len(values)):
                    return INTRINSICS[function](self.lanes, *values)
        raise unsupported(call)

    def _chosen(self, condition: ast.expr, then: ast.expr, otherwise: ast.expr) -> Tensor:
        """Evaluate `T.if_then_else`. Unlike `T.Select`, each lane runs only the arm it takes."""
        flag = _scalar(self.value(condition))
        arms = []
        for arm, taken in ((then, flag.data), (otherwise, ~flag.data)):
            # An arm that no lane takes still affects the result's dtype.
            lanes = self.lanes.where(taken) or replace(self.lanes, mask=np.asarray(False))
            arms.append(KernelScope(lanes, self.names).value(arm))
        return scalars.select(self.lanes, flag, *arms)


def symbol_of(node: ast.expr) -> Symbol | None:
    """Return the symbol that a call such as `T.int64()` declares."""
    if not isinstance(node, ast.Call):
        return None
    function = callee(node).removeprefix("T.")
    if function == "env_thread":
        return Symbol("int32")
    dtype = string(argument(node, 0, "dtype")) if function == "var" else not node.args and function
    return Symbol(scalars.parse_dtype(dtype)[0]) if dtype and scalars.is_dtype(dtype) else None


@cache
def _takes(function: str, count: int) -> bool:
    try:
        inspect.signature(INTRINSICS[function]).bind(*range(count + 1))
    except TypeError:
        return False
    return count > 0


def _scalar(condition: Any) -> Tensor:
    flag = cast(condition, "bool")
    if flag.data.shape[-1:] not in ((), (1,)):
        raise NotEvaluated("a branch condition is a vector")
    return flag


def _field(buffer: Buffer, field: str) -> Any:
    fields = {"data": buffer.pointer, "shape": buffer.shape, "elem_offset": Tensor(buffer.offset)}
    if field == "dtype" and buffer.width == 1:
        return buffer.dtype
    if field not in fields:
        raise NotEvaluated(f"the kit does not implement {buffer.name}.{field}")
    return fields[field]


def _narrowed(value: Any, narrowing: Narrowing) -> Any:
    match value:
        case Tensor() if value.data.ndim:
            return moved(narrowing.array, value)
        case Pointer() if value.base.ndim:
            return replace(value, base=narrowing.array(value.base))
        case Buffer() if value.offset.ndim or value.pointer.base.ndim:
            pointer = _narrowed(value.pointer, narrowing)
            return replace(value, pointer=pointer, offset=narrowing.array(value.offset))
        case MutableScalar():
            return MutableScalar(_narrowed(value.buffer, narrowing))
        case tuple():
            return tuple(_narrowed(item, narrowing) for item in value)
    return value

"""The value of a TIR expression, in every lane at once."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from kit.formats.common.python import dotted, expression_in
from kit.formats.tvmscript.kernels import scalars
from kit.formats.tvmscript.kernels.intrinsics import INTRINSICS, ramp
from kit.formats.tvmscript.kernels.lanes import Lanes, Narrowing
from kit.formats.tvmscript.kernels.memory import Buffer, Pointer
from kit.formats.tvmscript.kernels.progress import NotEvaluated
from kit.formats.tvmscript.kernels.scalars import alike, cast, operate, typed
from kit.ir.types import INTEGERS
from kit.ops.bounds import moved
from kit.ops.tensor import Array, Tensor

#: The reference's operator, and what Python does if both operands are its own numbers.
_SIGNS: dict[type[ast.AST], tuple[str, Callable[..., Any] | None]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("floor_mod", operator.mod),
    ast.Pow: ("power", lambda a, b: a ** min(b, 65) if isinstance(a, int) else a**b),
    ast.LShift: ("left_shift", lambda a, b: a << min(b, 65)),
    ast.RShift: ("right_shift", operator.rshift),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.And: ("logical_and", None),
    ast.Or: ("logical_or", None),
    ast.USub: ("negative", operator.neg),
    ast.Invert: ("bitwise_not", operator.invert),
    ast.Not: ("logical_not", operator.not_),
}
#: A Python integer beside one of these takes the other operand's dtype. Elsewhere it is an int32.
_ON_BITS = (ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor)


@dataclass(frozen=True)
class Symbol:
    """A variable that is declared, as by `n = T.int64()`, and has no value yet."""

    dtype: str


@dataclass(frozen=True)
class MutableScalar:
    """A scalar that is assigned to again, and so lives in a buffer."""

    buffer: Buffer


@dataclass
class KernelScope:
    lanes: Lanes
    names: dict[str, Any]

    def inner(self, lanes: Lanes | None = None) -> KernelScope:
        return KernelScope(lanes or self.lanes, dict(self.names))

    def where(self, condition: Array) -> KernelScope | None:
        """An inner scope for statements that only some lanes run. None if no lane does."""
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
        raise lacks(node)

    def integer(self, value: Any) -> Array:
        """Its value in each lane, for an extent or an offset, which must not be in doubt."""
        x = typed(value)
        if x.dtype not in INTEGERS or x.data.shape[-1:] not in ((), (1,)):
            raise NotEvaluated("it uses something other than an integer as an extent")
        return self._certain(x, "has an unknown extent").astype(np.int64)

    def extent(self, node: ast.expr) -> int:
        """An integer that is the same in every lane. In a signature it may be in a string."""
        values = self.integer(self.value(unquoted(node)))
        if values.min() != values.max():
            raise NotEvaluated(f"`{ast.unparse(node)[:40]}` differs between iterations")
        return int(values.flat[0])

    def truth(self, node: ast.expr) -> Array:
        """The condition of a statement."""
        return self._certain(_scalar(self.value(node)), "has a branch that could go either way")

    def indices(self, node: ast.expr) -> list[Tensor]:
        items = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        return [self._ramp(x) if isinstance(x, ast.Slice) else typed(self.value(x)) for x in items]

    def buffer(self, node: ast.expr) -> Buffer:
        if not isinstance(found := self.value(node), Buffer):
            raise NotEvaluated(f"`{ast.unparse(node)[:40]}` is not a buffer")
        return found

    def _certain(self, x: Tensor, otherwise: str) -> Array:
        for uncertainty in x.uncertainties:
            if self.lanes.meets(uncertainty.where):
                self.lanes.undefined(f"{otherwise} ({uncertainty.text})")
        return x.data

    def _named(self, name: str) -> Any:
        value = self.names.get(name)
        if value is None or isinstance(value, Symbol):
            raise NotEvaluated(f"nothing gives {name} a value")
        return value.buffer.load(self.lanes, []) if isinstance(value, MutableScalar) else value

    def _item(self, whole: Any, index: ast.expr) -> Any:
        if isinstance(whole, Buffer):
            return whole.load(self.lanes, self.indices(index))
        if isinstance(whole, tuple) and -len(whole) <= (at := self.extent(index)) < len(whole):
            return whole[at]
        raise NotEvaluated("it indexes something other than a buffer")

    def _ramp(self, node: ast.Slice) -> Tensor:
        if node.upper is None:
            raise lacks(node)
        lower = node.lower or ast.Constant(0)
        step = self.extent(node.step) if node.step else 1
        length = self.extent(ast.BinOp(node.upper, ast.Sub(), lower))
        return ramp(self.lanes, self.value(lower), step, step and -(-length // step))

    def _operated(self, sign: ast.AST, *operands: Any) -> Any:
        if type(sign) not in _SIGNS:
            raise NotEvaluated(f"the reference has no operator {type(sign).__name__}")
        name, in_python = _SIGNS[type(sign)]
        if in_python and all(isinstance(operand, int | float) for operand in operands):
            return _calculated(in_python, *operands)
        # Before 0.26 a comparison does the same, and the bound of the narrower float covers both.
        has_float = any(isinstance(operand, float) for operand in operands)
        if isinstance(sign, _ON_BITS) or (isinstance(sign, ast.cmpop) and has_float):
            return operate(self.lanes, name, *alike(*operands))
        return operate(self.lanes, name, *operands)

    def _called(self, call: ast.Call) -> Any:
        name = dotted(call.func)
        # Old releases give every intrinsic its result's dtype.
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        dtype = [self.value(keywords.pop("dtype"))] if "dtype" in keywords else []
        match call.func, call.args:
            case _, [body] if name == "T.Let" and isinstance(
                where := keywords.get("where"), ast.Dict
            ):
                parts = map(typed, map(self.value, where.values))
                bound = dict(zip(map(dotted, where.keys), parts, strict=True))
                return KernelScope(self.lanes, self.names | bound).value(body)
            case _ if keywords:
                raise lacks(call)
            case _, [condition, then, otherwise] if name == "T.if_then_else":
                return self._chosen(condition, then, otherwise)
            case _, [ast.Constant(str() as text)] if name == "float":
                return _calculated(float, text)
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
        raise lacks(call)

    def _chosen(self, condition: ast.expr, then: ast.expr, otherwise: ast.expr) -> Tensor:
        """Unlike `T.Select`, it evaluates an arm only in the lanes that take it."""
        flag = _scalar(self.value(condition))
        arms = []
        for arm, taken in ((then, flag.data), (otherwise, ~flag.data)):
            # An arm that no lane takes still has a say in the dtype.
            lanes = self.lanes.where(taken) or replace(self.lanes, mask=np.asarray(False))
            arms.append(KernelScope(lanes, self.names).value(arm))
        return scalars.select(self.lanes, flag, *arms)


def lacks(node: ast.AST) -> NotEvaluated:
    text = dotted(node.func) if isinstance(node, ast.Call) else ""
    return NotEvaluated(f"the reference has no {text or f'`{ast.unparse(node)[:40]}`'}")


def unquoted(node: ast.expr) -> ast.expr:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return (is_text and expression_in(ast.literal_eval(node))) or node


@cache
def _takes(function: str, count: int) -> bool:
    try:
        inspect.signature(INTRINSICS[function]).bind(*range(count + 1))
    except TypeError:
        return False
    return count > 0


def _calculated(function: Callable[..., Any], *operands: Any) -> Any:
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise NotEvaluated(str(error)) from None
    if isinstance(result, int) and abs(result) > 2**64:
        raise NotEvaluated("it has a number beyond 64 bits")
    return result


def _scalar(condition: Any) -> Tensor:
    flag = cast(condition, "bool")
    if flag.data.shape[-1:] not in ((), (1,)):
        raise NotEvaluated("it branches on a vector")
    return flag


def _field(buffer: Buffer, field: str) -> Any:
    fields = {"data": buffer.pointer, "shape": buffer.shape, "elem_offset": Tensor(buffer.offset)}
    if field == "dtype" and buffer.width == 1:
        return buffer.dtype
    if field not in fields:
        raise NotEvaluated(f"the reference has no {buffer.name}.{field}")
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

"""Typed expressions that are being read, which become nodes of the kit's IR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kit import limits, ops
from kit.ir import nodes as n
from kit.ir.span import Span
from kit.ir.types import DTYPES, FLOATS, Shape, TensorType, TupleType, Type, components
from kit.ops.room import require_room
from kit.ops.tensor import Array, Tensor


class Untranslatable(Exception):
    """The kit cannot say what something means. The message names it."""


class Invalid(Untranslatable):
    """It has no meaning, so TVM is right to refuse it."""


class RuleFailed(Untranslatable):
    """A rule raised an exception, its `__cause__`. That is our bug if the call is valid."""


class Extents(tuple[int, ...]):
    """A value of `R.Shape`. Like numbers and strings, it is known while reading."""


@dataclass(eq=False)
class Term:
    """Terms share their parts freely. `as_tree` names those that a tree would have to repeat."""

    type: Type
    #: From the nodes of `parts` to its own.
    node: Callable[..., n.Expr]
    parts: tuple[Term, ...] = ()
    #: From the values of `parts` to its own, where that can be known before a run.
    compute: Callable[..., Any] | None = field(default=None, repr=False)

    @cached_property
    def value(self) -> Any:
        if self.compute is None:
            raise Untranslatable("a shape that is known only at run time")
        for tensor in components(self.type) or (self.type,):
            require_room(tensor.shape if isinstance(tensor, TensorType) else ())
        return self.compute(*(part.value for part in self.parts))

    @property
    def array(self) -> Array:
        """Its elements, for an operator whose result's shape depends on them."""
        tensor: Tensor = self.value
        if tensor.uncertainty or tensor.error is not None:
            raise Untranslatable("a shape that depends on rounding")
        return tensor.data

    @property
    def tensor_type(self) -> TensorType:
        if not isinstance(self.type, TensorType):
            raise Invalid(f"{self.type} stands where a tensor must")
        return self.type

    @property
    def shape(self) -> Shape:
        return self.tensor_type.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return self.tensor_type.dtype

    def like(self, number: float) -> Term:
        """A scalar of its dtype."""
        if self.dtype not in FLOATS and number != int(number):
            raise Untranslatable(f"{number} as {self.dtype}")
        return constant(number, self.dtype)

    def __add__(self, other: Term | float) -> Term:
        return op("add", self, self._operand(other))

    def __sub__(self, other: Term | float) -> Term:
        return op("subtract", self, self._operand(other))

    def __mul__(self, other: Term | float) -> Term:
        return op("multiply", self, self._operand(other))

    def __truediv__(self, other: Term | float) -> Term:
        return op("divide", self, self._operand(other))

    def _operand(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else self.like(other)


def op(name: str, *args: Term | Sequence[Term], **attrs: Any) -> Term:
    """A call of one of the kit's operators. Raises `ops.Mistyped`."""
    operator, parts = ops.lookup(name), tuple(map(as_term, args))
    attrs = {key: _attribute(value) for key, value in attrs.items()}
    type_ = operator.result_type([part.type for part in parts], attrs)
    attrs = {key: each for key, each in attrs.items() if each != operator.attributes[key].default}
    return Term(
        type_,
        lambda *nodes: n.OpCall(name, nodes, attrs),
        parts,
        lambda *values: operator.apply(values, attrs),
    )


def constant(values: Any, dtype: str) -> Term:
    if dtype not in DTYPES:
        raise Untranslatable(f"the reference has no {dtype}")
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
    except OverflowError:
        raise Untranslatable(f"a number that does not fit in {dtype}") from None
    type_ = TensorType(array.shape, dtype)
    return Term(type_, lambda: n.Constant.of(array), (), lambda: Tensor(array))


def use_of(var: n.Var, type_: Type, value: Callable[[], Any] | None = None) -> Term:
    return Term(type_, lambda: n.Local(var), (), value)


def opaque(type_: Type) -> Term:
    """What could not be read. Only its type is of use."""
    return use_of(n.Var("unread"), type_)


def field_of(whole: Term, index: int) -> Term:
    if not isinstance(whole.type, TupleType):
        raise Untranslatable("indexing of a tensor")
    if not 0 <= index < len(whole.type.fields):
        raise Invalid(f"{whole.type} has no field {index}")
    type_ = whole.type.fields[index]
    return Term(type_, lambda node: n.Project(node, index), (whole,), lambda value: value[index])


def fields_of(whole: Any) -> list[Term]:
    """Of a tuple that is written out, or held by a variable. A lone tensor counts as one."""
    if isinstance(whole, list | tuple):
        return list(map(as_term, whole))
    whole = as_term(whole)
    if not isinstance(whole.type, TupleType):
        return [whole]
    return [field_of(whole, index) for index in range(len(whole.type.fields))]


def as_term(value: Any) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Extents) or not isinstance(value, list | tuple):
        raise Untranslatable("a shape, number or function that is used as a tensor would be")
    parts = tuple(map(as_term, value))
    type_ = TupleType(tuple(part.type for part in parts))
    check_size(type_, components)
    return Term(type_, lambda *nodes: n.Tuple(nodes), parts, lambda *values: values)


def check_size(whole: Any, parts_of: Callable[[Any], Sequence[Any]]) -> None:
    """A tuple can double with each line, and so be too large to look at."""
    level, count = [whole], 0
    for _ in range(limits.NESTING):
        if (count := count + sum(len(parts_of(each)) for each in level)) >= limits.TYPE_PARTS:
            raise Untranslatable(f"a tuple of more than {limits.TYPE_PARTS:,} parts")
        if not (level := [part for each in level for part in parts_of(each)]):
            return
    raise Untranslatable(f"a tuple that is nested more than {limits.NESTING} deep")


def as_tree(root: Term, bindings: list[n.Binding], span: Span | None = None) -> n.Expr:
    """A part that is used twice is added to `bindings` first."""
    uses, stack = Counter[Term](), [root]
    while stack:
        uses[term := stack.pop()] += 1
        stack += term.parts if uses[term] == 1 else ()
    shared: dict[Term, n.Var] = {}

    def node_of(term: Term) -> n.Expr:
        if term not in shared:
            node = replace(term.node(*map(node_of, term.parts)), span=span)
            if uses[term] == 1 or not term.parts:
                return node
            shared[term] = n.Var("part")
            bindings.append(n.Binding(shared[term], node))
        return n.Local(shared[term])

    return node_of(root)


def _attribute(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_attribute, value))
    plain = (kind(value) for kind in (bool, int, float) if isinstance(value, kind))
    return next(plain, value)

"""Relay's expressions and patterns.

    expr    ::= %var | @global | constant | (expr, ...) | expr.N | op(expr, ..., attr=value, ...)
              | let %var = expr; ... expr | if (expr) { expr } else { expr }
              | fn (%var, ...) { expr } | expr(expr, ...) | Con(expr, ...) | Con
              | match (expr) { pattern => expr, ... }
              | ref(expr) | ref_read(expr) | ref_write(expr, expr)
    pattern ::= _ | %var | (pattern, ...) | Con(pattern, ...)

Nodes are immutable and compare by identity, so they can key tables of types, values and spans.
A program is a tree: no node appears in it twice, and values are shared through variables.
Operands are evaluated from left to right.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kit.ir.span import Span
from kit.ir.types import TensorType, Type, TypeParam


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    span: Span | None = field(default=None, kw_only=True, repr=False)


class Expr(Node):
    __slots__ = ()


class Pattern(Node):
    __slots__ = ()


@dataclass(frozen=True, eq=False, slots=True)
class Var(Pattern):
    """The binding of a variable: as a parameter, in a block, or in a pattern.

    Variables compare by identity. The name is only a hint, which the printer makes unique.
    """

    name: str
    annotation: Type | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Wildcard(Pattern):
    pass


@dataclass(frozen=True, eq=False, slots=True)
class TuplePattern(Pattern):
    fields: tuple[Pattern, ...]


@dataclass(frozen=True, eq=False, slots=True)
class ConstructorPattern(Pattern):
    constructor: str
    fields: tuple[Pattern, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Local(Expr):
    """One use of a variable."""

    var: Var


@dataclass(frozen=True, eq=False, slots=True)
class Global(Expr):
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Constant(Expr):
    """A tensor constant, stored as bytes so that -0.0 differs from 0.0 and NaN equals itself."""

    type: TensorType
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, values: ArrayLike, dtype: str | None = None, span: Span | None = None) -> Constant:
        array = np.asarray(values, dtype)
        return cls(TensorType(array.shape, array.dtype.name), array.tobytes(), span=span)

    @property
    def array(self) -> NDArray[Any]:
        return np.frombuffer(self.data, self.type.dtype).reshape(self.type.shape)


@dataclass(frozen=True, eq=False, slots=True)
class Tuple(Expr):
    fields: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Project(Expr):
    operand: Expr
    index: int


AttrValue: TypeAlias = "bool | int | float | str | Constant | tuple[AttrValue, ...] | None"


@dataclass(frozen=True, eq=False, slots=True)
class OpCall(Expr):
    """An operator call. `attrs` holds only explicit attributes; the operator has the defaults."""

    op: str
    args: tuple[Expr, ...]
    attrs: dict[str, AttrValue] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, slots=True)
class Binding(Node):
    """`let %x = value;`, or with `graph` set, Relay's graph binding `%0 = value;`.

    When the value is a function literal, the variable is in scope inside it too.
    """

    var: Var
    value: Expr
    graph: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Block(Expr):
    """A flat sequence of bindings, which keeps long programs shallow. Build it with `block`."""

    bindings: tuple[Binding, ...]
    result: Expr


@dataclass(frozen=True, eq=False, slots=True)
class If(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Function(Expr):
    params: tuple[Var, ...]
    body: Expr
    result_annotation: Type | None = None
    type_params: tuple[TypeParam, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Call(Expr):
    callee: Expr
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Construct(Expr):
    """A constructor applied to all of its fields, which may be none."""

    constructor: str
    fields: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class ConstructorFunction(Expr):
    """A constructor used as a function value, as `Some` is in `@map(Some, %xs)`."""

    constructor: str


@dataclass(frozen=True, eq=False, slots=True)
class Arm(Node):
    pattern: Pattern
    body: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Match(Expr):
    """The first matching arm is taken. Only a `partial` match (`match?`) may omit cases."""

    subject: Expr
    arms: tuple[Arm, ...]
    partial: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class RefCreate(Expr):
    value: Expr


@dataclass(frozen=True, eq=False, slots=True)
class RefRead(Expr):
    ref: Expr


@dataclass(frozen=True, eq=False, slots=True)
class RefWrite(Expr):
    ref: Expr
    value: Expr


def block(bindings: tuple[Binding, ...], result: Expr, span: Span | None = None) -> Expr:
    """Build a block in normal form, which is never empty and never ends in another block."""
    if not bindings:
        return result
    if isinstance(result, Block):
        return Block(bindings + result.bindings, result.result, span=span)
    return Block(bindings, result, span=span)

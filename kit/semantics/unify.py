"""Solving equations between types that have unknown parts."""

from itertools import count
from typing import NamedTuple

from kit import limits
from kit.ir.types import (
    UNIT,
    DataType,
    FuncType,
    TensorType,
    Type,
    TypeParam,
    components,
    map_components,
    substitute,
    walk_type,
)


def is_unknown(type_: Type) -> bool:
    """An unknown is a type parameter under a name that no program can write."""
    return isinstance(type_, TypeParam) and type_.name.startswith("?")


def has_unknowns(type_: Type) -> bool:
    return any(map(is_unknown, walk_type(type_)))


class TypeTooLarge(Exception):
    """`str` says in what way. The checker adds the place."""


class _Resolved(NamedTuple):
    type: Type
    parts: int = 1
    depth: int = 1
    #: The first in it, if there is any.
    unknown: Type | None = None


class Unifier:
    """Its methods raise `TypeTooLarge`."""

    def __init__(self) -> None:
        self._solved: dict[Type, Type] = {}
        self._newly_solved: list[Type] = []
        self._numbers = count(1)
        # Types with no unknown left, by their `id`: to hash one would be to walk it.
        self._settled: dict[int, tuple[Type, _Resolved]] = {}

    def unknown(self) -> TypeParam:
        return TypeParam(f"?{next(self._numbers)}")

    def resolve(self, type_: Type) -> Type:
        """The type with all that is known so far filled in."""
        return type_ if isinstance(type_, TensorType) else self._resolved(type_).type

    def unknown_in(self, type_: Type) -> Type | None:
        return None if isinstance(type_, TensorType) else self._resolved(type_).unknown

    def final(self, type_: Type) -> Type:
        """What nothing constrains, such as the items of an unused Nil, may be any type."""
        if self.unknown_in(type_):
            self._solved |= dict.fromkeys(filter(is_unknown, walk_type(self.resolve(type_))), UNIT)
        return self.resolve(type_)

    def take_solved(self) -> list[Type]:
        """The unknowns that have been solved since this was last asked."""
        solved, self._newly_solved = self._newly_solved, []
        return solved

    def instantiate(self, type_: Type) -> Type:
        """A polymorphic function's type at one use, with an unknown for each type parameter."""
        type_ = self.resolve(type_)
        if not isinstance(type_, FuncType) or not type_.type_params:
            return type_
        return _applied(type_, [self.unknown() for _ in type_.type_params])

    def unify(self, one: Type, other: Type) -> bool:
        """Make the two types equal, or say that they cannot be."""
        one, other = self.resolve(one), self.resolve(other)
        if one is other or one == other:
            return True
        if is_unknown(other):
            one, other = other, one
        if is_unknown(one):
            if self.unknown_in(other) and one in walk_type(other):
                return False
            self._solved[one] = other
            self._newly_solved.append(one)
            return True
        if type(one) is not type(other) or isinstance(one, TensorType | TypeParam):
            return False
        if isinstance(one, DataType) and isinstance(other, DataType) and one.name != other.name:
            return False
        if isinstance(one, FuncType) and isinstance(other, FuncType):
            if len(one.type_params) != len(other.type_params):
                return False
            other = _applied(other, list(one.type_params))
        mine, theirs = components(one), components(other)
        return len(mine) == len(theirs) and all(map(self.unify, mine, theirs))

    def _resolved(self, type_: Type, level: int = 0) -> _Resolved:
        type_ = self._outermost(type_)
        if not (inner := components(type_)):
            return _Resolved(type_, unknown=type_ if is_unknown(type_) else None)
        if id(type_) in self._settled:
            return self._settled[id(type_)][1]
        parts, depth, unknown, resolved = 1, 2, None, []
        for part in inner:
            _check_size(parts, level + depth)
            each = self._resolved(part, level + 1)
            parts, depth = parts + each.parts, max(depth, each.depth + 1)
            unknown = unknown or each.unknown
            resolved.append(each.type)
        _check_size(parts, depth)
        in_turn = iter(resolved)
        whole = _Resolved(map_components(type_, lambda _: next(in_turn)), parts, depth, unknown)
        if not unknown:
            self._settled |= {id(each): (each, whole) for each in (type_, whole.type)}
        return whole

    def _outermost(self, type_: Type) -> Type:
        passed = []
        while isinstance(type_, TypeParam) and type_ in self._solved:
            passed.append(type_)
            type_ = self._solved[type_]
        for each in passed[:-1]:  # So that a long chain is followed only once.
            self._solved[each] = type_
        return type_


def _check_size(parts: int, depth: int) -> None:
    if parts > limits.TYPE_PARTS:
        raise TypeTooLarge(f"has more than {limits.TYPE_PARTS:,} parts")
    if depth > limits.NESTING:
        raise TypeTooLarge(f"is nested more than {limits.NESTING} deep")


def _applied(function: FuncType, arguments: list[Type]) -> Type:
    by_param = dict(zip(function.type_params, arguments, strict=True))
    return substitute(FuncType(function.params, function.result), by_param)

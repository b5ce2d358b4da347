"""Solving equations between types that have unknown parts."""

from itertools import count

from kit.ir.types import (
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


class Unifier:
    def __init__(self) -> None:
        self._solved: dict[Type, Type] = {}
        self._numbers = count(1)

    def unknown(self) -> TypeParam:
        return TypeParam(f"?{next(self._numbers)}")

    def resolve(self, type_: Type) -> Type:
        """The type with all that is known so far filled in."""
        type_ = self._outermost(type_)
        return type_ if isinstance(type_, TensorType) else map_components(type_, self.resolve)

    def instantiate(self, type_: Type) -> Type:
        """A polymorphic function's type at one use, with an unknown for each type parameter."""
        type_ = self.resolve(type_)
        if not isinstance(type_, FuncType) or not type_.type_params:
            return type_
        return _applied(type_, [self.unknown() for _ in type_.type_params])

    def unify(self, one: Type, other: Type) -> bool:
        """Make the two types equal, or say that they cannot be."""
        one, other = self._outermost(one), self._outermost(other)
        if one == other:
            return True
        if is_unknown(other):
            one, other = other, one
        if is_unknown(one):
            if one in walk_type(self.resolve(other)):
                return False
            self._solved[one] = other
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

    def _outermost(self, type_: Type) -> Type:
        while isinstance(type_, TypeParam) and type_ in self._solved:
            type_ = self._solved[type_]
        return type_


def _applied(function: FuncType, arguments: list[Type]) -> Type:
    by_param = dict(zip(function.type_params, arguments, strict=True))
    return substitute(FuncType(function.params, function.result), by_param)

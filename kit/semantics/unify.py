"""Unification of types that contain unknowns."""

from itertools import count
from typing import NamedTuple

from kit import limits
from kit.ir import types as t


def is_unknown(type_: t.Type) -> bool:
    """Whether the type is an unknown: a type parameter with a name that programs cannot write."""
    return isinstance(type_, t.TypeParam) and type_.name.startswith("?")


def has_unknowns(type_: t.Type) -> bool:
    return any(map(is_unknown, t.walk_type(type_)))


class TypeTooLarge(Exception):
    """A type exceeds a limit. The message says which, and the checker adds the location."""


class _Resolved(NamedTuple):
    type: t.Type
    parts: int = 1
    depth: int = 1
    #: The first unknown in the type, if any.
    unknown: t.Type | None = None


class Unifier:
    """A substitution for unknowns. Any method that resolves a type may raise `TypeTooLarge`."""

    def __init__(self) -> None:
        self._solved: dict[t.Type, t.Type] = {}
        self._newly_solved: list[t.Type] = []
        self._numbers = count(1)
        # Types without unknowns are cached by `id`, because hashing a type walks all of it.
        self._ground: dict[int, tuple[t.Type, _Resolved]] = {}

    def unknown(self) -> t.TypeParam:
        return t.TypeParam(f"?{next(self._numbers)}")

    def resolve(self, type_: t.Type) -> t.Type:
        """Return the type with every solved unknown substituted."""
        return type_ if isinstance(type_, t.TensorType) else self._resolved(type_).type

    def unknown_in(self, type_: t.Type) -> t.Type | None:
        return None if isinstance(type_, t.TensorType) else self._resolved(type_).unknown

    def final(self, type_: t.Type) -> t.Type:
        """Resolve a type. An unconstrained unknown, as in an unused Nil, becomes `()`."""
        if self.unknown_in(type_):
            unknowns = filter(is_unknown, t.walk_type(self.resolve(type_)))
            self._solved |= dict.fromkeys(unknowns, t.UNIT)
        return self.resolve(type_)

    def take_solved(self) -> list[t.Type]:
        """Return the unknowns that have been solved since the last call."""
        solved, self._newly_solved = self._newly_solved, []
        return solved

    def instantiate(self, type_: t.Type) -> t.Type:
        """Replace a polymorphic function's type parameters with fresh unknowns."""
        type_ = self.resolve(type_)
        if not isinstance(type_, t.FuncType) or not type_.type_params:
            return type_
        return _specialise(type_, [self.unknown() for _ in type_.type_params])

    def unify(self, one: t.Type, other: t.Type) -> bool:
        """Make the two types equal, and return whether that was possible."""
        one, other = self.resolve(one), self.resolve(other)
        if one is other or one == other:
            return True
        if is_unknown(other):
            one, other = other, one
        if is_unknown(one):
            if self.unknown_in(other) and one in t.walk_type(other):
                return False
            self._solved[one] = other
            self._newly_solved.append(one)
            return True
        if type(one) is not type(other) or isinstance(one, t.TensorType | t.TypeParam):
            return False
        if isinstance(one, t.DataType) and isinstance(other, t.DataType) and one.name != other.name:
            return False
        if isinstance(one, t.FuncType) and isinstance(other, t.FuncType):
            if len(one.type_params) != len(other.type_params):
                return False
            other = _specialise(other, list(one.type_params))
        parts, other_parts = t.components(one), t.components(other)
        return len(parts) == len(other_parts) and all(map(self.unify, parts, other_parts))

    def _resolved(self, type_: t.Type, level: int = 0) -> _Resolved:
        type_ = self._find(type_)
        if not (inner := t.components(type_)):
            return _Resolved(type_, unknown=type_ if is_unknown(type_) else None)
        if id(type_) in self._ground:
            return self._ground[id(type_)][1]
        parts, depth, unknown, resolved = 1, 2, None, []
        for part in inner:
            _check_size(parts, level + depth)
            child = self._resolved(part, level + 1)
            parts, depth = parts + child.parts, max(depth, child.depth + 1)
            unknown = unknown or child.unknown
            resolved.append(child.type)
        _check_size(parts, depth)
        rest = iter(resolved)
        result = _Resolved(t.map_components(type_, lambda _: next(rest)), parts, depth, unknown)
        if not unknown:
            self._ground |= {id(key): (key, result) for key in (type_, result.type)}
        return result

    def _find(self, type_: t.Type) -> t.Type:
        path = []
        while isinstance(type_, t.TypeParam) and type_ in self._solved:
            path.append(type_)
            type_ = self._solved[type_]
        for link in path[:-1]:  # Compress the path.
            self._solved[link] = type_
        return type_


def _check_size(parts: int, depth: int) -> None:
    if parts > limits.TYPE_PARTS:
        raise TypeTooLarge(f"has more than {limits.TYPE_PARTS:,} parts")
    if depth > limits.NESTING:
        raise TypeTooLarge(f"is nested more than {limits.NESTING} deep")


def _specialise(function: t.FuncType, arguments: list[t.Type]) -> t.Type:
    by_param = dict(zip(function.type_params, arguments, strict=True))
    return t.substitute(t.FuncType(function.params, function.result), by_param)

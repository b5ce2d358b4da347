"""Patterns for a match. They come from splitting the subject's type, so they are exhaustive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from kit.generator.builder import Builder, hint_for
from kit.ir import nodes as n
from kit.ir import types as t

_MAX_REFINEMENTS = 2
_MAX_CASES = 5


@dataclass(frozen=True, eq=False)
class ValueSet:
    """A set of values of one type. If `fields` is None, it contains all of them."""

    type: t.Type
    constructor: str | None = None
    fields: tuple["ValueSet", ...] | None = None


Cases = Sequence[ValueSet]


def covering_cases(b: Builder, type_: t.Type) -> list[ValueSet]:
    """Return disjoint cases that together cover every value of an ADT or tuple type."""
    cases = _split(b, ValueSet(type_))
    for _ in range(b.pick("refinements", range(_MAX_REFINEMENTS + 1))):
        may_nest = not b.avoids("nested_constructors")
        places = [
            (at, part)
            for at, case in enumerate(cases)
            for part in _splittable(case)
            if may_nest or isinstance(part.type, t.TupleType) or not _has_constructor(case)
        ]
        if not places or len(cases) >= _MAX_CASES:
            break
        at, part = b.pick("part to split", places)
        cases[at : at + 1] = [_substitute(cases[at], part, finer) for finer in _split(b, part)]
    return cases


def pattern_for(
    b: Builder,
    case: ValueSet,
    binds_field: Callable[[], bool],
    folded: t.Type | None,
    outer: tuple[t.Type, ...] = (),
) -> n.Pattern:
    """Return the pattern for a case. `binds_field` decides whether each field is bound.

    Every bound variable gets unpacked, so binding a field that contains an `outer` type would
    never terminate. The exception is a fold, which recurses on the fields of type `folded`.
    """
    if case.fields is not None:
        outer = (*outer, case.type)
        inner = tuple(pattern_for(b, field, binds_field, folded, outer) for field in case.fields)
        if case.constructor:
            return n.ConstructorPattern(case.constructor, inner)
        return n.TuplePattern(inner)
    if case.type == folded:
        return b.variable("rest", case.type)
    recursive = any(part in outer for part in t.walk_type(case.type))
    if not recursive and binds_field():
        return b.variable(hint_for(case.type), case.type)
    return n.Wildcard()


def _split(b: Builder, whole: ValueSet) -> list[ValueSet]:
    type_ = whole.type
    if not isinstance(type_, t.DataType):
        return [ValueSet(type_, None, tuple(map(ValueSet, t.components(type_))))]
    constructors = b.constructors(type_).items()
    return [ValueSet(type_, name, tuple(map(ValueSet, fields))) for name, fields in constructors]


def _splittable(case: ValueSet) -> Iterator[ValueSet]:
    if case.fields is None and isinstance(case.type, t.DataType | t.TupleType):
        yield case
    for field in case.fields or ():
        yield from _splittable(field)


def _has_constructor(case: ValueSet) -> bool:
    return bool(case.constructor) or any(map(_has_constructor, case.fields or ()))


def _substitute(case: ValueSet, old: ValueSet, new: ValueSet) -> ValueSet:
    if case is old:
        return new
    if case.fields is None:
        return case
    return replace(case, fields=tuple(_substitute(field, old, new) for field in case.fields))

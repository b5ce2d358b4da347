"""Constructors for patterns: sets that cover a type because they were made by splitting it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kit.generator.builder import Builder, hint_for
from kit.ir import nodes as n
from kit.ir import types as t

_MOST_REFINEMENTS = 2
_MOST_CASES = 5


@dataclass(frozen=True, eq=False)
class ValueSet:
    """A set of values of a type: all of them while `fields` is None."""

    type: t.Type
    constructor: str | None = None
    fields: tuple["ValueSet", ...] | None = None


def covering_cases(b: Builder, type_: t.Type) -> list[ValueSet]:
    """Cases that do not overlap, and together hold every value of an ADT or tuple type."""
    cases = _split(b, ValueSet(type_))
    for _ in range(b.pick("refinements", range(_MOST_REFINEMENTS + 1))):
        places = [(at, part) for at, case in enumerate(cases) for part in _splittable(case)]
        if b.avoids("nested_constructors"):
            places = [
                (at, part)
                for at, part in places
                if isinstance(part.type, t.TupleType) or not _has_constructor(cases[at])
            ]
        if not places or len(cases) >= _MOST_CASES:
            break
        at, part = b.pick("part to split", places)
        cases[at : at + 1] = [_with(cases[at], part, finer) for finer in _split(b, part)]
    return cases


def pattern_for(
    b: Builder,
    case: ValueSet,
    names_field: Callable[[], bool],
    folded: t.Type | None,
    around: tuple[t.Type, ...] = (),
) -> n.Pattern:
    """The case as a pattern. `names_field` is asked whether each field gets a name.

    Every name is used, so a field that holds a type around it gets none, or using it would never
    end; except in a fold, which recurs on the fields of type `folded`.
    """
    if case.fields is not None:
        around = (*around, case.type)
        inner = tuple(pattern_for(b, field, names_field, folded, around) for field in case.fields)
        if case.constructor:
            return n.ConstructorPattern(case.constructor, inner)
        return n.TuplePattern(inner)
    if case.type == folded:
        return b.variable("rest", case.type)
    recursive = any(part in around for part in t.walk_type(case.type))
    if not recursive and names_field():
        return b.variable(hint_for(case.type), case.type)
    return n.Wildcard()


def _split(b: Builder, whole: ValueSet) -> list[ValueSet]:
    if isinstance(whole.type, t.DataType):
        constructors = b.constructors(whole.type).items()
        return [
            ValueSet(whole.type, name, tuple(map(ValueSet, fields)))
            for name, fields in constructors
        ]
    return [ValueSet(whole.type, None, tuple(map(ValueSet, t.components(whole.type))))]


def _splittable(case: ValueSet) -> Iterator[ValueSet]:
    if case.fields is None and isinstance(case.type, t.DataType | t.TupleType):
        yield case
    for field in case.fields or ():
        yield from _splittable(field)


def _has_constructor(case: ValueSet) -> bool:
    return bool(case.constructor) or any(map(_has_constructor, case.fields or ()))


def _with(case: ValueSet, old: ValueSet, new: ValueSet) -> ValueSet:
    if case is old:
        return new
    if case.fields is None:
        return case
    return replace(case, fields=tuple(_with(field, old, new) for field in case.fields))

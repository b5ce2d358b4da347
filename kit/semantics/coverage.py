"""Finding a value that no arm of a match covers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kit import limits
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.span import ProgramError

#: What one arm still asks, of each part of the value that has not been chosen yet.
Row = tuple[n.Pattern, ...]
_ANY = n.Wildcard()


class _Choice(NamedTuple):
    """One part of a value. The parts are chosen in the order of the text."""

    #: A pattern of the kind chosen, with wildcards for its fields.
    case: n.Pattern
    previous: "_Choice | None"


def missing_case(match: n.Match, module: Module) -> n.Pattern | None:
    """A pattern for values that none of the well-typed arms matches, if there are any."""
    pending: list[tuple[list[Row], _Choice | None]] = [([(x.pattern,) for x in match.arms], None)]
    steps = 0
    while pending:
        rows, chosen = pending.pop()
        if not rows:
            return _assembled(_in_order(chosen))
        if any(all(map(_matches_all, row)) for row in rows):
            continue
        for case, remaining in reversed(list(_split(rows, module))):
            pending.append((list(remaining), _Choice(case, chosen)))
            steps += 1 + sum(map(len, pending[-1][0]))
            if steps > limits.MATCH_STEPS:
                reason = f"proving this match complete takes over {limits.MATCH_STEPS:,} steps"
                raise ProgramError(f"{reason}; end it with _ =>, or write match?", match.span)
    return None


def _split(rows: list[Row], module: Module) -> Iterator[tuple[n.Pattern, Iterator[Row]]]:
    """Each case of the first column, and the rows that admit it, with its fields in its place."""
    by_constructor: defaultdict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        by_constructor[getattr(row[0], "constructor", None)].append(row)
    cases: list[n.Pattern]
    match next((row[0] for row in rows if not _matches_all(row[0])), None):
        case n.ConstructorPattern(constructor):
            known = module.owners[constructor].constructors.items()
            cases = [n.ConstructorPattern(name, (_ANY,) * len(types)) for name, types in known]
        case n.TuplePattern(fields):
            cases = [n.TuplePattern((_ANY,) * len(fields))]
        case _:
            cases = [_ANY]
    for case in cases:
        own = by_constructor[case.constructor] if isinstance(case, n.ConstructorPattern) else []
        yield case, _opened(case, own, by_constructor[None])


def _opened(case: n.Pattern, *groups: list[Row]) -> Iterator[Row]:
    for rows in groups:
        yield from ((_fields(row[0]) or _fields(case)) + row[1:] for row in rows)


def _in_order(last: _Choice | None) -> Iterator[n.Pattern]:
    cases = []
    while last:
        cases.append(last.case)
        last = last.previous
    return reversed(cases)


def _assembled(cases: Iterator[n.Pattern]) -> n.Pattern:
    case = next(cases, _ANY)
    fields = tuple(_assembled(cases) for _ in _fields(case))
    if isinstance(case, n.ConstructorPattern):
        return n.ConstructorPattern(case.constructor, fields)
    return n.TuplePattern(fields) if isinstance(case, n.TuplePattern) else case


def _fields(pattern: n.Pattern) -> Row:
    return pattern.fields if isinstance(pattern, n.ConstructorPattern | n.TuplePattern) else ()


def _matches_all(pattern: n.Pattern) -> bool:
    return isinstance(pattern, n.Var | n.Wildcard)

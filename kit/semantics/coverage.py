"""Exhaustiveness checking for match expressions."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from kit import limits
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.span import ProgramError

#: One arm's patterns for the parts of the value that the search has not chosen yet.
Row = tuple[n.Pattern, ...]
_ANY = n.Wildcard()


def missing_case(match: n.Match, module: Module) -> n.Pattern | None:
    """Return a pattern for values that no arm matches, or None. The arms must be well typed."""
    rows: list[Row] = [(arm.pattern,) for arm in match.arms]
    # The search is depth-first. `path` holds the cases chosen so far, after a dummy for the root.
    pending: list[tuple[list[Row], int, n.Pattern]] = [(rows, 0, _ANY)]
    path: list[n.Pattern] = []
    steps = 0
    while pending:
        rows, depth, chosen = pending.pop()
        path[depth:] = [chosen]
        if not rows:
            return _build_pattern(iter(path[1:]))
        if any(all(map(_matches_all, row)) for row in rows):
            continue
        for case, matching in reversed(list(_split(rows, module))):
            remaining = [(_fields(row[0]) or _fields(case)) + row[1:] for row in matching]
            pending.append((remaining, depth + 1, case))
            steps += 1 + sum(map(len, remaining))
            if steps > limits.MATCH_STEPS:
                reason = f"proving this match exhaustive takes over {limits.MATCH_STEPS:,} steps"
                raise ProgramError(f"{reason}; add a final '_' arm, or use 'match?'", match.span)
    return None


def _split(rows: list[Row], module: Module) -> Iterator[tuple[n.Pattern, Iterator[Row]]]:
    """Yield each case of the first column, with the rows that can match it."""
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
        yield case, chain(own, by_constructor[None])


def _build_pattern(cases: Iterator[n.Pattern]) -> n.Pattern:
    """Build one pattern from its cases in pre-order."""
    case = next(cases, _ANY)
    fields = tuple(_build_pattern(cases) for _ in _fields(case))
    if isinstance(case, n.ConstructorPattern):
        return n.ConstructorPattern(case.constructor, fields)
    return n.TuplePattern(fields) if isinstance(case, n.TuplePattern) else case


def _fields(pattern: n.Pattern) -> Row:
    return pattern.fields if isinstance(pattern, n.ConstructorPattern | n.TuplePattern) else ()


def _matches_all(pattern: n.Pattern) -> bool:
    return isinstance(pattern, n.Var | n.Wildcard)

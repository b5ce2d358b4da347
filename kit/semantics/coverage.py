"""Finding a value that no arm of a match covers."""

from collections.abc import Sequence

from kit.ir import nodes as n
from kit.ir.module import Module

Row = tuple[n.Pattern, ...]
_ANY = n.Wildcard()


def missing_case(patterns: Sequence[n.Pattern], module: Module) -> n.Pattern | None:
    """A pattern for values that none of the well-typed `patterns` matches, if there are any."""
    witness = _uncovered([(pattern,) for pattern in patterns], 1, module)
    return witness[0] if witness else None


def _uncovered(rows: list[Row], width: int, module: Module) -> Row | None:
    """`width` values that no row matches, found by splitting on the first column's cases."""
    if not rows:
        return (_ANY,) * width
    if any(all(map(_matches_all, row)) for row in rows):
        return None
    head = next((row[0] for row in rows if not _matches_all(row[0])), None)
    cases: dict[str | None, int]
    if isinstance(head, n.ConstructorPattern):
        constructors = module.owners[head.constructor].constructors
        cases = {name: len(fields) for name, fields in constructors.items()}
    elif isinstance(head, n.TuplePattern):
        cases = {None: len(head.fields)}
    else:
        rest = _uncovered([row[1:] for row in rows], width - 1, module)
        return None if rest is None else (_ANY, *rest)

    for name, count in cases.items():
        opened = [(_opened(row[0], name, count), row[1:]) for row in rows]
        remaining = [fields + rest for fields, rest in opened if fields is not None]
        found = _uncovered(remaining, count + width - 1, module)
        if found is not None:
            inner = found[:count]
            case = n.ConstructorPattern(name, inner) if name else n.TuplePattern(inner)
            return (case, *found[count:])
    return None


def _opened(pattern: n.Pattern, constructor: str | None, count: int) -> Row | None:
    """What `pattern` asks of the fields of that case, or None if it is for another case."""
    match pattern:
        case n.ConstructorPattern(name, fields):
            return fields if name == constructor else None
        case n.TuplePattern(fields):
            return fields
    return (_ANY,) * count


def _matches_all(pattern: n.Pattern) -> bool:
    return isinstance(pattern, n.Var | n.Wildcard)

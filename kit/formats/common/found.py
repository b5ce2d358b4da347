"""What a paste may hold, and the choice among several."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kit.errors import Ambiguous, InputError
from kit.formats.subject import Subject
from kit.ir.names import NameSupply
from kit.workers.environment import Environment
from kit.workers.supervisor import CancelCheck, Limits


class NeedsScript(InputError):
    """A program takes something from the Python around it. The message says what."""


@dataclass(frozen=True)
class Request:
    """What the user has asked for, and what they should be told of how it was met."""

    choose: str | None = None
    trust: bool = False
    #: Where a script's files are.
    folder: str = "."
    notes: list[str] = field(default_factory=list)
    #: What comes before the names of candidates within a candidate.
    prefix: str = ""
    #: Where and within what limits a script is first run, and what stops it.
    tvm: Environment | None = None
    limits: Limits = field(default_factory=Limits)
    check_cancel: CancelCheck = lambda: None


@dataclass(frozen=True)
class FoundProgram:
    name: str
    #: Counted from 0.
    line: int
    #: The same text twice is one candidate.
    text: str
    #: Is asked to choose one of `entries`, or nothing.
    make: Callable[[Request], Subject]
    #: The functions that could be called. None if only running it would tell.
    entries: Sequence[str] | None = ()
    #: Whether it is offered, or can only be asked for by name.
    offered: bool = True
    #: Reads it for showing only, if it has no entry that could be run.
    as_library: Callable[[], Subject] | None = None


def distinct(found: Sequence[FoundProgram]) -> list[FoundProgram]:
    """In the order of the text. Those that share a name have their lines added to it."""
    by_text: dict[str, FoundProgram] = {}
    for each in sorted(found, key=lambda each: each.line):
        by_text.setdefault(" ".join(each.text.split()), each)
    counts = Counter(each.name for each in by_text.values())
    supply = NameSupply()  # A script's loop may make several on one line.
    return [
        replace(each, name=supply.fresh(f"{each.name}:{each.line + 1}"))
        if counts[each.name] > 1
        else each
        for each in by_text.values()
    ]


def names_of(found: Sequence[FoundProgram]) -> Iterator[str]:
    offered = [each for each in found if each.offered]
    for each in offered:
        if not _lacks_entry(each):
            yield each.name
        else:
            prefix = f"{each.name}." if len(offered) > 1 else ""
            yield from (prefix + entry for entry in each.entries or ())


def chosen(found: Sequence[FoundProgram], request: Request, owner: str) -> Subject:
    candidate, request = choice(found, request, owner)
    return candidate.make(request)


def choice(
    found: Sequence[FoundProgram], request: Request, owner: str
) -> tuple[FoundProgram, Request]:
    """With what is then asked of it. Raises `Ambiguous` unless the request leaves just one."""
    names = [request.prefix + name for name in names_of(found)]
    fitting = list(_fitting(found, request.choose))
    if len(fitting) != 1:
        problem = f"{owner} holds several programs"
        if not fitting:
            problem = f"{owner} holds nothing called {request.choose!r}"
        raise Ambiguous(problem, names)
    candidate, entry = fitting[0]
    if entry is None and _lacks_entry(candidate):
        raise Ambiguous(f"{owner} has several functions, and no main", names)
    entries = candidate.entries or ["main"]
    if entry is None and "main" not in entries:
        entry = entries[0]
        request.notes.append(f"There is no main, so {entry} is called.")
    prefix = f"{candidate.name}." if len(found) > 1 else ""
    return candidate, replace(request, choose=entry, prefix=request.prefix + prefix)


def _lacks_entry(candidate: FoundProgram) -> bool:
    entries = candidate.entries or ()
    return len(entries) > 1 and "main" not in entries


def _fitting(
    found: Sequence[FoundProgram], choose: str | None
) -> Iterator[tuple[FoundProgram, str | None]]:
    if choose is None:
        yield from ((each, None) for each in found if each.offered)
        return
    wanted = choose.removeprefix("@")
    if named := [each for each in found if each.name == wanted]:
        yield named[0], None
        return
    for each in found:
        entry = wanted.removeprefix(f"{each.name}.")
        is_unknown = each.entries is None and (entry != wanted or len(found) == 1)
        if is_unknown or entry in (each.entries or ()):
            yield each, entry

"""The programs found in a pasted text, and the choice of one among them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kit.errors import Ambiguous, InputError
from kit.formats.subject import Subject
from kit.ir.names import NameSupply
from kit.workers.environment import Environment
from kit.workers.supervisor import CancelCheck, Limits


class NeedsScript(InputError):
    """A program depends on the Python around it. The message says on what."""


@dataclass(frozen=True)
class Request:
    """The user's options for reading a report, and the notes to show them afterwards."""

    choose: str | None = None
    trust: bool = False
    #: The directory in which a script runs.
    folder: str = "."
    notes: list[str] = field(default_factory=list)
    #: The prefix for the names of programs nested in another, such as a script's modules.
    prefix: str = ""
    #: The TVM, limits and cancellation check for a script's first run.
    tvm: Environment | None = None
    limits: Limits = field(default_factory=Limits)
    check_cancel: CancelCheck = lambda: None


@dataclass(frozen=True)
class FoundProgram:
    name: str
    #: The line on which the program starts, counted from 0.
    line: int
    #: Two programs with the same text count as one.
    text: str
    #: Creates the program. The request's `choose` is one of `entries`, or None.
    make: Callable[[Request], Subject]
    #: The possible entry functions. None means that they are unknown until a script has run.
    entries: Sequence[str] | None = ()
    #: Whether it is listed as a choice. If not, it can still be chosen by name.
    offered: bool = True
    #: Creates the program for display only. This is set if it has no runnable entry.
    as_library: Callable[[], Subject] | None = None

    @property
    def default_entry(self) -> str:
        return self.entries[0] if self.entries and "main" not in self.entries else "main"

    @property
    def is_ambiguous(self) -> bool:
        return len(self.entries or ()) > 1 and self.default_entry != "main"


def distinct(found: Sequence[FoundProgram]) -> list[FoundProgram]:
    """Sort programs by line, drop duplicates, and add a line number to each shared name."""
    by_text: dict[str, FoundProgram] = {}
    for program in sorted(found, key=lambda item: item.line):
        by_text.setdefault(" ".join(program.text.split()), program)
    counts = Counter(program.name for program in by_text.values())
    supply = NameSupply()  # A loop in a script may create several programs on one line.
    return [
        replace(program, name=supply.fresh(f"{program.name}:{program.line + 1}"))
        if counts[program.name] > 1
        else program
        for program in by_text.values()
    ]


def names_of(found: Sequence[FoundProgram]) -> Iterator[str]:
    offered = [program for program in found if program.offered]
    for program in offered:
        if program.is_ambiguous:
            prefix = f"{program.name}." if len(offered) > 1 else ""
            yield from (prefix + entry for entry in program.entries or ())
        else:
            yield program.name


def select(
    found: Sequence[FoundProgram], request: Request, owner: str
) -> tuple[FoundProgram, Request]:
    """Return the one program that the request matches, and the request for its `make`."""
    names = [request.prefix + name for name in names_of(found)]
    matches = _matches(found, request.choose)
    if len(matches) != 1:
        problem = "several programs" if matches else f"nothing called {request.choose!r}"
        raise Ambiguous(f"{owner} holds {problem}", names)
    program, entry = matches[0]
    if entry is None and program.is_ambiguous:
        raise Ambiguous(f"{owner} has several functions, and no main", names)
    if entry is None and program.default_entry != "main":
        entry = program.default_entry
        request.notes.append(f"There is no main, so {entry} is called.")
    prefix = f"{program.name}." if len(found) > 1 else ""
    return program, replace(request, choose=entry, prefix=request.prefix + prefix)


def _matches(
    found: Sequence[FoundProgram], choose: str | None
) -> list[tuple[FoundProgram, str | None]]:
    if choose is None:
        return [(program, None) for program in found if program.offered]
    wanted = choose.removeprefix("@")
    matches: list[tuple[FoundProgram, str | None]] = []
    for program in found:
        if program.name == wanted:
            return [(program, None)]
        entry = wanted.removeprefix(f"{program.name}.")
        may_have_it = program.entries is None and (entry != wanted or len(found) == 1)
        if may_have_it or entry in (program.entries or ()):
            matches.append((program, entry))
    return matches

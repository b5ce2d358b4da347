"""What became of one program on one target, taking its build with a workaround into account."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from kit.runner.faults.records import find_fault
from kit.runner.rows import Row
from kit.semantics.verdict import Verdict


class ResultKind(Enum):
    """Each kind has a sign of its own, so none is told by its colour alone."""

    NEW = "✗", "new fault{s}"
    OK = "✓", "ok"
    WORKED_AROUND = "◇", "known TVM fault{s} (right with a workaround)"
    KNOWN = "◆", "known TVM fault{s} (no checked result)"
    INCONCLUSIVE = "?", "inconclusive"
    UNSUPPORTED = "–", "unsupported"
    COMPILED = "○", "compiled only"

    def __init__(self, sign: str, noun: str) -> None:
        self.sign = sign
        self._noun = noun

    @property
    def style(self) -> str:
        return self.name.lower()

    def words(self, count: int = 1) -> str:
        return self._noun.format(s="" if count == 1 else "s")


@dataclass(frozen=True)
class PairResult:
    #: The build that was asked for, and the one with workarounds if that is a row of the table.
    asked: Row
    retried: Row | None = None
    #: Whether a further row for this pair may still arrive.
    is_open: bool = False

    @property
    def builds(self) -> list[Row]:
        return [row for row in (self.asked, self.retried or self.asked.hidden_failure) if row]

    @property
    def last(self) -> Row:
        return self.retried or self.asked.hidden_failure or self.asked

    @property
    def failure(self) -> Row | None:
        """The build to reduce. A new failure matters more than the known one that hid it."""
        return next((row for row in reversed(self.builds) if row.verdict.is_fault), None)

    @property
    def sound(self) -> Row | None:
        """The build whose times are shown. The time of a wrong answer means nothing."""
        return None if self.last.verdict.is_fault else self.last

    @property
    def kind(self) -> ResultKind:
        last = self.last
        if last.verdict.is_fault:
            return ResultKind.KNOWN if last is self.asked and last.faults else ResultKind.NEW
        if self.retried:
            return ResultKind.WORKED_AROUND if last.verdict is Verdict.OK else ResultKind.KNOWN
        return ResultKind[last.verdict.name]

    @property
    def has_workaround(self) -> bool:
        return any(find_fault(name).workaround for name in self.asked.faults)


def tally(results: Iterable[PairResult]) -> list[dict[str, str]]:
    """Count each kind in words, with new faults first. It is also the key to the grid's signs."""
    counts = Counter(result.kind for result in results)
    return [
        {"sign": kind.sign, "style": kind.style, "text": f"{count} {kind.words(count)}"}
        for kind in ResultKind
        if (count := counts[kind])
    ]

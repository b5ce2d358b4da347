"""Source text that has been ported to another release of TVM, with a record of the edits."""

from collections import defaultdict
from dataclasses import dataclass

_LISTED_LINES = 4


@dataclass(frozen=True)
class Edit:
    #: The line number in the original text.
    line: int
    before: str
    after: str
    why: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.before or '(nothing)'} → {self.after or '(nothing)'}"


@dataclass(frozen=True)
class Ported:
    text: str
    edits: tuple[Edit, ...]

    def summary(self) -> list[str]:
        """Return one line for each kind of edit, with its first instance and its other lines."""
        kinds: dict[str, list[Edit]] = defaultdict(list)
        for edit in self.edits:
            kinds[edit.why].append(edit)
        lines = []
        for why, (first, *others) in kinds.items():
            more = sorted({edit.line for edit in others} - {first.line})
            listed = ", ".join(map(str, more[:_LISTED_LINES])) + "…" * (len(more) > _LISTED_LINES)
            lines.append(f"{why}: {first}" + (f" (also {listed})" if more else ""))
        return lines

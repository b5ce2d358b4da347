"""What changed between two printed modules, function by function."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

_CONTEXT = 3
#: TVMScript's decorated methods, and Relay's definitions.
_FUNCTION = re.compile(r"^(?:    @.*\n    def (\w+)|(?:def|type) (@?[\w.]+))", re.MULTILINE)


class DiffLine(NamedTuple):
    sign: Literal["+", "-", " "]
    #: The line's number in the new text, or in the old text if it was removed.
    number: int
    text: str


class Hunk(NamedTuple):
    function: str
    lines: list[DiffLine]


@dataclass(frozen=True)
class Diff:
    hunks: tuple[Hunk, ...]

    @classmethod
    def between(cls, before: str, after: str) -> "Diff":
        """Diff each function separately, since a whole-module diff would pair the wrong kernels."""
        old, new = _functions(before), _functions(after)
        # Changed functions come before added and removed ones.
        names = dict.fromkeys([*(name for name in new if name in old), *new, *old])
        return cls(
            tuple(
                Hunk(name, lines)
                for name in names
                for lines in _changes(old.get(name, []), new.get(name, []))
            )
        )

    def count(self, sign: str) -> int:
        return sum(line.sign == sign for hunk in self.hunks for line in hunk.lines)

    def __str__(self) -> str:
        return "".join(
            f"@@ {hunk.function}\n" + "".join(f"{line.sign}{line.text}\n" for line in hunk.lines)
            for hunk in self.hunks
        )


def _functions(text: str) -> dict[str, list[DiffLine]]:
    """Return each function's lines, without blank lines and TVMScript's import comments."""
    starts = {match.start(): match[1] or match[2] for match in _FUNCTION.finditer(text)}
    functions: dict[str, list[DiffLine]] = {}
    name, offset = "module", 0
    for number, line in enumerate(text.split("\n"), 1):
        name = starts.get(offset, name)
        offset += len(line) + 1
        if line.strip() and not line.startswith("# from "):
            functions.setdefault(name, []).append(DiffLine(" ", number, line))
    return functions


def _changes(old: list[DiffLine], new: list[DiffLine]) -> Iterator[list[DiffLine]]:
    before, after = [line.text for line in old], [line.text for line in new]
    if before == after:
        return
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        lines: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                lines += new[new_start:new_end]
            else:
                lines += (line._replace(sign="-") for line in old[old_start:old_end])
                lines += (line._replace(sign="+") for line in new[new_start:new_end])
        yield lines

"""Source locations, and errors that point at them."""

from dataclasses import dataclass, field

from kit.errors import InputError

_EXCERPT_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `source.text[start:end]`. Lines and columns count from 1."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """Return the span's first line, underlined with carets."""
        offset = min(self.column - 1, _EXCERPT_WIDTH // 2)
        left = self.start - offset
        line = self.source.text[left : left + _EXCERPT_WIDTH].partition("\n")[0]
        width = max(1, min(self.end - self.start, len(line) - offset))
        shown = "".join(char if char.isprintable() else " " for char in line)
        return f"  {shown}\n  {' ' * offset}{'^' * width}"


class ProgramError(InputError):
    """A syntax, name or type error in a program."""

    def __init__(self, reason: str, span: Span | None = None) -> None:
        super().__init__(f"{span}: {reason}\n{span.excerpt()}" if span else reason)
        self.reason = reason
        self.span = span

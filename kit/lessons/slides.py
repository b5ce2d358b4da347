"""The contents of a lesson's slides, as plain data that `views/panes.js` draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from kit.ir import nodes as n
from kit.ir.printer import VERSION_LINE, Listing
from kit.reproduce.passes.diffs import Diff
from kit.ui.base.highlight import RELAY

Style: TypeAlias = Literal["", "now", "hole", "idle", "wrong", "gone"]


@dataclass(frozen=True)
class Graph:
    title: str
    dot: str
    #: Styles and notes are keyed by shape. They do not affect layout, so the graph holds still.
    styles: Mapping[str, Style] = field(default_factory=dict)
    #: Text that replaces a shape's type.
    notes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Text:
    title: str
    pieces: Sequence[tuple[str, Style]]
    #: The language to highlight: "relay", or one of Pygments' names.
    language: str = "text"
    #: Whether the text can be downloaded, as a file named by the title.
    is_file: bool = False

    @property
    def text(self) -> str:
        return "".join(piece for piece, _ in self.pieces)


@dataclass(frozen=True)
class Changes:
    title: str
    diff: Diff


@dataclass(frozen=True)
class Entry:
    name: str
    value: str
    style: Style = ""
    #: The length of a bar under the entry, from 0 to 1.
    bar: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    entries: Sequence[Entry]
    when_empty: str = "none"
    #: Whether the entries were measured. If so, they are withdrawn as soon as a control moves.
    is_measured: bool = False


@dataclass(frozen=True)
class Choice:
    """A choice by the generator that the student may change."""

    title: str
    #: For each option, the answers that make the generator take it.
    options: Mapping[str, tuple[int, ...]]
    chosen: str


Pane: TypeAlias = Graph | Text | Changes | Table | Choice


@dataclass(frozen=True)
class Slide:
    caption: str
    columns: Sequence[Sequence[Pane]]

    @property
    def panes(self) -> list[Pane]:
        return [pane for column in self.columns for pane in column]


@dataclass(frozen=True)
class Control:
    """A slider over numbers, a menu of texts, or a checkbox."""

    name: str
    label: str
    help: str
    options: Sequence[int | float | str] = (False, True)
    default: int | float | str | None = None

    @property
    def start(self) -> int | float | str:
        return self.options[0] if self.default is None else self.default


def relay_text(
    listing: Listing,
    styles: Mapping[n.Node, Style],
    replacements: Mapping[n.Node, str] | None = None,
) -> Text:
    """Highlight the outermost nodes in `styles`. `replacements` override their text."""
    pieces: list[tuple[str, Style]] = []
    reached = len(VERSION_LINE) + 1
    for node in sorted(listing.ranges.keys() & styles.keys(), key=listing.ranges.__getitem__):
        start, end = listing.ranges[node]
        if start >= reached:
            piece = (replacements or {}).get(node, listing.text[start:end])
            pieces += [(listing.text[reached:start], ""), (piece, styles[node])]
            reached = end
    return Text("Relay", [*pieces, (listing.text[reached:], "")], RELAY)


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"

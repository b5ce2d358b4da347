"""The text in each shape, and the size of the shape that holds it.

Widths come from counting characters, as in a monospace face. The SVG pins each text to that width,
so a label fits whichever font paints it.
"""

import textwrap
import unicodedata
from itertools import accumulate
from typing import Literal, NamedTuple

from kit.draw.parts import Box, Edge, Kind, Vertex

#: In pixels. `views/labels.js` paints nothing smaller than `SMALL_SIZE`.
TITLE_SIZE, SMALL_SIZE = 12, 11
FAULT_SIGN = "✗ "
PADDING = 6
TYPE_COLUMNS = 24

_CHARACTER_WIDTH = 0.6  # As a fraction of the font's size.
_TITLE_COLUMNS, _HEADING_COLUMNS, _NAME_COLUMNS, _OPERAND_COLUMNS = 30, 32, 14, 8
_FAULT_COLUMNS, _FAULT_LINES = 36, 3
_JUNCTION_SIZE = 6


class Line(NamedTuple):
    text: str
    role: Literal["title", "type", "fault", "heading", "operand"]

    @property
    def size(self) -> int:
        return TITLE_SIZE if self.role in ("title", "heading") else SMALL_SIZE

    @property
    def width(self) -> float:
        return _columns(self.text) * self.size * _CHARACTER_WIDTH

    @property
    def height(self) -> int:
        return self.size + 2


def caption(vertex: Vertex) -> list[Line]:
    if vertex.kind is Kind.JUNCTION:
        return []
    lines = [Line(clip(_title(vertex), _TITLE_COLUMNS), "title")]
    if vertex.type:
        lines.append(Line(clip(vertex.type, TYPE_COLUMNS), "type"))
    if vertex.fault:
        fault = FAULT_SIGN + vertex.fault
        wrapped = textwrap.wrap(fault, _FAULT_COLUMNS, max_lines=_FAULT_LINES, placeholder="…")
        lines += [Line(clip(text, _FAULT_COLUMNS), "fault") for text in wrapped]
    return lines


def heading(box: Box) -> Line:
    return Line(clip(box.title, _HEADING_COLUMNS), "heading")


def operand(edge: Edge) -> Line:
    return Line(clip(edge.label, _OPERAND_COLUMNS), "operand")


def size_of(vertex: Vertex) -> tuple[float, float]:
    if not (lines := caption(vertex)):
        return _JUNCTION_SIZE, _JUNCTION_SIZE
    width, height = max(line.width for line in lines), sum(line.height for line in lines)
    return width + 2 * PADDING, height + 4


def clip(text: str, columns: int) -> str:
    """Return the text in at most `columns` columns, with unprintable characters replaced."""
    text = text[: columns + 1]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else "?" for char in text)
    if _columns(text) <= columns:
        return text
    kept = sum(used < columns for used in accumulate(map(_columns, text)))
    return text[:kept] + "…"


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


def _title(vertex: Vertex) -> str:
    if not vertex.name:
        return vertex.title
    redundant = vertex.name.lstrip("%").rstrip("_0123456789") == vertex.title.rpartition(".")[2]
    return vertex.name if redundant else f"{clip(vertex.name, _NAME_COLUMNS)} = {vertex.title}"

"""Formatting of a slide's panes for `views/panes.js`."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from kit.draw import layout
from kit.lessons.slides import Changes, Choice, Graph, Pane, Style, Text
from kit.ui.base.highlight import Run, highlight
from kit.ui.passes import pass_panes

_laid_out = lru_cache(maxsize=64)(layout.svg)


def for_view(pane: Pane) -> dict[str, Any]:
    fields: dict[str, Any]
    match pane:
        case Graph():
            fields = {"svg": _laid_out(pane.dot), "styles": pane.styles, "notes": pane.notes}
        case Text():
            fields = {"lines": _lines(pane), "file": pane.is_file and pane.text}
        case Changes():
            fields = pass_panes.for_view({"diff": pane.diff}, whole=True)
        case Choice():
            fields = {"options": list(pane.options), "chosen": pane.chosen}
        case _:
            fields = asdict(pane)
    return fields | {"title": pane.title, "kind": type(pane).__name__.lower()}


def _lines(text: Text) -> list[list[tuple[Style, list[Run]]]]:
    """Split the text into lines, and each line into stretches of one style, with their colours."""
    lines: list[list[tuple[Style, list[Run]]]] = [[]]
    for style, colour, piece in _coloured_pieces(text):
        for number, part in enumerate(piece.split("\n")):
            if number:
                lines.append([])
            if part and lines[-1] and lines[-1][-1][0] == style:
                lines[-1][-1][1].append((colour, part))
            elif part:
                lines[-1].append((style, [(colour, part)]))
    return lines if lines[-1] else lines[:-1]


def _coloured_pieces(text: Text) -> Iterator[tuple[Style, str, str]]:
    runs = highlight(text.text, text.language)[::-1]
    for piece, style in text.pieces:
        left = len(piece)
        while left:
            colour, run = runs.pop()
            if len(run) > left:
                runs.append((colour, run[left:]))
            yield style, colour, run[:left]
            left -= min(left, len(run))

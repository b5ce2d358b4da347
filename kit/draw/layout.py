"""Rendering of a diagram that was written as DOT."""

from kit.draw.dot_text import from_dot
from kit.draw.engine import run_graphviz
from kit.draw.geometry import Room
from kit.draw.svg_text import to_svg

# Twice a screen's resolution, but no more than 6,000 pixels a side.
_PNG_OPTIONS = "-Gdpi=150 -Gsize=40,40"


def svg(dot: str, room: Room | None = None) -> str:
    """Return an `<svg>` element, arranged for a canvas of the size `room` if one is given."""
    return to_svg(from_dot(dot), room)


def png(dot: str) -> bytes:
    """Graphviz paints the labels in the font that it measured, so they fit whichever that is."""
    return run_graphviz(dot, "png", _PNG_OPTIONS)

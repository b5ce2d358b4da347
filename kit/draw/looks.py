"""The colours and outlines of a diagram on white paper. The notebook's style sheet adapts them."""

import functools
from typing import NamedTuple

from kit.draw.parts import Box, Kind, Link, Vertex


class Look(NamedTuple):
    colour: str
    #: The name of the outline, in Graphviz's terms.
    shape: str


LOOKS = {
    Kind.VARIABLE: Look("#2f9e44", "rounded"),
    Kind.CONSTANT: Look("#868e96", "note"),
    Kind.OPERATOR: Look("#1c7ed6", "box"),
    Kind.TUPLE: Look("#0ca5b0", "box"),
    Kind.FUNCTION: Look("#845ef7", "box"),
    Kind.CALL: Look("#845ef7", "rounded"),
    Kind.CONSTRUCTOR: Look("#f08c00", "box"),
    Kind.MATCH: Look("#e8590c", "octagon"),
    Kind.BRANCH: Look("#b59f00", "octagon"),
    Kind.REF: Look("#e64980", "rounded"),
    Kind.GROUP: Look("#868e96", "box"),
    Kind.MENTION: Look("#868e96", "plaintext"),
    Kind.JUNCTION: Look("#868e96", "point"),
}
TEXT_COLOUR, TYPE_COLOUR = "#1b1f24", "#555d66"
_EDGE_COLOUR, _FAULT_COLOUR = "#737b84", "#e03131"


def shape_of(vertex: Vertex) -> str:
    return "box3d" if vertex.is_folded_box else LOOKS[vertex.kind].shape


def classes_of(part: Vertex | Box) -> str:
    if isinstance(part, Vertex) and part.fault:
        return "wrong"
    return f"kind-{part.kind}" + " folded" * (isinstance(part, Vertex) and part.is_folded_box)


def colours_of(part: Vertex | Box) -> tuple[str, str]:
    """Return the colours of the outline and of the inside."""
    colour = _FAULT_COLOUR if isinstance(part, Vertex) and part.fault else LOOKS[part.kind].colour
    return colour, _tint(colour, 0.04 if isinstance(part, Box) else 0.17)


def link_colour(link: Link) -> str:
    return LOOKS[Kind.REF].colour if link is Link.ORDER else _EDGE_COLOUR


@functools.cache
def _tint(colour: str, strength: float) -> str:
    channels = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in channels).hex()

"""Arrangement of shapes and edges by Graphviz, which is given only their sizes, and no text."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from kit.draw.captions import PADDING, heading, operand, size_of
from kit.draw.engine import run_graphviz
from kit.draw.geometry import Arrangement, Rect, Route, bounds_of
from kit.draw.parts import Box, Edge, Kind, Link, Vertex

SEARCH = {
    # Rank all clusters together: the older algorithm fails on some nested clusters.
    "newrank": "true",
    # Limit the layout search, which improves little after the first iterations.
    "mclimit": "0.5",
    "nslimit": "4",
}
#: In pixels. An operand's label stands in the gap between two rows.
ROW_GAP, SHAPE_GAP = 16, 9
ARROW_WIDTH = 8

_INCH = 72
_BOX_MARGIN = 6
_HEADING_HEIGHT, _OPERAND_HEIGHT = 14, 10
_SETTINGS = (
    "".join(f"{name}={value};" for name, value in SEARCH.items())
    + f"nodesep={SHAPE_GAP / _INCH:.4f};ranksep={ROW_GAP / _INCH:.4f};"
    + 'node[shape=box,fixedsize=true,label=""];edge[dir=none];'
)


def place(items: list[Vertex | Box], edges: list[Edge]) -> Arrangement:
    """Lay out the items from top to bottom. Both ends of each edge must be among them."""
    if len(items) == 1 and isinstance(items[0], Vertex):
        return Arrangement({items[0]: Rect(0, 0, *size_of(items[0]))})
    skeleton = _Skeleton(items, edges)
    laid_out = json.loads(run_graphviz(skeleton.dot(), "json0"))
    found = {shape["name"]: shape for shape in laid_out.get("objects", ())}
    plan = Arrangement()
    for part, name in skeleton.names.items():
        if isinstance(part, Vertex):
            centre, (width, height) = _point(found[name]["pos"]), skeleton.sizes[part]
            plan.shapes[part] = Rect(-width / 2, -height / 2, width, height).moved(centre)
        elif "bb" in found[name]:  # An empty box is not drawn.
            left, bottom, right, top = map(float, found[name]["bb"].split(","))
            plan.shapes[part] = Rect(left, -top, right - left, top - bottom)
    arrivals = defaultdict(list)
    frame = bounds_of(plan.shapes.values(), ())
    for line in laid_out.get("edges", ()):
        edge = edges[int(line["id"])]
        start, end = plan.shapes[edge.source], plan.shapes[edge.target]
        route = [_point(text) for text in line.get("pos", "").split()] or _straight(start, end)
        if len(items) == 1:  # Graphviz lets an edge swing far outside its function's box.
            route = [
                complex(min(max(p.real, frame.left + 2), frame.right - 2), p.imag) for p in route
            ]
        plan.routes.append((edge, route))
        if start.bottom < end.top:
            arrivals[edge.target].append((edge, route))
    for target, arriving in arrivals.items():
        _spread(arriving, plan.shapes[target])
    return plan


class _Skeleton:
    """The DOT text of blank shapes that are large enough for their labels."""

    def __init__(self, items: list[Vertex | Box], edges: list[Edge]) -> None:
        self._root, self._edges = Box("", items[0].kind, "", items), edges
        self.names = {
            part: f"cluster{number}" if isinstance(part, Box) else f"n{number}"
            for number, part in enumerate(self._root.walk())
        }
        self._operands = defaultdict(list)
        for edge in edges:
            self._operands[edge.target].append(edge)
        self.sizes = {vertex: self._size(vertex) for vertex in self._root.vertices()}

    def dot(self) -> str:
        lines = list(self._statements(self._root))
        for number, edge in enumerate(self._edges):
            ends = f"{self.names[edge.source]}->{self.names[edge.target]}"
            lines.append(f"{ends}[id={number}{_pull(edge)}]")
        return "digraph{" + _SETTINGS + "\n".join(lines) + "}"

    def _size(self, vertex: Vertex) -> tuple[float, float]:
        width, height = size_of(vertex)
        if any(edge.label for edge in self._operands[vertex]):
            width = max(width, sum(map(_port_width, self._operands[vertex])))
        return width, height

    def _statements(self, box: Box) -> Iterator[str]:
        for item in box.items:
            if isinstance(item, Vertex):
                width, height = self.sizes[item]
                yield f"{self.names[item]}[width={width / _INCH:.3f},height={height / _INCH:.3f}]"
                continue
            height = _HEADING_HEIGHT + _OPERAND_HEIGHT * self._may_start_with_operands(item) - 8
            size = f'width="{heading(item).width + 2 * PADDING - 14:.0f}" height="{height}"'
            blank = '<tr><td cellpadding="0"></td></tr>'
            yield f"subgraph {self.names[item]}{{margin={_BOX_MARGIN};"
            yield f'label=<<table border="0" cellspacing="0" {size}>{blank}</table>>'
            yield from self._statements(item)
            yield "}"

    def _may_start_with_operands(self, box: Box) -> bool:
        """Whether a vertex with labelled operands could be in the row just below the heading."""
        inside = set(box.walk())
        return any(
            any(edge.label for edge in edges)
            and not any(edge.source in inside and edge.link is not Link.RECURSION for edge in edges)
            for edges in (self._operands[item] for item in box.items if isinstance(item, Vertex))
        )


def _pull(edge: Edge) -> str:
    if edge.link is Link.RECURSION:
        return ",constraint=false"
    # Keep the arms of a match, or the branches of an if, side by side just above it.
    is_arm = edge.target.kind in (Kind.MATCH, Kind.BRANCH) and not edge.target.is_folded_box
    return ",weight=3" if is_arm and not edge.label else ""


def _point(text: str) -> complex:
    x, y = text.split(",")
    return complex(float(x), -float(y))


def _straight(start: Rect, end: Rect) -> Route:
    """Stand in for a route that Graphviz failed to find."""
    first = complex(start.left + start.width / 2, start.bottom)
    last = complex(end.left + end.width / 2, end.top)
    return [first, first, last, last]


def _port_width(edge: Edge) -> float:
    return ARROW_WIDTH + (operand(edge).width + 2 if edge.label else 0)


def _spread(arriving: list[tuple[Edge, Route]], target: Rect) -> None:
    """End the routes on the target's top side, with room for each arrowhead and its label."""
    arriving.sort(key=lambda pair: pair[1][-1].real)
    widths = [_port_width(edge) for edge, _ in arriving]
    squeeze = min(1, target.width / sum(widths))
    inset = min(PADDING, (target.width - squeeze * sum(widths)) / 2)
    needed = list(accumulate(squeeze * width for width in reversed(widths)))
    free, half = target.left + inset, squeeze * ARROW_WIDTH / 2
    for (_, route), width in zip(arriving, widths, strict=True):
        left = min(max(route[-1].real - half, free), target.right - inset - needed.pop())
        free = left + squeeze * width
        route[-1] = complex(left + half, target.top)
        route[-2] = complex(left + half, min(route[-2].imag, target.top - 0.75 * ROW_GAP))
        route[-3] = complex(route[-3].real, min(route[-3].imag, target.top - 0.5 * ROW_GAP))

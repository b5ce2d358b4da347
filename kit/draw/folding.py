"""Folding of boxes, which limits how much of a program is drawn.

Graphviz holds the GIL while it works, and its time grows faster than the diagram. A scene therefore
never has more than `SHAPES_SHOWN` shapes, whatever the program and whichever boxes were opened.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

from kit.draw.captions import size_of
from kit.draw.dot_text import to_dot
from kit.draw.edges import mention_distant_values, reroute
from kit.draw.flow import PRELUDE_KEY, data_flow
from kit.draw.geometry import Room
from kit.draw.groups import RUNS_PER_GROUP, folded, grouped
from kit.draw.parts import Box, Kind, Scene, Vertex
from kit.draw.placement import ROW_GAP, SHAPE_GAP
from kit.draw.svg_text import to_svg
from kit.limits import SHAPES_SHOWN
from kit.semantics.typed import TypedProgram

#: The share of a canvas that shapes may cover. Edges and the layout's gaps need the rest.
_DENSITY = 0.42
#: Until unfolded vertices cover this share of that, a box is opened even if it does not fit.
_LEAST_UNFOLDED = 0.45
#: The room for a program that is too large to be drawn in full, if no other is given.
_PAGE = Room(1000, 800)
#: In square pixels: what the outline and heading of an open box take, and what a folded one does.
_OPEN_AREA, _FOLDED_AREA = 3500, 7000
#: A box with no more vertices than this takes little more room open than folded.
_TINY = 3
#: A box with more items than this is split into groups, which open up to this many shapes.
_MAX_ITEMS = SHAPES_SHOWN * 3 // 4
#: A vertex with many operands costs Graphviz as much as several ordinary vertices.
_EDGES_PER_SHAPE = 3

#: The titles of a box and of those around it, each with its number among equal titles.
Address = tuple[tuple[str, int], ...]


class Diagram:
    """A program's data-flow graph, with boxes that can be opened and folded.

    With a `room`, it is folded and arranged for a canvas of that size. `earlier` is the diagram of
    the same program before an edit, whose open boxes stay open.
    """

    def __init__(
        self, drawn: TypedProgram | Scene, room: Room | None = None, earlier: Diagram | None = None
    ) -> None:
        self._whole = drawn if isinstance(drawn, Scene) else data_flow(drawn)
        self._root = root = self._whole.root
        self._operands = Counter(edge.target for edge in self._whole.edges)
        root.items.sort(key=lambda item: item.title != "def @main")
        own = [vertex for box in self._functions() for vertex in box.vertices()]
        self._is_large = len(root.items) + sum(map(self._cost, own)) > SHAPES_SHOWN
        if self._is_large:
            numbers = count()
            for box in (root, *root.boxes(deep=True)):
                if sum(map(self._cost, box.items)) > _MAX_ITEMS:
                    start = int(box is root)  # The first function stays outside any group.
                    box.items[start:] = grouped(box.items[start:], numbers)
        self.parts = {part.key: part for part in root.walk()}
        self._parents = {item: box for box in (root, *root.boxes(True)) for item in box.items}
        #: Whether the user opened or folded each box, with the oldest choice first.
        self._choices: dict[Box, bool] = {}
        self._open: set[Box] = set()
        kept = []
        if earlier:
            boxes = dict(_addresses(root))
            same = {box: boxes[at] for at, box in _addresses(earlier._root) if at in boxes}
            self._choices = {same[box]: on for box, on in earlier._choices.items() if box in same}
            kept = [same[box] for box in same if box in earlier._open]
        self._fold(room, kept)

    def is_open(self, box: Box) -> bool:
        return box in self._open

    def fit(self, room: Room, keep: str = "") -> None:
        """Fold for another canvas, but leave the user's choices, and the part `keep` in sight."""
        part = self.parts.get(keep)
        self._fold(room, self._around(part) if part else [])

    def toggle(self, box: Box) -> None:
        """Fold an open box, or open a folded one and fold others to stay within the limit."""
        self._choices.pop(box, None)
        if box in self._open:
            self._choices[box] = False
            self._open.remove(box)
            return
        needed = [*self._around(box), box]
        self._choices |= {outer: True for outer in needed if outer not in self._choices}
        self._open.add(box)
        # One click shows as much of the box as would be shown if it were the whole program.
        self._open_within([box])
        automatic = [other for other in self._root.boxes(True) if other not in self._choices]
        for stale in (*reversed(automatic), *self._choices):
            if stale in self._open and stale not in needed:
                if self._shown(self._root) <= SHAPES_SHOWN:
                    break
                self._open.remove(stale)
                self._choices.pop(stale, None)

    def reveal(self, key: str) -> bool:
        """Open the boxes around a part, and return whether any was folded."""
        around = self._around(self.parts[key]) if key in self.parts else []
        was_hidden = not self._open.issuperset(around)
        for box in around:
            if box not in self._open:
                self.toggle(box)
        return was_hidden

    def mark(self, key: str, fault: str) -> None:
        """Label a vertex with an error, and keep the boxes around it open."""
        if isinstance(vertex := self.parts.get(key), Vertex):
            vertex.fault = fault
            self.reveal(key)
            self._choices |= dict.fromkeys(self._around(vertex), True)

    def dot(self) -> str:
        return to_dot(self.scene())

    def svg(self) -> str:
        return to_svg(self.scene(), self._room)

    def scene(self) -> Scene:
        folded_into: dict[Vertex, Vertex] = {}
        root = self._visible(self._root, folded_into)
        return mention_distant_values(Scene(root, reroute(self._whole.edges, folded_into)))

    def _functions(self) -> list[Box]:
        return [box for box in self._root.boxes() if box.key != PRELUDE_KEY]

    def _fold(self, room: Room | None, kept: Collection[Box]) -> None:
        self._room, self._open = room, {self._root}
        functions = self._functions()
        chosen = [box for box, is_open in reversed(self._choices.items()) if is_open]
        for box in (*functions[:1], *chosen, *kept):
            if self._choices.get(box, True):
                self._open.add(box)
                if self._shown(self._root) > SHAPES_SHOWN:
                    self._open.remove(box)
        self._open_within(functions)

    def _open_within(self, boxes: list[Box]) -> None:
        """Open what the room allows: each box from the outside in, before any of the next."""
        room = self._room or (_PAGE if self._is_large else None)
        budget = _DENSITY * room.width * room.height if room else float("inf")
        used, shown = sum(map(self._area, boxes[:1])), self._shown(self._root)
        unfolded = sum(self._area(box, boxes_count=False) for box in boxes)
        is_full = False
        for outermost in boxes:
            queue, is_too_late = deque([outermost]), is_full
            while queue:
                box = queue.popleft()
                if box not in self._open and self._choices.get(box, True):
                    self._open.add(box)
                    shapes, area = self._shown(box) - 1, self._area(box) - _FOLDED_AREA
                    fits = not is_too_late and (used + area <= budget or _is_tiny(box))
                    # Scrolling is better than a picture of groups and folded boxes.
                    fits |= box.kind is Kind.GROUP and shown + shapes <= _MAX_ITEMS
                    fits |= unfolded < _LEAST_UNFOLDED * budget
                    if fits and shown + shapes <= SHAPES_SHOWN:
                        used, shown = used + area, shown + shapes
                        unfolded += self._area(box, boxes_count=False)
                    else:
                        self._open.remove(box)
                        is_full = True
                if box in self._open and box.kind is Kind.GROUP:
                    queue.extendleft(reversed(box.boxes()))
                elif box in self._open:
                    queue += box.boxes()

    def _area(self, item: Vertex | Box, boxes_count: bool = True) -> float:
        if isinstance(item, Vertex):
            width, height = size_of(item)
            return (width + SHAPE_GAP) * (height + ROW_GAP)
        if item not in self._open:
            return boxes_count * _FOLDED_AREA
        return boxes_count * _OPEN_AREA + sum(
            self._area(inner, boxes_count) for inner in item.items
        )

    def _cost(self, item: Vertex | Box) -> int:
        if isinstance(item, Box):
            return 1
        return max(1, min(self._operands[item] // _EDGES_PER_SHAPE, RUNS_PER_GROUP))

    def _shown(self, item: Vertex | Box) -> int:
        if isinstance(item, Box) and item in self._open:
            return sum(map(self._shown, item.items))
        return self._cost(item)

    def _around(self, part: Vertex | Box) -> list[Box]:
        """Return the boxes that hold a part, from the outermost, without the root."""
        parent = self._parents[part]
        return [] if parent is self._root else [*self._around(parent), parent]

    def _visible(self, box: Box, folded_into: dict[Vertex, Vertex]) -> Box:
        items: list[Vertex | Box] = []
        for item in box.items:
            if isinstance(item, Vertex):
                items.append(item)
            elif item in self._open:
                items.append(self._visible(item, folded_into))
            else:
                items.append(summary := folded(item))
                folded_into |= dict.fromkeys(item.vertices(), summary)
        return replace(box, items=items)


def _is_tiny(box: Box) -> bool:
    return len(box.items) <= _TINY and not box.boxes()


def _addresses(box: Box, address: Address = ()) -> Iterator[tuple[Address, Box]]:
    """Name each box in a way that survives most edits, which change the keys."""
    seen = Counter[str]()
    for inner in box.boxes():
        title = "" if inner.kind is Kind.GROUP else inner.title
        seen[title] += 1
        yield (own := (*address, (title, seen[title]))), inner
        yield from _addresses(inner, own)

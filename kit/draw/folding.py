"""Folding of boxes, which limits how much of a program is drawn.

Graphviz holds the GIL while it works, and its time grows faster than the diagram. A scene therefore
never has more than `SHAPES_SHOWN` shapes, whatever the program and whichever boxes were opened.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from kit.draw.dot_text import to_dot
from kit.draw.edges import mention_distant_values, reroute
from kit.draw.flow import PRELUDE_KEY, data_flow
from kit.draw.parts import Box, Kind, Scene, Vertex
from kit.limits import SHAPES_SHOWN
from kit.semantics.typed import TypedProgram

#: A program that is too big to show in full starts with about this many shapes.
_OVERVIEW_SHAPES = 50
_MAX_RUN = 16
_RUNS_PER_GROUP = 8
#: A vertex with many operands costs Graphviz as much as several ordinary vertices.
_EDGES_PER_SHAPE = 3


class Diagram:
    """A program's data-flow graph, with boxes that can be opened and folded."""

    def __init__(self, drawn: TypedProgram | Scene) -> None:
        self._whole = drawn if isinstance(drawn, Scene) else data_flow(drawn)
        root = self._whole.root
        self._operands = Counter(edge.target for edge in self._whole.edges)
        own = [box for box in _boxes(root) if box.key != PRELUDE_KEY]
        fits = sum(self._cost(vertex) for box in own for vertex in box.vertices()) <= SHAPES_SHOWN
        if not fits:
            _group_long_runs(root, count())
        self.parts = {part.key: part for part in root.walk()}
        self._parents = {item: box for box in (root, *_boxes(root, True)) for item in box.items}
        # Kept in order of opening, so that the oldest box is the first to be folded again.
        self._open: dict[Box, None] = {root: None}
        self._open_outermost(limit=None if fits else _OVERVIEW_SHAPES)

    def is_open(self, box: Box) -> bool:
        return box in self._open

    def toggle(self, box: Box) -> None:
        """Fold an open box, or open a folded one and fold others to stay within the limit."""
        if box in self._open:
            del self._open[box]
            return
        self._open[box] = None
        needed = self._path_to(box)
        for stale in [other for other in self._open if other not in needed]:
            if self._shown(self._whole.root) <= SHAPES_SHOWN:
                break
            del self._open[stale]

    def mark(self, key: str, fault: str) -> None:
        """Label a vertex with an error, and open the boxes around it."""
        if isinstance(vertex := self.parts.get(key), Vertex):
            vertex.fault = fault
            for box in self._path_to(self._parents[vertex]):
                if box not in self._open:
                    self.toggle(box)

    def dot(self) -> str:
        return to_dot(self.scene())

    def scene(self) -> Scene:
        folded_into: dict[Vertex, Vertex] = {}
        root = self._visible(self._whole.root, folded_into)
        return mention_distant_values(Scene(root, reroute(self._whole.edges, folded_into)))

    def _open_outermost(self, limit: int | None) -> None:
        root = self._whole.root
        shown = self._shown(root)
        own = [box for box in _boxes(root) if box.key != PRELUDE_KEY]
        queue = deque(_opening_together(sorted(own, key=lambda box: box.title != "def @main")))
        while queue:
            boxes = queue.popleft()
            growth = sum(self._cost(item) for box in boxes for item in box.items) - len(boxes)
            # Groups are stacked vertically, so only a few of them fit on the screen.
            is_long_run = boxes[0].kind is Kind.GROUP and growth > _RUNS_PER_GROUP
            if limit is None or (shown + growth <= limit and not is_long_run):
                self._open |= dict.fromkeys(boxes)
                shown += growth
                queue += _opening_together([inner for box in boxes for inner in _boxes(box)])
        # Open the boxes inside prelude functions, so that one click shows a whole function.
        if isinstance(prelude := self.parts.get(PRELUDE_KEY), Box):
            for function in _definitions(prelude):
                self._open |= dict.fromkeys(_boxes(function, deep=True))

    def _cost(self, item: Vertex | Box) -> int:
        if isinstance(item, Box):
            return 1
        return max(1, min(self._operands[item] // _EDGES_PER_SHAPE, _RUNS_PER_GROUP))

    def _shown(self, item: Vertex | Box) -> int:
        if isinstance(item, Box) and item in self._open:
            return sum(map(self._shown, item.items))
        return self._cost(item)

    def _path_to(self, box: Box) -> list[Box]:
        return [*self._path_to(self._parents[box]), box] if box in self._parents else [box]

    def _visible(self, box: Box, folded_into: dict[Vertex, Vertex]) -> Box:
        items: list[Vertex | Box] = []
        for item in box.items:
            if isinstance(item, Vertex):
                items.append(item)
            elif item in self._open:
                items.append(self._visible(item, folded_into))
            else:
                items.append(folded := _folded(item))
                folded_into |= dict.fromkeys(item.vertices(), folded)
        return replace(box, items=items)


def _boxes(box: Box, deep: bool = False) -> list[Box]:
    return [item for item in (box.walk() if deep else box.items) if isinstance(item, Box)]


def _opening_together(boxes: list[Box]) -> list[list[Box]]:
    """Partition boxes into batches that open together, so that siblings look uniform."""
    groups = [box for box in boxes if box.kind is Kind.GROUP]
    return [[box] for box in boxes if box.kind is not Kind.GROUP] + ([groups] if groups else [])


def _definitions(box: Box) -> list[Box]:
    return [inner for inner in _boxes(box, deep=True) if inner.title.startswith("def ")]


def _folded(box: Box) -> Vertex:
    if box.key == PRELUDE_KEY:
        contents = " ".join(inner.title.removeprefix("def ") for inner in _definitions(box))
    else:
        inside = box.vertices()
        result = inside[-1].type if inside else ""
        contents = f"{len(inside)} node{'s' * (len(inside) != 1)} → {result or '…'}"
    return Vertex(box.key, box.kind, box.title, contents, node=box.node, is_folded_box=True)


def _group_long_runs(box: Box, numbers: Iterator[int]) -> None:
    """Group adjacent items, and then the groups, until no box has more than `_MAX_RUN` items."""
    for inner in _boxes(box):
        _group_long_runs(inner, numbers)
    size = _MAX_RUN
    while len(box.items) > _MAX_RUN:
        runs = [box.items[start : start + size] for start in range(0, len(box.items), size)]
        box.items = [run[0] if len(run) == 1 else _group(run, next(numbers)) for run in runs]
        size = _RUNS_PER_GROUP


def _group(items: list[Vertex | Box], number: int) -> Box:
    first, last = (_caption(items[end], end) for end in (0, -1))
    return Box(f"group-{number}", Kind.GROUP, f"{first} … {last}", items)


def _caption(item: Vertex | Box, end: int) -> str:
    if isinstance(item, Vertex):
        return item.name or item.title
    return _caption(item.items[end], end) if item.kind is Kind.GROUP else item.title

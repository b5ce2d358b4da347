"""Choosing how much of a program to show.

Graphviz holds the interpreter's lock while it works, and its time grows faster than the picture.
So no scene is ever bigger than `SHAPES_SHOWN`, whatever the program and whatever has been opened.
"""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import count

from kit.draw.edges import mention_distant_values, reroute
from kit.draw.flow import PRELUDE_KEY, data_flow
from kit.draw.parts import Box, Kind, Scene, Vertex
from kit.limits import SHAPES_SHOWN
from kit.semantics.typed import TypedProgram

#: A program too big to show whole starts with about this many shapes, which can still be read.
_OVERVIEW = 50
_LONGEST_RUN = 16
_RUNS_IN_A_GROUP = 8
#: A vertex with very many operands costs Graphviz as much as several plain ones.
_EDGES_IN_A_SHAPE = 3


class Diagram:
    """A program's picture, with boxes that open and fold."""

    def __init__(self, drawn: TypedProgram | Scene) -> None:
        self._whole = drawn if isinstance(drawn, Scene) else data_flow(drawn)
        root = self._whole.root
        self._operands = Counter(edge.target for edge in self._whole.edges)
        own = [box for box in _boxes(root) if box.key != PRELUDE_KEY]
        fits = sum(self._cost(vertex) for box in own for vertex in box.vertices()) <= SHAPES_SHOWN
        if not fits:
            _group_long_runs(root, count())
        self.parts = {part.key: part for part in root.walk()}
        self._parents = {
            item: box for box in (root, *_boxes(root, deep=True)) for item in box.items
        }
        # In the order of opening, so that the stalest box is the first to fold again.
        self._open: dict[Box, None] = {root: None}
        self._open_outermost(limit=None if fits else _OVERVIEW)

    def is_open(self, box: Box) -> bool:
        return box in self._open

    def toggle(self, box: Box) -> None:
        """Fold an open box, or open a folded one, folding others if room is short."""
        if box in self._open:
            del self._open[box]
            return
        self._open[box] = None
        needed = set(self._ancestors(box))
        for stale in [each for each in self._open if each not in needed]:
            if self._shown(self._whole.root) <= SHAPES_SHOWN:
                break
            del self._open[stale]

    def mark(self, key: str, fault: str) -> None:
        """Say on a vertex what is wrong with it, and open the boxes around it."""
        if isinstance(vertex := self.parts.get(key), Vertex):
            vertex.fault = fault
            for box in reversed(list(self._ancestors(self._parents[vertex]))):
                if box not in self._open:
                    self.toggle(box)

    def scene(self) -> Scene:
        stand_ins: dict[Vertex, Vertex] = {}
        root = self._visible(self._whole.root, stand_ins)
        return mention_distant_values(Scene(root, reroute(self._whole.edges, stand_ins)))

    def _open_outermost(self, limit: int | None) -> None:
        root = self._whole.root
        shown = self._shown(root)
        own = [box for box in _boxes(root) if box.key != PRELUDE_KEY]
        waiting = deque(_opening_together(sorted(own, key=lambda box: box.title != "def @main")))
        while waiting:
            boxes = waiting.popleft()
            growth = sum(self._cost(item) for box in boxes for item in box.items) - len(boxes)
            # Groups stand one above another, so only a few of them can be read at once.
            is_long_run = boxes[0].kind is Kind.GROUP and growth > _RUNS_IN_A_GROUP
            if limit is None or (shown + growth <= limit and not is_long_run):
                self._open |= dict.fromkeys(boxes)
                shown += growth
                waiting += _opening_together([inner for box in boxes for inner in _boxes(box)])
        # A prelude function opens whole, in one click.
        for prelude in (box for box in _boxes(root) if box.key == PRELUDE_KEY):
            for function in _definitions(prelude):
                self._open |= dict.fromkeys(_boxes(function, deep=True))

    def _cost(self, item: Vertex | Box) -> int:
        if isinstance(item, Box):
            return 1
        return max(1, min(self._operands[item] // _EDGES_IN_A_SHAPE, _RUNS_IN_A_GROUP))

    def _shown(self, item: Vertex | Box) -> int:
        if isinstance(item, Box) and item in self._open:
            return sum(map(self._shown, item.items))
        return self._cost(item)

    def _ancestors(self, box: Box) -> Iterator[Box]:
        yield box
        while box in self._parents:
            box = self._parents[box]
            yield box

    def _visible(self, box: Box, stand_ins: dict[Vertex, Vertex]) -> Box:
        items: list[Vertex | Box] = []
        for item in box.items:
            if isinstance(item, Vertex):
                items.append(item)
            elif item in self._open:
                items.append(self._visible(item, stand_ins))
            else:
                items.append(folded := _folded(item))
                stand_ins |= dict.fromkeys(item.vertices(), folded)
        return Box(box.key, box.kind, box.title, items, box.node)


def _boxes(box: Box, deep: bool = False) -> list[Box]:
    return [item for item in (box.walk() if deep else box.items) if isinstance(item, Box)]


def _opening_together(boxes: list[Box]) -> list[list[Box]]:
    """The groups of one run open all at once or not at all, so that the run looks even."""
    groups = [box for box in boxes if box.kind is Kind.GROUP]
    return [[box] for box in boxes if box.kind is not Kind.GROUP] + ([groups] if groups else [])


def _definitions(box: Box) -> list[Box]:
    return [each for each in _boxes(box, deep=True) if each.title.startswith("def ")]


def _folded(box: Box) -> Vertex:
    if box.key == PRELUDE_KEY:
        contents = " ".join(each.title.removeprefix("def ") for each in _definitions(box))
    else:
        inside = box.vertices()
        result = inside[-1].type if inside else ""
        contents = f"{len(inside)} node{'s' * (len(inside) != 1)} → {result or '…'}"
    return Vertex(box.key, box.kind, box.title, contents, node=box.node, is_folded_box=True)


def _group_long_runs(box: Box, numbers: Iterator[int]) -> None:
    """Nest neighbours in groups, and those in groups, until no box holds many items."""
    for inner in _boxes(box):
        _group_long_runs(inner, numbers)
    size = _LONGEST_RUN
    while len(box.items) > _LONGEST_RUN:
        runs = [box.items[start : start + size] for start in range(0, len(box.items), size)]
        box.items = [run[0] if len(run) == 1 else _group(run, next(numbers)) for run in runs]
        size = _RUNS_IN_A_GROUP


def _group(items: list[Vertex | Box], number: int) -> Box:
    first, last = (_caption(items[end], end) for end in (0, -1))
    return Box(f"group-{number}", Kind.GROUP, f"{first} … {last}", items)


def _caption(item: Vertex | Box, end: int) -> str:
    if isinstance(item, Vertex):
        return item.name or item.title
    return _caption(item.items[end], end) if item.kind is Kind.GROUP else item.title

"""Grouping of long runs of items, and the summary that stands for a folded box."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from kit.draw.captions import TYPE_COLUMNS, clip
from kit.draw.flow import PRELUDE_KEY
from kit.draw.parts import Box, Kind, Vertex

_MAX_RUN = 16
RUNS_PER_GROUP = 8
_TITLE_COLUMNS = 16
#: Vertices of these kinds say least about what a box does.
_PASSIVE = (Kind.VARIABLE, Kind.CONSTANT, Kind.FUNCTION, Kind.TUPLE)


def folded(box: Box) -> Vertex:
    """Return a vertex that gives the box's size, and names what it mostly does."""
    if box.key == PRELUDE_KEY:
        titles = (inner.title for inner in box.boxes(deep=True))
        names = [title.removeprefix("def ") for title in titles if title.startswith("def ")]
        title = box.title
    else:
        inside = [vertex for vertex in box.vertices() if vertex.title]
        active = [vertex for vertex in inside if vertex.kind not in _PASSIVE] or inside
        counts = Counter(vertex.title.removeprefix("call ") for vertex in active)
        names = [name for name, _ in counts.most_common(RUNS_PER_GROUP)]
        title = f"{clip(box.title, _TITLE_COLUMNS)} · {len(inside)} node{'s' * (len(inside) != 1)}"
    listed = textwrap.shorten(", ".join(names), TYPE_COLUMNS, placeholder=" …")
    contents = names[0] if listed == "…" else listed
    return Vertex(box.key, box.kind, f"+ {title}", contents, node=box.node, is_folded_box=True)


def group_long_runs(box: Box, numbers: Iterator[int]) -> None:
    """Group adjacent items, and then the groups, until no box has more than `_MAX_RUN` items."""
    size = _MAX_RUN
    while len(box.items) > _MAX_RUN:
        runs = [box.items[start : start + size] for start in range(0, len(box.items), size)]
        box.items = [run[0] if len(run) == 1 else _group(run, next(numbers)) for run in runs]
        size = RUNS_PER_GROUP


def _group(items: list[Vertex | Box], number: int) -> Box:
    first, last = (_caption(items[end], end) for end in (0, -1))
    return Box(f"group-{number}", Kind.GROUP, f"{first} … {last}", items)


def _caption(item: Vertex | Box, end: int) -> str:
    if isinstance(item, Vertex):
        return item.name or item.title
    return _caption(item.items[end], end) if item.kind is Kind.GROUP else item.title

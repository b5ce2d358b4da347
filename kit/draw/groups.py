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


def grouped(items: list[Vertex | Box], numbers: Iterator[int]) -> list[Vertex | Box]:
    """Group adjacent items, and then the groups, until there are no more than `_MAX_RUN`."""
    size = _MAX_RUN
    while len(items) > _MAX_RUN:
        runs = [items[start : start + size] for start in range(0, len(items), size)]
        items = [run[0] if len(run) == 1 else _group(run, next(numbers)) for run in runs]
        size = RUNS_PER_GROUP
    return items


def _group(items: list[Vertex | Box], number: int) -> Box:
    first = items[0]
    name = (first.name if isinstance(first, Vertex) else "") or first.title.removeprefix("from ")
    return Box(f"group-{number}", Kind.GROUP, f"from {name}", items)

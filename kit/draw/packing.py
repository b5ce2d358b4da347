"""Fitting a diagram to a canvas, which is usually wider than it is tall.

Each function is laid out by itself. A tall one is cut into columns, like text in a newspaper, and
the other functions are stacked to the right of the first.
"""

from bisect import bisect
from collections import defaultdict
from itertools import pairwise

from kit.draw.geometry import Plan, Rect, Room, Route, bounds_of, split
from kit.draw.parts import Box, Edge, Scene, Vertex
from kit.draw.placement import ROW_GAP, SHAPE_GAP, place

MARGIN = 6

_LANE = 4
_MAX_LANES = 10
#: The space in a function's box above its columns, and on its other sides.
_HEADING, _INSET = 20, 8
#: Columns are harder to follow, so they must bring this many times as much into view.
_WORTHWHILE = 1.2


def arrange(scene: Scene, room: Room | None) -> Plan:
    plans = [place(items, edges) for items, edges in _unconnected(scene)]
    if room:
        room = Room(room.width - 2 * MARGIN, room.height - 2 * MARGIN)
        plans = [_wrapped(plan, room) for plan in plans]
    bounds = [plan.bounds() for plan in plans]
    height = max((rect.height for rect in bounds), default=0)
    height = max(height, room.height) if room else height
    whole = Plan()
    left = top = right = 0.0
    for plan, rect in zip(plans, bounds, strict=True):
        if top + rect.height > height:
            left, top = right + SHAPE_GAP, 0
        whole.add(plan, complex(MARGIN + left - rect.left, MARGIN + top - rect.top))
        right, top = max(right, left + rect.width), top + rect.height + SHAPE_GAP
    return whole


def _unconnected(scene: Scene) -> list[tuple[list[Vertex | Box], list[Edge]]]:
    """Return each top-level item with its edges, or all of them together if an edge joins two."""
    owners: dict[Vertex, Vertex | Box] = {}
    for item in scene.root.items:
        owners |= dict.fromkeys(item.vertices() if isinstance(item, Box) else [item], item)
    edges = defaultdict(list)
    for edge in scene.edges:
        if owners[edge.source] is not owners[edge.target]:
            return [(scene.root.items, scene.edges)]
        edges[owners[edge.source]].append(edge)
    return [([item], edges[item]) for item in scene.root.items]


def _wrapped(plan: Plan, room: Room) -> Plan:
    """Return the plan of a function in columns, if that shows more of it at once."""
    frame, bounds = next(iter(plan.shapes), None), plan.bounds()
    if bounds.height <= room.height or not isinstance(frame, Box):
        return plan
    inside = {part: plan.shapes[part] for part in frame.walk() if part in plan.shapes}
    if len(inside) + 1 < len(plan.shapes) or not (cuts := _cuts(Plan(inside, plan.routes), room)):
        return plan
    columns = _in_columns(Plan(inside, plan.routes), cuts)
    left, top, width, height = columns.bounds()
    width = max(width + 2 * _INSET, min(plan.shapes[frame].width, room.width / 3))
    around = Rect(left - _INSET, top - _HEADING, width, height + _HEADING + _INSET)
    if _share_in_view(around, room) < min(1, _WORTHWHILE * _share_in_view(bounds, room)):
        return plan
    return Plan({frame: around} | columns.shapes, columns.routes)


def _share_in_view(rect: Rect, room: Room) -> float:
    return min(1, room.width / rect.width) * min(1, room.height / rect.height)


def _cuts(plan: Plan, room: Room) -> list[float]:
    """Choose heights at which to cut. A cut crosses no shape, no box and only a few edges."""
    spans = [(rect.top, rect.bottom) for rect in plan.shapes.values()]
    ends = [(route[0].imag, route[-1].imag) for _, route in plan.routes]
    spans += [(end, start) for start, end in ends if end < start]
    spans.sort()
    start, reached = spans[0]
    lanes = {}
    for top, bottom in spans:
        if top - reached > ROW_GAP / 3:
            crossing = sum(first < reached + 1 < last for first, last in ends)
            if crossing <= _MAX_LANES:
                lanes[reached + 1] = _LANE * (crossing + 1)
        reached = max(reached, bottom)
    cuts: list[float] = []
    height = room.height - _HEADING - _INSET
    while reached - start > height and (later := [y for y in lanes if y > start]):
        fitting = [y for y in later if y + lanes[y] - start <= height]
        cuts.append(cut := fitting[-1] if fitting else later[0])
        start = cut - lanes[cut]
        lanes = {y: depth for y, depth in lanes.items() if y > cut}
    return cuts


def _in_columns(plan: Plan, cuts: list[float]) -> Plan:
    """Set the slices side by side. Edges that were cut run up a gutter to the next column."""
    slices = [Plan() for _ in range(len(cuts) + 1)]
    for part, rect in plan.shapes.items():
        slices[bisect(cuts, rect.top)].shapes[part] = rect
    pieces: list[dict[int, Route]] = [{} for _ in slices]
    for number, (_, route) in enumerate(plan.routes):
        first, last = bisect(cuts, route[0].imag), bisect(cuts, route[-1].imag)
        for column in range(first, last):
            pieces[column][number], route = split(route, cuts[column])
        pieces[last][number] = route

    whole, routes = Plan(), defaultdict[int, Route](list)
    left = 0.0
    for content, own in zip(slices, pieces, strict=True):
        # The rightmost edge takes the inner lane below and the outer one above, so none cross.
        entering = sorted(own.keys() & routes.keys(), key=lambda number: -own[number][0].real)
        lanes = _LANE * (len(entering) + 1) if entering else 0
        bounds = bounds_of(content.shapes.values(), own.values())
        by = complex(left + lanes + _INSET - bounds.left, lanes - bounds.top)
        whole.add(content, by)
        for lane, number in enumerate(entering):
            start, end, offset = routes[number][-1], own[number][0] + by, _LANE * lane
            x, below = left + _LANE + offset, start.imag + _LANE + offset
            corners = [(start.real, below), (x, below), (x, offset), (end.real, offset)]
            routes[number] += _rounded([start, *(complex(*corner) for corner in corners), end])
        for number, piece in own.items():
            routes[number] += [point + by for point in piece[number in entering :]]
        left = bounds.right + by.real + _LANE
    whole.routes = [(edge, routes[number]) for number, (edge, _) in enumerate(plan.routes)]
    return whole


def _rounded(corners: list[complex]) -> Route:
    """Return the curves that follow the corners, without the first point."""
    route: Route = []
    for start, end in pairwise(corners):
        step = (end - start) * min(0.5, _LANE / (abs(end - start) or 1))
        route += [start, start, start + step, start + step, end - step, end - step]
    return [*route, corners[-1], corners[-1], corners[-1]]

"""Cutting a tall function into columns, like text in a newspaper, to suit a wide canvas."""

from bisect import bisect
from collections import defaultdict
from itertools import pairwise

from kit.draw.geometry import Arrangement, Rect, Room, Route, bounds_of, split
from kit.draw.parts import Box
from kit.draw.placement import ROW_GAP

#: An edge that is cut runs to the next column in a lane of this width.
_LANE = 4
_MAX_LANES = 7
#: A cut is moved by this many times a lane's width, if it then crosses one edge fewer.
_LANE_COST = 8
#: The space in a function's box above its columns, and on its other sides.
_HEADING, _INSET = 20, 8
#: Columns are harder to follow, so they must bring this many times as much into view.
_WORTHWHILE = 1.25


def wrapped(plan: Arrangement, room: Room) -> Arrangement:
    """Return the plan of a function in columns, if that shows more of it at once."""
    frame, bounds = next(iter(plan.shapes), None), plan.bounds()
    if bounds.height <= room.height or not isinstance(frame, Box):
        return plan
    inside = {part: plan.shapes[part] for part in frame.walk() if part in plan.shapes}
    if len(inside) + 1 < len(plan.shapes) or not (
        cuts := _cuts(Arrangement(inside, plan.routes), room)
    ):
        return plan
    columns = _in_columns(Arrangement(inside, plan.routes), cuts)
    left, top, width, height = columns.bounds()
    width = max(width + 2 * _INSET, min(plan.shapes[frame].width, room.width / 3))
    around = Rect(left - _INSET, top - _HEADING, width, height + _HEADING + _INSET)
    if _share_in_view(around, room) < min(1, _WORTHWHILE * _share_in_view(bounds, room)):
        return plan
    return Arrangement({frame: around} | columns.shapes, columns.routes)


def _share_in_view(rect: Rect, room: Room) -> float:
    return min(1, room.width / rect.width) * min(1, room.height / rect.height)


def _cuts(plan: Arrangement, room: Room) -> list[float]:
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
    height = room.height - _HEADING - _INSET
    # Two columns of even height look better, and leave room to enlarge the picture.
    halves = {y: max(y - start, reached - y) + lanes[y] for y in lanes}
    if fitting := [y for y in halves if halves[y] <= height]:
        return [min(fitting, key=lambda y: halves[y] + _LANE_COST * lanes[y])]
    return _fill(lanes, start, reached, height)


def _fill(lanes: dict[float, int], start: float, end: float, height: float) -> list[float]:
    """Fill each column in turn. `lanes` gives the depth that the edges need at each cut."""
    cuts: list[float] = []
    later = list(lanes)
    while end - start > height and later:
        fitting = [y for y in later if y + lanes[y] - start <= height]
        cuts.append(cut := max(fitting, key=lambda y: y - _LANE_COST * lanes[y], default=later[0]))
        start, later = cut - lanes[cut], later[later.index(cut) + 1 :]
    return cuts


def _in_columns(plan: Arrangement, cuts: list[float]) -> Arrangement:
    """Set the slices side by side. Edges that were cut run up a gutter to the next column."""
    slices = [Arrangement() for _ in range(len(cuts) + 1)]
    for part, rect in plan.shapes.items():
        slices[bisect(cuts, rect.top)].shapes[part] = rect
    pieces: list[dict[int, Route]] = [{} for _ in slices]
    for number, (_, route) in enumerate(plan.routes):
        first, last = bisect(cuts, route[0].imag), bisect(cuts, route[-1].imag)
        for column in range(first, last):
            pieces[column][number], route = split(route, cuts[column])
        pieces[last][number] = route

    whole, routes = Arrangement(), defaultdict[int, Route](list)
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

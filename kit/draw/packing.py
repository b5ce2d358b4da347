"""Fitting a diagram to a canvas. Each function is laid out alone, and then they are packed."""

from collections import defaultdict

from kit.draw.columns import wrapped
from kit.draw.geometry import Arrangement, Rect, Room
from kit.draw.parts import Box, Edge, Scene, Vertex
from kit.draw.placement import SHAPE_GAP, place

MARGIN = 6

_SCREEN = Room(1200, 800)


def arrange(scene: Scene, room: Room | None) -> Arrangement:
    """Place the first function at the top left. Without a `room`, none is cut into columns."""
    plans = [place(items, edges) for items, edges in _unconnected(scene)]
    if room:
        room = Room(room.width - 2 * MARGIN, room.height - 2 * MARGIN)
        plans = [wrapped(plan, room) for plan in plans]
    bounds = [plan.bounds() for plan in plans]
    whole = Arrangement()
    for plan, old, new in zip(plans, bounds, _pack(bounds, room or _SCREEN), strict=True):
        whole.add(plan, complex(MARGIN + new.left - old.left, MARGIN + new.top - old.top))
    return whole


def _pack(rects: list[Rect], room: Room) -> list[Rect]:
    """Put each rectangle against an earlier one, where the whole overflows the room least."""
    placed: list[Rect] = []
    corners = {(0.0, 0.0)}
    width = height = 0.0

    def cost(rect: Rect) -> tuple[float, ...]:
        across, down = max(width, rect.right) / room.width, max(height, rect.bottom) / room.height
        return max(across, 1) * max(down, 1), max(across, down), across * down, rect.left, rect.top

    for rect in rects:
        options = sorted((Rect(*corner, rect.width, rect.height) for corner in corners), key=cost)
        best = next(option for option in options if not any(map(option.meets, reversed(placed))))
        placed.append(best)
        width, height = max(width, best.right), max(height, best.bottom)
        right, below = best.right + SHAPE_GAP, best.bottom + SHAPE_GAP
        corners |= {(right, best.top), (best.left, below), (right, 0), (0, below)}
        corners.remove((best.left, best.top))
    return placed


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

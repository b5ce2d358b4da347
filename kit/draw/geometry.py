"""Positions in a diagram, in pixels from its top left corner. A point is the number x + yj."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kit.draw.parts import Box, Edge, Vertex

#: A chain of cubic Bézier curves: the start, and then three points for each curve.
Route = list[complex]


class Room(NamedTuple):
    """The size of a canvas."""

    width: float
    height: float


class Rect(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def meets(self, other: Rect) -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def moved(self, by: complex) -> Rect:
        return Rect(self.left + by.real, self.top + by.imag, self.width, self.height)


@dataclass
class Arrangement:
    """Where everything is. A box comes before its contents in `shapes`."""

    shapes: dict[Vertex | Box, Rect] = field(default_factory=dict)
    routes: list[tuple[Edge, Route]] = field(default_factory=list)

    def bounds(self) -> Rect:
        return bounds_of(self.shapes.values(), (route for _, route in self.routes))

    def add(self, other: Arrangement, by: complex) -> None:
        self.shapes |= {part: rect.moved(by) for part, rect in other.shapes.items()}
        self.routes += [(edge, [point + by for point in route]) for edge, route in other.routes]


def bounds_of(rects: Iterable[Rect], routes: Iterable[Route]) -> Rect:
    points = [point for route in routes for point in route]
    for rect in rects:
        points += complex(rect.left, rect.top), complex(rect.right, rect.bottom)
    xs, ys = [point.real for point in points] or [0], [point.imag for point in points] or [0]
    return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def split(route: Route, y: float) -> tuple[Route, Route]:
    """Cut a route that runs downwards at the height `y`, by de Casteljau's construction."""
    at = next(start for start in range(0, len(route), 3) if route[start + 3].imag >= y)
    low, high = 0.0, 1.0
    for _ in range(12):
        t = (low + high) / 2
        a, b, c = (route[i] + (route[i + 1] - route[i]) * t for i in range(at, at + 3))
        d, e = a + (b - a) * t, b + (c - b) * t
        middle = d + (e - d) * t
        low, high = (t, high) if middle.imag < y else (low, t)
    return [*route[: at + 1], a, d, middle], [middle, e, c, *route[at + 3 :]]

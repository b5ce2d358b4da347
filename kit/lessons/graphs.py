"""Graphs with nothing to spare, so that their labels can be large."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from kit.draw import Diagram
from kit.draw.dot_text import from_dot, to_dot
from kit.draw.parts import Box, Kind, Scene, Vertex


def bare(scene: Scene, functions: Iterable[Box]) -> Scene:
    """Keep these functions, without their `return` shapes. A lone function loses its box too."""
    boxes = [replace(box, items=list(filter(_is_kept, box.items))) for box in functions]
    root = replace(scene.root, items=boxes[0].items if len(boxes) == 1 else [*boxes])
    kept = set(root.vertices())
    return Scene(root, [edge for edge in scene.edges if {edge.source, edge.target} <= kept])


def own_functions(scene: Scene) -> list[Box]:
    """Return the boxes of the global functions, apart from the prelude's."""
    return [box for box in scene.root.items if isinstance(box, Box) and box.kind is Kind.FUNCTION]


def dot_with_room(scene: Scene, notes: Iterable[Mapping[str, str]] = ()) -> str:
    """Write DOT in which each shape has room for the longest of its notes, in place of its type."""
    steps = list(notes)
    for vertex in scene.root.vertices():
        vertex.type = max((step.get(vertex.key, "") for step in steps), key=len, default="")
    return Diagram(scene).dot()


def dot_with_notes(dot: str, notes: Mapping[str, str]) -> str:
    """Write one step's notes into the graph, as the view does."""
    scene = from_dot(dot)
    for vertex in scene.root.vertices():
        vertex.type = notes.get(vertex.key, vertex.type)
    return to_dot(scene)


def _is_kept(item: Vertex | Box) -> bool:
    return (item.kind, item.title) != (Kind.FUNCTION, "return")

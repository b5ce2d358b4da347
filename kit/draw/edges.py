"""Simplification of a scene's edges: parallel edges are merged, and long ones become labels."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex, mention_key

#: In rows. A longer edge is hard to follow, and costs Graphviz a hidden node in every row.
_MAX_EDGE_LENGTH = 9


def reroute(edges: list[Edge], folded_into: Mapping[Vertex, Vertex]) -> list[Edge]:
    """Attach edges to the folded boxes that hide their ends, and merge parallel edges."""
    bundles: dict[Vertex, dict[Vertex, list[Edge]]] = defaultdict(lambda: defaultdict(list))
    for edge in edges:
        source, target = (folded_into.get(end, end) for end in (edge.source, edge.target))
        if source is not target:
            bundles[target][source].append(edge)
    merged = []
    for target, by_source in bundles.items():
        for source, bundle in by_source.items():
            labels = [edge.label for edge in bundle if edge.label and not target.is_folded_box]
            link = min((edge.link for edge in bundle), key=list(Link).index)
            names = dict.fromkeys(edge.source.name or edge.source.title for edge in bundle)
            merged.append(Edge(source, target, ",".join(labels), link, ", ".join(names)))
    return merged


def mention_distant_values(scene: Scene) -> Scene:
    """Replace each very long edge by a mention: a label with the source's name, next to the use."""
    heights = heights_of(scene)
    edges = []
    distant: dict[Vertex, list[Edge]] = defaultdict(list)
    for edge in scene.edges:
        if abs(heights[edge.source] - heights[edge.target]) <= _MAX_EDGE_LENGTH:
            edges.append(edge)
        elif edge.link is not Link.ORDER:
            distant[edge.target].append(edge)
    stubs = {target: _stubs(target, uses) for target, uses in distant.items()}
    return Scene(_with_mentions(scene.root, stubs), [*edges, *chain(*stubs.values())])


def _stubs(target: Vertex, uses: list[Edge]) -> list[Edge]:
    """Create the mentions of distant values. All those that one folded box uses share a mention."""
    if target.is_folded_box:
        uses = [replace(uses[0], carries=", ".join(use.carries for use in uses))]
    return [
        Edge(Vertex(mention_key(use.source, target), Kind.MENTION, use.carries), target, use.label)
        for use in uses
    ]


def heights_of(scene: Scene) -> dict[Vertex, int]:
    """Return the number of rows below each vertex, with each placed as low as its uses allow."""
    uses = defaultdict(list)
    for edge in scene.edges:
        uses[edge.source].append(edge.target)
    heights: dict[Vertex, int] = {}
    for vertex in reversed(scene.root.vertices()):
        # A use that has no height yet is recursive, and lies above the vertex.
        heights[vertex] = max((heights.get(use, -1) + 1 for use in uses[vertex]), default=0)
    return heights


def _with_mentions(box: Box, stubs: Mapping[Vertex, list[Edge]]) -> Box:
    items: list[Vertex | Box] = []
    for item in box.items:
        if isinstance(item, Box):
            items.append(_with_mentions(item, stubs))
        else:
            items += [*(stub.source for stub in stubs.get(item, ())), item]
    return replace(box, items=items)

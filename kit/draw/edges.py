"""Keeping a scene's edges few and short."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex, mention_key

#: In rows. Graphviz places a hidden node in every row that an edge passes, and no eye follows it.
_LONGEST_EDGE = 9


def reroute(edges: list[Edge], stand_ins: Mapping[Vertex, Vertex]) -> list[Edge]:
    """Move edges onto the folded boxes that hide their ends, and merge those that run together."""
    bundles: dict[Vertex, dict[Vertex, list[Edge]]] = defaultdict(lambda: defaultdict(list))
    for edge in edges:
        source, target = (stand_ins.get(end, end) for end in (edge.source, edge.target))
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
    """Replace each very long edge by its source's name, next to the use."""
    heights = heights_of(scene)
    edges = []
    distant: dict[Vertex, list[Edge]] = defaultdict(list)
    for edge in scene.edges:
        if abs(heights[edge.source] - heights[edge.target]) <= _LONGEST_EDGE:
            edges.append(edge)
        elif edge.link is not Link.ORDER:
            distant[edge.target].append(edge)
    stubs = {target: _stubs(target, uses) for target, uses in distant.items()}
    mentions = {target: [stub.source for stub in each] for target, each in stubs.items()}
    return Scene(_with_mentions(scene.root, mentions), [*edges, *chain(*stubs.values())])


def _stubs(target: Vertex, uses: list[Edge]) -> list[Edge]:
    """A folded box may use any number of distant values, so they share one mention."""
    if target.is_folded_box:
        uses = [replace(uses[0], carries=", ".join(use.carries for use in uses))]
    return [
        Edge(Vertex(mention_key(use.source, target), Kind.MENTION, use.carries), target, use.label)
        for use in uses
    ]


def heights_of(scene: Scene) -> dict[Vertex, int]:
    """The number of rows below each vertex, if each stands as low as its uses allow."""
    uses = defaultdict(list)
    for edge in scene.edges:
        uses[edge.source].append(edge.target)
    heights: dict[Vertex, int] = {}
    for vertex in reversed(scene.root.vertices()):
        # A use that has no height yet is a recursive one, and lies above.
        heights[vertex] = max((heights.get(use, -1) + 1 for use in uses[vertex]), default=0)
    return heights


def _with_mentions(box: Box, mentions: Mapping[Vertex, list[Vertex]]) -> Box:
    items: list[Vertex | Box] = []
    for item in box.items:
        if isinstance(item, Box):
            items.append(_with_mentions(item, mentions))
        else:
            items += [*mentions.get(item, ()), item]
    return replace(box, items=items)

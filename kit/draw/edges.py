"""Keeping a scene's edges few and short."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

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
    heights = _heights(scene)
    mentions: dict[Vertex, list[Vertex]] = defaultdict(list)
    edges = []
    for edge in scene.edges:
        source, target = edge.source, edge.target
        if abs(heights[source] - heights[target]) <= _LONGEST_EDGE:
            edges.append(edge)
        elif edge.link in (Link.VALUE, Link.INDIRECT) or edge.label:
            mention = Vertex(
                mention_key(source, target), Kind.MENTION, edge.carries, node=source.node
            )
            mentions[target].append(mention)
            edges.append(replace(edge, source=mention, link=Link.VALUE))
    return Scene(_with_mentions(scene.root, mentions), edges)


def _heights(scene: Scene) -> dict[Vertex, int]:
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

"""Writing a scene in Graphviz's DOT language, and reading one back."""

import html
import re
from typing import Any

import graphviz
import pygraphviz

from kit.draw.captions import FAULT_SIGN, Line, caption, heading, operand
from kit.draw.engine import LOCK
from kit.draw.looks import TEXT_COLOUR, TYPE_COLOUR, classes_of, colours_of, link_colour, shape_of
from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex
from kit.draw.placement import SEARCH

_LINKS: dict[Link, dict[str, str]] = {
    Link.VALUE: {},
    Link.INDIRECT: {"style": "dashed"},
    Link.ORDER: {"style": "dotted"},
    Link.RECURSION: {"style": "dashed", "constraint": "false"},
}
_FONT = {"fontname": "monospace", "fontcolor": TEXT_COLOUR, "fontsize": "12"}
_GRAPH = {**_FONT, **SEARCH, "labeljust": "l", "nodesep": "0.14", "ranksep": "0.3", "pad": "0.08"}
_NODE = {**_FONT, "margin": "0.07,0.02", "width": "0.07", "height": "0.07"}
_EDGE = {**_FONT, "arrowsize": "0.55", "fontsize": "11", "labeldistance": "1.3", "labelangle": "25"}


def to_dot(scene: Scene) -> str:
    graph = graphviz.Digraph("program", graph_attr=_GRAPH, node_attr=_NODE, edge_attr=_EDGE)
    _add_items(graph, scene.root)
    for edge in scene.edges:
        attributes = {"class": f"link-{edge.link}", "color": link_colour(edge.link)}
        if edge.label:
            attributes["headlabel"] = f"<{_markup(operand(edge))}>"
        if edge.target.kind is Kind.JUNCTION:
            attributes["arrowhead"] = "none"
        graph.edge(edge.source.key, edge.target.key, **attributes, **_LINKS[edge.link])
    return str(graph.source)


def from_dot(dot: str) -> Scene:
    """Read the nodes, clusters, edges and labels. Their classes determine the look."""
    with LOCK:
        graph = pygraphviz.AGraph(string=dot)
        vertices = {str(node): _read_vertex(node) for node in graph.nodes()}
        edges = [_read_edge(edge, vertices) for edge in graph.edges()]
        return Scene(Box("root", Kind.GROUP, "", _read_items(graph, vertices)), edges)


def _add_items(graph: graphviz.Digraph, box: Box) -> None:
    for item in box.items:
        outline, inside = colours_of(item)
        look = {"id": item.key, "class": classes_of(item), "color": outline, "fillcolor": inside}
        if isinstance(item, Vertex):
            # Graphviz sets a table's rows further apart than the lines of one text.
            rows = "".join(f"<tr><td>{_markup(line)}</td></tr>" for line in caption(item))
            label = (
                f'<table border="0" cellspacing="0" cellpadding="1">{rows}</table>' if rows else " "
            )
            graph.node(item.key, f"<{label}>", **look, **_outline(item))
        else:
            look |= {"label": f"<<b>{_markup(heading(item))}</b>>", "style": "rounded,filled"}
            cluster = graphviz.Digraph(f"cluster_{item.key}", graph_attr=look)
            _add_items(cluster, item)
            graph.subgraph(cluster)


def _outline(vertex: Vertex) -> dict[str, str]:
    shape = shape_of(vertex)
    if shape == "rounded":
        return {"shape": "box", "style": "filled,rounded"}
    return {"shape": shape, "style": "" if shape == "plaintext" else "filled"}


def _markup(line: Line) -> str:
    """Escape a label. Graphviz interprets both HTML markup and backslash escapes."""
    text = html.escape(line.text).replace("\\", "\\\\") or " "
    if line.role == "type":
        return f'<font point-size="{line.size}" color="{TYPE_COLOUR}">{text}</font>'
    return text


def _read_lines(label: str | None) -> list[str]:
    lines = re.split(r"</tr><tr>|<br/>|(?<!\\)\\n", label or "")
    return [html.unescape(re.sub(r"<.*?>", "", line)).replace("\\\\", "\\") for line in lines]


def _read_kind(classes: str | None, default: Kind) -> Kind:
    return next((kind for kind in Kind if f"kind-{kind}" in (classes or "").split()), default)


def _read_vertex(node: Any) -> Vertex:
    label, classes = node.attr.get("label"), node.attr.get("class") or ""
    title, *rest = [str(node)] if label in (None, "", r"\N") else _read_lines(label)
    type_, _, fault = " ".join(rest).partition(FAULT_SIGN)
    kind, is_folded = _read_kind(classes, Kind.OPERATOR), "folded" in classes
    return Vertex(str(node), kind, title, type_.strip(), is_folded_box=is_folded, fault=fault)


def _read_edge(edge: Any, vertices: dict[str, Vertex]) -> Edge:
    link = next((link for link in Link if edge.attr.get("class") == f"link-{link}"), Link.VALUE)
    label = _read_lines(edge.attr.get("headlabel") or edge.attr.get("label"))[0]
    return Edge(vertices[edge[0]], vertices[edge[1]], label, link)


def _read_items(graph: Any, unplaced: dict[str, Vertex]) -> list[Vertex | Box]:
    """Read the clusters first, since Graphviz lists a cluster's nodes in its parents as well."""
    items: list[Vertex | Box] = []
    for inner in graph.subgraphs():
        if (inner.name or "").startswith("cluster"):
            look = dict(inner.graph_attr)
            kind, title = _read_kind(look.get("class"), Kind.GROUP), _read_lines(look.get("label"))
            items.append(
                Box(look.get("id") or inner.name, kind, title[0], _read_items(inner, unplaced))
            )
    return items + [unplaced.pop(node) for node in graph.nodes() if node in unplaced]

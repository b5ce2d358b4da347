"""Emission of a scene in Graphviz's DOT language.

The colours set here make the diagram usable on its own. Each shape also has a CSS class, which the
explorer's style sheet uses to recolour it for the notebook's theme.
"""

import html
from typing import NamedTuple

import graphviz

from kit.draw.edges import heights_of
from kit.draw.labels import shorten
from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex


class Look(NamedTuple):
    colour: str
    shape: str
    rounded: bool = False


LOOKS = {
    Kind.VARIABLE: Look("#2f9e44", "box", rounded=True),
    Kind.CONSTANT: Look("#868e96", "note"),
    Kind.OPERATOR: Look("#1c7ed6", "box"),
    Kind.TUPLE: Look("#0ca5b0", "tab"),
    Kind.FUNCTION: Look("#845ef7", "component"),
    Kind.CALL: Look("#845ef7", "box", rounded=True),
    Kind.CONSTRUCTOR: Look("#f08c00", "folder"),
    Kind.MATCH: Look("#e8590c", "octagon"),
    Kind.BRANCH: Look("#b59f00", "hexagon"),
    Kind.REF: Look("#e64980", "cylinder"),
    Kind.GROUP: Look("#868e96", "box"),
    Kind.MENTION: Look("#868e96", "plaintext"),
    Kind.JUNCTION: Look("#868e96", "point"),
}

_LINKS: dict[Link, dict[str, str]] = {
    Link.VALUE: {},
    Link.INDIRECT: {"style": "dashed"},
    Link.ORDER: {"style": "dotted", "arrowhead": "empty", "color": LOOKS[Kind.REF].colour},
    Link.RECURSION: {"style": "dashed", "constraint": "false"},
}

_TEXT_COLOUR, _TYPE_COLOUR = "#1b1f24", "#555d66"
_FAULT_COLOUR, _FAULT_WIDTH = "#e03131", 70
_TITLE_WIDTH, _TYPE_WIDTH, _BOX_TITLE_WIDTH = 30, 26, 40
_TALL_ASPECT_RATIO = 5
_FONT = {"fontname": "Helvetica,Arial,Liberation Sans,sans-serif", "fontcolor": _TEXT_COLOUR}
_GRAPH = {
    **_FONT,
    "fontsize": "12",
    "labeljust": "l",
    "nodesep": "0.14",
    "ranksep": "0.25",
    "pad": "0.08",
    # Rank all clusters together: the older algorithm fails on some nested clusters.
    "newrank": "true",
    # Limit the layout search, which improves little after the first iterations.
    "mclimit": "0.5",
    "nslimit": "4",
}
_NODE = {**_FONT, "fontsize": "13", "margin": "0.08,0.025", "width": "0.3", "height": "0.2"}
_EDGE = {
    **_FONT,
    "color": "#737b84",
    "arrowsize": "0.55",
    "fontsize": "10",
    "labeldistance": "1.3",
    "labelangle": "17",
}


def to_dot(scene: Scene) -> str:
    graph = graphviz.Digraph("program", graph_attr=_GRAPH, node_attr=_NODE, edge_attr=_EDGE)
    _add_items(graph, scene.root, _is_tall(scene))
    for edge in scene.edges:
        _add_edge(graph, edge)
    return str(graph.source)


def _is_tall(scene: Scene) -> bool:
    """Whether the diagram is so tall that types should go beside names, not below them."""
    heights = heights_of(scene)
    rows = max(heights.values()) + 1
    return rows > _TALL_ASPECT_RATIO * len(heights) / rows


def _add_items(graph: graphviz.Digraph, box: Box, one_line: bool) -> None:
    for item in box.items:
        if isinstance(item, Vertex):
            graph.node(item.key, _label(item, one_line), **_vertex_attributes(item))
        else:
            cluster = graphviz.Digraph(f"cluster_{item.key}", graph_attr=_box_attributes(item))
            _add_items(cluster, item, one_line)
            graph.subgraph(cluster)


def _add_edge(graph: graphviz.Digraph, edge: Edge) -> None:
    source, target = edge.source.key, edge.target.key
    attributes = {"id": f"{source} {target}", "class": f"link-{edge.link}", **_LINKS[edge.link]}
    if edge.label:
        attributes["headlabel"] = shorten(edge.label, 8)
    if edge.target.kind is Kind.JUNCTION:
        attributes["arrowhead"] = "none"
    graph.edge(source, target, **attributes)


def _box_attributes(box: Box) -> dict[str, str]:
    colour = LOOKS[box.kind].colour
    return {
        "id": box.key,
        "class": f"kind-{box.kind}",
        "label": f"<<b>{_text(box.title, _BOX_TITLE_WIDTH)}</b>>",
        "style": "rounded,filled",
        "color": colour,
        "fillcolor": _tint(colour, 0.04),
        "margin": "7",
    }


def _vertex_attributes(vertex: Vertex) -> dict[str, str]:
    colour, shape, rounded = LOOKS[vertex.kind]
    attributes = {
        "id": vertex.key,
        "class": f"kind-{vertex.kind}",
        "shape": shape,
        "style": "filled,rounded" if rounded else "filled",
        "color": colour,
        "fillcolor": _tint(colour, 0.17),
    }
    if vertex.is_folded_box:
        folded = {"class": f"kind-{vertex.kind} folded", "shape": "box3d", "margin": "0.12,0.08"}
        return attributes | folded
    if vertex.fault:
        marked = {"color": _FAULT_COLOUR, "fillcolor": _tint(_FAULT_COLOUR, 0.17)}
        return attributes | marked | {"penwidth": "2.5", "class": "wrong"}
    if vertex.kind is Kind.JUNCTION:
        return attributes | {"width": "0.07", "height": "0.07", "fillcolor": colour}
    if vertex.kind is Kind.MENTION:
        return attributes | {"style": "", "margin": "0.02"}
    if shape in ("octagon", "hexagon"):
        return attributes | {"margin": "0"}
    return attributes


def _label(vertex: Vertex, one_line: bool) -> str:
    if vertex.kind is Kind.JUNCTION:
        return ""
    title = _title(vertex)
    label = _text(f"+ {title}" if vertex.is_folded_box else title, _TITLE_WIDTH)
    if vertex.type:
        type_ = _text(vertex.type, _TYPE_WIDTH)
        label += "  " if one_line and not vertex.is_folded_box else "<br/>"
        label += f'<font point-size="11" color="{_TYPE_COLOUR}">{type_}</font>'
    if vertex.fault:
        label += f'<br/><font point-size="11">✗ {_text(vertex.fault, _FAULT_WIDTH)}</font>'
    return f"<{label}>"


def _title(vertex: Vertex) -> str:
    if not vertex.name:
        return vertex.title
    redundant = vertex.name.lstrip("%").rstrip("_0123456789") == vertex.title.rpartition(".")[2]
    return vertex.name if redundant else f"{shorten(vertex.name, 14)} = {vertex.title}"


def _text(text: str, width: int) -> str:
    """Shorten and escape a label. Graphviz interprets both HTML markup and backslash escapes."""
    printable = "".join(char if char.isprintable() else "?" for char in shorten(text, width))
    return html.escape(printable).replace("\\", "\\\\") or " "


def _tint(colour: str, strength: float) -> str:
    channels = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in channels).hex()

"""Writing a scene as SVG.

The colours set here make the picture usable on its own. Each shape also has CSS classes, by which
the notebook recolours it, and a `data-key` in place of an id, since a page may hold many diagrams.
"""

from html import escape

from kit.draw.captions import PADDING, Line, caption, heading, operand
from kit.draw.geometry import Rect, Room, Route
from kit.draw.looks import TEXT_COLOUR, TYPE_COLOUR, classes_of, colours_of, link_colour, shape_of
from kit.draw.packing import MARGIN, arrange
from kit.draw.parts import Box, Edge, Kind, Link, Scene, Vertex
from kit.draw.placement import ARROW_WIDTH

_FONTS = "Menlo,'DejaVu Sans Mono',Consolas,'Liberation Mono',monospace"
_DASHES = {Link.INDIRECT: "5 3", Link.RECURSION: "5 3", Link.ORDER: "1.5 3"}
_HALO = 'stroke="#fff" stroke-width="3" stroke-linejoin="round" paint-order="stroke"'
#: For each outline, how much is cut from its corners, clockwise from the top right.
_CORNERS = {"rounded": [8] * 4, "octagon": [6] * 4, "note": [6, 0, 0, 0], "point": [3] * 4}
_ARROWHEAD = (0, -6 + 2.6j, -6 - 2.6j)


def to_svg(scene: Scene, room: Room | None = None) -> str:
    plan = arrange(scene, room)
    bounds = plan.bounds()
    width, height = round(bounds.right + MARGIN), round(bounds.bottom + MARGIN)
    boxes = [(part, rect) for part, rect in plan.shapes.items() if isinstance(part, Box)]
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}"><g class="graph" font-family="{_FONTS}" '
        f'fill="{TEXT_COLOUR}" text-rendering="geometricPrecision">',
        f'<polygon points="0,0 {width},0 {width},{height} 0,{height}" fill="#fff"/>',
        *(_group("cluster", box, rect, _outline(box, rect, "rounded")) for box, rect in boxes),
        *(_edge(edge, route) for edge, route in plan.routes),
        *(_vertex(part, rect) for part, rect in plan.shapes.items() if isinstance(part, Vertex)),
        # These come last, so that no edge is painted over them.
        f'<g class="overlay" {_HALO}>',
        *(_operand(edge, route, plan.shapes[edge.target]) for edge, route in plan.routes),
        *(_heading(box, rect) for box, rect in boxes),
        "</g></g></svg>",
    ]
    return "\n".join(filter(None, elements))


def _group(role: str, part: Vertex | Box, rect: Rect, contents: str) -> str:
    place = " ".join(f"{value:.1f}" for value in rect)
    names = f'class="{role} {classes_of(part)}" data-key="{escape(part.key)}"'
    return f'<g {names} data-rect="{place}">{contents}</g>'


def _vertex(vertex: Vertex, rect: Rect) -> str:
    contents, y = _outline(vertex, rect, shape_of(vertex)), rect.top + 2
    for line in caption(vertex):
        y += line.height
        colour = f' fill="{TYPE_COLOUR}"' * (line.role == "type")
        contents += _text(line, rect.left + (rect.width - line.width) / 2, y - 3, colour)
    return _group("node", vertex, rect, contents)


def _outline(part: Vertex | Box, rect: Rect, shape: str) -> str:
    left, top, right, bottom = rect.left, rect.top, rect.right, rect.bottom
    corners = (
        complex(right, top),
        complex(right, bottom),
        complex(left, bottom),
        complex(left, top),
    )
    if cuts := _CORNERS.get(shape):
        steps = []
        for corner, cut, along in zip(corners, cuts, (1, 1j, -1, -1j), strict=True):
            turn = f"Q{_xy(corner)} " if shape in ("rounded", "point") else "L"
            steps.append(f"{_xy(corner - cut * along)}{turn}{_xy(corner + cut * along * 1j)}")
    else:
        steps = [_xy(corner) for corner in corners]
    path = f"M{'L'.join(steps)}Z"
    if shape == "box3d":  # The edge of a second card shows behind a folded box.
        path += f"M{_xy(corners[0] + 3j)}h3v{rect.height:.1f}h{-rect.width:.1f}v-3H{right:.1f}Z"
    outline, inside = ("none", "none") if shape == "plaintext" else colours_of(part)
    bold = ' stroke-width="2.5"' * (isinstance(part, Vertex) and bool(part.fault))
    return f'<path d="{path}" fill="{inside}" stroke="{outline}"{bold}/>'


def _edge(edge: Edge, route: Route) -> str:
    colour, tip = link_colour(edge.link), route[-1]
    dashes = f' stroke-dasharray="{_DASHES[edge.link]}"' if edge.link in _DASHES else ""
    curve = f"M{_xy(route[0])}C{' '.join(map(_xy, route[1:]))}"
    contents = f'<path d="{curve}" fill="none" stroke="{colour}"{dashes}/>'
    if edge.target.kind is not Kind.JUNCTION:
        # Aim along the curve's last few pixels, which may bend.
        a, b, c = route[-4:-1]
        along = tip - (0.008 * a + 0.096 * b + 0.384 * c + 0.512 * tip) or 1j
        points = " ".join(_xy(tip + corner * along / abs(along)) for corner in _ARROWHEAD)
        contents += f'<polygon points="{points}" fill="{colour}"/>'
    return f'<g class="edge link-{edge.link}" data-key="{_ends(edge)}">{contents}</g>'


def _operand(edge: Edge, route: Route, target: Rect) -> str:
    """Only an edge that arrives from above has room for a label."""
    tip = route[-1]
    if not edge.label or abs(tip.imag - target.top) > 0.01:
        return ""
    x, owner = tip.real + ARROW_WIDTH / 2, f' data-of="{_ends(edge)}"'
    return _text(operand(edge), x, tip.imag - 3, owner)


def _heading(box: Box, rect: Rect) -> str:
    more = f' font-weight="bold" data-of="{escape(box.key)}"'
    return _text(heading(box), rect.left + PADDING, rect.top + 14, more)


def _text(line: Line, x: float, y: float, more: str) -> str:
    return (
        f'<text class="{line.role}" x="{x:.1f}" y="{y:.1f}" font-size="{line.size}"{more} '
        f'textLength="{line.width:.1f}" lengthAdjust="spacingAndGlyphs">{escape(line.text)}</text>'
    )


def _ends(edge: Edge) -> str:
    return escape(f"{edge.source.key} {edge.target.key}")


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"

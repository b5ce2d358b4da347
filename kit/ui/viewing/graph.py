"""The part of a panel that draws a graph, and opens and folds its boxes."""

import traitlets

from kit.draw import Diagram, Room
from kit.draw.looks import LOOKS
from kit.draw.parts import Box, Kind, Scene, Vertex, owner_key
from kit.ui.base.panel import Banner, Panel, view_files

#: The scripts that define `canvas`.
CANVAS_JS = ("labels.js", "camera.js", "minimap.js", "canvas.js")
GRAPH_CSS = view_files("graph.css") + "".join(
    f".rl-panel .kind-{kind} {{ --hue: {LOOKS[kind].colour}; }}\n" for kind in Kind
)
#: About the size of the explorer's canvas in a window of 1280 by 800, until the view reports it.
DEFAULT_ROOM = Room(840, 610)
#: A smaller change of size, as a share of the width or height, is not worth another picture.
_REAL_CHANGE = 0.1
_SMALLEST_SIDE = 200
_NOT_IN_LEGEND = (Kind.CALL, Kind.GROUP, Kind.MENTION, Kind.JUNCTION)


class GraphPanel(Panel):
    """The model of `views/graph.js`. A subclass calls `draw` from `refresh` when it is visible."""

    legend = traitlets.List([kind for kind in Kind if kind not in _NOT_IN_LEGEND]).tag(sync=True)
    #: The view starts afresh when `series` changes, and pans to `focus` when `visits` does.
    picture = traitlets.Dict().tag(sync=True)
    #: From the view: the canvas's `width` and `height`, and a shape to `keep` in sight.
    room = traitlets.Dict().tag(sync=True)
    automatic = frozenset({"room"})

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self._room = DEFAULT_ROOM
        self._diagram: Diagram | None = None
        self._series = self._visits = 0
        self.set_scene(None)
        self.actions["toggle"] = self.toggle
        self.react("room", lambda: self._resize(**self.room))

    def refresh(self) -> None:
        self.draw()

    def set_scene(self, scene: Scene | None, is_edit: bool = False) -> None:
        """Replace the graph. After an edit, the view keeps its place instead of starting afresh."""
        earlier = self._diagram if is_edit else None
        self._diagram = Diagram(scene, self._room, earlier) if scene else None
        self._series += not is_edit
        self._svg: str | None = None
        self._focus = ""

    @property
    def parts(self) -> dict[str, Vertex | Box]:
        return self._diagram.parts if self._diagram else {}

    def find_part(self, key: str) -> Vertex | Box | None:
        """Return what was clicked, or None if the click was on an earlier program's picture."""
        return self.parts.get(owner_key(key))

    def is_open(self, box: Box) -> bool:
        return bool(self._diagram and self._diagram.is_open(box))

    def mark(self, key: str, fault: str) -> None:
        """Label a vertex with an error, and bring it into view."""
        assert self._diagram
        self._diagram.mark(key, fault)
        self._svg = None
        self.reveal(key)

    def reveal(self, key: str) -> None:
        """Open the boxes around a part, and have the next picture bring it into view."""
        if self._diagram and self._diagram.reveal(key):
            self._svg = None
        self._focus = key
        self._visits += 1

    def toggle(self, key: str) -> None:
        if self._diagram and isinstance(box := self.parts.get(key), Box):
            self._diagram.toggle(box)
            self._svg = None
            self.reveal(key)
            self.refresh()

    def svg(self) -> str:
        """Return the graph, folded as it is on the screen."""
        if self._svg is None:
            self._svg = self._diagram.svg() if self._diagram else ""
        return self._svg

    def draw(self) -> None:
        place = {"series": self._series, "focus": self._focus, "visits": self._visits}
        self.picture = {"svg": self.svg(), **place}

    def _resize(self, width: float, height: float, keep: str = "") -> None:
        room = Room(max(width, _SMALLEST_SIDE), max(height, _SMALLEST_SIDE))
        if all(
            abs(new / old - 1) < _REAL_CHANGE for new, old in zip(room, self._room, strict=True)
        ):
            return
        self._room = room
        if self._diagram:
            self._diagram.fit(room, owner_key(keep))
            self._svg = None
            self.refresh()

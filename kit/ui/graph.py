"""The part of a panel that draws a graph, and opens and folds its boxes."""

import traitlets

from kit.draw import layout
from kit.draw.dot_text import LOOKS
from kit.draw.folding import Diagram
from kit.draw.parts import Box, Kind, Scene, Vertex, owner_key
from kit.ui.panel import Banner, Panel, view_files

GRAPH_CSS = view_files("graph.css") + "".join(
    f".rl-panel .kind-{kind} {{ --hue: {LOOKS[kind].colour}; }}\n" for kind in Kind
)
_NOT_IN_LEGEND = (Kind.CALL, Kind.GROUP, Kind.MENTION, Kind.JUNCTION)


class GraphPanel(Panel):
    """The model of `views/graph.js`. A subclass calls `draw` from `refresh` when it is visible."""

    legend = traitlets.List([kind for kind in Kind if kind not in _NOT_IN_LEGEND]).tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self.set_scene(None)
        self.actions["toggle"] = self.toggle

    def refresh(self) -> None:
        self.draw()

    def set_scene(self, scene: Scene | None, is_edit: bool = False) -> None:
        """Replace the graph. After an edit, the view keeps its place instead of starting afresh."""
        self._diagram = Diagram(scene) if scene else None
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
        self._svg, self._focus = None, key

    def reveal(self, key: str) -> None:
        """Bring a part into view."""
        self._focus = key

    def toggle(self, key: str) -> None:
        if self._diagram and isinstance(box := self.parts.get(key), Box):
            self._diagram.toggle(box)
            self._svg, self._focus = None, key
            self.refresh()

    def svg(self) -> str:
        """Return the graph, folded as it is on the screen."""
        if self._svg is None:
            self._svg = layout.svg(self._diagram.dot()) if self._diagram else ""
        return self._svg

    def draw(self) -> None:
        self.picture = {"svg": self.svg(), "focus": self._focus}

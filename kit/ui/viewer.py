"""The program as a graph and as text, with the node that the user has picked."""

import threading
from typing import Any

import traitlets

from kit.draw import layout
from kit.draw.dot_text import LOOKS, to_dot
from kit.draw.folding import Diagram
from kit.draw.parts import Box, Kind, Vertex, owner_key
from kit.errors import InputError
from kit.passes.tracing import relax_ast
from kit.program import Program
from kit.ui.inspection import Inspection
from kit.ui.panel import Banner, Panel, view_files

PASSES = "Passes"
_TABS = {
    "Graph": "The data flow. Click a node for its type and value; drag to pan",
    "Relay": "The program's text. Click it to pick a node",
    "Relax": "What TVM is given",
    "AST": "The tree of nodes, with full types",
    PASSES: "What each of TVM's passes changes, and the code that comes out",
}
_HUES = "".join(f".rl-viewer .kind-{kind} {{ --hue: {LOOKS[kind].colour}; }}\n" for kind in Kind)
_NOT_IN_LEGEND = (Kind.CALL, Kind.GROUP, Kind.MENTION, Kind.JUNCTION)


class Viewer(Panel):
    _esm = view_files("dom.js", "canvas.js", "viewer.js")
    _css = view_files("viewer.css") + _HUES

    tabs = traitlets.List([{"name": k, "help": v} for k, v in _TABS.items()]).tag(sync=True)
    legend = traitlets.List([kind for kind in Kind if kind not in _NOT_IN_LEGEND]).tag(sync=True)
    tab = traitlets.Enum(list(_TABS), "Graph").tag(sync=True)
    #: Whose tree the AST tab shows.
    language = traitlets.Enum(["Relay", "Relax"], "Relay").tag(sync=True)
    dim = traitlets.Bool(False).tag(sync=True)
    summary = traitlets.Unicode().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)
    #: The open text tab: what comes before the picked node, the node, and what comes after.
    text = traitlets.List(["", "", ""]).tag(sync=True)
    inspection = traitlets.Dict().tag(sync=True)
    #: The keys of the shapes to dim.
    idle = traitlets.List[str]().tag(sync=True)

    def __init__(self, banner: Banner, program: Program) -> None:
        super().__init__(banner)
        self._asking_tvm = threading.Lock()
        self.show(program)
        self.react("tab", self._refresh)
        self.react("language", self._refresh)
        self.react("dim", self._refresh)
        self.actions |= {
            "select": self.select,
            "select_in_text": self.select_in_text,
            "toggle": self.toggle,
        }

    def show(self, program: Program) -> None:
        self._diagram = Diagram(program)
        self._program = program
        self._inspection = Inspection(program)
        self._selected: Vertex | Box | None = None
        self._svg: str | None = None
        self._focus = ""
        self._refresh()

    def svg(self) -> str:
        """The graph, folded as it is on the screen."""
        if self._svg is None:
            self._svg = layout.svg(to_dot(self._diagram.scene()))
        return self._svg

    def select(self, key: str) -> None:
        # The click may have been on the picture of an earlier program.
        self._selected = self._diagram.parts.get(owner_key(key))
        self._refresh()

    def select_in_text(self, offset: int) -> None:
        if self.tab == "Relay":
            keys = {part.node: part.key for part in self._diagram.parts.values()}
            drawn = (keys[node] for node in self._inspection.nodes_at(offset) if node in keys)
            self.select(next(drawn, ""))

    def toggle(self, key: str) -> None:
        if isinstance(box := self._diagram.parts.get(key), Box):
            self._diagram.toggle(box)
            self._svg, self._focus = None, key
            self._refresh()

    def _refresh(self) -> None:
        """Work out what is in view and nothing else, and send it as one message."""
        with self.hold_sync():
            self.summary = str(self._program.summary)
            self.inspection = self._inspect(self._selected) if self._selected else {}
            if self.tab == "Graph":
                self.picture = {"svg": self.svg(), "focus": self._focus}
                self.idle = self._idle_keys() if self.dim else []
            elif self.tab == "Relay":
                self.text = self._inspection.split_text(
                    self._selected.node if self._selected else None
                )
            elif self._wants_relax_tree(self._program):
                self.text = ["Asking TVM…", "", ""]
                threading.Thread(target=self._relax_tree, args=[self._program], daemon=True).start()
            elif self.tab != PASSES:
                self.text = ["", "", ""]  # Never another tab's text, should this one's fail.
                whole = self._program.relax() if self.tab == "Relax" else self._program.ast()
                self.text = [whole, "", ""]

    def _wants_relax_tree(self, program: Program) -> bool:
        return (self.tab, self.language) == ("AST", "Relax") and program is self._program

    def _relax_tree(self, program: Program) -> None:
        """Programs that a slider has passed over while TVM was busy are skipped."""
        with self._asking_tvm, self.banner.catching():
            if not self._wants_relax_tree(program):
                return
            try:
                tree = relax_ast(program)
            except InputError as error:
                tree = str(error)
            with self.banner.handling():
                if self._wants_relax_tree(program):
                    self.text = [tree, "", ""]

    def _idle_keys(self) -> list[str]:
        parts = self._diagram.parts.items()
        return [key for key, part in parts if part.node and not self._inspection.ran(part.node)]

    def _inspect(self, part: Vertex | Box) -> dict[str, Any]:
        found: dict[str, Any] = {"key": part.key, "title": part.title or "variable", "facts": []}
        if isinstance(part, Box):
            found["foldable"] = "Fold" if self._diagram.is_open(part) else "Open"
        if part.node:
            found["facts"] = self._inspection.facts(part.node)
            found["line"] = self._inspection.line(part.node)
        return found

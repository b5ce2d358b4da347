"""The program as a graph and as text, with the node that the user has picked."""

import threading
from collections.abc import Mapping
from typing import Any

import traitlets

from kit.draw import layout
from kit.draw.dot_text import LOOKS, to_dot
from kit.draw.folding import Diagram
from kit.draw.parts import Box, Kind, Vertex, owner_key
from kit.errors import InputError
from kit.formats.relay.gallery import Example
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.ops.tensor import Tensor
from kit.reproduce.divergence import Divergence
from kit.reproduce.passes.tracing import relax_ast
from kit.semantics.inputs import GivenInputs
from kit.ui.inspection import Inspection, SourceInspection, described
from kit.ui.panel import Banner, Panel, view_files

PASSES = "Passes"
_TABS = {
    "Graph": "The data flow. Click a node for its type and value; drag to pan",
    "Relay": "The program's text. Click it to pick a node",
    "Relax": "What TVM is given",
    "AST": "The tree of nodes, with full types",
    PASSES: "What each of TVM's passes changes, and the code that comes out",
}
SOURCE = "Source"
_EXAMPLE = "Example"
_EXAMPLE_TAB = {_EXAMPLE: "The example as it was written, with its comments"}
_GIVEN_TABS = {"Graph": _TABS["Graph"], SOURCE: "The module, as given", PASSES: _TABS[PASSES]}
_HUES = "".join(f".rl-viewer .kind-{kind} {{ --hue: {LOOKS[kind].colour}; }}\n" for kind in Kind)
_NOT_IN_LEGEND = (Kind.CALL, Kind.GROUP, Kind.MENTION, Kind.JUNCTION)


class Viewer(Panel):
    _esm = view_files("dom.js", "canvas.js", "viewer.js")
    _css = view_files("viewer.css") + _HUES

    tabs = traitlets.List[dict[str, str]]().tag(sync=True)
    legend = traitlets.List([kind for kind in Kind if kind not in _NOT_IN_LEGEND]).tag(sync=True)
    tab = traitlets.Unicode("Graph").tag(sync=True)
    #: Whose tree the AST tab shows.
    language = traitlets.Enum(["Relay", "Relax"], "Relay").tag(sync=True)
    dim = traitlets.Bool(False).tag(sync=True)
    can_dim = traitlets.Bool(True).tag(sync=True)
    summary = traitlets.Unicode().tag(sync=True)
    #: What to notice in an example.
    notice = traitlets.Unicode().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)
    #: The open text tab: what comes before the picked node, the node, and what comes after.
    text = traitlets.List(["", "", ""]).tag(sync=True)
    inspection = traitlets.Dict().tag(sync=True)
    #: The keys of the shapes to dim.
    idle = traitlets.List[str]().tag(sync=True)

    def __init__(self, banner: Banner, program: Subject | None) -> None:
        super().__init__(banner)
        self._asking_tvm = threading.Lock()
        self._added_tabs: Mapping[str, str] = {}
        self.show(program)
        self.react("tab", self._refresh)
        self.react("language", self._refresh)
        self.react("dim", self._refresh)
        self.actions |= {
            "select": self.select,
            "select_in_text": self.select_in_text,
            "toggle": self.toggle,
        }

    def show(
        self,
        program: Subject | None,
        inputs: GivenInputs | None = None,
        wrong: Divergence | None = None,
        caption: str = "",
        example: Example | None = None,
    ) -> None:
        """`wrong` is a node to mark, and to pick."""
        self._program = program
        self._wrong = wrong
        self._caption = caption
        self._example = example
        self._selected: Vertex | Box | None = None
        self._svg: str | None = None
        self._focus = ""
        if program:
            self._diagram = Diagram(program.scene())
            input_set = wrong.input_set if wrong else 0
            self._inspection = (
                Inspection(program, inputs, input_set, self._refresh_late)
                if isinstance(program, Program)
                else SourceInspection(program, inputs, input_set, self._refresh_late)
            )
        if wrong:
            self._diagram.mark(wrong.key, wrong.caption)
            self._selected, self._focus = self._diagram.parts[wrong.key], wrong.key
        self._refresh()

    def add_tabs(self, tabs: Mapping[str, str]) -> None:
        """In the place of those added before. Another panel fills them."""
        self._added_tabs = tabs
        self._refresh()

    def svg(self) -> str:
        """The graph, folded as it is on the screen."""
        if self._svg is None:
            self._svg = layout.svg(to_dot(self._diagram.scene()))
        return self._svg

    def select(self, key: str) -> None:
        # The click may have been on the picture of an earlier program.
        self._selected = self._diagram.parts.get(owner_key(key)) if self._program else None
        self._refresh()

    def select_in_text(self, offset: int) -> None:
        if self.tab == "Relay" and isinstance(self._inspection, Inspection):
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
        program = self._program
        self.can_dim = isinstance(program, Program)
        own = _TABS if self.can_dim else _GIVEN_TABS if program else {"Graph": _TABS["Graph"]}
        tabs = {**own, **(_EXAMPLE_TAB if self._example else {}), **self._added_tabs}
        with self.hold_sync():
            self.tabs = [{"name": name, "help": help_} for name, help_ in tabs.items()]
            self.tab = self.tab if self.tab in tabs else "Graph"
            self.summary = self._caption + _summary(program)
            self.notice = self._example.notice if self._example else ""
            self.inspection = self._inspect(self._selected) if self._selected else {}
            if self.tab == "Graph":
                self.picture = {"svg": self.svg(), "focus": self._focus} if program else {}
                self.idle = self._idle_keys() if self.dim else []
            elif self.tab in ("Relay", SOURCE):
                self.text = self._inspection.around(self._selected)
            elif self._example and self.tab == _EXAMPLE:
                self.text = [self._example.text, "", ""]
            elif program and self._wants_relax_tree(program):
                self.text = ["Asking TVM…", "", ""]
                threading.Thread(target=self._relax_tree, args=[program], daemon=True).start()
            elif self.tab in ("Relax", "AST") and isinstance(program, Program):
                self.text = ["", "", ""]  # Never another tab's text, should this one's fail.
                self.text = [program.relax() if self.tab == "Relax" else program.ast(), "", ""]

    def _refresh_late(self) -> None:
        """From the thread of a reference run that took longer than a click waits."""
        with self.banner.handling():
            self._refresh()

    def _wants_relax_tree(self, program: Subject) -> bool:
        return (self.tab, self.language) == ("AST", "Relax") and program is self._program

    def _relax_tree(self, program: Subject) -> None:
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
        if not (self._program and isinstance(inspection := self._inspection, Inspection)):
            return []
        parts = self._diagram.parts.items()
        return [key for key, part in parts if part.node and not inspection.ran(part.node)]

    def _inspect(self, part: Vertex | Box) -> dict[str, Any]:
        found: dict[str, Any] = {"key": part.key, "title": part.title or "variable", "facts": []}
        if isinstance(part, Box):
            found["foldable"] = "Fold" if self._diagram.is_open(part) else "Open"
        found |= self._inspection.about(part)
        if (wrong := self._wrong) and wrong.key == part.key:
            values = (("should be", wrong.expected), ("✗ TVM gave", wrong.actual))
            both = [(name, described(Tensor(array))) for name, array in values]
            found["facts"] = [*found["facts"][:1], *both]
        return found


def _summary(program: Subject | None) -> str:
    if isinstance(program, Program):
        return str(program.summary)
    return repr(program).strip("<>").rpartition(": ")[2] if program else ""

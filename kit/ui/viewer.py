"""The panel that shows a program as a graph and as text, and inspects the selected node."""

import threading
from collections.abc import Mapping
from typing import Any

import traitlets

from kit.draw.parts import Box, Vertex
from kit.errors import InputError
from kit.formats.relay.gallery import Example
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.ops.tensor import Tensor
from kit.reproduce.divergence import Divergence
from kit.reproduce.passes.tracing import relax_ast
from kit.semantics.inputs import GivenInputs
from kit.ui.graph import GRAPH_CSS, GraphPanel
from kit.ui.inspection import Inspection, RelayInspection, format_value
from kit.ui.panel import Banner, view_files, view_script
from kit.ui.tasks import Task, TaskSlot

PASSES = "Passes"
_TABS = {
    "Graph": "The data flow. Click a node for its type and value; drag to pan",
    "Relay": "The program's text. Click an expression to select its node",
    "Relax": "The program lowered to Relax, as TVM receives it",
    "AST": "The tree of nodes, with full types",
    PASSES: "What each of TVM's passes changes, and the generated code",
}
SOURCE = "Source"
_EXAMPLE = "Example"
_EXAMPLE_TAB = {_EXAMPLE: "The example as it was written, with its comments"}
_EXTERNAL_TABS = {
    "Graph": _TABS["Graph"],
    SOURCE: "The module's source, unchanged",
    PASSES: _TABS[PASSES],
}


class Viewer(GraphPanel):
    _esm = view_script("canvas.js", "graph.js", "viewer.js")
    _css = GRAPH_CSS + view_files("viewer.css")

    tabs = traitlets.List[tuple[str, str]]().tag(sync=True)
    tab = traitlets.Unicode("Graph").tag(sync=True)
    #: The language whose tree the AST tab shows.
    language = traitlets.Enum(["Relay", "Relax"], "Relay").tag(sync=True)
    dim = traitlets.Bool(False).tag(sync=True)
    can_dim = traitlets.Bool(True).tag(sync=True)
    summary = traitlets.Unicode().tag(sync=True)
    #: A line that says what an example demonstrates.
    notice = traitlets.Unicode().tag(sync=True)
    #: The open tab's text, split into before, within and after the selected node.
    text = traitlets.List(["", "", ""]).tag(sync=True)
    inspection = traitlets.Dict().tag(sync=True)
    #: The keys of the shapes to dim.
    idle = traitlets.List[str]().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self._asking_tvm = threading.Lock()
        self._added_tabs: Mapping[str, str] = {}
        self._relax_tree = TaskSlot(banner.handling)
        self.show(None)
        self.react("tab", self.refresh)
        self.react("language", self.refresh)
        self.react("dim", self.refresh)
        self.actions |= {"select": self.select, "select_in_text": self.select_in_text}

    def show(
        self,
        program: Subject | None,
        inputs: GivenInputs | None = None,
        wrong: Divergence | None = None,
        caption: str = "",
        example: Example | None = None,
    ) -> None:
        """Show a program. `wrong` is a node with a wrong value, which is marked and selected."""
        self.tasks.abandon()
        self._program = program
        self._wrong = wrong
        self._caption = caption
        self._example = example
        self._selected: Vertex | Box | None = None
        self.set_scene(program.scene() if program else None)
        if program:
            input_set = wrong.input_set if wrong else 0
            inspection = RelayInspection if isinstance(program, Program) else Inspection
            self._inspection = inspection(program, inputs, input_set, self.tasks, self.refresh)
        if wrong:
            self.mark(wrong.key, wrong.caption)
            self._selected = self.parts[wrong.key]
        self.refresh()

    def add_tabs(self, tabs: Mapping[str, str]) -> None:
        """Replace the extra tabs, whose contents another panel shows."""
        self._added_tabs = tabs
        self.refresh()

    def select(self, key: str) -> None:
        self._selected = self.find_part(key)
        self.refresh()

    def select_in_text(self, offset: int) -> None:
        if self.tab == "Relay":
            keys = {part.node: part.key for part in self.parts.values()}
            drawn = (keys[node] for node in self._inspection.nodes_at(offset) if node in keys)
            self.select(next(drawn, ""))

    def refresh(self) -> None:
        """Compute only what is visible, and send it to the view as one message."""
        program = self._program
        self._relax_tree.abandon()
        self.can_dim = program is not None and not program.is_external
        own = _TABS if self.can_dim else _EXTERNAL_TABS if program else {"Graph": _TABS["Graph"]}
        tabs = {**own, **(_EXAMPLE_TAB if self._example else {}), **self._added_tabs}
        summary = repr(program).strip("<>").rpartition(": ")[2] if program else ""
        with self.hold_sync():
            self.tabs = list(tabs.items())
            self.tab = self.tab if self.tab in tabs else "Graph"
            self.summary = self._caption + summary
            self.notice = self._example.notice if self._example else ""
            self.inspection = self._inspect(self._selected) if self._selected else {}
            if self.tab == "Graph":
                self.draw()
                self.idle = self._idle_keys() if self.dim else []
            elif self.tab in ("Relay", SOURCE):
                self.text = self._inspection.around(self._selected)
            elif self._example and self.tab == _EXAMPLE:
                self.text = [self._example.text, "", ""]
            elif program and (self.tab, self.language) == ("AST", "Relax"):
                self.text = ["Asking TVM…", "", ""]
                self._relax_tree.start(lambda task: self._fetch_relax_tree(program, task))
            elif program and self.tab in ("Relax", "AST"):
                self.text = ["", "", ""]  # Do not leave another tab's text if rendering fails.
                self.text = [program.render(self.tab.lower()).decode(), "", ""]

    def _fetch_relax_tree(self, program: Subject, task: Task) -> None:
        with self._asking_tvm:
            task.check_cancel()  # Skip the programs that a slider passed while TVM was busy.
            try:
                tree = relax_ast(program)
            except InputError as error:
                tree = str(error)
        task.deliver(setattr, self, "text", [tree, "", ""])

    def _idle_keys(self) -> list[str]:
        parts = self.parts.items()
        return [key for key, part in parts if part.node and self._inspection.is_skipped(part.node)]

    def _inspect(self, part: Vertex | Box) -> dict[str, Any]:
        found: dict[str, Any] = {"key": part.key, "title": part.title or "variable", "facts": []}
        if isinstance(part, Box):
            found["foldable"] = "Fold" if self.is_open(part) else "Open"
        found |= self._inspection.about(part)
        if (wrong := self._wrong) and wrong.key == part.key:
            values = (("expected", wrong.expected), ("✗ TVM returned", wrong.actual))
            both = [(name, format_value(Tensor(array))) for name, array in values]
            found["facts"] = [*found["facts"][:1], *both]
        return found

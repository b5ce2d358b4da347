"""The tabs that the reproducer adds to the viewer: the diff, the respellings, and the report."""

from typing import Any

import traitlets

from kit.formats.ported import Ported
from kit.reproduce.localise import Localisation
from kit.reproduce.passes.diffs import Diff
from kit.ui import pass_panes
from kit.ui.panel import Banner, Panel, view_files

DIFF, EDITS, REPORT = "Diff", "Edits", "Report"
HELP = {
    DIFF: "What the guilty pass changed, or was given",
    EDITS: "How the module was respelled for the chosen version",
    REPORT: "report.md, with repro.py in it",
}


class SheetPanel(Panel):
    _esm = view_files("dom.js", "pane.js", "sheet.js")
    _css = view_files("pane.css", "sheet.css")

    #: Empty while none of its tabs is open.
    pane = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self._whole: dict[str, Any] = {}
        self.actions["show_whole"] = lambda: self._fill(None)

    def show(self, **whole: Any) -> None:
        """A `failure`, a `note`, and a `diff` or a `text`."""
        self._whole = whole
        self._fill(pass_panes.FIRST_LINES)

    def _fill(self, most: int | None) -> None:
        pane = dict(self._whole)
        if diff := pane.pop("diff", None):
            pane |= pass_panes.hunks(diff, most)
        elif text := pane.pop("text", None):
            pane |= pass_panes.listing(text, most)
        self.pane = pane and pane | {"whole": most is None}


def across_the_pass(found: Localisation) -> dict[str, Any]:
    assert found.trace
    row, shown = found.trial.row, found.blame.shown
    failure = f"✗ {row.verdict} in {row.stage}\n{row.message}"
    if shown and found.diff and (found.diff.hunks or not shown.failed):
        flaw = shown.flaw and f"✗ ill-formed after {shown.name}\n{shown.flaw}"
        unseen = "" if found.diff.hunks else " TVM prints none of it, as with a constant's data."
        note = f"What {shown.name} changes, on TVM {row.tvm}.{unseen}"
        return {"failure": flaw or (shown.failed and failure), "note": note, "diff": found.diff}
    module = shown.steps[0].before if shown else found.trace.steps[-1].module
    note = (
        f"This is the module that {shown.name} was given." if shown else "This is the last module."
    )
    return {"failure": failure, "note": module and note, "text": module and module.text}


def porting_edits(source: str, respelled: Ported, release: str) -> dict[str, Any]:
    kinds = dict.fromkeys(edit.why for edit in respelled.edits)
    note = f"Respelled for TVM {release}: {'; '.join(kinds)}."
    return {"note": note, "diff": Diff.between(source, respelled.text)}

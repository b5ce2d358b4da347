"""The reproducer's extra tabs: the guilty pass's diff, the porting edits, and the report."""

from typing import Any

import traitlets

from kit.formats.ported import Ported
from kit.reproduce.localise import Localisation
from kit.reproduce.passes.diffs import Diff
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.passes import pass_panes

DIFF, EDITS, REPORT = "Diff", "Edits", "Report"
HELP = {
    DIFF: "What the guilty pass changed, or its input if it failed",
    EDITS: "How the module was ported to the selected TVM version",
    REPORT: "The bug report (report.md), which includes repro.py",
}


class SheetPanel(Panel):
    _esm = view_script("pane.js", "sheet.js")
    _css = view_files("pane.css", "sheet.css")

    #: This is empty unless one of these tabs is open.
    pane = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self._contents: dict[str, Any] = {}
        self.actions["show_whole"] = lambda: self.show(self._contents, whole=True)

    def show(self, contents: dict[str, Any], whole: bool = False) -> None:
        """Show any of a `failure`, a `note`, and either a `diff` or a `text` in a `language`."""
        self._contents = contents
        self.pane = contents and pass_panes.for_view(contents, whole)


def guilty_pass_pane(found: Localisation) -> dict[str, Any]:
    assert found.trace
    row, shown = found.trial.row, found.blame.shown
    failure = f"✗ {row.verdict} in {row.stage}\n{row.message}"
    pane: dict[str, Any] = {"language": pass_panes.language_of(found.trace.steps[0].module)}
    if shown and found.diff and (found.diff.hunks or not shown.failed):
        flaw = shown.flaw and f"✗ ill-formed after {shown.name}\n{shown.flaw}"
        unseen = "" if found.diff.hunks else " The change is in data that TVM does not print."
        note = f"What {shown.name} changes, on TVM {row.tvm}.{unseen}"
        failure = flaw or (failure if shown.failed else "")
        return pane | {"failure": failure, "note": note, "diff": found.diff}
    module = shown.steps[0].before if shown else found.trace.steps[-1].module
    note = f"This is the input module of {shown.name}." if shown else "This is the last module."
    return pane | {"failure": failure, "note": module and note, "text": module and module.text}


def porting_edits(source: str, ported: Ported, release: str) -> dict[str, Any]:
    kinds = dict.fromkeys(edit.why for edit in ported.edits)
    note = f"Ported to TVM {release}: {'; '.join(kinds)}."
    return {"note": note, "diff": Diff.between(source, ported.text)}

"""The dashboard's tabs: findings, coverage, and any bugs in the kit itself."""

import base64
from collections.abc import Callable
from typing import Any

import traitlets

from kit.hunter.findings import Finding
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.dashboard import finding_rows
from kit.ui.dashboard.store_watch import Contents

FINDINGS, COVERAGE, KIT_BUGS = "Findings", "Coverage", "Kit bugs"


class FindingsPanel(Panel):
    _esm = view_script("findings.js")
    _css = view_files("findings.css")

    tabs = traitlets.List[str]().tag(sync=True)
    tab = traitlets.Unicode(FINDINGS).tag(sync=True)
    columns = traitlets.List(finding_rows.COLUMNS).tag(sync=True)
    rows = traitlets.List[dict[str, Any]]().tag(sync=True)
    search = traitlets.Unicode().tag(sync=True)
    #: The numbers of the findings that contain every word of `search`.
    matches = traitlets.List[int]().tag(sync=True)
    #: The selected finding's number (0 for none), and its details.
    chosen = traitlets.Int(0).tag(sync=True)
    details = traitlets.Dict().tag(sync=True)
    #: The coverage plot, as a data URL.
    coverage = traitlets.Unicode().tag(sync=True)
    kit_bugs = traitlets.List[list[str]]().tag(sync=True)

    def __init__(self, banner: Banner, explore: Callable[[Finding], None]) -> None:
        super().__init__(banner)
        self._contents = Contents()
        self._drawn: Contents | None = None
        self.react("search", self._match)
        self.react("chosen", self._detail)
        self.actions["explore"] = lambda number: explore(self._contents.findings[number - 1])

    def show(self, contents: Contents) -> None:
        with self.banner.handling(), self.hold_sync():
            self._contents = contents
            self.rows = list(map(finding_rows.row_of, contents.findings))
            self.kit_bugs = [
                [f"{count:,} × from seed {seed}: {trace.strip().splitlines()[-1]}", trace]
                for trace, count, seed in contents.kit_bugs
            ]
            self.tabs = [FINDINGS, COVERAGE, *[KIT_BUGS] * bool(contents.kit_bugs)]
            if self.tab not in self.tabs:
                self.tab = FINDINGS
            self._match()
            self._detail()

    def draw_coverage(self) -> None:
        """Draw the plot only if its tab is open, since that costs as much as several programs."""
        if self.tab != COVERAGE or (contents := self._contents) is self._drawn:
            return
        from kit.ui.plotting.coverage import plot_coverage

        self._drawn, address = contents, ""
        if contents.coverage.operators:
            png, _ = plot_coverage(contents.coverage)._repr_png_()
            address = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self.coverage = address

    def _match(self) -> None:
        words = self.search.casefold().split()
        texts = {
            finding.number: finding_rows.search_text(finding) for finding in self._contents.findings
        }
        self.matches = [at for at, text in texts.items() if all(word in text for word in words)]

    def _detail(self) -> None:
        found = (finding for finding in self._contents.findings if finding.number == self.chosen)
        self.details = next(map(finding_rows.details_of, found), {})

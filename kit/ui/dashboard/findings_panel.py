"""The dashboard's tabs: findings, the baseline, passes, support, coverage, and the kit's bugs."""

import base64
from collections.abc import Callable
from typing import Any

import traitlets

from kit.hunter.findings import Finding, new_first
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.dashboard import finding_rows, outcome
from kit.ui.dashboard.store_watch import Contents

FINDINGS, BASELINE, PASSES = "Findings", "Baseline", "Passes"
SUPPORT, COVERAGE, KIT_BUGS = "Support", "Coverage", "Kit bugs"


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
    #: Pairs of a heading and its lines, from the comparison with a baseline.
    sections = traitlets.List[list[Any]]().tag(sync=True)
    passes = traitlets.List[dict[str, Any]]().tag(sync=True)
    #: The table of the importers' support. It is long, so it is sent only while its tab is open.
    support = traitlets.Dict().tag(sync=True)
    #: The coverage plot, as a data URL.
    coverage = traitlets.Unicode().tag(sync=True)
    kit_bugs = traitlets.List[list[str]]().tag(sync=True)

    def __init__(self, banner: Banner, explore: Callable[[Finding], None]) -> None:
        super().__init__(banner)
        self._contents = Contents()
        self._drawn: Contents | None = None
        self.react("search", self._match)
        self.react("chosen", self._detail)
        self.react("tab", self._tabulate_support)
        self.actions["explore"] = lambda number: explore(self._numbered()[number])

    def show(self, contents: Contents) -> None:
        with self.banner.handling(), self.hold_sync():
            self._contents = contents
            self.rows = list(map(finding_rows.row_of, new_first(contents.findings)))
            self.kit_bugs = [
                [f"{count:,} × from seed {seed}: {trace.strip().splitlines()[-1]}", trace]
                for trace, count, seed in contents.kit_bugs
            ]
            self.sections = outcome.comparison_sections(contents)
            self.passes = outcome.pass_rows(contents)
            optional: dict[str, object] = {
                BASELINE: contents.comparison,
                PASSES: self.passes,
                KIT_BUGS: self.kit_bugs,
            }
            has_only_models = contents.support and not contents.coverage.operators
            optional |= {SUPPORT: contents.support, COVERAGE: not has_only_models}
            tabs = (FINDINGS, BASELINE, PASSES, SUPPORT, COVERAGE, KIT_BUGS)
            self.tabs = [tab for tab in tabs if optional.get(tab, True)]
            if self.tab not in self.tabs:
                self.tab = FINDINGS
            self._match()
            self._detail()
            self._tabulate_support()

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

    def _tabulate_support(self) -> None:
        self.support = outcome.support_table(self._contents) if self.tab == SUPPORT else {}

    def _match(self) -> None:
        words = self.search.casefold().split()
        texts = {
            finding.number: finding_rows.search_text(finding) for finding in self._contents.findings
        }
        self.matches = [at for at, text in texts.items() if all(word in text for word in words)]

    def _detail(self) -> None:
        found = self._numbered().get(self.chosen)
        self.details = finding_rows.details_of(found) if found else {}

    def _numbered(self) -> dict[int, Finding]:
        return {finding.number: finding for finding in self._contents.findings}

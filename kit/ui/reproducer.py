"""The reproducer: from a pasted report to its failing versions, its guilty pass and a repro."""

from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from kit.errors import InputError
from kit.files import read_bytes
from kit.formats.subject import Subject
from kit.reproduce.export import Repro
from kit.reproduce.localise import Localisation
from kit.reproduce.survey import Survey
from kit.runner.session import warm_up
from kit.ui import sheet_panel
from kit.ui.panel import Banner
from kit.ui.pass_viewer import PassViewer
from kit.ui.report_panel import ReportPanel
from kit.ui.repro_panel import FailedRun, ReproPanel
from kit.ui.sheet_panel import DIFF, EDITS, REPORT, SheetPanel
from kit.ui.survey_panel import SurveyCell, SurveyPanel
from kit.ui.viewer import PASSES, Viewer
from kit.workers.environment import Environment


def reproducer(
    report: str | PathLike[str] = "", inputs: str | PathLike[str] | None = None
) -> "Reproducer":
    """A widget to paste a bug report into. It may start with a report's text, or with a `Path`.

    `inputs` is a .json or .npz file.
    """
    if not isinstance(report, str | PathLike):
        raise InputError(f"Give a report's text or its Path, not a {type(report).__name__}.")
    files = [Path(each) for each in (inputs, not isinstance(report, str) and report) if each]
    contents = list(map(read_bytes, files))
    widget = Reproducer()
    with widget.banner.handling():
        for path, data in zip(files, contents, strict=True):
            widget.report_panel.upload(path.name, data, path.parent)
        if report and isinstance(report, str):
            widget.report_panel.paste(report)
    return widget


class Reproducer(ipywidgets.Box):  # type: ignore[misc]
    def __init__(self) -> None:
        self.banner = banner = Banner()
        self.report_panel = report = ReportPanel(banner, self._start_afresh)
        self.survey_panel = survey = SurveyPanel(banner, self._show_cell, report.look_again)
        self.viewer = Viewer(banner, None)
        self.pass_viewer = PassViewer(banner)
        self.sheet_panel = SheetPanel(banner)
        self.repro_panel = ReproPanel(banner, self._show_reduced)
        #: The program in the viewer: the report's, or a smaller one.
        self._shown: Subject | None = None
        self._is_showing_the_report = True
        self._aimed_at: SurveyCell | None = None
        report.actions |= {"reproduce": self.reproduce, "stop": self._stop}
        survey.actions["open"] = self._open
        traitlets.dlink((survey, "running"), (report, "running"))
        self.viewer.react("tab", self._fill_tab)
        self.repro_panel.react("phase", self._offer_tabs)
        views = [banner, self.viewer, self.pass_viewer, self.sheet_panel]
        super().__init__([report, *views, survey, self.repro_panel])
        self.add_class("rl-explorer").add_class("rl-reproducer")
        warm_up()

    @property
    def program(self) -> Subject | None:
        """The report's."""
        return self.report_panel.program

    @property
    def survey(self) -> Survey | None:
        """The table, as far as it has come."""
        return self.survey_panel.survey

    @property
    def localisation(self) -> Localisation | None:
        """Of the chosen cell."""
        return self.survey_panel.localisation

    @property
    def repro(self) -> Repro | None:
        """What Reduce, or a download, has made of the chosen cell."""
        return self.repro_panel.repro

    def reproduce(self, form: dict[str, Any] | None = None) -> None:
        """As the button does. `form` changes what the fields above it say."""
        report = self.report_panel
        if not report.reading.get("ready") or not report.program:
            raise InputError("There is no program to run yet.")
        report.form = report.form | (form or {})
        options: dict[str, Any] = {k: v for k, v in report.form.items() if v != ""}
        target = options.pop("target")
        if report.program.driver and report.form == report.offered:
            target, options = None, {}
        survey = Survey(report.program, target, report.inputs, expected=report.expected, **options)
        self.survey_panel.begin(survey)
        self._show_cell()

    def wait(self) -> None:
        """Return when whatever is under way has ended."""
        for panel in (self.report_panel, self.survey_panel, self.repro_panel):
            panel.wait()

    def _stop(self) -> None:
        self.survey_panel.stop()
        self.report_panel.stop()

    def _start_afresh(self) -> None:
        self.survey_panel.clear()
        self._show_cell()

    def _show_cell(self) -> None:
        cell, program = self.survey_panel.chosen, self.program
        if cell != self._aimed_at or not cell:
            self._aim(cell)
        elif self.repro_panel.following:  # A finding that comes late leaves the reduction on show.
            self._offer_tabs()
            return
        found = self.localisation
        inputs: Any = self.report_panel.inputs
        if program and program.driver and cell and cell.row.replay:  # It may be another of several.
            case = cell.row.replay.case
            program, inputs = case.program, [run.inputs for run in case.runs] or None
        self._shown, self._is_showing_the_report = program, True
        self.viewer.show(program, inputs, found.node if found else None)
        self._offer_tabs()
        has_diff = found and found.is_complete and found.trace and not found.node
        if has_diff and self.viewer.tab == "Graph":
            self.viewer.tab = DIFF

    def _aim(self, cell: SurveyCell | None) -> None:
        """To look at a cell that passes does not cost the user a reduction."""
        if cell and not cell.row.verdict.is_fault:
            self.repro_panel.following = False
            return
        self._aimed_at, program = cell, self.program
        # A fault that only the report's own script shows cannot be reduced.
        can_build = cell and program and (cell.row.replay or not program.driver)
        inputs = self.report_panel.inputs
        fault = can_build and cell and program and FailedRun(program, cell.target, cell.row, inputs)
        self.repro_panel.aim(fault if isinstance(fault, FailedRun) else None)

    def _show_reduced(self, program: Subject) -> None:
        if self._is_showing_the_report:
            self.viewer.tab = "Graph"
        self._shown, self._is_showing_the_report = program, False
        inputs = self.repro.inputs if self.repro else None
        self.viewer.show(program, inputs or None, caption="Reduced: ")
        self._offer_tabs()

    def _open(self, tab: str) -> None:
        self.repro_panel.following = False
        self._show_cell()
        self.viewer.tab = tab

    @property
    def _release(self) -> str:
        cell = self.survey_panel.chosen
        return (cell.version if cell else Environment()).release

    def _offer_tabs(self) -> None:
        program, found = self.program, self.localisation
        offered = {
            DIFF: found and found.trace,
            EDITS: program and program.respelled(self._release).edits,
            REPORT: self.repro,
        }
        self.viewer.add_tabs({tab: sheet_panel.HELP[tab] for tab in offered if offered[tab]})
        self._fill_tab()

    def _fill_tab(self) -> None:
        tab, program, found = self.viewer.tab, self.program, self.localisation
        pane: dict[str, Any] = {}
        if tab == DIFF and found:
            pane = sheet_panel.across_the_pass(found)
        elif tab == EDITS and program:
            respelled = program.respelled(self._release)
            pane = sheet_panel.porting_edits(program.astext(), respelled, self._release)
        elif tab == REPORT and self.repro:
            pane = {"text": self.repro.report}
        self.sheet_panel.show(**pane)
        if tab == PASSES and self._shown:
            cell, guilty = self.survey_panel.chosen, found and found.blame.shown
            target = cell.target if cell else self.report_panel.form["target"]
            changed = (step.name for step in (guilty.steps if guilty else ()) if step.changed)
            self.pass_viewer.show(self._shown, [target], next(changed, ""))
        else:
            self.pass_viewer.stop()

    def __repr__(self) -> str:
        found = self.survey.summary if self.survey else "run this cell, and paste a report"
        return f"<reproducer: {found}>"

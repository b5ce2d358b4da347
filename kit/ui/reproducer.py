"""The reproducer, which finds a report's failing versions, its guilty pass and a small repro."""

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
    """Return a widget that reproduces a bug report, which may be given as text or as a `Path`.

    `inputs` is the path of a .json or .npz file.
    """
    if not isinstance(report, str | PathLike):
        raise InputError(f"Give a report's text or its Path, not a {type(report).__name__}.")
    files = [Path(file) for file in (inputs, not isinstance(report, str) and report) if file]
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
        self.report_panel = report = ReportPanel(banner, self._reset)
        self.survey_panel = survey = SurveyPanel(banner, self._show_cell, report.list_targets)
        self.viewer = Viewer(banner)
        self.pass_viewer = PassViewer(banner)
        self.sheet_panel = SheetPanel(banner)
        self.repro_panel = ReproPanel(banner, self._show_reduced)
        #: The program in the viewer, which is the report's own or a reduced one.
        self._shown: Subject | None = None
        self._shows_original = True
        self._cell_to_reduce: SurveyCell | None = None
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
        """The program that was found in the report."""
        return self.report_panel.program

    @property
    def survey(self) -> Survey | None:
        """The table of verdicts by version and pipeline, which may still be filling in."""
        return self.survey_panel.survey

    @property
    def localisation(self) -> Localisation | None:
        """The guilty pass and the first wrong node for the selected cell."""
        return self.survey_panel.localisation

    @property
    def repro(self) -> Repro | None:
        """The repro that Reduce or a download made for the selected cell."""
        return self.repro_panel.repro

    def reproduce(self, form: dict[str, Any] | None = None) -> None:
        """Press the Reproduce button. `form` overrides the fields above the button."""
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
        """Wait for all background work to end."""
        for panel in (self.report_panel, self.survey_panel, self.repro_panel):
            panel.wait()

    def _stop(self) -> None:
        self.survey_panel.stop()
        self.report_panel.tasks.stop()

    def _reset(self) -> None:
        self.survey_panel.clear()
        self._show_cell()

    def _show_cell(self) -> None:
        cell, program = self.survey_panel.chosen, self.program
        if cell != self._cell_to_reduce or not cell:
            self._offer_to_reduce(cell)
        elif self.repro_panel.following:  # Keep showing the reduction when a late result arrives.
            self._offer_tabs()
            return
        found = self.localisation
        inputs: Any = self.report_panel.inputs
        if program and program.driver and cell and cell.row.replay:
            # A report's code may build several programs. Show the one that this cell ran.
            case = cell.row.replay.case
            program, inputs = case.program, [run.inputs for run in case.runs] or None
        self._shown, self._shows_original = program, True
        self.viewer.show(program, inputs, found.node if found else None)
        self._offer_tabs()
        has_diff = found and found.is_complete and found.trace and not found.node
        if has_diff and self.viewer.tab == "Graph":
            self.viewer.tab = DIFF

    def _offer_to_reduce(self, cell: SurveyCell | None) -> None:
        """Make this cell the one to reduce. Selecting a passing cell keeps the last reduction."""
        if cell and not cell.row.verdict.is_fault:
            self.repro_panel.following = False
            return
        self._cell_to_reduce, program = cell, self.program
        failure = None
        # A fault that only the report's own script shows cannot be reduced.
        if cell and program and (cell.row.replay or not program.driver):
            failure = FailedRun(program, cell.target, cell.row, self.report_panel.inputs)
        self.repro_panel.set_failure(failure)

    def _show_reduced(self, program: Subject) -> None:
        if self._shows_original:
            self.viewer.tab = "Graph"
        self._shown, self._shows_original = program, False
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
            pane = sheet_panel.guilty_pass_pane(found)
        elif tab == EDITS and program:
            respelled = program.respelled(self._release)
            pane = sheet_panel.porting_edits(program.astext(), respelled, self._release)
        elif tab == REPORT and self.repro:
            pane = {"text": self.repro.report}
        self.sheet_panel.show(pane)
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

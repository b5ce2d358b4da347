"""The table of verdicts by version and pipeline, and the findings for the selected cell."""

from collections.abc import Callable
from functools import partial
from typing import Any

import traitlets

from kit.reproduce.localise import Localisation
from kit.reproduce.survey import Survey, SurveyLine, outcome
from kit.ui.base import verdicts
from kit.ui.base.installing import InstallingPanel, format_version
from kit.ui.base.panel import Banner, view_files, view_script
from kit.ui.base.tasks import Task, TaskSlot
from kit.ui.reproducer.survey_results import SurveyCell, SurveyResults
from kit.workers.tvms import list_environments


class SurveyPanel(InstallingPanel):
    _esm = view_script("install.js", "survey.js")
    _css = view_files("survey.css")

    table = traitlets.Dict().tag(sync=True)
    finding = traitlets.Dict().tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, changed: Callable[[], None], installed: Callable[[], None]):
        """`changed` is called when the selection changes, or when its cell gets a new result."""
        super().__init__(banner)
        self._changed = changed
        self._installed = installed
        self._surveying, self._localising = TaskSlot(banner.handling), TaskSlot(banner.handling)
        self._environments = list_environments()
        self.actions["choose"] = self.choose
        self.show(None)

    @property
    def survey(self) -> Survey | None:
        return self.results.survey if self.results else None

    @property
    def chosen(self) -> SurveyCell | None:
        return self.results.chosen if self.results else None

    @property
    def _found(self) -> dict[SurveyCell, Localisation]:
        return self.results.found if self.results else {}

    @property
    def localisation(self) -> Localisation | None:
        """The selected cell's localisation, which may be incomplete."""
        return self._found.get(self.chosen) if self.chosen else None

    def show(self, results: SurveyResults | None) -> None:
        """Show other results. The earlier ones keep what their survey has found so far."""
        self._surveying.abandon()
        self._localising.abandon()
        self.results = results
        self._pending: SurveyCell | None = None
        self._is_surveying = False
        self.publish()

    def begin(self, results: SurveyResults) -> None:
        self.show(results)
        survey, self._is_surveying = results.survey, True

        def work(task: Task) -> None:
            survey.run(task.stop, lambda: task.deliver(self._follow, survey))

        def end() -> None:
            self._is_surveying = False
            self._follow(survey)

        self.publish()
        self._surveying.start(work, end)

    def stop(self) -> None:
        self._surveying.stop()
        self._localising.stop()

    def wait(self) -> None:
        self._surveying.wait()
        self._localising.wait()
        super().wait()

    def choose(self, line: str, version: str) -> None:
        """Select a cell. Ignore a click on a cell of an earlier table."""
        for listed in self.survey.lines if self.survey else ():
            for environment in list(listed.rows):
                if (listed.label, environment.name) == (line, version):
                    self._choose(SurveyCell(listed, environment))

    def _choose(self, cell: SurveyCell) -> None:
        assert self.results
        self.results.chosen, found = cell, self._found.get(cell)
        is_started = cell in (self._pending, self._surveyed) or (found and found.is_complete)
        if self.survey and cell.row.verdict.is_fault and not is_started:
            self._localise(self.survey, cell)
        self.publish()
        self._changed()

    @property
    def _surveyed(self) -> SurveyCell | None:
        """The cell that the running survey localises by itself, if there is one."""
        survey = self.survey
        version = survey.first_failure if survey and self._is_surveying else None
        return SurveyCell(survey.reported, version) if survey and version else None

    def _localise(self, survey: Survey, cell: SurveyCell) -> None:
        def work(task: Task) -> None:
            survey.localise(*cell, task.stop, partial(task.deliver, self._take, cell))

        def end() -> None:
            self._pending = None
            self.publish()

        self._pending = cell
        self._localising.start(work, end)

    def _follow(self, survey: Survey) -> None:
        """Show progress. Select the first failure by default, or the first cell if none fails."""
        if survey.localisation and survey.first_failure:
            self._take(SurveyCell(survey.reported, survey.first_failure), survey.localisation)
        if not self.chosen and self._surveyed:
            self._choose(self._surveyed)
        elif self.results and not (self.chosen or self._is_surveying) and survey.reported.rows:
            self.results.chosen = SurveyCell(survey.reported, next(iter(survey.reported.rows)))
            self._changed()
        self.publish()

    def _take(self, cell: SurveyCell, found: Localisation) -> None:
        if found is not self._found.get(cell):
            self._found[cell] = found
            self.publish()
            if cell == self.chosen:
                self._changed()

    def _after_install(self) -> None:
        self._environments = list_environments()
        self.publish()
        self._installed()

    def publish(self) -> None:
        survey = self.survey
        with self.hold_sync():
            self.running = self._is_surveying or self._pending is not None
            self.table = {
                "summary": survey.summary if survey else "",
                "versions": list(map(format_version, self._environments)),
                "lines": list(map(self._format_line, survey.lines)) if survey else [],
            }
            self.finding = self._format_finding(self.chosen) if self.chosen else {}

    def _format_line(self, line: SurveyLine) -> dict[str, Any]:
        cells: list[dict[str, Any] | None] = []
        for version in self._environments:
            if row := line.rows.get(version):
                cell = SurveyCell(line, version)
                work = self.results and row.verdict.is_fault and self.results.repros.get(cell.place)
                mark = work.mark if work else ""
                more = {"help": outcome(row), "chosen": self.chosen == cell, "mark": mark}
                cells.append(verdicts.format_verdict(row.verdict) | more)
            else:
                cells.append({"waiting": self._is_surveying} if version in line.targets else None)
        target = line.typical
        about = f"{target.name} {target.options_text}" if target.options else target.description
        aside = f" ({target.origin or target.name})" if line.role == "reported" else ""
        heading = {"label": line.label, "aside": aside, "role": line.role, "help": about}
        return heading | {"cells": cells}

    def _format_finding(self, cell: SurveyCell) -> dict[str, Any]:
        row, found = cell.row, self._found.get(cell)
        details = verdicts.details_of(row)
        about = [f"on {cell.version.name}, {cell.line.label}"]
        about += [f"checked against: {row.judge}"] * bool(row.judge)
        verdict = verdicts.format_verdict(row.verdict)
        meaning = verdict["meaning"].replace("the reference interpreter", "the expected result")
        finding: dict[str, Any] = {
            "text": verdict["text"].replace(row.verdict, outcome(row)),
            "tone": verdict["tone"],
            "about": " · ".join(about),
            "message": row.message.partition("\n")[0] or meaning,
            "details": details if row.verdict.is_fault or "\n" in row.message else "",
            "known": row.known,
        }
        if found:
            finding["pass"] = [*filter(None, (found.blame.headline, *found.blame.evidence))] or None
            finding["node"] = found.node_lines or None
            finding["has_diff"] = bool(found.trace)
        if cell in (self._pending, self._surveyed) and not (found and found.is_complete):
            finding["doing"] = f"{found.doing if found else 'Looking for the guilty pass'}…"
        return finding

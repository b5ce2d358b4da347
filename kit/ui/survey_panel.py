"""The table of versions by pipelines, and what has been found out about the chosen cell."""

from collections.abc import Callable
from typing import Any, NamedTuple

import traitlets

from kit.reproduce.localise import Localisation
from kit.reproduce.survey import Survey, SurveyLine, outcome
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.semantics.verdict import Verdict
from kit.ui import table
from kit.ui.background import Background, Lane, Task
from kit.ui.installing import InstallingPanel
from kit.ui.panel import Banner, view_files
from kit.workers.environment import Environment
from kit.workers.tvms import list_environments


class SurveyCell(NamedTuple):
    line: SurveyLine
    version: Environment

    @property
    def row(self) -> Row:
        return self.line.rows[self.version]

    @property
    def target(self) -> Target:
        replay = self.row.replay
        return replay.target if replay else self.line.targets[self.version]


class SurveyPanel(InstallingPanel):
    _esm = view_files("dom.js", "install.js", "survey.js")
    _css = view_files("survey.css")

    table = traitlets.Dict().tag(sync=True)
    finding = traitlets.Dict().tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, changed: Callable[[], None], installed: Callable[[], None]):
        """`changed` is called when another cell is chosen, or more is known of the chosen one."""
        super().__init__(banner, Background(banner))
        self._changed = changed
        self._installed = installed
        self._surveying, self._localising = Lane(banner), Lane(banner)
        self._environments = list_environments()
        self.actions["choose"] = self.choose
        self.clear()

    @property
    def localisation(self) -> Localisation | None:
        """Of the chosen cell, as far as it has come."""
        return self._found.get(self.chosen) if self.chosen else None

    def clear(self) -> None:
        self._surveying.abandon()
        self._localising.abandon()
        self.survey: Survey | None = None
        self.chosen: SurveyCell | None = None
        self._found: dict[SurveyCell, Localisation] = {}
        self._finished: set[SurveyCell] = set()
        self._pending: SurveyCell | None = None
        self._is_surveying = False
        self._publish()

    def begin(self, survey: Survey) -> None:
        self.clear()
        self.survey, self._is_surveying = survey, True

        def work(job: Task) -> None:
            survey.run(job.stop, lambda: job.show(self._follow, survey))

        def end() -> None:
            self._is_surveying = False
            self._follow(survey)

        self._publish()
        self._surveying.start(work, end)

    def stop(self) -> None:
        self._surveying.stop()
        self._localising.stop()

    def wait(self) -> None:
        self._surveying.wait()
        self._localising.wait()
        self._background.wait()

    def choose(self, line: str, version: str) -> None:
        """The click may have been on an earlier table."""
        for each in self.survey.lines if self.survey else ():
            for environment in list(each.rows):
                if (each.label, environment.name) == (line, version):
                    self._choose(SurveyCell(each, environment))

    def _choose(self, cell: SurveyCell) -> None:
        self.chosen = cell
        is_in_hand = cell in (self._pending, *self._finished, self._surveyed)
        if self.survey and cell.row.verdict.is_fault and not is_in_hand:
            self._localise(self.survey, cell)
        self._publish()
        self._changed()

    @property
    def _surveyed(self) -> SurveyCell | None:
        """The one that the survey localises by itself, while it may still do so."""
        survey = self.survey
        version = survey.first_failure if survey and self._is_surveying else None
        return SurveyCell(survey.reported, version) if survey and version else None

    def _localise(self, survey: Survey, cell: SurveyCell) -> None:
        def work(job: Task) -> None:
            for found in survey.localise(*cell, job.stop):
                job.show(self._take, cell, found)

        def end() -> None:
            self._pending = None
            self._publish()

        self._pending = cell
        self._localising.start(work, end)

    def _follow(self, survey: Survey) -> None:
        """Unless the user has chosen, the first failure is chosen, or at the end any first cell."""
        if survey.localisation and survey.first_failure:
            self._take(SurveyCell(survey.reported, survey.first_failure), survey.localisation)
        if not self.chosen and self._surveyed:
            self._choose(self._surveyed)
        elif not (self.chosen or self._is_surveying) and survey.reported.rows:
            self.chosen = SurveyCell(survey.reported, next(iter(survey.reported.rows)))
            self._changed()
        self._publish()

    def _take(self, cell: SurveyCell, found: Localisation) -> None:
        if found is not self._found.get(cell):
            self._found[cell] = found
            self._finished |= {cell} if found.is_complete else set()
            self._publish()
            if cell == self.chosen:
                self._changed()

    def _look_again(self) -> None:
        self._environments = list_environments()
        self._publish()
        self._installed()

    def _publish(self) -> None:
        survey = self.survey
        with self.hold_sync():
            self.running = self._is_surveying or self._pending is not None
            self.table = {
                "summary": survey.summary if survey else "",
                "versions": [
                    {"name": each.name, "help": each.note, "missing": not each.installed}
                    for each in self._environments
                ],
                "lines": list(map(self._spell_line, survey.lines)) if survey else [],
            }
            self.finding = self._spell_finding(self.chosen) if self.chosen else {}

    def _spell_line(self, line: SurveyLine) -> dict[str, Any]:
        cells: list[dict[str, Any] | None] = []
        for version in self._environments:
            if row := line.rows.get(version):
                chosen = self.chosen == (line, version)
                cells.append(
                    table.format_verdict(row.verdict) | {"help": outcome(row), "chosen": chosen}
                )
            else:
                cells.append({"waiting": self._is_surveying} if version in line.targets else None)
        target = line.typical
        about = f"{target.name} {target.options_text}" if target.options else target.description
        aside = f" ({target.origin or target.name})" if line.role == "reported" else ""
        return {
            "label": line.label,
            "aside": aside,
            "role": line.role,
            "help": about,
            "cells": cells,
        }

    def _spell_finding(self, cell: SurveyCell) -> dict[str, Any]:
        row, found = cell.row, self._found.get(cell)
        _, details = table.note_on(row)
        about = [f"on {cell.version.name}, {cell.line.label}"]
        about += [f"judge: {row.judge}"] * bool(row.judge)
        verdict = table.format_verdict(row.verdict)
        meaning = verdict["meaning"].replace("the reference", "the judge")
        spelt: dict[str, Any] = {
            "text": verdict["text"].replace(row.verdict, outcome(row)),
            "tone": verdict["tone"],
            "about": " · ".join(about),
            "message": row.message.partition("\n")[0] or meaning,
            "details": details if row.verdict.is_fault or "\n" in row.message else "",
            "known": row.known,
        }
        if found:
            spelt["pass"] = [found.blame.headline, *found.blame.evidence]
            spelt["node"] = found.node_lines or None
            spelt["has_diff"] = bool(found.trace)
        if cell in (self._pending, self._surveyed) and cell not in self._finished:
            wrong_value = found and row.verdict is Verdict.MISMATCH
            spelt["doing"] = f"Looking for the {'first wrong node' if wrong_value else 'pass'}…"
        return spelt

"""Everything that has been found out about one report."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kit.reproduce.localise import Localisation
from kit.reproduce.survey import Survey, SurveyLine
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.ui.reducing.repro_work import ReproWork
from kit.workers.environment import Environment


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

    @property
    def place(self) -> tuple[str, str]:
        """This stays the same when the survey is repeated."""
        return self.line.label, self.version.name


@dataclass(eq=False)
class SurveyResults:
    survey: Survey
    #: The reduction or export of each cell, by the cell's `place`.
    repros: dict[tuple[str, str], ReproWork] = field(default_factory=dict)
    found: dict[SurveyCell, Localisation] = field(default_factory=dict)
    chosen: SurveyCell | None = None

    @property
    def has_reduction(self) -> bool:
        return any(work.mark for work in self.repros.values())

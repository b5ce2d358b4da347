"""The reports that a reproducer has been given. Each keeps its own entries and results.

A change overwrites a record only if it is an ordinary edit and the record has no results. Any other
change leaves the record as it was, and continues in a new one.
"""

from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from kit.intake import Report
from kit.ui.reproducer.submission import Submission
from kit.ui.reproducer.survey_results import SurveyResults

_numbers = count()


@dataclass(eq=False)
class ReportRecord:
    given: Submission = field(default_factory=Submission)
    #: What was read from `given`. It is kept so that a trusted script does not run again.
    report: Report | None = None
    results: SurveyResults | None = None
    #: The records of one report's versions share this.
    lineage: object = field(default_factory=object)
    number: int = field(default_factory=lambda: next(_numbers), init=False)

    @property
    def is_empty(self) -> bool:
        return self.given.is_blank and not self.given.entries

    @property
    def label(self) -> str:
        given = self.given
        held = ["inputs"] * bool(given.inputs or given.files)
        held += ["expected outputs"] * bool(given.expected) + ["options"] * bool(given.options)
        if self.results:
            held += ["results", *["a reduction"] * self.results.has_reduction]
        return given.title + (f" (with {', '.join(held)})" if held else "")


class ReportHistory:
    def __init__(self) -> None:
        self.current = ReportRecord()
        #: From the one that was used longest ago to the current one.
        self.records = [self.current]
        #: The record that the user was moved away from, without asking to be.
        self.left: ReportRecord | None = None

    def open(self, record: ReportRecord) -> None:
        if not record.report:  # Coming back must not start a script that was stopped.
            record.given = replace(record.given, trust=False)
        others = (old for old in self.records if old is not record and not old.is_empty)
        self.records, self.current, self.left = [*others, record], record, None

    def revise(self, keep: bool = False, **change: Any) -> None:
        """Change the current report. With `keep`, its present version stays in the history."""
        old, given = self.current, replace(self.current.given, **change)
        if given == old.given:
            return
        report = old.report if given.source == old.given.source else None
        is_kept = keep or bool(old.results)
        if twin := next((record for record in self.records if record.given == given), None):
            self.records = [record for record in self.records if is_kept or record is not old]
            self.open(twin)
            twin.given = given
        elif is_kept:
            self.open(ReportRecord(lineage=old.lineage))
            self.current.given, self.current.report = given, report
            self.left = old if old.results else None
        else:
            old.given, old.report = given, report

    def receive(
        self, content: str | bytes, name: str, folder: Path | None = None, undone: bool = False
    ) -> None:
        """Replace the whole report, by an earlier one or else by a new one.

        Likeness does not make it a version of the current one, since two reports may differ in a
        single word. The exception is text from an undo, which may take back only a small edit.
        """
        new: dict[str, Any] = {"content": content, "name": name, "folder": folder, "trust": False}
        given, old = Submission(**new), self.current
        if old.is_empty and self.left:  # The text was cleared on the way to pasting this.
            old = self.left
        same = (
            record for record in self.records[::-1] if record.given.source[:3] == given.source[:3]
        )
        if old.given.is_blank:
            self.revise(**new)
        elif not given.is_blank and (earlier := next(same, None)):
            self.open(earlier)
            self.left = None if earlier.lineage is old.lineage else old
        elif undone and isinstance(content, str) and self.current.given.is_mostly(content):
            self.revise(**new)
        else:
            self.open(ReportRecord(given))
            self.left = old

    def for_view(self) -> dict[str, Any]:
        earlier = [(record.number, record.label) for record in reversed(self.records[:-1])]
        if not (left := self.left):
            return {"earlier": earlier}
        is_version = left.lineage is self.current.lineage
        can_adopt = bool(left.given.entries) and not is_version
        text = f"The last report is kept{', with its inputs and options' * can_adopt}."
        if is_version:
            text = "The results before this change are kept."
        notice = {"number": left.number, "text": text, "can_adopt": can_adopt}
        return {"earlier": earlier, "left": notice}

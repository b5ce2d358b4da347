"""Which of a table's times can fairly be shown side by side, and what must be said of the rest.

A median over one set of programs says nothing about a median over another. So a plot keeps only
the programs that have a valid time on every target that it shows.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pandas as pd

from kit.runner.rows import variant_labels
from kit.runner.speedups import compare, program_numbers, was_busy
from kit.semantics.verdict import Verdict

_BUSY, _FAILED, _UNTIMED = "machine busy", "failed", "not timed"
_MOST_LISTED = 3


def timed(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that are right and have a time. The time of a wrong answer means nothing."""
    return table[(table["verdict"] == Verdict.OK) & table["run_ms"].notna()]


@dataclass(frozen=True)
class Plotted:
    #: One row for each program and target that is shown, with the target's label in `target`.
    #: If there is a `baseline`, it also has the columns of `kit.compare`.
    rows: pd.DataFrame
    #: The labels of all the table's targets, and of those that are shown.
    all_targets: list[str]
    targets: list[str]
    baseline: str | None
    #: How many programs the table has, and how many are shown.
    total: int
    count: int
    #: Sentences about what was left out, and what to bear in mind.
    caveats: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        table = table.reset_index(drop=True)
        labels, programs = variant_labels(table), program_numbers(table)
        flaws = _flaws(table, labels)
        # A row with a workaround stands in for the failure before it.
        last = flaws[table["stepped_around"].sort_values(kind="stable").index]
        grid = last.groupby([programs, labels]).last().unstack().fillna(_UNTIMED)
        all_targets: list[str] = list(labels.unique())
        grid = grid[all_targets]
        # A target with no valid time at all would leave nothing to compare the others on.
        targets = [target for target in all_targets if (grid[target] == "").any()]
        common = grid.index[(grid[targets] == "").all(axis="columns")]
        baseline = _baseline(table, labels, targets)
        compared = compare(table, baseline) if baseline else table
        rows = compared.assign(target=labels)[(flaws == "") & programs.isin(common)]
        caveats = [*_omissions(grid, targets), *_warnings(rows)]
        count = len(common) if targets else 0
        return cls(rows, all_targets, targets, baseline, len(grid), count, caveats)

    @property
    def summary(self) -> str:
        if not self.count:
            return "No program has a valid time on every target, so there is nothing to compare."
        share = f"{self.count} of {self.total}" if self.count < self.total else f"{self.count}"
        programs = f"{share} program{'s' * (self.total > 1)}"
        return f"{programs}, timed on every target shown." if self.targets[1:] else f"{programs}."


def _flaws(table: pd.DataFrame, labels: "pd.Series[str]") -> "pd.Series[str]":
    """Return why each row's time cannot be shown, or an empty string if it can."""
    flaws = table["verdict"].map(lambda word: _FAILED if Verdict(word).is_fault else str(word))
    flaws = flaws.mask(flaws.isin([Verdict.OK, Verdict.COMPILED]), _UNTIMED)
    has_time = table.index.isin(timed(table).index)
    flaws = flaws.mask(has_time, "")
    # The times of a single target suggest no speed-up, so they are shown with a warning.
    return flaws.mask(has_time & was_busy(table), _BUSY if labels[has_time].nunique() > 1 else "")


def _baseline(table: pd.DataFrame, labels: "pd.Series[str]", targets: list[str]) -> str | None:
    """Return the table's own baseline if it is shown, or else the first target that can be one."""
    native = [target for target in targets if (table["timing"][labels == target] == "native").any()]
    own = table["baseline"][0] if "baseline" in table else None
    return None if len(native) < 2 else own if own in native else native[0]


def _omissions(grid: pd.DataFrame, targets: list[str]) -> Iterable[str]:
    hidden: dict[str, list[str]] = {}
    for target in grid.columns.drop(targets):
        hidden.setdefault(grid[target].mode()[0], []).append(target)
    if hidden:
        groups = (f"{', '.join(names)} ({flaw})" for flaw, names in hidden.items())
        yield f"Not shown: {'; '.join(groups)}."
    reasons: Counter[str] = Counter()
    for _, flaws in grid[targets].iterrows():
        for name, flaw in flaws[flaws != ""][:1].items():
            reasons["timed on a busy machine" if flaw == _BUSY else f"{flaw} on {name}"] += 1
    if reasons:
        yield f"Left out: {_listed(reasons)}."


def _warnings(rows: pd.DataFrame) -> Iterable[str]:
    if worked_around := Counter(
        f"on {target}" for target in rows["target"][rows["stepped_around"]]
    ):
        yield f"Timed with a workaround: {_listed(worked_around)}."
    if busy := was_busy(rows).sum():
        yield f"Unreliable: {busy} timed on a busy machine."


def _listed(counts: Counter[str]) -> str:
    ranked = counts.most_common()
    parts = [f"{count} {what}" for what, count in ranked[:_MOST_LISTED]]
    rest = sum(count for _, count in ranked[_MOST_LISTED:])
    return ", ".join([*parts, f"and {rest} more"] if rest else parts)

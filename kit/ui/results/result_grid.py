"""The grid of programs by targets. It is sent as a layout, and one sign for each cell."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from kit.runner.rows import Row, duration
from kit.ui.results.batch import Batch
from kit.ui.results.pair_results import PairResult, ResultKind

#: The kinds of result that each filter keeps. A program is shown if one of its targets has one.
FILTERS = {
    "all programs": None,
    "with a fault": {ResultKind.NEW, ResultKind.KNOWN, ResultKind.WORKED_AROUND},
    "with a new fault": {ResultKind.NEW},
}
_NO_RESULT = " "
#: Up to this many programs have cells that are wide enough for a time.
_MOST_WITH_TIMES = 12
_GROUP_SIZE = 10


def shown_programs(batch: Batch, results: Mapping[int, PairResult], chosen: str) -> list[int]:
    """Return the programs that pass the filter. A stopped run has only those that it began."""
    kinds = FILTERS[chosen]
    if kinds is None and batch.is_running:
        return list(range(len(batch.labels)))
    kept = (result for result in results.values() if kinds is None or result.kind in kinds)
    return sorted({result.asked.position for result in kept})


def format_layout(batch: Batch, programs: Sequence[int]) -> dict[str, Any]:
    """Group the programs under captions: by a sweep's value, and then by tens of seeds."""
    is_wide = len(programs) <= _MOST_WITH_TIMES
    size = 1 if is_wide and len(batch.labels[0]) == 1 else _GROUP_SIZE
    groups = []
    for swept, grouped in groupby(programs, lambda position: _swept(batch.labels[position])):
        alike = list(grouped)
        for members in (alike[at : at + size] for at in range(0, len(alike), size)):
            first, last = (batch.labels[members[end]]["seed"] for end in (0, -1))
            seeds = f"seed {first}" if first == last else f"seeds {first}–{last}"
            names = [[position, batch.name(position)] for position in members]
            groups.append({"caption": swept or seeds, "programs": names})
    kinds = {kind.sign: {"style": kind.style, "words": kind.words()} for kind in ResultKind}
    return {"wide": is_wide, "groups": groups, "kinds": kinds}


def format_cells(results: Sequence[PairResult | None], is_wide: bool) -> dict[str, Any]:
    signs = "".join(result.kind.sign if result else _NO_RESULT for result in results)
    texts = [_cell_text(result) if result else "" for result in results] if is_wide else []
    timed = [row for result in results if result and (row := result.sound) and row.run_ms]
    return {"signs": signs, "texts": texts, "hint": _hint(timed, is_wide)}


def _hint(timed: Sequence[Row], is_wide: bool) -> str:
    hints = []
    if is_wide and any(row.stepped_around for row in timed):
        hints.append("A known fault's run time is with its workaround.")
    if is_wide and any(row.timing == "emulated" for row in timed):
        hints.append("Times in brackets are emulated.")
    if busy := sum(bool(row.busy) for row in timed):
        runs = f"{busy} run{'s' * (busy > 1)}{' (~)' * is_wide}"
        hints.append(f"The machine was busy for {runs}, so no speed-up is claimed there.")
    if len(hints) < 2:
        hints.append("Click a cell for its detail.")
    return " ".join(hints)


def _swept(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in labels.items() if name != "seed")


def _cell_text(result: PairResult) -> str:
    row = result.sound
    if row is None:
        return "NEW" if result.kind is ResultKind.NEW else "known"
    if row.run_ms is None:
        return "known" if result.retried else ""
    time = duration(float(f"{row.run_ms:.2g}"))
    return f"({time})" if row.timing == "emulated" else f"~{time}" if row.busy else time

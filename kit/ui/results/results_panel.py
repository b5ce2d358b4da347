"""The results of the latest run: a line for each target, or a grid if there are many programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import traitlets

from kit.errors import InputError
from kit.runner.faults.records import find_fault, working_around
from kit.runner.rows import Row, labels_of, to_frame
from kit.runner.target import Target
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.programs.source import ProgramSource
from kit.ui.results.batch import Batch, find_baseline
from kit.ui.results.pair_results import PairResult, tally
from kit.ui.results.result_grid import FILTERS, format_cells, format_layout, shown_programs
from kit.ui.results.result_lines import format_line

_PIXELS_PER_INCH = 96
_LEAST_PLOT_WIDTH = 340


class ResultsPanel(Panel):
    _esm = view_script("result_lines.js", "result_grid.js", "results.js")
    _css = view_files("results.css", "result_grid.css")

    #: The run's title and targets. It is empty while there is no table.
    heading = traitlets.Dict().tag(sync=True)
    #: A run that has started. Until it has a row, the previous table stays under this title.
    progress = traitlets.Dict().tag(sync=True)
    tally = traitlets.Dict().tag(sync=True)
    #: The lines of a single program, or the line of the grid's `opened` cell.
    lines = traitlets.List[dict[str, Any]]().tag(sync=True)
    #: The grid's layout seldom changes, so it is sent apart from its cells.
    grid = traitlets.Dict().tag(sync=True)
    cells = traitlets.Dict().tag(sync=True)
    opened = traitlets.Int(None, allow_none=True).tag(sync=True)
    filter = traitlets.Enum(list(FILTERS), next(iter(FILTERS))).tag(sync=True)
    #: The target that speed-ups are relative to. It defaults to the first natively timed one.
    baseline = traitlets.Unicode().tag(sync=True)
    #: The width of the plot in pixels, while it and the table replace the graph. Otherwise 0.
    plot_width = traitlets.Int(0).tag(sync=True)
    plot = traitlets.Dict().tag(sync=True)
    #: Whether the rows belong to a single program that is not the one shown.
    stale = traitlets.Bool(False).tag(sync=True)

    def __init__(
        self,
        banner: Banner,
        show: Callable[[ProgramSource], None],
        reduce: Callable[[ProgramSource, Target, Row], None],
        baseline: str | None,
    ) -> None:
        super().__init__(banner, baseline=baseline or "")
        self.batch: Batch | None = None
        self._show = show
        self._reduce = reduce
        self._batches = 0
        self._shown: ProgramSource | None = None
        for trait in ("baseline", "opened", "filter"):
            self.react(trait, self._publish)
        for trait in ("baseline", "plot_width"):
            self.react(trait, self._draw_plot)
        self.actions |= {"show_program": self._show_program, "reduce": self._reduce_cell}

    def expect(self, batch: Batch) -> None:
        """Announce a run. It may yet be refused, so it replaces a table only once it has a row."""
        self._shown = batch.base
        if self.batch is None:
            self.update(batch)
        else:
            self.progress = {"starting": f"Starting {batch.title}…"}

    def update(self, batch: Batch) -> None:
        with self.hold_sync():
            if batch is not self.batch:
                self.batch = batch
                self._batches += 1
                self.opened, self.filter = None, next(iter(FILTERS))
                self.compare_with(self._shown or batch.base)
                self._draw_plot()
            self._publish()
            done = sum(not row.stepped_around for row in batch.rows)
            self.progress = {"done": done, "total": batch.cell_count} if batch.is_running else {}

    def finish(self, batch: Batch) -> None:
        batch.is_running = False
        if batch.rows:
            self.update(batch)
            self._draw_plot()
            return
        self.progress = {}
        if batch is self.batch:
            self.batch, self.heading, self.plot_width = None, {}, 0

    def frame(self) -> pd.DataFrame:
        batch = self.batch
        return batch.frame(self._baseline_place(batch), list(batch.rows)) if batch else to_frame([])

    def csv(self) -> str:
        if not (self.batch and self.batch.rows):
            raise InputError("There is no table to save yet. Press Run first.")
        return self.batch.csv(self._baseline_place(self.batch))

    def compare_with(self, shown: ProgramSource) -> None:
        self._shown = shown
        batch = self.batch
        self.stale = batch is not None and batch.is_single and not batch.base.is_same(shown)

    def _baseline_place(self, batch: Batch) -> int:
        chosen = find_baseline(batch.targets, self.baseline)
        timed = (
            at
            for at, target in enumerate(batch.targets)
            if target.build and target.timing == "native" and not target.unavailable
        )
        return next(timed, 0) if chosen is None else chosen

    def _publish(self) -> None:
        if (batch := self.batch) is None:
            return
        results = batch.results()
        programs = [0] if batch.is_single else shown_programs(batch, results, self.filter)
        cells = [cell for position in programs for cell in batch.cells_of(position)]
        with self.hold_sync():
            self.heading = {
                "batch": self._batches,
                "title": batch.title,
                "targets": _target_labels(batch),
                "baseline": self._baseline_place(batch),
                "filters": [] if batch.is_single else list(FILTERS),
            }
            counted = [results[cell] for cell in cells if cell in results]
            self.tally = {"scope": _scope(batch, results, programs), "counts": tally(counted)}
            if batch.is_single:
                self.grid, self.cells = {}, {}
            else:
                self.grid = format_layout(batch, programs)
                self.cells = format_cells([*map(results.get, cells)], self.grid["wide"])
                cells = [cell for cell in cells if cell == self.opened]
            self.lines = self._format_lines(batch, results, cells) if cells else []

    def _format_lines(
        self, batch: Batch, results: Mapping[int, PairResult], cells: Sequence[int]
    ) -> list[dict[str, Any]]:
        """Format cells of one program. Only its own rows are compared, to keep this cheap."""
        position, place = cells[0] // len(batch.targets), self._baseline_place(batch)
        own = batch.cells_of(position)
        present = [results[cell] for cell in own if cell in results]
        rows = [row for result in present for row in (result.asked, result.retried) if row]
        compared = dict(zip(rows, batch.frame(place, rows).to_dict("records"), strict=True))
        lines = []
        for cell, target in zip(own, _target_labels(batch), strict=True):
            line = {"cell": cell, "position": position, "program": batch.name(position)}
            if result := results.get(cell):
                record = compared[result.sound] if result.sound else {}
                claim = None if pd.isna(record.get("claim")) else record["claim"]
                line |= format_line(
                    result, claim, record.get("speedup", 0), results.get(own[place])
                )
            else:
                line |= {"verdict": "waiting…" if batch.is_running else "not run"}
            lines.append(line | {"target": target})
        return [line for line in lines if line["cell"] in cells]

    def _draw_plot(self) -> None:
        if not (self.batch and self.plot_width):
            self.plot = {}
            return
        from kit.ui import plots  # Matplotlib is slow to import, and would delay the first graph.

        if self.batch.is_running:  # Drawing would disturb the timings.
            self.plot = {"absent": "The plot is drawn when the run ends."}
        elif plots.timed(frame := self.frame()).empty:
            self.plot = {"absent": "There is nothing to plot, since no correct run was timed."}
        else:
            size = max(self.plot_width, _LEAST_PLOT_WIDTH) / _PIXELS_PER_INCH, plots.FULL[1]
            self.plot = {"svg": plots.themed_svg(plots.plot(frame, size))}

    def _reduce_cell(self, index: int) -> None:
        batch = self.batch
        if not (batch and (result := batch.results().get(index)) and (row := result.failure)):
            return
        self.plot_width = 0
        target = batch.targets[row.target_position]
        if row.stepped_around:
            target = working_around(target, [*map(find_fault, row.faults)])
            row = replace(row, faults=(), stepped_around=False)
        self._reduce(batch.source(row.position), target, row)

    def _show_program(self, index: int) -> None:
        if self.batch:
            self.plot_width = 0
            self._show(self.batch.source(index))


def _target_labels(batch: Batch) -> list[str]:
    return labels_of([target.variant for target in batch.targets])


def _scope(batch: Batch, results: Mapping[int, PairResult], programs: Sequence[int]) -> str:
    """Say what the tally counts, if that is not the whole run."""
    parts = []
    if len(results) < batch.cell_count:
        parts.append(
            f"{'' if batch.is_running else 'stopped at '}{len(results)} of {batch.cell_count}"
        )
    begun = len({result.asked.position for result in results.values()})
    if len(programs) < begun:
        parts.append(f"showing {len(programs)} of {begun} program{'s' * (begun > 1)}")
    return ", ".join(parts)

"""The table of the latest run, with its progress and its plot."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import traitlets

from kit.errors import InputError
from kit.runner.rows import Row, labels_of, to_csv, to_frame
from kit.runner.target import Target
from kit.ui import table
from kit.ui.batch import Batch, find_baseline
from kit.ui.panel import Banner, Panel, view_files, view_script
from kit.ui.source import ProgramSource


class ResultsPanel(Panel):
    _esm = view_script("results.js")
    _css = view_files("results.css")

    table = traitlets.Dict().tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)
    plot = traitlets.Unicode().tag(sync=True)
    #: The target that speed-ups are relative to. It defaults to the first natively timed one.
    baseline = traitlets.Unicode().tag(sync=True)
    #: Whether the table and a full-sized plot replace the graph.
    enlarged = traitlets.Bool(False).tag(sync=True)
    #: Whether the rows belong to a single program that is no longer the one shown.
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
        self._rows: list[dict[str, Any]] = []
        self.react("baseline", self._publish_table)
        self.react("enlarged", self.draw_plot)
        self.actions |= {"show_program": self._show_program, "reduce": self._reduce_row}

    def begin(self, batch: Batch) -> None:
        self.batch = batch
        self._batches += 1
        self._rows = []
        with self.hold_sync():
            self.plot, self.stale = "", False
            self.update(batch)

    def update(self, batch: Batch, running: bool = True) -> None:
        done = sum(not row.stepped_around for row in batch.rows)
        total = len(batch.labels) * len(batch.targets)
        count = f"{done} of {total}"
        state = count if running else f"stopped at {count}" if done < total else ""
        text = ": ".join(filter(None, [state, table.tally(batch.rows)]))
        with self.hold_sync():
            self._publish_table()
            self.progress = {"done": done, "total": total, "running": running, "text": text}

    def frame(self) -> pd.DataFrame:
        return self.batch.frame(self._baseline_place(self.batch)) if self.batch else to_frame([])

    def csv(self) -> str:
        if (frame := self.frame()).empty:
            raise InputError("There is no table to save yet. Press Run first.")
        return to_csv(frame)

    def draw_plot(self) -> None:
        from kit.ui import plots  # Matplotlib is slow to import, and would delay the first graph.

        frame = self.frame()
        if not plots.timed(frame).empty:
            size = plots.FULL if self.enlarged else plots.THUMBNAIL
            self.plot = plots.themed_svg(plots.plot(frame, size))

    def compare_with(self, shown: ProgramSource) -> None:
        if self.batch and self.batch.is_single:
            self.stale = not self.batch.base.is_same(shown)

    def _baseline_place(self, batch: Batch) -> int:
        chosen = find_baseline(batch.targets, self.baseline)
        targets = enumerate(batch.targets)
        timed = (at for at, target in targets if target.build and target.timing == "native")
        return next(timed, 0) if chosen is None else chosen

    def _publish_table(self) -> None:
        if (batch := self.batch) is None:
            return
        variants = [target.variant for target in batch.targets]
        baseline = self._baseline_place(batch)
        names = labels_of(variants, versions=False)
        compared = self.frame()
        for row in batch.rows[len(self._rows) : len(compared)]:
            labels = batch.labels[row.position]
            self._rows.append(table.format_row(row, labels, names[row.target_position]))
        rows = list(self._rows)
        if "speedup" in compared:
            for at, speedup, noise in compared[["speedup", "within_noise"]].dropna().itertuples():
                is_baseline = batch.rows[at].target_position == baseline
                rows[at] = table.with_speedup(rows[at], speedup, noise, is_baseline)
        hidden = {
            "program": batch.is_single,
            "tvm": len({tvm for _, _, tvm in variants if tvm}) < 2,
            "speedup": len(variants) < 2,
        }
        self.table = {
            "batch": self._batches,
            "title": batch.title,
            "columns": table.columns([name for name, is_hidden in hidden.items() if is_hidden]),
            "rows": rows,
            "targets": labels_of(variants),
            "baseline": baseline,
        }

    def _reduce_row(self, index: int) -> None:
        if batch := self.batch:
            self.enlarged = False
            row = batch.rows[index]
            self._reduce(batch.source(row.position), batch.targets[row.target_position], row)

    def _show_program(self, index: int) -> None:
        if self.batch:
            self.enlarged = False
            self._show(self.batch.source(index))

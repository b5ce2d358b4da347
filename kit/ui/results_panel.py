"""The table of the latest run, with its progress and its plot."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import traitlets

from kit.runner.rows import Row, labels_of, to_frame
from kit.runner.target import Target
from kit.ui import table
from kit.ui.batch import Batch, find_baseline, variants_of
from kit.ui.panel import Banner, Panel, view_files
from kit.ui.source import ProgramSource


class ResultsPanel(Panel):
    _esm = view_files("dom.js", "results.js")
    _css = view_files("results.css")

    table = traitlets.Dict().tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)
    plot = traitlets.Unicode().tag(sync=True)
    #: What the speed-ups are over. Where the table has no such target, its first.
    baseline = traitlets.Unicode().tag(sync=True)
    #: Whether it takes the graph's place, with a full-sized plot.
    enlarged = traitlets.Bool(False).tag(sync=True)
    #: Whether the rows are of one program, and another is now on show.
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
        count = f"{batch.done} of {batch.total}"
        state = count if running else f"stopped at {count}" if batch.done < batch.total else ""
        text = ": ".join(filter(None, [state, table.tally(batch.rows)]))
        # The baseline may be changed meanwhile, on another thread.
        with self.banner.handling(), self.hold_sync():
            self._publish_table()
            self.progress = {
                "done": batch.done,
                "total": batch.total,
                "running": running,
                "text": text,
            }

    def frame(self) -> pd.DataFrame:
        """With speed-ups, where there is more than one target."""
        if self.batch is None:
            return to_frame([])
        if len(self.batch.targets) == 1:
            return self.batch.frame()
        return self.batch.compared(self._baseline_place(self.batch))

    def draw_plot(self) -> None:
        from kit.ui import plots  # Matplotlib is slow to import, and the first picture can't wait.

        frame = self.frame()
        if not plots.timed(frame).empty:
            size = plots.FULL if self.enlarged else plots.THUMBNAIL
            self.plot = plots.themed_svg(plots.plot(frame, size))

    def compare_with(self, shown: ProgramSource) -> None:
        if self.batch and not self.batch.labels:
            self.stale = not self.batch.trials[0].source().is_same(shown)

    def _baseline_place(self, batch: Batch) -> int:
        chosen = find_baseline(batch.targets, self.baseline)
        timed = [
            at for at, each in enumerate(batch.targets) if each.build and each.timing == "native"
        ]
        return next(iter(timed), 0) if chosen is None else chosen

    def _publish_table(self) -> None:
        if (batch := self.batch) is None:
            return
        variants, baseline = variants_of(batch.targets), self._baseline_place(batch)
        names = labels_of(variants, versions=False)
        compared = self.frame()
        for at in range(len(self._rows), len(compared)):
            row, target = batch.rows[at], names[batch.places[at]]
            self._rows.append(table.spell_row(row, batch.trials[row.position].labels, target))
        rows = list(self._rows)
        if "speedup" in compared:
            for at, speedup, noise in compared[["speedup", "within_noise"]].dropna().itertuples():
                rows[at] = table.with_speedup(
                    rows[at], speedup, noise, batch.places[at] == baseline
                )
        needless = {
            "program": not batch.labels,
            "tvm": len({tvm for _, _, tvm in variants if tvm}) < 2,
            "speedup": len(variants) < 2,
        }
        self.table = {
            "batch": self._batches,
            "title": batch.title,
            "columns": table.columns([name for name, holds in needless.items() if holds]),
            "rows": rows,
            "targets": labels_of(variants),
            "baseline": baseline,
        }

    def _reduce_row(self, index: int) -> None:
        if batch := self.batch:
            self.enlarged = False
            row, target = batch.rows[index], batch.targets[batch.places[index]]
            self._reduce(batch.trials[row.position].source(), target, row)

    def _show_program(self, index: int) -> None:
        if self.batch:
            self.enlarged = False
            self._show(self.batch.trials[index].source())

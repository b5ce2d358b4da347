"""The table of the latest run, with its progress and its plot."""

from collections.abc import Callable
from typing import Any

import traitlets

from kit.ui import table
from kit.ui.batch import Batch
from kit.ui.panel import Banner, Panel, view_files
from kit.ui.source import Source


class ResultsPanel(Panel):
    _esm = view_files("dom.js", "results.js")
    _css = view_files("results.css")

    table = traitlets.Dict().tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)
    plot = traitlets.Unicode().tag(sync=True)
    #: Whether the rows are of one program, and another is now on show.
    stale = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, show: Callable[[Source], None]) -> None:
        super().__init__(banner)
        self.batch: Batch | None = None
        self._show = show
        self._batches = 0
        self._rows: list[dict[str, Any]] = []
        self.actions["show_program"] = self._show_program

    def begin(self, batch: Batch) -> None:
        self.batch = batch
        self._batches += 1
        self._rows = []
        with self.hold_sync():
            self.plot, self.stale = "", False
            self.update(batch)

    def update(self, batch: Batch, running: bool = True) -> None:
        for row in batch.rows[len(self._rows) :]:
            self._rows.append(table.spell_row(row, batch.trials[row.position].labels))
        count = f"{batch.done} of {batch.total}"
        state = count if running else f"stopped at {count}" if batch.done < batch.total else ""
        text = ": ".join(filter(None, [state, table.tally(batch.rows)]))
        with self.hold_sync():
            self.table = {
                "batch": self._batches,
                "title": batch.title,
                "columns": table.columns(many_programs=bool(batch.labels)),
                "rows": list(self._rows),
            }
            self.progress = {
                "done": batch.done,
                "total": batch.total,
                "running": running,
                "text": text,
            }

    def draw_plot(self, batch: Batch) -> None:
        from kit.ui import plots  # Matplotlib is slow to import, and the first picture can't wait.

        frame = batch.frame()
        if not plots.timed(frame).empty:
            self.plot = plots.themed_svg(plots.plot(frame, size=plots.THUMBNAIL))

    def compare_with(self, shown: Source) -> None:
        if self.batch and not self.batch.labels:
            self.stale = not self.batch.trials[0].source().is_same(shown)

    def _show_program(self, index: int) -> None:
        if self.batch:
            self._show(self.batch.trials[index].source())

"""The buttons that start and stop runs."""

import time
from collections.abc import Callable

import traitlets

from kit.ui.background import Background
from kit.ui.batch import Batch
from kit.ui.controls import SIZE, SLIDERS
from kit.ui.panel import Banner, Panel, view_files
from kit.ui.results_panel import ResultsPanel
from kit.ui.selection import Selection
from kit.ui.source import ProgramSource

# The whole table is sent each time, so a long one is sent less often.
_ROWS_PER_SECOND_OF_DELAY = 500


class RunPanel(Panel):
    _esm = view_files("dom.js", "run.js")

    sweepable = traitlets.List(
        [{"name": each.name, "label": each.label} for each in SLIDERS.values()]
    ).tag(sync=True)
    size = traitlets.Unicode(SIZE).tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)
    has_seeds = traitlets.Bool(True).tag(sync=True)

    def __init__(
        self,
        banner: Banner,
        selection: Selection,
        shown: Callable[[], ProgramSource],
        results: ResultsPanel,
        background: Background,
    ) -> None:
        super().__init__(banner)
        self._selection = selection
        self._shown = shown
        self._results = results
        self._background = background
        self.actions |= {
            "run": self.run,
            "run_seeds": self.run_seeds,
            "sweep": self.sweep,
            "stop": self.stop,
        }

    def run(self) -> None:
        self._start(Batch.single(self._shown(), self._selection.targets))

    def run_seeds(self, count: int) -> None:
        self._start(Batch.seeds(self._shown(), self._selection.targets, count))

    def sweep(self, setting: str, count: int) -> None:
        self._start(Batch.sweep(self._shown(), self._selection.targets, setting, count))

    def stop(self) -> None:
        if self._results.batch:
            self._results.batch.stop.set()

    def _start(self, batch: Batch) -> None:
        def begin() -> None:
            self.running = True
            self._results.begin(batch)

        def end() -> None:
            self.running = False

        self._background.start("A run", begin, lambda: self._work(batch), end)

    def _work(self, batch: Batch) -> None:
        next_update = 0.0

        def on_row() -> None:
            nonlocal next_update
            if (now := time.monotonic()) >= next_update:
                self._results.update(batch)
                next_update = now + len(batch.rows) // _ROWS_PER_SECOND_OF_DELAY

        with self.banner.catching():
            batch.run(on_row)
        self._results.update(batch, running=False)
        self._results.draw_plot()

"""The targets, and the buttons that start and stop runs."""

import threading
import time
from collections.abc import Callable, Sequence

import traitlets

from kit.errors import InputError
from kit.runner.targets import find_targets, list_targets
from kit.ui.batch import Batch
from kit.ui.controls import SLIDERS
from kit.ui.panel import Banner, Panel, view_files
from kit.ui.results_panel import ResultsPanel
from kit.ui.source import Source

# The whole table is sent each time, so a long one is sent less often.
_ROWS_PER_SECOND_OF_DELAY = 500


class RunPanel(Panel):
    _esm = view_files("dom.js", "run.js")

    choices = traitlets.List[object]().tag(sync=True)
    sweepable = traitlets.List[object]().tag(sync=True)
    targets = traitlets.List[str]().tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)

    def __init__(
        self,
        banner: Banner,
        targets: Sequence[str],
        shown: Callable[[], Source],
        results: ResultsPanel,
    ) -> None:
        super().__init__(
            banner,
            targets=[target.name for target in find_targets(targets)] if targets else [],
            choices=[
                {"name": each.name, "help": each.description, "unavailable": each.unavailable}
                for each in list_targets()
            ],
            sweepable=[{"name": each.name, "label": each.label} for each in SLIDERS.values()],
        )
        self._shown = shown
        self._results = results
        self._thread: threading.Thread | None = None
        self.actions |= {
            "run": self.run,
            "run_seeds": self.run_seeds,
            "sweep": self.sweep,
            "stop": self.stop,
        }

    def run(self) -> None:
        self._start(Batch.single(self._shown(), self.targets))

    def run_seeds(self, count: int) -> None:
        self._start(Batch.seeds(self._shown(), self.targets, count))

    def sweep(self, setting: str, count: int) -> None:
        self._start(Batch.sweep(self._shown(), self.targets, setting, count))

    def stop(self) -> None:
        if self._results.batch:
            self._results.batch.stop.set()

    def wait(self) -> None:
        """Return when the run has ended."""
        if self._thread:
            self._thread.join()

    def _start(self, batch: Batch) -> None:
        if self.running:
            raise InputError("A run is under way. Stop it, or wait for it to end.")
        self.running = True
        self._results.begin(batch)
        # A thread goes on while a cell is busy, which a task on the kernel's loop would not.
        self._thread = threading.Thread(target=self._work, args=[batch], daemon=True)
        self._thread.start()

    def _work(self, batch: Batch) -> None:
        next_update = 0.0

        def on_row() -> None:
            nonlocal next_update
            if (now := time.monotonic()) >= next_update:
                self._results.update(batch)
                next_update = now + len(batch.rows) // _ROWS_PER_SECOND_OF_DELAY

        with self.banner.catching():
            batch.run(on_row)
        with self.banner.catching():
            self._results.update(batch, running=False)
            self._results.draw_plot(batch)
        self.running = False

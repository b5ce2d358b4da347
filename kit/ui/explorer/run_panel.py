"""The buttons that start and stop runs."""

import time
from collections.abc import Callable
from functools import partial

import traitlets

from kit.runner.rows import Row
from kit.runner.session import stream
from kit.ui.base.panel import Banner, Panel, view_script
from kit.ui.base.tasks import Task, TaskSlot
from kit.ui.programs.controls import SIZE, SLIDERS
from kit.ui.programs.source import ProgramSource
from kit.ui.results.batch import Batch
from kit.ui.results.results_panel import ResultsPanel
from kit.ui.targets.selection import Selection

# Each update goes through all the rows, so a long table is updated less often.
_ROWS_PER_SECOND_OF_DELAY = 500


class RunPanel(Panel):
    _esm = view_script("run.js")

    sweepable = traitlets.List(
        [{"name": slider.name, "label": slider.label} for slider in SLIDERS.values()]
    ).tag(sync=True)
    size = traitlets.Unicode(SIZE).tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)
    has_seeds = traitlets.Bool(True).tag(sync=True)
    _latest: Batch

    def __init__(
        self,
        banner: Banner,
        selection: Selection,
        shown: Callable[[], ProgramSource],
        results: ResultsPanel,
        tasks: TaskSlot,
    ) -> None:
        super().__init__(banner, tasks)
        self._results = results
        self.actions |= {
            "run": lambda: self._start(Batch(str(shown()), shown(), selection.targets)),
            "run_seeds": lambda count: self._start(Batch.seeds(shown(), selection.targets, count)),
            "sweep": lambda **how: self._start(Batch.sweep(shown(), selection.targets, **how)),
            "stop": lambda: tasks.stop() if self.running else None,
        }

    def _start(self, batch: Batch) -> None:
        if self.running and batch.repeats(self._latest):
            return  # The second press was sent before its button was disabled.
        self.tasks.require_idle()
        self.running, self._latest = True, batch
        self._results.expect(batch)
        self.tasks.start(partial(self._work, batch), partial(self._end, batch), "A run")

    def _work(self, batch: Batch, task: Task) -> None:
        next_update = 0.0

        def update() -> None:
            nonlocal next_update
            if (now := time.monotonic()) >= next_update:
                task.deliver(self._results.update, batch)
                next_update = now + len(batch.rows) // _ROWS_PER_SECOND_OF_DELAY

        def add_untimed(row: Row) -> None:
            batch.rows.append(row)
            update()

        rows = stream(batch.programs(), batch.targets, stop=task.stop, on_verdict=add_untimed)
        for index, row in enumerate(rows):
            batch.rows[index] = row
            update()

    def _end(self, batch: Batch) -> None:
        self.running = False
        self._results.finish(batch)

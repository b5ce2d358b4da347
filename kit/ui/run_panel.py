"""The buttons that start and stop runs."""

import time
from collections.abc import Callable
from functools import partial

import traitlets

from kit.runner.session import stream
from kit.ui.batch import Batch
from kit.ui.controls import SIZE, SLIDERS
from kit.ui.panel import Banner, Panel, view_script
from kit.ui.results_panel import ResultsPanel
from kit.ui.selection import Selection
from kit.ui.source import ProgramSource
from kit.ui.tasks import Task, TaskSlot

# The whole table is sent each time, so a long one is sent less often.
_ROWS_PER_SECOND_OF_DELAY = 500


class RunPanel(Panel):
    _esm = view_script("run.js")

    sweepable = traitlets.List(
        [{"name": slider.name, "label": slider.label} for slider in SLIDERS.values()]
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
        self.tasks.require_idle()
        self.running = True
        self._results.begin(batch)
        self.tasks.start(partial(self._work, batch), self._end, "A run")

    def _work(self, batch: Batch, task: Task) -> None:
        programs = (batch.source(position).program for position in range(len(batch.labels)))
        next_update = 0.0
        with self.banner.catching():
            for row in stream(programs, batch.targets, stop=task.stop):
                batch.rows.append(row)
                if (now := time.monotonic()) >= next_update:
                    task.deliver(self._results.update, batch)
                    next_update = now + len(batch.rows) // _ROWS_PER_SECOND_OF_DELAY
        task.deliver(self._results.update, batch, False)
        self._results.draw_plot()

    def _end(self) -> None:
        self.running = False

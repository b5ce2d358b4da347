"""The reduction and export of one failure, which go on whether or not a panel is showing them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from kit.formats.subject import Subject
from kit.reproduce.export import Repro, export
from kit.reproduce.reduction import Progress, Reduction, reduce
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.semantics.inputs import GivenInputs
from kit.ui.base.tasks import Task, TaskSlot

#: Graphviz holds the GIL, so drawing every step would slow the reduction down.
_SECONDS_BETWEEN_PICTURES = 0.5
_CONFIRMING = "Confirming repro.py in a fresh process…"
_VERDICTS = {True: "✓ confirmed in a fresh process", False: "✗ NOT confirmed: see report.md"}


@dataclass(frozen=True, eq=False)
class FailedRun:
    program: Subject
    target: Target
    row: Row
    inputs: GivenInputs | None = None


class ReproWork:
    def __init__(self, failure: FailedRun, tasks: TaskSlot, changed: Callable[[], None]) -> None:
        self.failure, self.tasks, self._changed = failure, tasks, changed
        #: One of "ready", "reducing" and "confirming".
        self.phase = "ready"
        self.status = ""
        #: The smallest program so far.
        self.best: Subject | None = None
        self.repro: Repro | None = None

    @property
    def mark(self) -> str:
        """A word for the state of the reduction, or nothing if there is none."""
        return "reducing" if self.phase == "reducing" else "reduced" if self.best else ""

    def reduce(self) -> None:
        failure, drawn = self.failure, 0.0

        def work(task: Task) -> None:
            def progress(now: Progress) -> None:
                nonlocal drawn
                best = None
                is_new = now.program is not (self.best or failure.program)
                if is_new and time.monotonic() - drawn > _SECONDS_BETWEEN_PICTURES:
                    best = now.program
                task.deliver(self._show, "reducing", str(now), best)
                drawn = time.monotonic() if best else drawn

            arguments = failure.program, failure.target, failure.inputs
            found = reduce(*arguments, progress=progress, stop=task.stop, row=failure.row)
            task.deliver(self._show, "confirming", _CONFIRMING, found.program)
            self._confirm(task, found)

        self.best = self.repro = None
        self.tasks.start(work, self._end)
        self._show("reducing", "Reducing…")

    def with_files(self, act: Callable[[Repro], None]) -> None:
        """Call `act` with the reduced repro, or else export the original program first."""

        def work(task: Task) -> None:
            failure = self.failure
            arguments = failure.program, failure.target, failure.inputs
            found = export(*arguments, row=failure.row, stop=task.stop)
            task.deliver(act, self._confirm(task, found))

        if self.repro:
            act(self.repro)
        elif self.phase == "ready":
            self.tasks.start(work, self._end)
            self._show("confirming", _CONFIRMING)

    def _confirm(self, task: Task, found: Repro) -> Repro:
        found.files()  # This runs repro.py, so do it here and not in a click handler.
        task.deliver(setattr, self, "repro", found)
        return found

    def _end(self) -> None:
        parts = [self.repro.summary] if isinstance(self.repro, Reduction) else []
        parts += [_VERDICTS[self.repro.confirmed]] if self.repro else []
        self._show("ready", " · ".join(parts))

    def _show(self, phase: str, status: str, best: Subject | None = None) -> None:
        self.phase, self.status, self.best = phase, status, best or self.best
        self._changed()

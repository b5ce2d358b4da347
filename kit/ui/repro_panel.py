"""The panel that reduces a failure, confirms its repro, and downloads or saves the files."""

import io
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import traitlets

from kit.formats.subject import Subject
from kit.reproduce.export import Repro, export
from kit.reproduce.reduction import Progress, Reduction, reduce
from kit.runner.rows import Row
from kit.runner.target import Target
from kit.semantics.inputs import GivenInputs
from kit.ui.exports import SAVED, free_path
from kit.ui.panel import Banner, Panel, view_files, view_script
from kit.ui.tasks import Task

ARCHIVE = "repro.zip"
#: Graphviz holds the GIL, so drawing every step would slow the reduction down.
_SECONDS_BETWEEN_PICTURES = 0.5
_CONFIRMING = "Confirming repro.py in a fresh process…"


@dataclass(frozen=True, eq=False)
class FailedRun:
    program: Subject
    target: Target
    row: Row
    inputs: GivenInputs | None = None


class ReproPanel(Panel):
    _esm = view_script("repro.js")
    _css = view_files("repro.css")

    #: One of "idle" (no failure is selected), "ready", "reducing" and "confirming".
    phase = traitlets.Unicode("idle").tag(sync=True)
    subject = traitlets.Unicode().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    #: Whether a reduced program exists, and whether the viewer is showing it.
    reduced = traitlets.Bool(False).tag(sync=True)
    following = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, show: Callable[[Subject], None]) -> None:
        super().__init__(banner)
        self.repro: Repro | None = None
        self._show = show
        self._failure: FailedRun | None = None
        self._best: Subject | None = None
        self.actions |= {
            "reduce": self.reduce,
            "stop": self.tasks.stop,
            "close": lambda: self.set_failure(None),
            "follow": self._follow,
            "download": lambda name: self._with_files(partial(self._download, name)),
            "save": lambda: self._with_files(self._save),
        }

    def set_failure(self, failure: FailedRun | None) -> None:
        """Select the failure to work on, and discard the results for the previous one."""
        self.tasks.abandon()
        self._failure, self.repro, self._best = failure, None, None
        with self.hold_sync():
            self.phase = "ready" if failure else "idle"
            self.subject = f"{failure.program.name}, {failure.target.name}" if failure else ""
            self.status, self.reduced, self.following = "", False, False

    def reduce(self) -> None:
        if not (failure := self._failure):
            return
        self.set_failure(failure)
        self.phase, self.status, self.following = "reducing", "Reducing…", True
        drawn = 0.0

        def work(task: Task) -> None:
            def progress(now: Progress) -> None:
                nonlocal drawn
                task.deliver(setattr, self, "status", str(now))
                is_new = now.program is not (self._best or failure.program)
                if is_new and time.monotonic() - drawn > _SECONDS_BETWEEN_PICTURES:
                    task.deliver(self._take_best, now.program)
                    drawn = time.monotonic()

            arguments = failure.program, failure.target, failure.inputs
            found = reduce(*arguments, progress=progress, stop=task.stop, row=failure.row)
            task.deliver(self._take_best, found.program)
            self._confirm(task, found)

        self.tasks.start(work, self._end)

    def _with_files(self, act: Callable[[Repro], None]) -> None:
        """Call `act` with the reduced repro, or else export the original program first."""
        if self.repro:
            act(self.repro)
        elif (failure := self._failure) and self.phase == "ready":
            self.phase, self.status = "confirming", _CONFIRMING

            def work(task: Task) -> None:
                arguments = failure.program, failure.target, failure.inputs
                found = export(*arguments, row=failure.row, stop=task.stop)
                task.deliver(act, self._confirm(task, found))

            self.tasks.start(work, self._end)

    def _confirm(self, task: Task, found: Repro) -> Repro:
        task.deliver(self.set_trait, "phase", "confirming")
        task.deliver(self.set_trait, "status", _CONFIRMING)
        found.files()  # This runs repro.py, so do it here and not in a click handler.
        task.deliver(setattr, self, "repro", found)
        return found

    def _end(self) -> None:
        verdicts = {True: "✓ confirmed in a fresh process", False: "✗ NOT confirmed: see Report"}
        with self.hold_sync():
            self.status = ""
            if repro := self.repro:
                work = [repro.summary] if isinstance(repro, Reduction) else []
                self.status = " · ".join([*work, verdicts[repro.confirmed]])
            self.phase = "ready"

    def _take_best(self, program: Subject) -> None:
        self._best, self.reduced = program, True
        if self.following:
            self._follow()

    def _follow(self) -> None:
        if self._best:
            with self.hold_sync():
                self._show(self._best)
                self.following = True

    def _download(self, name: str, repro: Repro) -> None:
        files = repro.files()
        self.send({"file": name}, [_zipped(files) if name == ARCHIVE else files[name]])

    def _save(self, repro: Repro) -> None:
        repro.save(folder := free_path(SAVED, "repro"))
        self.send({"said": f"Saved in {folder}"})


def _zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()

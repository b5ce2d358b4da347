"""The panel that reduces a failure, confirms its repro, and downloads or saves the files."""

import io
import zipfile
from collections.abc import Callable
from functools import partial

import traitlets

from kit.formats.subject import Subject
from kit.reproduce.export import Repro
from kit.ui.base.exports import SAVED, free_path
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.base.tasks import TaskSlot
from kit.ui.reducing.repro_work import FailedRun as FailedRun
from kit.ui.reducing.repro_work import ReproWork

ARCHIVE = "repro.zip"


class ReproPanel(Panel):
    _esm = view_script("repro.js")
    _css = view_files("repro.css")

    automatic = frozenset({"removed"})

    #: One of "idle" (no failure is selected), "ready", "reducing" and "confirming".
    phase = traitlets.Unicode("idle").tag(sync=True)
    subject = traitlets.Unicode().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    #: Whether a reduced program exists, and whether the viewer is showing it.
    reduced = traitlets.Bool(False).tag(sync=True)
    following = traitlets.Bool(False).tag(sync=True)
    #: Whether the work on any failure is running, and the `mark` of each work that was started.
    is_busy = traitlets.Bool(False)
    marks = traitlets.List[str]()

    def __init__(self, banner: Banner, show: Callable[[Subject], None]) -> None:
        super().__init__(banner)
        self.work: ReproWork | None = None
        self._show = show
        self._started: list[ReproWork] = []
        self._drawn: Subject | None = None
        self.actions |= {
            "reduce": self.reduce,
            "stop": lambda: self.work.tasks.stop() if self.work else None,
            # Running the cell again removes the view and its Stop button, so stop the work too.
            "removed": self.stop,
            "close": lambda: self.set_failure(None),
            "follow": self._follow,
            "download": lambda name: self._with_files(partial(self._download, name)),
            "save": lambda: self._with_files(self._save),
        }

    @property
    def repro(self) -> Repro | None:
        return self.work.repro if self.work else None

    def set_failure(self, failure: FailedRun | None) -> None:
        """Select the failure to work on, and discard the results for the previous one."""
        if self.work in self._started:
            self.work.tasks.abandon()
            self._started.remove(self.work)
        self.select(self.work_on(failure) if failure else None)

    def work_on(self, failure: FailedRun) -> ReproWork:
        return ReproWork(failure, TaskSlot(self.banner.handling), self._publish)

    def select(self, work: ReproWork | None) -> None:
        """Show this work, and its smallest program. Any other work goes on unseen."""
        self.work, self._drawn, self.following = work, None, bool(work and work.mark)
        self._publish()

    def reduce(self) -> None:
        if work := self._starting():
            self.following = True
            work.reduce()

    def stop(self) -> None:
        for work in self._started:
            work.tasks.stop()

    def wait(self) -> None:
        for work in list(self._started):
            work.tasks.wait()

    def _starting(self) -> ReproWork | None:
        if self.work and self.work not in self._started:
            self._started.append(self.work)
        return self.work

    def _with_files(self, act: Callable[[Repro], None]) -> None:
        if work := self._starting():
            work.with_files(act)

    def _publish(self) -> None:
        work = self.work
        with self.hold_sync():
            self.subject = (
                f"{work.failure.program.name}, {work.failure.target.name}" if work else ""
            )
            self.status, self.reduced = (work.status, bool(work.best)) if work else ("", False)
            if work and self.following and work.best is not self._drawn:
                self._follow()
            self.phase = work.phase if work else "idle"
        self.is_busy = any(started.phase != "ready" for started in self._started)
        self.marks = [started.mark for started in self._started]

    def _follow(self) -> None:
        if self.work and self.work.best:
            with self.hold_sync():
                self._drawn = self.work.best
                self._show(self.work.best)
                self.following = True

    def _download(self, name: str, repro: Repro) -> None:
        files = repro.files()
        self.send({"file": name}, [_zipped(files) if name == ARCHIVE else files[name]])

    def _save(self, repro: Repro) -> None:
        repro.save(folder := free_path(SAVED, "repro"))
        self.banner.tell(f"Saved in {folder}")


def _zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()

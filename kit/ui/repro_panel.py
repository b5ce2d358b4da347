"""From a failing row to files in the user's hands: reducing, confirming, downloading, saving."""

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
from kit.ui.background import Lane, Task
from kit.ui.exports import SAVED, free_path
from kit.ui.panel import Banner, Panel, view_files

ARCHIVE = "repro.zip"
#: Graphviz holds the interpreter's lock, so to draw every step would slow the reduction down.
_SECONDS_BETWEEN_PICTURES = 0.5
_CONFIRMING = "Confirming repro.py in a fresh process…"


@dataclass(frozen=True, eq=False)
class FailedRun:
    program: Subject
    target: Target
    row: Row
    inputs: GivenInputs | None = None


class ReproPanel(Panel):
    _esm = view_files("dom.js", "repro.js")
    _css = view_files("repro.css")

    #: "idle" with no fault, "ready", "reducing" or "confirming".
    phase = traitlets.Unicode("idle").tag(sync=True)
    subject = traitlets.Unicode().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    #: Whether there is a smaller program, and whether that is the one on show.
    reduced = traitlets.Bool(False).tag(sync=True)
    following = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, show: Callable[[Subject], None]) -> None:
        super().__init__(banner)
        self.repro: Repro | None = None
        self._show = show
        self._fault: FailedRun | None = None
        self._best: Subject | None = None
        self._lane = Lane(banner)
        self.actions |= {
            "reduce": self.reduce,
            "stop": self._lane.stop,
            "close": lambda: self.aim(None),
            "follow": self._follow,
            "download": lambda name: self._with_files(partial(self._download, name)),
            "save": lambda: self._with_files(self._save),
        }

    def aim(self, fault: FailedRun | None) -> None:
        """Whatever was made of the fault before is dropped."""
        self._lane.abandon()
        self._fault, self.repro, self._best = fault, None, None
        with self.hold_sync():
            self.phase = "ready" if fault else "idle"
            self.subject = f"{fault.program.name}, {fault.target.name}" if fault else ""
            self.status, self.reduced, self.following = "", False, False

    def reduce(self) -> None:
        if not (fault := self._fault):
            return
        self.aim(fault)
        self.phase, self.status, self.following = "reducing", "Reducing…", True
        drawn = 0.0

        def work(job: Task) -> None:
            def progress(now: Progress) -> None:
                nonlocal drawn
                job.show(setattr, self, "status", str(now))
                is_new = now.program is not (self._best or fault.program)
                if is_new and time.monotonic() - drawn > _SECONDS_BETWEEN_PICTURES:
                    job.show(self._take_best, now.program)
                    drawn = time.monotonic()

            arguments = fault.program, fault.target, fault.inputs
            found = reduce(*arguments, progress=progress, stop=job.stop, row=fault.row)
            job.show(self._take_best, found.program)
            self._confirm(job, found)

        self._lane.start(work, self._rest)

    def wait(self) -> None:
        self._lane.wait()

    def _with_files(self, act: Callable[[Repro], None]) -> None:
        """Those of the reduced program if there is one, and else of the program as it stands."""
        if self.repro:
            act(self.repro)
        elif (fault := self._fault) and self.phase == "ready":
            self.phase, self.status = "confirming", _CONFIRMING

            def work(job: Task) -> None:
                found = export(fault.program, fault.target, fault.inputs, row=fault.row)
                job.show(act, self._confirm(job, found))

            self._lane.start(work, self._rest)

    def _confirm(self, job: Task, found: Repro) -> Repro:
        job.show(self.set_trait, "phase", "confirming")
        job.show(self.set_trait, "status", _CONFIRMING)
        found.files()  # This runs the script, which no click should wait for.
        job.show(setattr, self, "repro", found)
        return found

    def _rest(self) -> None:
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

"""The dashboard, which controls a hunt and shows its store, whichever process writes it."""

import threading
import time
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets

from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.hunter.findings import Finding, Hunt
from kit.hunter.sources import GENERATED
from kit.runner.targets import target
from kit.ui.base.panel import Banner
from kit.ui.base.still import KeepsStill
from kit.ui.base.tasks import Task, TaskSlot
from kit.ui.dashboard.findings_panel import FindingsPanel
from kit.ui.dashboard.hunt_panel import HuntPanel
from kit.ui.dashboard.overview_panel import OverviewPanel
from kit.ui.dashboard.store_watch import StoreWatch
from kit.ui.explorer.widget import Explorer, explorer
from kit.ui.reproducer.widget import Reproducer, reproducer

_POLL_SECONDS = 1.0
#: Reading blocks the hunt, so a large store is read less often.
_PAUSE_PER_SECOND_OF_READING = 15
_open: dict[Path, "Dashboard"] = {}


def dashboard(store: str | PathLike[str] = "hunt.db", **keywords: Any) -> "Dashboard":
    """Return a widget that shows a hunt's store as it grows. Press its button to start the hunt.

    `keywords` go to `kit.hunt`. If they hold no settings, a store resumes with its saved ones.
    An own pass or a TVM not yet added runs only if the keywords name it, or with `trust=True`.
    A kernel keeps one dashboard per store, so running the cell again shows the same hunt.
    """
    if not isinstance(store, str | PathLike):
        raise InputError(f"Give the path of a hunt's store, not a {type(store).__name__}.")
    if taken := [name for name in ("progress", "stop") if name in keywords]:
        raise InputError(f"kit.dashboard does not accept {taken[0]}=, which it sets itself.")
    path = Path(store).resolve()
    if path not in _open:
        _open[path] = Dashboard(path)
    _open[path].hunt_panel.configure(**keywords)
    return _open[path]


class Dashboard(KeepsStill, ipywidgets.VBox):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        #: The explorer for the finding that was opened last.
        self.explorer: Explorer | None = None
        #: The same, for a finding in a model.
        self.reproducer: Reproducer | None = None
        self._watch = StoreWatch(path)
        self._reading = threading.Lock()
        self._woken = threading.Event()
        self.banner = banner = Banner()
        self._polling = TaskSlot(banner.handling)
        self.hunt_panel = HuntPanel(banner, self._watch, self.refresh)
        self.overview_panel = OverviewPanel(banner)
        self.findings_panel = FindingsPanel(banner, self._explore)
        self.findings_panel.react("tab", self._woken.set)
        self.hunt_panel.actions["back"] = self._leave_explorer
        panels = [self.hunt_panel, banner, self.overview_panel, self.findings_panel]
        self._frame = ipywidgets.Box(panels).add_class("rl-explorer").add_class("rl-dashboard")
        super().__init__([self._frame])
        self.refresh()
        self._polling.start(self._poll)

    @property
    def hunt(self) -> Hunt:
        if self.hunt_panel.trust:
            return Hunt(self._watch.path, trust=True)
        return self._watch.hunt or Hunt(self._watch.path)

    def refresh(self) -> None:
        """Read the store again. The dashboard also does this by itself, about once a second."""
        with self._reading:
            if self._watch.poll():
                self.overview_panel.show(self._watch.contents)
                self.findings_panel.show(self._watch.contents)
            self.hunt_panel.show()
            self.findings_panel.draw_coverage()

    def wait(self) -> None:
        """Wait for the running hunt to end."""
        self.hunt_panel.wait()

    def close(self) -> None:
        """Stop any running hunt, and stop polling the store."""
        if _open.get(self._watch.path) is self:
            del _open[self._watch.path]
            self.hunt_panel.stop()
        self._polling.stop()
        super().close()

    def _poll(self, task: Task) -> None:
        spent = 0.0
        while True:
            self._woken.wait(max(_POLL_SECONDS, _PAUSE_PER_SECOND_OF_READING * spent))
            self._woken.clear()
            task.check_cancel()
            began = time.thread_time()
            with self.banner.catching():
                self.refresh()
            spent = time.thread_time() - began

    def _explore(self, finding: Finding) -> None:
        spec = self.hunt_panel.trusted_code().granted(finding.spec)
        # This refuses a build that needs trust.
        variant = target(spec.target, label=f"{spec.base}, as in finding {finding.number}")
        if finding.source == GENERATED:
            failing = variant if spec.overrides or spec.workarounds else spec.base
            program = Program.from_text(finding.text, f"finding-{finding.number}")
            opened: Explorer | Reproducer = explorer(program, targets=[failing], tvm=spec.tvm)
            self.explorer = opened
        else:  # The reproducer asks before it runs a model that is Python.
            opened = self.reproducer = reproducer(finding.text)
            passes = ", ".join(spec.overrides.get("passes", ()))
            opened.report_panel.set_options(
                **{**spec.overrides, "passes": passes}, target=spec.base
            )
        self.hunt_panel.exploring = finding.number
        self.children = [self._frame, opened]

    def _leave_explorer(self) -> None:
        self.hunt_panel.exploring = 0
        self.children = [self._frame]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Add the findings, for readers with no kernel."""
        hunt = self._watch.hunt
        still = {"text/html": hunt._repr_html_()} if hunt else {}
        return dict(ipywidgets.VBox._repr_mimebundle_(self, **options)) | still

    def __repr__(self) -> str:
        tally = self._watch.contents.tally
        found = tally if tally.programs else "run this cell, and press Start"
        return f"<dashboard of {self._watch.path.name}: {found}>"

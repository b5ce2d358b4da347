"""The panel that starts, resumes and stops a hunt, and shows its progress."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import traitlets

from kit.errors import InputError
from kit.hunter.campaign import hunt
from kit.hunter.findings import Hunt
from kit.hunter.runs import HuntRun
from kit.hunter.sources import GENERATED, source_names
from kit.hunter.store import Store
from kit.hunter.trust import TrustedCode
from kit.runner.options import OPTIONS
from kit.runner.targets import described_targets
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.base.tasks import Task
from kit.ui.dashboard.hunt_status import place_of, status_of
from kit.ui.dashboard.outcome import light_of
from kit.ui.dashboard.store_watch import StoreWatch
from kit.ui.programs.source import keywords
from kit.upstream.releases import release_of

_DEFAULT_MINUTES = 10
_EARLY = 50

_SOURCES = {
    GENERATED: ["generated", "Random Relay programs"],
    "onnx": ["ONNX", "ONNX's node tests, through TVM's ONNX importer"],
    "torch": ["PyTorch", "PyTorch's operator samples, through TVM's PyTorch importer"],
}
_SHOWN_IF_SET = ("random_schedules", "policy", "operators")


class HuntPanel(Panel):
    _esm = view_script("hunt.js")
    _css = view_files("hunt.css")

    #: The values of the `count` and `minutes` fields.
    goal = traitlets.Dict().tag(sync=True)
    #: The sources of programs that are ticked. A store's own cannot be changed.
    sources = traitlets.List([GENERATED]).tag(sync=True)
    #: Whether this panel's own hunt is running. `state` also covers any other on the store.
    running = traitlets.Bool(False).tag(sync=True)
    state = traitlets.Dict().tag(sync=True)
    #: The number of the finding that is open in the explorer, or 0.
    exploring = traitlets.Int(0).tag(sync=True)

    def __init__(self, banner: Banner, watch: StoreWatch, refresh: Callable[[], None]) -> None:
        super().__init__(banner)
        self._watch = watch
        self._refresh = refresh
        #: The limits that the notebook's cell gave last.
        self._given: tuple[int | None, float | None] | None = None
        #: When the run began whose limits the fields took last, and the run before our own.
        self._followed: float | None = None
        self._before: HuntRun | None = None
        self._options: dict[str, Any] = {}
        self._plan: dict[str, Any] = {}
        #: Whether own passes and TVMs that only the store names may run.
        self.trust = False
        self.actions |= {"start": self.start, "stop": self.stop}

    def configure(
        self,
        count: int | None = None,
        minutes: float | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        examine: bool = True,
        examine_known: bool = False,
        max_findings: int | None = None,
        trust: bool = False,
        **plan: Any,
    ) -> None:
        """Set the arguments for the next press of Start or Resume."""
        for name, value in (("count", count), ("minutes", minutes)):
            if not isinstance(value, Real | None):
                raise InputError(f"{name} must be a number, not {value!r}")
        self._options = {"workers": workers, "scheduler": scheduler, "examine": examine}
        self._options |= {"examine_known": examine_known, "max_findings": max_findings}
        if "source" in plan and plan["source"] != self._plan.get("source"):
            self.sources = list(source_names(plan["source"]))
        self._plan, self.trust = plan, trust
        run = self._watch.contents.run
        before, self._given = self._given, (count, minutes)
        # Running the same cell again must not undo what was entered since.
        if self._given != before and not (run and run.phase_now.is_running):
            if run and not before:  # In a new kernel, the store remembers what was entered.
                count, minutes = max(count or 0, run.count or 0) or None, minutes or run.minutes
            self._set_goal(count, _DEFAULT_MINUTES if count is minutes is None else minutes)
        self.show()

    def start(self, count: int | None = None, minutes: float | None = None) -> None:
        watch = self._watch
        self.tasks.require_idle()
        if (run := watch.contents.run) and run.phase_now.is_running:
            raise InputError(f"Another hunt is writing to {watch.path.name}. Wait for it to end.")
        plan = self._plan or (Hunt(watch.path, trust=self.trust).keywords() if watch.hunt else {})
        if not self.sources:
            raise InputError("Tick at least one source of programs.")
        plan = {"source": self.sources} | plan if watch.hunt else plan | {"source": self.sources}
        self._before, self.running = run, True
        self._set_goal(count, minutes)

        def work(task: Task) -> None:
            try:
                hunt(count, watch.path, minutes=minutes, stop=task.stop, **self._options, **plan)
            finally:
                self._refresh()

        def end() -> None:
            self.running = False
            self.show()

        self.tasks.start(work, end, "A hunt")
        self.show()

    def stop(self) -> None:
        self.tasks.stop()
        self.show()

    def trusted_code(self) -> TrustedCode:
        """Return the code that the cell names or, with trust, all that the store names."""
        if self.trust:
            return Store(self._watch.path).code
        options = {name: self._plan[name] for name in ("tvm", *OPTIONS) if name in self._plan}
        return TrustedCode.named_by(described_targets(self._plan.get("targets"), **options))

    def show(self) -> None:
        with self.banner.handling(), self.hold_sync():
            watch, contents = self._watch, self._watch.contents
            run = contents.run
            if run and run.started != self._followed:
                self._followed = run.started
                self._set_goal(run.count, run.minutes)
            live = run if run and run.phase_now.is_running else None
            text = status_of(contents, bool(watch.hunt and watch.hunt.plan["reduce"]))
            if self.tasks.current and self.tasks.current.stop.is_set():
                text = "Stopping…"
            elif self.running and run == self._before:
                text = "Checking the targets…"
            given = {name: value for name, value in self._plan.items() if name != "source"}
            settings = ", ".join(keywords(given)) or "the default settings"
            if watch.hunt:
                self.sources = watch.hunt.plan["source"]
            self.state = {
                "verb": "Resume" if watch.hunt else "Start",
                "elsewhere": place_of(live) if live and not self.running else "",
                "text": text,
                "light": light_of(contents),
                # Early in a hunt, a pass may simply not have had its turn.
                "warnings": [] if live and contents.tally.programs < _EARLY else contents.warnings,
                "done": live.fraction_done(contents.tally.programs) if live else 0,
                "store": watch.path.name,
                "path": str(watch.path),
                "plan": _format_plan(watch.hunt.plan) if watch.hunt else f"new, with {settings}",
                "offered": _SOURCES,
                "is_new": not watch.hunt,
            }

    def _set_goal(self, count: float | None, minutes: float | None) -> None:
        limits = {"count": count, "minutes": None if minutes == math.inf else minutes}
        self.goal = {name: value and float(value) for name, value in limits.items()}


def _format_plan(plan: dict[str, Any]) -> str:
    targets = (_format_target(**spec) for spec in plan["targets"])
    switches = {name: False for name in ("reduce", "catalogue") if not plan[name]}
    chosen = {"random_passes": plan["random_passes"]} if GENERATED in plan["source"] else {}
    chosen |= {**switches, **plan["settings"]}
    chosen |= {name: plan[name] for name in _SHOWN_IF_SET if plan.get(name)}
    chosen |= {"against": plan["against"]["tvm"]} if plan.get("against") else {}
    return " · ".join(filter(None, (", ".join(targets), ", ".join(keywords(chosen)))))


def _format_target(target: str, tvm: str, version: str, **options: Any) -> str:
    return " ".join([target, *keywords(options), f"@{release_of(version)}"])

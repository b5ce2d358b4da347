"""The panel that starts, resumes and stops a hunt, and shows its progress."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import traitlets

from kit.errors import InputError
from kit.hunter.campaign import hunt
from kit.hunter.findings import Tally
from kit.ui.panel import Banner, Panel, view_files, view_script
from kit.ui.source import keywords
from kit.ui.store_watch import StoreWatch
from kit.ui.tasks import Task
from kit.upstream.releases import release_of

_DEFAULT_MINUTES = 10


@dataclass(frozen=True)
class _HuntRun:
    """The part of a hunt that one press of Start or Resume runs."""

    count: int | None
    minutes: float | None
    before: Tally
    stop: threading.Event = field(default_factory=threading.Event)

    def fraction_done(self, now: Tally) -> float:
        by_count = now.programs / self.count if self.count else 0
        by_time = (now.seconds - self.before.seconds) / 60 / self.minutes if self.minutes else 0
        return min(1, max(by_count, by_time))

    def state(self, now: Tally, running: bool) -> str:
        if self.stop.is_set():
            return "Stopped. The results so far are saved." if not running else "Stopping…"
        if not running and self.count and now.programs >= self.count:
            return "Done. Raise the number of programs to continue."
        if not running:
            return "Done."
        if self.fraction_done(now) == 1:
            return "Examining the last findings…"
        if now.programs == self.before.programs:
            return "Starting the workers…"
        return f"Hunting: {int(100 * self.fraction_done(now))}%"


class HuntPanel(Panel):
    _esm = view_script("hunt.js")
    _css = view_files("hunt.css")

    #: The initial values of the `count` and `minutes` fields.
    goal = traitlets.Dict().tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)
    state = traitlets.Dict().tag(sync=True)
    #: The number of the finding that is open in the explorer, or 0.
    exploring = traitlets.Int(0).tag(sync=True)

    def __init__(self, banner: Banner, watch: StoreWatch, refresh: Callable[[], None]) -> None:
        super().__init__(banner)
        self._watch = watch
        self._refresh = refresh
        self._run: _HuntRun | None = None
        self._options: dict[str, Any] = {}
        self._plan: dict[str, Any] = {}
        self.actions |= {"start": self.start, "stop": self.stop}

    def configure(
        self,
        count: int | None = None,
        minutes: float | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        examine: bool = True,
        **plan: Any,
    ) -> None:
        """Set the arguments for the next press of Start or Resume."""
        if count is None and minutes is None:
            minutes = _DEFAULT_MINUTES
        goal = {"count": count, "minutes": minutes}
        for name, value in goal.items():
            if not isinstance(value, Real | None):
                raise InputError(f"{name} must be a number, not {value!r}")
        self._options = {"workers": workers, "scheduler": scheduler, "examine": examine}
        self._plan = plan
        self.goal = {name: value and float(value) for name, value in goal.items()}
        self.show()

    def start(self, count: int | None = None, minutes: float | None = None) -> None:
        watch = self._watch
        if watch.is_written_elsewhere:
            raise InputError(f"Another hunt is writing to {watch.path.name}. Wait for it to end.")
        plan = self._plan or (watch.hunt.keywords() if watch.hunt else {})
        self.tasks.require_idle()
        self._run = run = _HuntRun(count, minutes, watch.contents.tally)
        self.running, self.goal = True, {"count": count, "minutes": minutes}
        self.show()

        def work(task: Task) -> None:
            try:
                hunt(count, watch.path, minutes=minutes, stop=task.stop, **self._options, **plan)
            except Exception:
                self._run = None
                raise
            finally:
                self._refresh()

        def end() -> None:
            self.running = False
            self.show()

        self.tasks.start(work, end, "A hunt", run.stop)

    def stop(self) -> None:
        self.tasks.stop()
        self.show()

    def show(self) -> None:
        with self.banner.handling():
            watch, tally = self._watch, self._watch.contents.tally
            if is_elsewhere := watch.is_written_elsewhere and not self.running:
                self._run, text = None, "Another hunt is writing to this store."
            else:
                text = self._run.state(tally, self.running) if self._run else ""
            given = ", ".join(keywords(self._plan)) or "the default settings"
            self.state = {
                "verb": "Resume" if watch.hunt else "Start",
                "is_elsewhere": is_elsewhere,
                "text": text,
                "done": self._run.fraction_done(tally) if self._run else 0,
                "store": watch.path.name,
                "path": str(watch.path),
                "plan": _format_plan(watch.hunt.plan) if watch.hunt else f"new, with {given}",
            }


def _format_plan(plan: dict[str, Any]) -> str:
    targets = (_format_target(**spec) for spec in plan["targets"])
    switches = {name: False for name in ("reduce", "catalogue") if not plan[name]}
    chosen = {"random_passes": plan["random_passes"], **switches, **plan["settings"]}
    return f"{', '.join(targets)} · {', '.join(keywords(chosen))}"


def _format_target(target: str, tvm: str, version: str, **options: Any) -> str:
    return " ".join([target, *keywords(options), f"@{release_of(version)}"])

"""The pass viewer: a build's passes, what each changed, and the code that came out."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
import traitlets

from kit.errors import InputError
from kit.formats.subject import Subject
from kit.reproduce.passes import tracing
from kit.reproduce.passes.record import Trace
from kit.runner.discovery import passes_of, pipelines_of
from kit.runner.target import Target
from kit.runner.targets import TargetLike, list_targets
from kit.runner.targets import target as find_target
from kit.runner.validation import validate
from kit.ui import pass_panes
from kit.ui.panel import Banner, Panel, view_files
from kit.workers.supervisor import Limits, Stopped


class ShownTrace(Trace):
    """A trace that shows itself in a notebook."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return FramedPassViewer(self)._repr_mimebundle_(**options)


def trace(program: Subject, target: TargetLike = "llvm", **options: Any) -> ShownTrace:
    """Build the program as `kit.run` would, and keep the module after each pass.

    `options` are those of `kit.target`, `time_limit` and `memory_limit_mb`.
    """
    return ShownTrace(**vars(tracing.trace(program, target, **options)))


def pass_viewer(
    program: Subject, target: TargetLike = "llvm", **options: Any
) -> "FramedPassViewer":
    """A widget that starts on the trace that `kit.trace` gives for the same arguments."""
    return FramedPassViewer(tracing.trace(program, target, **options))


class PassViewer(Panel):
    _esm = view_files("dom.js", "pane.js", "passes.js")
    _css = view_files("pane.css", "passes.css")

    #: The targets, pipelines and passes to choose from, each as a name and its help.
    offer = traitlets.Dict().tag(sync=True)
    choice = traitlets.Dict({"target": "", "pipeline": "", "passes": []}).tag(sync=True)
    busy = traitlets.Bool(False).tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    #: Why there is no trace, if there is none.
    refusal = traitlets.Unicode().tag(sync=True)
    steps = traitlets.List[object]().tag(sync=True)
    step = traitlets.Int(0).tag(sync=True)
    tabs = traitlets.List[object]().tag(sync=True)
    tab = traitlets.Unicode(pass_panes.DIFF).tag(sync=True)
    pane = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        #: The one on show.
        self.trace: Trace | None = None
        self._program: Subject | None = None
        self._targets: dict[str, Target] = {}
        self._limits = Limits()
        self._opening = ""
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self.react("step", self._picked)
        self.react("tab", self._fill_pane)
        self.actions |= {
            "choose": self.choose,
            "stop": self.stop,
            "show_whole": lambda: self._fill_pane(whole=True),
        }

    def show(self, program: Subject, targets: Sequence[TargetLike], at: str = "") -> None:
        """Offer these targets, and start to trace one, in the place of any trace under way.

        `at` names the step to open on.
        """
        usable = _usable(targets) or _usable(["llvm"])
        if program is self._program and usable == self._targets and (self.trace or self.busy):
            return
        self._program, self._targets, self._opening = program, usable, at
        chosen = self.choice["target"]
        self.choose(target=chosen if chosen in usable else next(iter(usable)))

    def open_on(self, finished: Trace) -> None:
        """Show that trace, and offer the named targets beside its own."""
        self._program = finished.program
        self._targets = _usable(list_targets()) | {finished.target.name: finished.target}
        self._limits = finished.limits
        self.choice = self.choice | {"target": finished.target.name}
        self.offer = self._offer(finished.target)
        self._present(finished)

    def choose(self, **change: Any) -> None:
        """Trace again, with another `target`, `pipeline` or list of `passes`."""
        choice: dict[str, Any] = self.choice | change
        target = self._targets[choice["target"]]
        self._stop.set()
        self._stop = stop = threading.Event()
        with self.hold_sync():
            self.choice, self.busy = choice, True
            self.offer = self.offer | {"targets": self._target_choices()}
            self.status = f"Tracing {target.name}…"
        self._thread = threading.Thread(target=self._work, args=[target, stop], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self.busy:
            self._refuse("Stopped.")

    def wait(self) -> None:
        """Return when the latest trace has ended."""
        if self._thread:
            self._thread.join()

    def _work(self, target: Target, stop: threading.Event) -> None:
        def check_cancel() -> None:
            if stop.is_set():
                raise Stopped

        with self.banner.catching():
            try:
                self._unless(stop, self._keep_to, self._offer(target))
                check_cancel()
                passes, pipeline = self.choice["passes"], self.choice["pipeline"] or None
                variant = tracing.one_target(target, passes=passes, pipeline=pipeline)
                assert self._program
                validate(variant)
                found = tracing.trace_build(self._program, variant, self._limits, check_cancel)
                for step in found.steps:  # Its diff is made here, where no click waits for it.
                    check_cancel()
                    pass_panes.format_step(step)
                self._unless(stop, self._present, found)
            except Stopped:
                pass
            except InputError as error:
                self._unless(stop, self._refuse, str(error))
            except Exception:
                self._unless(stop, self._refuse, "There is no trace.")
                raise

    def _unless(self, stop: threading.Event, act: Callable[[Any], None], argument: object) -> None:
        """A trace that has been replaced must not show over the newer one."""
        with self.banner.handling():
            if not stop.is_set():
                act(argument)

    def _target_choices(self) -> list[tuple[str, str]]:
        return [(name, target.description) for name, target in self._targets.items()]

    def _offer(self, target: Target) -> dict[str, Any]:
        return {
            "targets": self._target_choices(),
            "pipelines": list(pipelines_of(target).items()),
            "passes": list(passes_of(target).items()),
        }

    def _keep_to(self, offer: dict[str, Any]) -> None:
        """Another target may have another language or version, and so other passes."""
        passes = [name for name in self.choice["passes"] if name in dict(offer["passes"])]
        pipeline = (
            self.choice["pipeline"] if self.choice["pipeline"] in dict(offer["pipelines"]) else ""
        )
        with self.hold_sync():
            self.offer, self.choice = offer, self.choice | {"passes": passes, "pipeline": pipeline}

    def _present(self, found: Trace) -> None:
        watched = self._opening or (self.trace and self.trace.steps[self.step].name)
        self._opening = ""
        changed = [at for at, step in enumerate(found.steps) if at and step.changed]
        likely = [at for at in changed if found.steps[at].name == watched] or changed or [0]
        self.trace = None  # Or the reactions would pair the old trace with the new numbers.
        with self.hold_sync():
            self.steps = list(map(pass_panes.format_step, found.steps))
            self.step = len(found.steps) - 1 if found.failure else likely[0]
            self.tabs = list(tabs := pass_panes.tabs(found))
            if found.failure or self.tab not in dict(tabs):
                self.tab = pass_panes.DIFF
            self.trace, self.status, self.refusal, self.busy = found, found.summary, "", False
            self._fill_pane()

    def _refuse(self, reason: str) -> None:
        with self.hold_sync():
            self.trace, self.status, self.refusal, self.busy = None, "", reason, False

    def _picked(self) -> None:
        if self.trace and self.tab in self.trace.code:
            self.tab = pass_panes.DIFF
        self._fill_pane()

    def _fill_pane(self, whole: bool = False) -> None:
        # The click may have been on the list of an earlier trace.
        if self.trace and self.step < len(self.trace.steps):
            most = None if whole else pass_panes.FIRST_LINES
            self.pane = pass_panes.pane(self.trace, self.step, self.tab, most) | {"whole": whole}


class FramedPassViewer(ipywidgets.Box):  # type: ignore[misc]
    """The viewer by itself, outside the explorer."""

    def __init__(self, finished: Trace) -> None:
        self.banner = Banner()
        self.viewer = PassViewer(self.banner)
        self.viewer.open_on(finished)
        super().__init__([self.banner, self.viewer])
        self.add_class("rl-explorer").add_class("rl-pass-frame")

    @property
    def trace(self) -> Trace | None:
        """The one on show."""
        return self.viewer.trace

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = {"text/html": pass_panes.still(self.trace)} if self.trace else {}
        return dict(super()._repr_mimebundle_(**options)) | still

    def __repr__(self) -> str:
        return repr(self.trace) if self.trace else "<pass viewer>"


def _usable(targets: Sequence[TargetLike]) -> dict[str, Target]:
    """By name, with the TVM's where one target comes on several."""
    found = [each if isinstance(each, Target) else find_target(each) for each in targets]
    found = [each for each in found if each.build and not each.unavailable]
    names = [each.name for each in found]
    return {
        each.name + f" on {each.environment.name}" * (names.count(each.name) > 1): each
        for each in found
    }

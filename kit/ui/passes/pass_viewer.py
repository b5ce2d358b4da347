"""The pass viewer, which shows a build's passes, what each changed, and the generated code."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import traitlets

from kit.errors import InputError
from kit.formats.subject import Subject
from kit.reproduce.passes import tracing
from kit.reproduce.passes.record import Trace
from kit.runner.discovery import passes_of, pipelines_of
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.targets import TargetLike, list_targets
from kit.runner.targets import target as find_target
from kit.runner.validation import validate
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.base.still import KeepsStill
from kit.ui.base.tasks import Task
from kit.ui.passes import pass_panes
from kit.workers.supervisor import Limits


class ShownTrace(KeepsStill, Trace):
    """A trace that a notebook displays as a pass viewer."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return FramedPassViewer(self)._repr_mimebundle_(**options)


def trace(program: Subject, target: TargetLike = "llvm", **options: Any) -> ShownTrace:
    """Build the program as `kit.run` does, and record the module after each pass.

    `options` are `time_limit`, `memory_limit_mb` and the options of `kit.target`.
    """
    return ShownTrace(**vars(tracing.trace(program, target, **options)))


def pass_viewer(
    program: Subject, target: TargetLike = "llvm", **options: Any
) -> "FramedPassViewer":
    """Return a widget that shows the result of `kit.trace` for the same arguments."""
    return FramedPassViewer(tracing.trace(program, target, **options))


class PassViewer(Panel):
    _esm = view_script("pane.js", "passes.js")
    _css = view_files("pane.css", "passes.css")

    #: The targets, pipelines and passes to choose from, each as a name and its help.
    offer = traitlets.Dict().tag(sync=True)
    choice = traitlets.Dict({"target": "", "pipeline": "", "passes": []}).tag(sync=True)
    busy = traitlets.Bool(False).tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    #: Why there is no trace, if there is none.
    refusal = traitlets.Unicode().tag(sync=True)
    steps = traitlets.List[dict[str, Any]]().tag(sync=True)
    step = traitlets.Int(0).tag(sync=True)
    tabs = traitlets.List[object]().tag(sync=True)
    tab = traitlets.Unicode(pass_panes.DIFF).tag(sync=True)
    pane = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner) -> None:
        super().__init__(banner)
        self.trace: Trace | None = None
        self._program: Subject | None = None
        self._targets: dict[str, Target] = {}
        self._limits = Limits()
        self._opening = ""
        self._has_new_pass = False
        self.react("step", self._picked)
        self.react("tab", self._fill_pane)
        self.actions |= {
            "choose": self.choose,
            "stop": self.stop,
            "show_whole": lambda: self._fill_pane(whole=True),
        }

    def show(self, program: Subject, targets: Sequence[TargetLike], at: str = "") -> None:
        """Offer these targets and start tracing one. `at` names the step to select at first."""
        usable = _usable(targets) or _usable(["llvm"])
        if program is self._program and usable == self._targets and (self.trace or self.busy):
            return
        self._program, self._targets, self._opening = program, usable, at
        chosen = self.choice["target"]
        self.choose(target=chosen if chosen in usable else next(iter(usable)))

    def open_on(self, finished: Trace) -> None:
        """Show a finished trace, and offer the named targets as well as the trace's own."""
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
        self._has_new_pass = len(choice["passes"]) > len(self.choice["passes"])
        self.tasks.abandon()
        with self.hold_sync():
            self.choice, self.busy = choice, True
            self.offer = self.offer | {"targets": self._target_choices()}
            self.status = f"Tracing {target.name}…"
        self.tasks.start(lambda task: self._work(target, task), self._refuse_if_busy)

    def stop(self) -> None:
        self.tasks.abandon()
        self._refuse_if_busy("Stopped.")

    def _work(self, target: Target, task: Task) -> None:
        try:
            task.deliver(self._restrict_choice, self._offer(target))
            task.check_cancel()
            passes, pipeline = self.choice["passes"], self.choice["pipeline"] or None
            variant = tracing.one_target(target, passes=passes, pipeline=pipeline)
            assert self._program
            validate(variant)
            runner = Runner(limits=self._limits, check_cancel=task.check_cancel)
            found = tracing.trace_build(runner, self._program, variant)
            for step in found.steps:
                task.check_cancel()
                step.diff  # noqa: B018 (Compute each diff now, so that no click waits for it.)
            task.deliver(self._present, found)
        except InputError as error:
            task.deliver(self._refuse_if_busy, str(error))

    def _target_choices(self) -> list[tuple[str, str]]:
        return [(name, target.description) for name, target in self._targets.items()]

    def _offer(self, target: Target) -> dict[str, Any]:
        return {
            "targets": self._target_choices(),
            "pipelines": list(pipelines_of(target).items()),
            "passes": list(passes_of(target).items()),
        }

    def _restrict_choice(self, offer: dict[str, Any]) -> None:
        """Drop the chosen passes and pipeline that the new target does not offer."""
        passes = [name for name in self.choice["passes"] if name in dict(offer["passes"])]
        pipeline = self.choice["pipeline"]
        pipeline = pipeline if pipeline in dict(offer["pipelines"]) else ""
        with self.hold_sync():
            self.offer, self.choice = offer, self.choice | {"passes": passes, "pipeline": pipeline}

    def _present(self, found: Trace) -> None:
        watched = self._opening or (self.trace and self.trace.steps[self.step].name)
        self._opening = ""
        changed = [at for at, step in enumerate(found.steps) if at and step.changed]
        likely = [at for at in changed if found.steps[at].name == watched] or changed or [0]
        if self._has_new_pass:
            likely = self._steps_of_new_pass(found) or likely
        self.trace = None  # Keep the observers from using new step numbers on the old trace.
        with self.hold_sync():
            self.steps = pass_panes.listed_steps(found)
            self.step = len(found.steps) - 1 if found.failure else likely[0]
            self.tabs = list(tabs := pass_panes.tabs(found))
            if found.failure or self._has_new_pass or self.tab not in dict(tabs):
                self.tab = pass_panes.DIFF
            self.trace, self.status, self.refusal, self.busy = found, found.summary, "", False
            self._fill_pane()

    def _steps_of_new_pass(self, found: Trace) -> list[int]:
        """Return the steps of the pass that was just added, with any that had an effect first."""
        added = pass_panes.added_steps(found)
        own = [at for at in reversed(added) if added[at] in self.choice["passes"][-1:]]
        return sorted(own, key=lambda at: not found.steps[at].changed)

    def _refuse_if_busy(self, reason: str = "Tracing failed.") -> None:
        if self.busy:
            with self.hold_sync():
                self.trace, self.status, self.refusal, self.busy = None, "", reason, False

    def _picked(self) -> None:
        if self.trace and self.tab in self.trace.code:
            self.tab = pass_panes.DIFF
        self._fill_pane()

    def _fill_pane(self, whole: bool = False) -> None:
        # The click may have been on the list of an earlier trace.
        if self.trace and self.step < len(self.trace.steps):
            self.pane = pass_panes.for_view(pass_panes.pane(self.trace, self.step, self.tab), whole)


class FramedPassViewer(KeepsStill, ipywidgets.Box):  # type: ignore[misc]
    """The pass viewer as a standalone widget, outside the explorer."""

    def __init__(self, finished: Trace) -> None:
        self.banner = Banner()
        self.viewer = PassViewer(self.banner)
        self.viewer.open_on(finished)
        super().__init__([self.banner, self.viewer])
        self.add_class("rl-explorer").add_class("rl-pass-frame")

    @property
    def trace(self) -> Trace | None:
        return self.viewer.trace

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        static = {"text/html": pass_panes.static_html(self.trace)} if self.trace else {}
        return dict(super()._repr_mimebundle_(**options)) | static

    def __repr__(self) -> str:
        return repr(self.trace) if self.trace else "<pass viewer>"


def _usable(targets: Sequence[TargetLike]) -> dict[str, Target]:
    """Index the buildable targets by name, adding the TVM's name where names would collide."""
    found = [target if isinstance(target, Target) else find_target(target) for target in targets]
    found = [target for target in found if target.build and not target.unavailable]
    names = [target.name for target in found]
    return {
        target.name + f" on {target.environment.name}" * (names.count(target.name) > 1): target
        for target in found
    }

"""The widget that plays a lesson: its controls, and slides to step through."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from kit.draw import layout
from kit.errors import InputError
from kit.lessons.graphs import dot_with_notes
from kit.lessons.panes import for_view
from kit.lessons.slides import Choice, Control, Graph, Pane, Slide, Table
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.base.still import KeepsStill
from kit.ui.base.tasks import Task
from kit.ui.viewing.graph import CANVAS_JS, GRAPH_CSS

#: A script takes the controls' values as keywords, and `stop`, which is set when they change.
Script = Callable[..., Iterator[Slide]]

_VIEWS = Path(__file__).parent / "views"


class Player(Panel):
    _esm = view_script(*CANVAS_JS, "pane.js", _VIEWS / "panes.js", _VIEWS / "player.js")
    _css = GRAPH_CSS + view_files("pane.css", _VIEWS / "player.css")

    controls = traitlets.List[dict[str, Any]]().tag(sync=True)
    values = traitlets.Dict().tag(sync=True)
    #: The current step's number, caption and panes.
    slide = traitlets.Dict().tag(sync=True)
    #: The number of slides that exist so far.
    steps = traitlets.Int().tag(sync=True)
    working = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, controls: Sequence[Control], script: Script) -> None:
        super().__init__(
            banner,
            controls=[asdict(control) | {"options": list(control.options)} for control in controls],
            values={control.name: control.start for control in controls},
        )
        self._script = script
        self.slides: list[Slide] = []
        self.step = 0
        #: The step to show as soon as it exists. Infinity stands for the last step.
        self._wanted: float | None = 0
        self.react("values", self._restart)
        self.actions |= {"go": self.go, "move": self.move, "choose": self.choose}

    def begin(self) -> None:
        """Make the first slide synchronously, so that a bad program raises in the cell."""
        stop = threading.Event()
        slides = self._script(stop=stop, **self.values)
        self._add(next(slides))
        self._play(slides, stop)

    def go(self, step: int) -> None:
        """Show a step. If it is still being computed, show it when it is ready."""
        step = max(step, 0)
        if step >= len(self.slides) and self.working:
            self._wanted = step
        elif self.slides:
            self._wanted = None
            self._show(min(step, len(self.slides) - 1))

    def move(self, by: int) -> None:
        self.go(self.step + by)

    def close(self) -> None:
        self.tasks.abandon()
        super().close()

    def choose(self, title: str, option: str) -> None:
        # The click may have been on a slide that has since been replaced.
        panes = self.slides[self.step].panes if self._wanted is None else []
        for pane in panes:
            if isinstance(pane, Choice) and pane.title == title and option in pane.options:
                self._restart(answers=pane.options[option])

    def _restart(self, **more: object) -> None:
        if self._wanted is None:
            at_end = not (more or self.working) and 0 < self.step == len(self.slides) - 1
            self._wanted = math.inf if at_end else self.step
            self._show(self.step, stale=True)
        self.slides = []
        stop = threading.Event()
        self._play(self._script(stop=stop, **self.values, **more), stop)

    def _play(self, slides: Iterator[Slide], stop: threading.Event) -> None:
        def work(task: Task) -> None:
            for slide in slides:
                task.check_cancel()
                task.deliver(self._add, slide)

        self.working = True
        self.tasks.start(work, self._end, stop=stop)

    def _add(self, slide: Slide) -> None:
        self.slides.append(slide)
        if self._wanted == len(self.slides) - 1:
            self.go(len(self.slides) - 1)
        elif self._wanted is None:
            self.steps = len(self.slides)

    def _end(self) -> None:
        with self.hold_sync():
            self.working = False
            self.go(self.step if self._wanted is None else len(self.slides) - 1)

    def _show(self, step: int, stale: bool = False) -> None:
        """Show a slide. A stale one was made for earlier controls, and awaits its successor."""
        self.step, slide = step, self.slides[step]
        columns = [
            [for_view(_unmeasured(pane) if stale else pane) for pane in column]
            for column in slide.columns
        ]
        with self.hold_sync():
            caption = slide.caption
            self.slide = {"step": step, "caption": caption, "columns": columns, "stale": stale}
            self.steps = len(self.slides)


def _unmeasured(pane: Pane) -> Pane:
    if isinstance(pane, Table) and pane.is_measured:
        return replace(pane, entries=(), when_empty="Measuring again…")
    return pane


class Lesson(KeepsStill, ipywidgets.Box):  # type: ignore[misc]
    def __init__(self, title: str, controls: Sequence[Control], script: Script) -> None:
        self._title = title
        self._controls = {control.name: control for control in controls}
        self.banner = Banner()
        self.player = Player(self.banner, controls, script)
        super().__init__([self.banner, self.player])
        self.add_class("rl-explorer").add_class("rl-lesson")
        self.player.begin()

    @property
    def slides(self) -> list[Slide]:
        """All the slides for the current controls. This waits until they are computed."""
        self.wait()
        return self.player.slides

    def wait(self) -> None:
        self.player.wait()

    def close(self) -> None:
        self.player.close()
        super().close()

    def set(self, **values: object) -> None:
        """Set controls by name, as a student would with the mouse."""
        for name, value in values.items():
            if name not in self._controls:
                raise InputError(
                    f"There is no control {name!r}. Choose from {list(self._controls)}."
                )
            if value not in (options := self._controls[name].options):
                raise InputError(f"{name} must be one of {list(options)}, not {value!r}.")
        with self.banner.acting():
            self.player.values = self.player.values | values

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Add a picture of the first graph, for readers with no kernel."""
        static: dict[str, Any] = {"text/plain": repr(self)}
        panes = (pane for slide in self.player.slides for pane in slide.panes)
        if graph := next((pane for pane in panes if isinstance(pane, Graph)), None):
            static["image/png"] = layout.png(dot_with_notes(graph.dot, graph.notes))
        return dict(super()._repr_mimebundle_(**options)) | static

    def __repr__(self) -> str:
        return f"<lesson: {self._title}>"

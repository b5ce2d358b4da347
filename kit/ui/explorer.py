"""The explorer: its panels, and the program that they share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ipywidgets
import pandas as pd

from kit.errors import InputError
from kit.program import Program
from kit.runner.rows import to_csv, to_frame
from kit.runner.session import warm_up
from kit.ui.exports import ExportsPanel
from kit.ui.panel import Banner
from kit.ui.results_panel import ResultsPanel
from kit.ui.run_panel import RunPanel
from kit.ui.settings_panel import SettingsPanel
from kit.ui.source import Source
from kit.ui.viewer import Viewer

DEFAULT_TARGETS = ("llvm", "llvm-fused")


def explorer(
    program: Program | None = None,
    *,
    seed: int | None = None,
    targets: Sequence[str] = DEFAULT_TARGETS,
    **settings: Any,
) -> "Explorer":
    """A widget that draws and runs programs: the one given, or those of `kit.generate`."""
    if program is None:
        return Explorer(Source.generate(0 if seed is None else seed, settings), targets)
    if not isinstance(program, Program):
        raise InputError(
            "The explorer opens a program from kit.load, kit.parse or kit.generate, "
            f"not a {type(program).__name__}."
        )
    if seed is not None or settings:
        raise InputError("Give the explorer a program, or a seed and settings, but not both.")
    return Explorer(Source(program), targets)


class Explorer(ipywidgets.Box):  # type: ignore[misc]
    def __init__(self, source: Source, targets: Sequence[str]) -> None:
        self._source = source
        self.banner = banner = Banner()
        self.settings_panel = SettingsPanel(banner, source, self._show)
        self.viewer = Viewer(banner, source.program)
        self.results_panel = ResultsPanel(banner, self._return_to)
        self.run_panel = RunPanel(banner, targets, lambda: self._source, self.results_panel)
        files = {
            "save_program": lambda: (f"{self._stem}.relay", self.program.astext()),
            "save_picture": lambda: (f"{self._stem}.svg", self.viewer.svg()),
            "save_table": lambda: ("results.csv", self._csv()),
        }
        self.exports_panel = ExportsPanel(banner, lambda: self.code, files)
        controls = [self.settings_panel, self.run_panel]
        super().__init__([*controls, banner, self.viewer, self.results_panel, self.exports_panel])
        self.add_class("rl-explorer")
        warm_up()

    @property
    def program(self) -> Program:
        """The program on show."""
        return self._source.program

    @property
    def results(self) -> pd.DataFrame:
        """The rows of the latest run, as far as it has come."""
        batch = self.results_panel.batch
        return batch.frame() if batch else to_frame([])

    @property
    def code(self) -> str:
        """A line that opens an explorer on this program and these targets."""
        arguments = [*self._source.arguments(), f"targets={self.run_panel.targets!r}"]
        return f"kit.explorer({', '.join(arguments)})"

    @property
    def _stem(self) -> str:
        return Path(self.program.name).stem

    def _show(self, source: Source) -> None:
        self._source = source
        self.banner.problem = {}
        self.viewer.show(source.program)
        self.results_panel.compare_with(source)

    def _return_to(self, source: Source) -> None:
        self.settings_panel.restore(source)
        self._show(source)

    def _csv(self) -> str:
        if self.results.empty:
            raise InputError("There is no table to save yet. Press Run first.")
        return to_csv(self.results)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """With a picture, for readers with no kernel. An untrusted notebook shows only the PNG."""
        still = {
            "text/plain": repr(self),
            "image/svg+xml": self.program.svg(),
            "image/png": self.program.png(),
        }
        return dict(super()._repr_mimebundle_(**options)) | still

    def __repr__(self) -> str:
        return f"<explorer of {self._source}: {self.program.summary}>"

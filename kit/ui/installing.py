"""The panel's side of `views/install.js`."""

import threading
from typing import Any

import traitlets

from kit.ui.background import Background
from kit.ui.panel import Banner, Panel
from kit.workers.tvms import add_environment


class InstallingPanel(Panel):
    """One that offers to add what is missing."""

    #: What is being installed, and its latest line of progress.
    installing = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner, background: Background, **traits: Any) -> None:
        super().__init__(banner, **traits)
        self._background = background
        self._stop_install = threading.Event()
        self.actions |= {"install": self.install, "stop_install": self._stop_install.set}

    def install(self, name: str) -> None:
        def report(line: str) -> None:
            self.installing = {"name": name, "line": line}

        def begin() -> None:
            self._stop_install.clear()
            report("")

        def end() -> None:
            self._look_again()
            self.installing = {}

        self._background.start(
            "An install", begin, lambda: add_environment(name, report, self._stop_install), end
        )

    def _look_again(self) -> None:
        """After an install, whether or not it came to anything."""
        raise NotImplementedError

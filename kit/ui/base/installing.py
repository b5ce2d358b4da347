"""A base class for the panels that can install a TVM. Its view is `views/install.js`."""

from typing import Any

import traitlets

from kit.ui.base.panel import Banner, Panel
from kit.workers.environment import Environment
from kit.workers.tvms import add_environment


class InstallingPanel(Panel):
    #: What is being installed, and its latest line of progress.
    installing = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner, **traits: Any) -> None:
        super().__init__(banner, **traits)
        self.actions["install"] = self.install
        self.actions["stop_install"] = lambda: self.tasks.stop() if self.installing else None

    def install(self, name: str) -> None:
        def report(line: str) -> None:
            self.installing = {"name": name, "line": line}

        def end() -> None:
            self._after_install()
            self.installing = {}

        self.tasks.require_idle()
        report("")
        self.tasks.start(lambda task: add_environment(name, report, task.stop), end, "An install")

    def _after_install(self) -> None:
        """Update the panel after an install, whether or not it succeeded."""
        raise NotImplementedError


def format_version(version: Environment) -> dict[str, Any]:
    return {"name": version.name, "help": version.note, "missing": not version.installed}

"""The explorer's buttons that copy its state as code and save files."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from pathlib import Path

from kit.errors import os_errors
from kit.ui.panel import Banner, Panel, view_script

SAVED = Path("saved")


class ExportsPanel(Panel):
    _esm = view_script("exports.js")

    def __init__(
        self,
        banner: Banner,
        code: Callable[[], str],
        files: Mapping[str, Callable[[], tuple[str, str]]],
    ) -> None:
        """`files` maps each action to a function that returns a file's name and text."""
        super().__init__(banner)
        self.actions["copy"] = lambda: self.send({"copy": code()})
        self.actions |= {action: partial(self._save, make) for action, make in files.items()}

    def _save(self, make: Callable[[], tuple[str, str]]) -> None:
        self.send({"said": f"Saved as {save_new(SAVED, *make()).absolute()}"})


def free_path(folder: Path, name: str) -> Path:
    """Return an unused path in `folder`, numbering the name if it is taken."""
    plain = Path(re.sub(r"[^\w.-]+", "-", name).strip("-."))
    numbered = (plain.with_stem(f"{plain.stem} ({n})") if n > 1 else plain for n in count(1))
    return next(path for path in map(folder.joinpath, numbered) if not path.exists())


def save_new(folder: Path, name: str, text: str) -> Path:
    """Write a new file, and never overwrite an existing one."""
    with os_errors(f"Cannot save in {folder.absolute()}"):
        folder.mkdir(exist_ok=True)
        path = free_path(folder, name)
        with path.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
    return path

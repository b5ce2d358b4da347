"""The explorer's buttons that copy its state as code and save files."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from pathlib import Path

from kit.errors import InputError, os_errors
from kit.ui.base.highlight import PYTHON, highlight
from kit.ui.base.panel import Banner, Panel, view_script

SAVED = Path("saved")


class ExportsPanel(Panel):
    _esm = view_script("exports.js")
    automatic = frozenset({"report_copy"})

    def __init__(
        self,
        banner: Banner,
        code: Callable[[], str],
        files: Mapping[str, Callable[[], tuple[str, str]]],
    ) -> None:
        """`files` maps each action to a function that returns a file's name and text."""
        super().__init__(banner)
        self._code = code
        self.actions["copy"] = lambda: self.send({"code": code()})
        self.actions["report_copy"] = self._report_copy
        self.actions |= {action: partial(self._save, make) for action, make in files.items()}

    def _report_copy(self, code: str, is_copied: bool) -> None:
        def is_current() -> bool:
            try:
                return self._code() == code
            except InputError:  # For example, the program has since been edited into an error.
                return False

        if is_copied:
            self.banner.tell("Copied. Paste it into a cell to open this explorer.", is_current)
        else:
            text = "The browser refused access to the clipboard, so copy the code from here."
            self.banner.tell(text, is_current, runs=highlight(code, PYTHON))

    def _save(self, make: Callable[[], tuple[str, str]]) -> None:
        """Save a file, and offer to download it too, since the kernel may be on another machine."""
        name, text = make()
        try:
            path = save_new(SAVED, name, text)
        except InputError:
            self.banner.tell("You can still download the file.", file=(name, text))
            raise
        self.banner.tell(f"Saved as {path.absolute()}", file=(path.name, text))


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

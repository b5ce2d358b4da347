"""The base class of the widgets' panels, and the banner that shows their errors."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kit.errors import InputError
from kit.ui.tasks import TaskSlot

_VIEWS = Path(__file__).parent / "views"


def view_files(*names: str | Path) -> str:
    """Concatenate files from `views/`. A view is served as one text, and cannot import others."""
    return "\n".join((_VIEWS / name).read_text("utf-8") for name in names)


def view_script(*names: str | Path) -> str:
    """Return a view's module: the helpers in `dom.js`, and these files, which define `render`."""
    return view_files("dom.js", *names) + "export default { render };\n"


class Banner(anywidget.AnyWidget):
    """Shows errors, since Jupyter does not display exceptions from widget callbacks."""

    _esm = view_script("banner.js")
    _css = view_files("panel.css")

    problem = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problem = {"message": str(error)}
        except Exception as error:
            message = f"This is a bug in Relay Lab, not in your program or in TVM: {error!r}"
            self.problem = {"message": message, "trace": traceback.format_exc()}

    @contextmanager
    def handling(self) -> Iterator[None]:
        """Take the widget's lock and show any exception. Events can arrive on several threads."""
        with self._lock, self.catching():
            yield


class Panel(anywidget.AnyWidget):
    """One part of a widget. Its view syncs state through traits, and calls `actions` by name."""

    def __init__(self, banner: Banner, tasks: TaskSlot | None = None, **traits: Any) -> None:
        super().__init__(**traits)
        self.banner = banner
        self.tasks = tasks or TaskSlot(banner.handling)
        self.actions: dict[str, Callable[..., object]] = {}
        self.on_msg(self._act)

    def wait(self) -> None:
        self.tasks.wait()

    def react(self, trait: str, reaction: Callable[[], object]) -> None:
        def observer(_change: object) -> None:
            with self.banner.handling():
                reaction()

        self.observe(observer, trait)

    def _act(self, _panel: object, message: dict[str, Any], buffers: list[Any]) -> None:
        with self.banner.handling():
            self.banner.problem = {}
            self.actions[message["action"]](*buffers, **message["options"])

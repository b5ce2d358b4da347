"""What the widgets' panels share: a view from `views/`, named actions, and a place for errors."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from kit.errors import InputError

_VIEWS = Path(__file__).parent / "views"


def view_files(*names: str) -> str:
    """A view is served as one text, which can import nothing, so its files are joined."""
    return "\n".join((_VIEWS / name).read_text("utf-8") for name in names)


class Banner(anywidget.AnyWidget):
    """Shows what went wrong. Jupyter itself shows nothing of an exception in a callback."""

    _esm = view_files("dom.js", "banner.js")
    _css = view_files("panel.css")

    problem = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._one_at_a_time = threading.RLock()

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
        """Around each of the user's acts, which Jupyter may deliver on more than one thread."""
        with self._one_at_a_time, self.catching():
            yield


class Panel(anywidget.AnyWidget):
    """State is in traits. The view asks for anything else by the name of one of `actions`."""

    def __init__(self, banner: Banner, **traits: Any) -> None:
        super().__init__(**traits)
        self.banner = banner
        self.actions: dict[str, Callable[..., object]] = {}
        self.on_msg(self._act)

    def react(self, trait: str, reaction: Callable[[], object]) -> None:
        def observer(_change: object) -> None:
            with self.banner.handling():
                reaction()

        self.observe(observer, trait)

    def _act(self, _panel: object, message: dict[str, Any], buffers: list[Any]) -> None:
        with self.banner.handling():
            self.banner.problem = {}
            self.actions[message["action"]](*buffers, **message["options"])

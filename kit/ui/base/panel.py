"""The base class of the widgets' panels, and the banner that shows their messages."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import anywidget
import traitlets

from kit.errors import InputError
from kit.ui.base.message import Message
from kit.ui.base.tasks import SlotBusy, TaskSlot

_VIEWS = Path(__file__).parents[1] / "views"


def view_files(*names: str | Path) -> str:
    """Concatenate files from `views/`. A view is served as one text, and cannot import others."""
    return "\n".join((_VIEWS / name).read_text("utf-8") for name in names)


def view_script(*names: str | Path) -> str:
    """Return a view's module: the helpers in `dom.js`, and these files, which define `render`."""
    return view_files("dom.js", *names) + "export default { render };\n"


class Banner(anywidget.AnyWidget):
    """Shows a widget's messages. Jupyter does not display exceptions from widget callbacks."""

    _esm = view_script("banner.js")
    _css = view_files("panel.css")

    messages = traitlets.List[dict[str, Any]]().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        # Work that must not wait for the widget's lock can still report an error.
        self._list_lock = threading.RLock()
        self._shown: list[Message] = []
        self.on_msg(self._dismiss)

    @property
    def problem(self) -> dict[str, str]:
        """The latest error's `message`, with its `trace` if it is a bug. Empty if there is none."""
        errors = [shown for shown in self._shown if shown.is_error]
        return {"message": errors[-1].text, **errors[-1].extras} if errors else {}

    def tell(self, text: str, holds: Callable[[], bool] = lambda: True, **extras: Any) -> None:
        """Show a notice until the user next acts, or until `holds` returns False."""
        self._add(Message(text, holds=holds, extras=extras))

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except SlotBusy as error:
            self._add(Message(str(error), is_error=True, holds=error.holds))
        except InputError as error:
            self._add(Message(str(error), is_error=True))
        except Exception as error:
            text = f"This is a bug in Relay Lab, not in your program or in TVM: {error!r}"
            self._add(Message(text, is_error=True, extras={"trace": traceback.format_exc()}))

    @contextmanager
    def handling(self) -> Iterator[None]:
        """Take the widget's lock and show any exception. Events can arrive on several threads."""
        with self._lock, self.catching():
            try:
                yield
            finally:
                self._review()

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Handle an act of the user's, which ends the messages that came before it."""
        with self.handling():
            for shown in self._shown:
                if not shown.is_passed and shown.seconds_to_read:
                    self._review_after(shown.seconds_to_read)
                shown.is_passed = True
            self._review()
            yield

    def _review(self) -> None:
        with self._lock:
            self._drop(lambda shown: shown.is_over)

    def _review_after(self, seconds: float) -> None:
        timer = threading.Timer(seconds, self._review)
        timer.daemon = True
        timer.start()

    def _dismiss(self, _banner: object, request: dict[str, Any], _buffers: object) -> None:
        self._drop(lambda shown: shown.number == request["options"]["number"])

    def _add(self, new: Message) -> None:
        with self._list_lock:
            if not any(shown.text == new.text and not shown.is_passed for shown in self._shown):
                self._publish([*(shown for shown in self._shown if shown.text != new.text), new])

    def _drop(self, is_dropped: Callable[[Message], bool]) -> None:
        with self._list_lock:
            if dropped := list(filter(is_dropped, self._shown)):
                self._publish([shown for shown in self._shown if shown not in dropped])

    def _publish(self, shown: list[Message]) -> None:
        self._shown = shown
        self.messages = [message.for_view() for message in shown]


class Panel(anywidget.AnyWidget):
    """One part of a widget. Its view syncs state through traits, and calls `actions` by name."""

    #: The traits and actions that the view sends by itself. They do not end any message.
    automatic: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, banner: Banner, tasks: TaskSlot | None = None, **traits: Any) -> None:
        super().__init__(**traits)
        self.banner = banner
        self.tasks = tasks or TaskSlot(banner.handling)
        self.actions: dict[str, Callable[..., object]] = {"repeat": self._repeat}
        self.on_msg(self._act)

    def wait(self) -> None:
        self.tasks.wait()

    def react(self, trait: str, reaction: Callable[[], object]) -> None:
        def observer(_change: object) -> None:
            with self.banner.handling():
                reaction()

        self.observe(observer, trait)

    def set_state(self, sync_data: dict[str, Any]) -> None:
        with self._receiving(*sync_data):
            super().set_state(sync_data)

    def _repeat(self, **traits: Any) -> None:
        """Take changes that the view has made, but that may still be queued in the browser."""
        super().set_state(traits)

    def _act(self, _panel: object, message: dict[str, Any], buffers: list[Any]) -> None:
        with self._receiving(message["action"]):
            self.actions[message["action"]](*buffers, **message["options"])

    def _receiving(self, *names: str) -> AbstractContextManager[None]:
        is_automatic = set(names) <= self.automatic | {"repeat"}
        return self.banner.handling() if is_automatic else self.banner.acting()

"""Background work for the widgets.

A task runs on its own thread, which keeps going while a notebook cell is busy. It changes a widget
only through `Task.deliver`, so the result of a replaced task never overwrites a newer one.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from kit.errors import InputError
from kit.workers.supervisor import Stopped, cancel_check_of

#: The task whose thread this is, if any.
running_task: ContextVar["Task | None"] = ContextVar("running_task", default=None)


class SlotBusy(InputError):
    """Another task is in the way, for as long as `holds` returns True."""

    def __init__(self, name: str, holds: Callable[[], bool]) -> None:
        super().__init__(f"{name} is in progress. Stop it, or wait for it to finish.")
        self.holds = holds


class Task:
    def __init__(self, slot: "TaskSlot", name: str, stop: threading.Event) -> None:
        self._slot = slot
        self.name = name
        self.stop = stop
        self.check_cancel = cancel_check_of(stop)
        #: Set when the work ends. That needs no lock, so a click handler may wait for it.
        self.done = threading.Event()
        #: Whether the user has since started other work in this slot, which replaces its outcome.
        self.is_retried = False

    def deliver(self, update: Callable[..., object], *arguments: object) -> None:
        """Call `update` under the widget's lock, unless this task has been abandoned."""
        with self._slot.handling():
            if self._slot.current is self:
                update(*arguments)


class TaskSlot:
    """Holds one task at a time. Starting a task abandons the previous one."""

    def __init__(self, handling: Callable[[], AbstractContextManager[None]]) -> None:
        #: Takes the widget's lock, and shows any exception in its banner.
        self.handling = handling
        self.current: Task | None = None
        self._latest: Task | None = None
        self._thread: threading.Thread | None = None

    def start(
        self,
        work: Callable[[Task], object],
        end: Callable[[], object] = lambda: None,
        name: str = "A task",
        stop: threading.Event | None = None,
    ) -> Task:
        """Run `work` on a thread. Then deliver `end`, even if the work failed or was stopped."""

        def finish(error: Exception | None) -> None:
            self.current = None
            with self.handling():
                if error and not isinstance(error, Stopped):
                    raise error
            end()

        def run() -> None:
            running_task.set(task)
            error = None
            try:
                work(task)
            except Exception as raised:
                error = raised
            task.done.set()
            task.deliver(finish, error)

        task = Task(self, name, stop or threading.Event())
        with self.handling():
            self.abandon()
            if self._latest and running_task.get() is None:
                self._latest.is_retried = True
            self.current = self._latest = task
            self._thread = threading.Thread(target=run, daemon=True)
            self._thread.start()
        return task

    def require_idle(self) -> None:
        if task := self.current:
            raise SlotBusy(task.name, lambda: self.current is task)

    def stop(self) -> None:
        """Ask the task to stop. It may still deliver what it has so far."""
        if task := self.current:
            task.stop.set()

    def abandon(self) -> None:
        """Ask the task to stop, and discard anything that it delivers from now on."""
        with self.handling():
            self.stop()
            self.current = None

    def wait(self) -> None:
        """Wait for the latest task's last delivery. Do not call this under the widget's lock."""
        if self._thread:
            self._thread.join()

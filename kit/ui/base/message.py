"""The messages that a widget shows, and how long each one lasts.

A message goes when the user next acts, or as soon as it stops being true. An error from background
work may arrive while the user is busy with something else, so it is first given time to be read,
unless the user tries that work again.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from kit.ui.base.tasks import running_task

_SECONDS_TO_NOTICE = 5.0
_CHARACTERS_READ_PER_SECOND = 15
_numbers = count()


@dataclass(eq=False)
class Message:
    text: str
    is_error: bool = False
    #: Returns whether the message is still true.
    holds: Callable[[], bool] = lambda: True
    #: What `views/banner.js` shows with the text: a `trace`, `runs` of code, or a `file`.
    extras: dict[str, Any] = field(default_factory=dict)
    #: Whether the user has acted since it appeared.
    is_passed: bool = False

    def __post_init__(self) -> None:
        self.number = next(_numbers)
        self._task = running_task.get() if self.is_error else None
        self._read_at = time.monotonic()
        if self._task:
            self._read_at += _SECONDS_TO_NOTICE + len(self.text) / _CHARACTERS_READ_PER_SECOND

    @property
    def seconds_to_read(self) -> float:
        return max(self._read_at - time.monotonic(), 0)

    @property
    def is_over(self) -> bool:
        if self._task and self._task.is_retried:
            return True
        return (self.is_passed and not self.seconds_to_read) or not self.holds()

    def for_view(self) -> dict[str, Any]:
        return {"number": self.number, "text": self.text, "is_error": self.is_error, **self.extras}

"""What the interpreter computes with, besides numbers, containers and arrays."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_ELEMENTS = 1 << 22
#: For all of one script, in array elements. A step of Python counts as several.
_BUDGET, STEP = 1 << 26, 256


class NotUnderstood(Exception):
    """The message completes "Line 7 is not understood: "."""


class Exhausted(Exception):
    """The script does more work than the kit will follow."""


class _Opaque:
    """A value that is not known, such as a time or the result of a line that was not understood.

    Whatever is made from one is opaque too. It may be printed, but nothing may depend on it.
    """

    def __bool__(self) -> bool:
        raise NotUnderstood("it depends on a value that the kit cannot work out")


OPAQUE: Any = _Opaque()


@dataclass(frozen=True)
class Named:
    """Something that was imported, by its full name. Nothing is imported to make one."""

    path: str
    call: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call(self.path, *arguments, **keywords)


class StandIn:
    """An object of the kit's. A script sees only its attributes that start with `py_`.

    `py_call`, `py_item` and `py_with` are what calling, indexing and `with` use.
    """

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.member("call")(*arguments, **keywords)

    def member(self, name: str) -> Any:
        if not hasattr(type(self), f"py_{name}"):
            raise NotUnderstood(f"the kit does not know what {name} does there")
        return getattr(self, f"py_{name}")


class WorkLimit:
    def __init__(self) -> None:
        self._left = _BUDGET

    def spend(self, amount: int = STEP) -> None:
        self._left -= amount
        if self._left < 0:
            raise Exhausted

    def has_opaque(self, *values: Any) -> bool:
        """Also pays for them, part by part, since a small list can hold another many times."""
        found = False
        for part in parts_of(values):
            self.spend(STEP // 8 + elements_in(part))
            found |= part is OPAQUE
        return found


def parts_of(value: Any) -> Iterator[Any]:
    """It, and all that it holds."""
    pending = [value]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, dict):
            pending += [*part, *part.values()]


def elements_in(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return elements_of(value.shape)
    return len(value) if isinstance(value, str | bytes | range | list | tuple) else 0


def elements_of(shape: Any) -> int:
    """An extent of 0 counts as 1, since a reduction can remove it."""
    return math.prod(max(abs(int(extent)), 1) for extent in np.ravel(shape))


def bounded(count: float) -> None:
    if not abs(count) <= MOST_ELEMENTS:
        raise NotUnderstood(f"it makes more than {MOST_ELEMENTS:,} elements")

"""The values and limits of the static analysis of untrusted scripts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_ELEMENTS = 1 << 22
#: The budget for one script, in array elements, and the cost of evaluating one node.
_BUDGET, STEP = 1 << 26, 256


class NotUnderstood(Exception):
    """The analysis cannot handle a line. The message completes "Line 7 is not understood: "."""


class Exhausted(Exception):
    """The script has used up its work budget."""


class _Opaque:
    """An unknown value, such as a time or the result of a line that was not understood.

    Any value computed from it is opaque too. It may be printed, but it may not be tested.
    """

    def __bool__(self) -> bool:
        raise NotUnderstood("it depends on a value that is unknown until the script runs")


OPAQUE: Any = _Opaque()


@dataclass(frozen=True)
class Named:
    """An imported object, represented by its dotted path. Nothing is really imported."""

    path: str
    call: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.call(self.path, *arguments, **keywords)


class StandIn:
    """A substitute for a library's object. A script sees only its attributes that start with `py_`.

    Calling, indexing and `with` use `py_call`, `py_item` and `py_with`.
    """

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.member("call")(*arguments, **keywords)

    def member(self, name: str) -> Any:
        if not hasattr(type(self), f"py_{name}"):
            raise NotUnderstood(f"the attribute {name} cannot be read without running the script")
        return getattr(self, f"py_{name}")


class WorkLimit:
    def __init__(self) -> None:
        self._left = _BUDGET

    def spend(self, amount: int = STEP) -> None:
        self._left -= amount
        if self._left < 0:
            raise Exhausted

    def charge(self, result: Any) -> Any:
        self.spend(elements_in(result))
        return result

    def has_opaque(self, *values: Any) -> bool:
        """Whether any part is opaque. Charge the budget per part, since lists can share parts."""
        found = False
        for part in parts_of(values):
            self.spend(STEP // 8 + elements_in(part))
            found |= part is OPAQUE
        return found


def parts_of(value: Any) -> Iterator[Any]:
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
    """Count a shape's elements, taking an extent of 0 as 1 since a reduction can remove it."""
    return math.prod(max(abs(int(extent)), 1) for extent in np.ravel(shape))


def bounded(count: float) -> None:
    if not abs(count) <= MAX_ELEMENTS:
        raise NotUnderstood(f"it creates more than {MAX_ELEMENTS:,} elements")

"""Why some elements of a reference value cannot be judged."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self, TypeAlias

import numpy as np


class Kind(Enum):
    #: There is a plain answer, but a right compiler may give another.
    CONTESTED = auto()
    #: As above, because of a NaN or an infinity. A wider dtype may have a finite answer.
    NOT_FINITE = auto()
    #: There is no answer, so the element's value is only a placeholder.
    NO_ANSWER = auto()
    #: No one disputes the answer, but TVM is known to miss it, so the kit does not look for it.
    AVOIDED = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Doubt:
    #: For people. No code reads it.
    text: str
    kind: Kind = Kind.CONTESTED
    #: A mask of the elements in doubt. In a tensor it has that tensor's shape.
    where: Any = np.True_
    #: The operator at which it arose, once that is known.
    operator: str = ""

    def at(self, where: Any) -> Self | None:
        """The same doubt about the elements of this mask, or None if the mask has none."""
        return replace(self, where=where) if np.count_nonzero(where) else None

    def __str__(self) -> str:
        return f"{self.operator}: {self.text}" if self.operator else self.text


#: Any number of doubts. A plain text contests every element.
Doubts: TypeAlias = Doubt | str | Iterable["Doubts"] | None

NOT_FINITE = Doubt("NaN or infinity, which compilers may simplify away", Kind.NOT_FINITE)
UNBEATEN = Doubt("an infinity, which TVM passes over in its search for an extreme", Kind.AVOIDED)
OVERFLOW = Doubt("integer overflow", Kind.NO_ANSWER)
TOO_CLOSE = Doubt("too close to call, given rounding")
UNORDERED = Doubt("targets differ on how NaN is ordered")


def carried(doubts: Doubts, reach: Callable[[Any], Any]) -> list[Doubt | None]:
    """An operand's doubts as the result's. `reach` maps each mask to the result's."""
    return [doubt.at(reach(doubt.where)) for doubt in _flattened(doubts)]


def everywhere(doubts: Doubts) -> list[Doubt | None]:
    return carried(doubts, lambda _: np.True_)


def gathered(doubts: Doubts, shape: tuple[int, ...]) -> tuple[Doubt, ...]:
    """The doubts as a tensor of this shape holds them, the oldest first.

    An element has each reason once, from where it first arose, so a long chain adds no masks.
    """
    kept: dict[tuple[str, str], Doubt] = {}
    covered: dict[str, Any] = {}
    for doubt in _flattened(doubts):
        where = np.broadcast_to(doubt.where, shape)
        if doubt.text in covered:
            where = where & ~covered[doubt.text]
            if not where.any():
                continue
        covered[doubt.text] = where | covered.get(doubt.text, False)
        key = doubt.text, doubt.operator
        where = where | kept[key].where if key in kept else where
        kept[key] = replace(doubt, where=np.asarray(where))
    return tuple(kept.values())


def _flattened(doubts: Doubts) -> Iterator[Doubt]:
    if isinstance(doubts, Doubt):
        yield doubts
    elif isinstance(doubts, str):
        yield Doubt(doubts)
    elif doubts:
        for part in doubts:
            yield from _flattened(part)

"""Why some elements of a reference value cannot be judged."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self, TypeAlias

import numpy as np


class UncertaintyKind(Enum):
    #: There is a plain answer, but a right compiler may give another.
    CONTESTED = auto()
    #: As above, because of a NaN or an infinity. A wider dtype may have a finite answer.
    NOT_FINITE = auto()
    #: There is no answer, so the element's value is only a placeholder.
    NO_ANSWER = auto()
    #: No one disputes the answer, but TVM is known to miss it, so the kit does not look for it.
    AVOIDED = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Uncertainty:
    #: For people. No code reads it.
    text: str
    kind: UncertaintyKind = UncertaintyKind.CONTESTED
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
Uncertainties: TypeAlias = Uncertainty | str | Iterable["Uncertainties"] | None

NOT_FINITE = Uncertainty(
    "NaN or infinity, which compilers may simplify away", UncertaintyKind.NOT_FINITE
)
UNBEATEN = Uncertainty(
    "an infinity, which TVM passes over in its search for an extreme", UncertaintyKind.AVOIDED
)
OVERFLOW = Uncertainty("integer overflow", UncertaintyKind.NO_ANSWER)
TOO_CLOSE = Uncertainty("too close to call, given rounding")
UNORDERED = Uncertainty("targets differ on how NaN is ordered")


def carried(uncertainties: Uncertainties, reach: Callable[[Any], Any]) -> list[Uncertainty | None]:
    """An operand's doubts as the result's. `reach` maps each mask to the result's."""
    return [uncertainty.at(reach(uncertainty.where)) for uncertainty in _flattened(uncertainties)]


def everywhere(uncertainties: Uncertainties) -> list[Uncertainty | None]:
    return carried(uncertainties, lambda _: np.True_)


def gathered(uncertainties: Uncertainties, shape: tuple[int, ...]) -> tuple[Uncertainty, ...]:
    """The doubts as a tensor of this shape holds them, the oldest first.

    An element has each reason once, from where it first arose, so a long chain adds no masks.
    """
    kept: dict[tuple[str, str], Uncertainty] = {}
    covered: dict[str, Any] = {}
    for uncertainty in _flattened(uncertainties):
        where = np.broadcast_to(uncertainty.where, shape)
        if uncertainty.text in covered:
            where = where & ~covered[uncertainty.text]
            if not where.any():
                continue
        covered[uncertainty.text] = where | covered.get(uncertainty.text, False)
        key = uncertainty.text, uncertainty.operator
        where = where | kept[key].where if key in kept else where
        kept[key] = replace(uncertainty, where=np.asarray(where))
    return tuple(kept.values())


def _flattened(uncertainties: Uncertainties) -> Iterator[Uncertainty]:
    if isinstance(uncertainties, Uncertainty):
        yield uncertainties
    elif isinstance(uncertainties, str):
        yield Uncertainty(uncertainties)
    elif uncertainties:
        for part in uncertainties:
            yield from _flattened(part)

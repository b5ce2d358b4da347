"""Uncertainties: the reasons why some elements of a reference value cannot be checked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self, TypeAlias

import numpy as np


class UncertaintyKind(Enum):
    #: The reference has an answer, but a correct compiler may produce a different one.
    CONTESTED = auto()
    #: The answer is contested because of a NaN or an infinity. A wider dtype may give a finite one.
    NOT_FINITE = auto()
    #: The result is undefined, so the element's value is only a placeholder.
    NO_ANSWER = auto()
    #: The answer is well defined, but TVM is known to get it wrong, so the kit does not check it.
    AVOIDED = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Uncertainty:
    #: The reason, as shown to users. No code parses it.
    text: str
    kind: UncertaintyKind = UncertaintyKind.CONTESTED
    #: A mask of the uncertain elements. Inside a tensor, it has the tensor's shape.
    where: Any = np.True_
    #: The operator that caused the uncertainty, once that is known.
    operator: str = ""

    def at(self, where: Any) -> Self | None:
        """Return this uncertainty for the elements in the mask, or None if the mask is empty."""
        return replace(self, where=where) if np.count_nonzero(where) else None

    def __str__(self) -> str:
        return f"{self.operator}: {self.text}" if self.operator else self.text


#: Any number of uncertainties. A string marks every element as contested.
Uncertainties: TypeAlias = Uncertainty | str | Iterable["Uncertainties"] | None

NOT_FINITE = Uncertainty(
    "a value may be NaN or infinity, which optimisations need not preserve",
    UncertaintyKind.NOT_FINITE,
)
MISHANDLED_INFINITY = Uncertainty(
    "an operand is infinite, which TVM is known to mishandle when it finds a maximum or minimum",
    UncertaintyKind.AVOIDED,
)
OVERFLOW = Uncertainty(
    "integer overflow, which is undefined at 32 and 64 bits", UncertaintyKind.NO_ANSWER
)
EMPTY = Uncertainty(
    "there are no elements to reduce, so the result is undefined", UncertaintyKind.NO_ANSWER
)
TOO_CLOSE = Uncertainty(
    "a value is too close to a tie or a discontinuity, so rounding error could change the result"
)
NAN_ORDER = Uncertainty("an operand is NaN, and targets differ in how they compare NaN")


def propagated(
    uncertainties: Uncertainties, mask_map: Callable[[Any], Any]
) -> list[Uncertainty | None]:
    """Propagate uncertainties to a result. `mask_map` maps an operand's mask to the result's."""
    return [
        uncertainty.at(mask_map(uncertainty.where)) for uncertainty in _flattened(uncertainties)
    ]


def everywhere(uncertainties: Uncertainties) -> list[Uncertainty | None]:
    return propagated(uncertainties, lambda _: np.True_)


def merged(uncertainties: Uncertainties, shape: tuple[int, ...]) -> tuple[Uncertainty, ...]:
    """Broadcast the masks to `shape` and merge duplicates, keeping the oldest first.

    An element keeps each reason only from its first origin, so a long chain of calls adds no masks.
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

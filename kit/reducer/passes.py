"""A list of passes as a candidate for reduction."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from kit.reducer.probabilities import SUSPECT_WEIGHT, Part
from kit.reducer.search import windows


@dataclass(frozen=True)
class PassList:
    #: Each pass with its position in the original list, since a pass may run twice.
    steps: tuple[tuple[int, str], ...]
    #: The pass in which the failure occurs, if it is in the list.
    suspect: str | None = None
    details: ClassVar[tuple[int, ...]] = ()

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.steps)

    @property
    def size(self) -> int:
        return len(self.steps)

    @property
    def parts(self) -> dict[Part, float]:
        return {step: SUSPECT_WEIGHT if step[1] == self.suspect else 1 for step in self.steps}

    def checked(self, parent: PassList) -> PassList:
        return self

    def deletions(self) -> Sequence[Iterable[PassList]]:
        others = [step for step in self.steps if step[1] != self.suspect]
        return [map(self._without, windows(steps)) for steps in (others, self.steps)]

    def simplifications(self) -> Iterable[tuple[Hashable, PassList]]:
        return ()

    def _without(self, dropped: Sequence[tuple[int, str]]) -> PassList:
        return replace(self, steps=tuple(step for step in self.steps if step not in dropped))

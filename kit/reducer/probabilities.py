"""How likely the fault is to need each part of a program, given the trials so far.

The parts are taken to be independent, as in probabilistic delta debugging. With no evidence this
bisects; a trial that loses the fault shifts suspicion to the parts that it removed.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

Part: TypeAlias = Hashable

#: How much likelier a part is to be needed if the failure's message names it.
SUSPECT_WEIGHT = 30
#: How many parts a fault is expected to need. Most need one operator.
_NEEDED = 1.3
_SUREST = 0.9
#: The chance that a cut keeps the fault though a smaller one lost it, as by changing a value.
_DESPITE_A_LOSS = 0.05


class Probabilities:
    def __init__(self, weights: Mapping[Part, float], losses: Iterable[frozenset[Part]]) -> None:
        total = sum(weights.values())
        self._needed = {
            part: min(_NEEDED * weight / total, _SUREST) for part, weight in weights.items()
        }
        self._losses: list[frozenset[Part]] = []
        for removed in losses:
            self.lost_without(removed.intersection(weights))

    def lost_without(self, removed: frozenset[Part]) -> None:
        if not removed:
            return
        if not self.objections(removed):
            foreseen = 1 - self._none_needed(removed)
            for part in removed:
                self._needed[part] = min(self._needed[part] / foreseen, _SUREST)
        self._losses.append(removed)

    def objections(self, removed: frozenset[Part]) -> int:
        """How many trials lost the fault by removing no more than this."""
        return sum(loss <= removed for loss in self._losses)

    def chance_without(self, removed: frozenset[Part]) -> float:
        return self._none_needed(removed) * _DESPITE_A_LOSS ** self.objections(removed)

    def _none_needed(self, parts: frozenset[Part]) -> float:
        # An exact sum does not depend on the set's order, which differs between processes.
        return math.exp(math.fsum(math.log1p(-self._needed[part]) for part in parts))

"""The probability that the failure needs each part of a program, given the trials so far.

Parts are assumed to be independent, as in probabilistic delta debugging. With no evidence, this
amounts to bisection. A trial that passes raises the probability of the parts that it removed.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

Part: TypeAlias = Hashable

#: How much more likely a part is to be needed if the failure's message names it.
SUSPECT_WEIGHT = 30
#: The expected number of parts that a failure needs. Most need one operator.
_EXPECTED_PARTS = 1.3
_MAX_CHANCE = 0.9
#: The probability that a deletion still fails although a smaller one passed, as values can change.
_CHANCE_AFTER_PASS = 0.05


class Probabilities:
    def __init__(self, weights: Mapping[Part, float], passing: Iterable[frozenset[Part]]) -> None:
        total = sum(weights.values())
        self._needed = {
            part: min(_EXPECTED_PARTS * weight / total, _MAX_CHANCE)
            for part, weight in weights.items()
        }
        self._passing: list[frozenset[Part]] = []
        for removed in passing:
            self.record_pass(removed.intersection(weights))

    def record_pass(self, removed: frozenset[Part]) -> None:
        if not removed:
            return
        if not self.passing_subsets(removed):
            predicted = 1 - self._none_needed(removed)
            for part in removed:
                self._needed[part] = min(self._needed[part] / predicted, _MAX_CHANCE)
        self._passing.append(removed)

    def passing_subsets(self, removed: frozenset[Part]) -> int:
        """Count the passing trials that removed only a subset of these parts."""
        return sum(subset <= removed for subset in self._passing)

    def chance_of_failing(self, removed: frozenset[Part]) -> float:
        return self._none_needed(removed) * _CHANCE_AFTER_PASS ** self.passing_subsets(removed)

    def _none_needed(self, parts: frozenset[Part]) -> float:
        # `fsum` is exact, so the result does not depend on set order, which varies by process.
        return math.exp(math.fsum(math.log1p(-self._needed[part]) for part in parts))

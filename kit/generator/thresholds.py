"""Placement of a condition's constant, given the values that it is compared with.

The threshold splits the values, so that both branches run. It also lies close to one value, so that
an error in that value, or in the comparison, sends a run down the other branch. On the spine an
even split would soon leave no run for the deeper levels, so only one value is turned away there.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kit.ir.nodes import Var
from kit.ops.tensor import Array, Tensor

# The minimum number of values on each side, so that a nested branch can split them again.
_MIN_PER_SIDE = 2
_DISTANCE = 0.25
# The distance to keep from a value, in multiples of its error bound.
_CLEARANCE = 8


class Thresholds:
    """The values of a program's thresholds, which are tuned after each round of runs."""

    def __init__(self, under: Mapping[Var, bool], deep_above: Mapping[Var, bool]) -> None:
        self._under, self._deep_above = under, deep_above
        #: None stands for the initial 0.
        self.values: dict[Var, Array | None] = dict.fromkeys(under)
        #: What each threshold was compared with in this round, and on which input set.
        self._compared: dict[Var, list[tuple[int, Tensor]]] = defaultdict(list)
        self._is_tuning = False

    def start_round(self, is_tuning: bool) -> None:
        self._compared.clear()
        self._is_tuning = is_tuning

    def compare(self, threshold: Var, tensor: Tensor, input_set: int) -> Array | None:
        """Record a comparison, and return the threshold's value.

        The spine lets every run through until it is tuned, so one round sees all of its levels.
        """
        self._compared[threshold].append((input_set, tensor))
        if self.values[threshold] is None and self._is_tuning and threshold in self._deep_above:
            return spine_threshold([tensor], self._under[threshold], self._deep_above[threshold])
        return self.values[threshold]

    def tune(self) -> bool:
        """Move the thresholds, and return whether any has moved."""
        moved = False
        # The input sets that an outer condition of the spine turns away. Outer ones are seen first.
        gone: set[int] = set()
        for threshold, compared in self._compared.items():
            old, under = self.values[threshold], self._under[threshold]
            new: Array | None
            if (above := self._deep_above.get(threshold)) is None:
                new = place_threshold(old, [tensor for _, tensor in compared], under)
            else:
                left = [pair for pair in compared if pair[0] not in gone] or compared
                new = spine_threshold([tensor for _, tensor in left], under, above)
                deeper = {number for number, tensor in left if (tensor.data > new) == above}
                gone |= {number for number, _ in left} - deeper
            if new is not old and (old is None or new != old):
                self.values[threshold], moved = new, True
        return moved


def place_threshold(old: Array | None, seen: Sequence[Tensor], under: bool) -> Array | None:
    """Return a new threshold, or `old` itself if it is unchanged. None means the initial 0."""
    current = 0 if old is None else old
    values = _distinct(seen)
    if len(values) < 2:
        return old
    below = int(np.count_nonzero(values <= current))
    if min(below, len(values) - below) < min(len(values) // 2, _MIN_PER_SIDE):
        below = len(values) // 2
    new = _between(values[below - 1 : below + 1], under, _error(seen))
    return old if new == current else new


def spine_threshold(seen: Sequence[Tensor], under: bool, deep_above: bool) -> Array:
    """Return a threshold with the values above it if `deep_above`, and otherwise not above it.

    One value is put on the other side, if there is one to spare.
    """
    values, error = _distinct(seen), _error(seen)
    if len(values) > 1:
        return _between(values[:2] if deep_above else values[-2:], under, error)
    value = values[0].item()
    if values.dtype.kind != "f":
        return np.asarray(max(value - deep_above, np.iinfo(values.dtype).min), values.dtype)
    step = max(_DISTANCE, 2 * _CLEARANCE * error, abs(value) / 64)
    largest = float(np.finfo(values.dtype).max)
    beside = round(value - step if deep_above else value + step, 1)
    return np.asarray(min(max(beside, -largest), largest), values.dtype)


def _distinct(seen: Sequence[Tensor]) -> Array:
    return np.unique(np.concatenate([tensor.data.ravel() for tensor in seen]))


def _error(seen: Sequence[Tensor]) -> float:
    errors = (tensor.error.max(initial=0) for tensor in seen if tensor.error is not None)
    return float(max(errors, default=0))


def _between(pair: Array, under: bool, error: float) -> Array:
    low, high = pair
    if pair.dtype.kind == "f":
        new = np.asarray(_near(float(low), float(high), under, error), pair.dtype)
    else:
        new = np.asarray(high - 1 if under else low, pair.dtype)
    return new if low <= new < high else np.asarray(low)


def _near(low: float, high: float, under: bool, error: float) -> float:
    """Return a number with few digits, just below `high` if `under`, else just above `low`."""
    step = min(high / 4 - low / 4, max(_DISTANCE, 2 * _CLEARANCE * error))
    if not 0 < step < math.inf:
        return low
    return round(high - step if under else low + step, math.ceil(-math.log10(step)))

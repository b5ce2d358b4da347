"""Placement of a condition's constant, given the values that it is compared with.

The threshold splits the values, so that both branches run. It also lies close to one value, so that
an error in that value, or in the comparison, sends a run down the other branch.
"""

import math
from collections.abc import Sequence

import numpy as np

from kit.ops.tensor import Array, Tensor

# The minimum number of values on each side, so that a nested branch can split them again.
_MIN_PER_SIDE = 2
_DISTANCE = 0.25
# The distance to keep from a value, in multiples of its error bound.
_CLEARANCE = 8


def place_threshold(old: Array | None, seen: Sequence[Tensor], under: bool) -> Array | None:
    """Return a new threshold, or `old` itself if it is unchanged. None means the initial 0."""
    current = 0 if old is None else old
    values = np.unique(np.concatenate([tensor.data.ravel() for tensor in seen]))
    if len(values) < 2:
        return old
    below = int(np.count_nonzero(values <= current))
    if min(below, len(values) - below) < min(len(values) // 2, _MIN_PER_SIDE):
        below = len(values) // 2
    low, high = values[below - 1 : below + 1]
    if values.dtype.kind == "f":
        errors = (tensor.error.max(initial=0) for tensor in seen if tensor.error is not None)
        error = float(max(errors, default=0))
        new = np.asarray(_near(float(low), float(high), under, error), values.dtype)
    else:
        new = np.asarray(high - 1 if under else low, values.dtype)
    new = new if low <= new < high else np.asarray(low)
    return old if new == current else new


def _near(low: float, high: float, under: bool, error: float) -> float:
    """Return a number with few digits, just below `high` if `under`, else just above `low`."""
    step = min(high / 4 - low / 4, max(_DISTANCE, 2 * _CLEARANCE * error))
    if not 0 < step < math.inf:
        return low
    return round(high - step if under else low + step, math.ceil(-math.log10(step)))

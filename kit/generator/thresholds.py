"""Where to put the constant of a condition, given the values that it is compared with.

It splits them, so that both branches run. It also lies close to one of them, so that an error in
that value, or in the comparison, sends a run down the other branch.
"""

import math
from collections.abc import Sequence

import numpy as np

from kit.ops.tensor import Array, Tensor

# Each side gets this many values, so that a branch within it can be split again.
_FAIR_SHARE = 2
_CLOSE = 0.25
# The distance to keep from a value, in multiples of its error bound.
_CLEARANCE = 8


def placed(level: Array | None, seen: Sequence[Tensor], under: bool) -> Array | None:
    """`level` itself if it will do. None stands for the 0 that the program was built with."""
    values = np.unique(np.concatenate([each.data.ravel() for each in seen]))
    if len(values) < 2:
        return level
    below = int(np.count_nonzero(values <= (0 if level is None else level)))
    if min(below, len(values) - below) < min(len(values) // 2, _FAIR_SHARE):
        below = len(values) // 2
    low, high = values[below - 1 : below + 1]
    if values.dtype.kind == "f":
        error = max(
            (each.error.max(initial=0) for each in seen if each.error is not None), default=0
        )
        new = np.asarray(_near(float(low), float(high), under, float(error)), values.dtype)
    else:
        new = np.asarray(high - 1 if under else low, values.dtype)
    new = new if low <= new < high else np.asarray(low)
    return level if new == (0 if level is None else level) else new


def _near(low: float, high: float, under: bool, error: float) -> float:
    """A short number between the two, towards `high` if it is to be `under` it."""
    step = min(high / 4 - low / 4, max(_CLOSE, 2 * _CLEARANCE * error))
    if not 0 < step < math.inf:
        return low
    aim = high - step if under else low + step
    return round(aim, math.ceil(-math.log10(step)))

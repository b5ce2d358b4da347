"""The accepted difference between a result and the reference."""

import numpy as np
from numpy.typing import NDArray

from kit.ops.tensor import Tensor

# Error bounds follow the program as written. This factor allows for a compiler reassociating it.
_MARGIN = 2.0


def tolerance(tensor: Tensor) -> NDArray[np.float64]:
    """Return the absolute difference that the oracle accepts in each element: 0 if it is exact."""
    if tensor.error is None:
        return np.zeros(tensor.data.shape)
    with np.errstate(over="ignore"):
        return np.asarray(_MARGIN * tensor.error)

"""How far from the reference a result may be."""

import numpy as np
from numpy.typing import NDArray

from kit.ops.tensor import Tensor

# The bound follows the program as written. This leaves room for a compiler that regroups it.
_MARGIN = 2.0


def tolerance(tensor: Tensor) -> NDArray[np.float64]:
    """The absolute difference that the judge accepts in each element: 0 where it is exact."""
    if tensor.error is None:
        return np.zeros(tensor.data.shape)
    with np.errstate(over="ignore"):
        return np.asarray(_MARGIN * tensor.error)

"""Where the reference gives up on a call, sooner than exhaust the machine."""

import math
from collections.abc import Sequence

import numpy as np

from kit import limits
from kit.ops.tensor import Array, BeyondLimits


def require_room(shape: Sequence[int]) -> None:
    """An empty array counts as if it were not, since a rule may index along its other axes."""
    if math.prod(filter(None, shape)) > limits.TENSOR_ELEMENTS:
        raise BeyondLimits(
            f"an array of shape {tuple(shape)} is too large for the reference, "
            f"whose limit is {limits.TENSOR_ELEMENTS:,} elements"
        )


def matmul(a: Array, b: Array) -> Array:
    if a.size * b.size > limits.TENSOR_ELEMENTS:
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], b.shape[-1])
        require_room(shape)
        if math.prod(shape) * a.shape[-1] > limits.MULTIPLICATIONS:
            raise BeyondLimits(
                "this product is too large for the reference, "
                f"whose limit is {limits.MULTIPLICATIONS:,} multiplications"
            )
    return np.asarray(np.matmul(a, b))

"""A tensor as the reference knows it: a value, and how far a right compiler may be from it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kit.ir.types import TensorType

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    data: Array
    #: Per element, the absolute error that rounding can explain. None where there can be none.
    error: NDArray[np.float64] | None = None
    #: Why the value cannot be judged (undefined, contested or too close to call), if it cannot.
    doubt: str | None = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.data.shape, self.data.dtype.name)


class Undefined(Exception):
    """The program may trap here, as on an integer division by zero: the whole run means nothing."""

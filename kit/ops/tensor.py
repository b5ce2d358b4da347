"""A tensor as the reference knows it: a value, and how far a right compiler may be from it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kit.ir.types import DTYPES, TensorType

Array: TypeAlias = NDArray[Any]

# NumPy works out `dtype.name` anew each time, which costs as much as a small operator.
_NAMES = {np.dtype(name): name for name in DTYPES}


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    data: Array
    #: Per element, the absolute error that rounding can explain. None where there can be none.
    error: NDArray[np.float64] | None = None
    #: Why the value cannot be judged (undefined, contested or too close to call), if it cannot.
    doubt: str | None = None

    @property
    def dtype(self) -> str:
        return _NAMES[self.data.dtype]

    @property
    def type(self) -> TensorType:
        return TensorType(self.data.shape, self.dtype)


class Undefined(Exception):
    """The program may trap here, as on an integer division by zero: the whole run means nothing."""

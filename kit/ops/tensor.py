"""A tensor as the reference knows it: a value, and how far a right compiler may be from it."""

from typing import Any, Final, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from kit.ir.types import DTYPES, TensorType
from kit.ops.uncertainty import Uncertainties, UncertaintyKind, gathered

Array: TypeAlias = NDArray[Any]

# NumPy works out `dtype.name` anew each time, which costs as much as a small operator.
_NAMES = {np.dtype(name): name for name in DTYPES}


@final
class Tensor:
    __slots__ = ("data", "error", "uncertainties")

    def __init__(
        self,
        data: Array,
        error: NDArray[np.float64] | None = None,
        uncertainty: Uncertainties = None,
    ) -> None:
        self.data: Final = data
        #: Per element, the absolute error that rounding can explain. None where there can be none.
        self.error: Final = error
        #: Which elements cannot be judged, and why. The others are certain whatever those hold.
        self.uncertainties: Final = gathered(uncertainty, data.shape) if uncertainty else ()

    def __repr__(self) -> str:
        return f"Tensor({self.data!r}, error={self.error!r}, uncertainty={self.uncertainty!r})"

    @property
    def uncertainty(self) -> str | None:
        """The first reason why some element cannot be judged, if there is one."""
        return str(self.uncertainties[0]) if self.uncertainties else None

    def uncertain(self, *kinds: UncertaintyKind) -> NDArray[np.bool_]:
        """A mask of the elements with a doubt of one of these kinds, or by default of any."""
        mask = np.zeros(self.data.shape, bool)
        for uncertainty in self.uncertainties:
            if not kinds or uncertainty.kind in kinds:
                mask |= uncertainty.where
        return mask

    @property
    def dtype(self) -> str:
        return _NAMES[self.data.dtype]

    @property
    def type(self) -> TensorType:
        return TensorType(self.data.shape, self.dtype)


class Undefined(Exception):
    """The program may trap here, as on an integer division by zero: the whole run means nothing."""


class BeyondLimits(Undefined):
    """The run may have a meaning, but the reference lacks the time or the memory to find it."""

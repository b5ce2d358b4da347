"""The reference interpreter's tensor: values, error bounds and uncertainties."""

from typing import Any, Final, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from kit.ir.types import DTYPES, TensorType
from kit.ops.uncertainty import Uncertainties, UncertaintyKind, merged

Array: TypeAlias = NDArray[Any]

# NumPy recomputes `dtype.name` on every access, which costs as much as a small operator.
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
        #: For each element, the absolute error that rounding can explain. None if all are exact.
        self.error: Final = error
        #: The elements that cannot be checked, and why. The other elements do not depend on them.
        self.uncertainties: Final = merged(uncertainty, data.shape) if uncertainty else ()

    def __repr__(self) -> str:
        return f"Tensor({self.data!r}, error={self.error!r}, uncertainty={self.uncertainty!r})"

    @property
    def uncertainty(self) -> str | None:
        """The first reason why an element cannot be checked, or None if all can."""
        return str(self.uncertainties[0]) if self.uncertainties else None

    def uncertain(self, *kinds: UncertaintyKind) -> NDArray[np.bool_]:
        """Mask the elements that have an uncertainty of one of these kinds (by default, any)."""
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
    """The program may trap, as on integer division by zero, so no result can be checked."""


class BeyondLimits(Undefined):
    """The run may be well defined, but it exceeds the reference's time or memory limits."""

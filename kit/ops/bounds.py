"""Reference values with their error bounds, one element at a time.

A rule works out its result in float64, and its `spread`: how far the operands' errors can move it.
`rounded` then narrows the result to its dtype and adds the cost of that rounding. The bound covers
compilers that round at this point and those that do not, as with FMA or float16 kept in float32.

A rule also passes on its operands' doubts, to just the elements that depend on the doubted ones.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from kit.ir.types import FLOATS
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import NOT_FINITE as NOT_FINITE
from kit.ops.uncertainty import OVERFLOW as OVERFLOW
from kit.ops.uncertainty import TOO_CLOSE as TOO_CLOSE
from kit.ops.uncertainty import UNORDERED, Uncertainties, Uncertainty

Operands = ParamSpec("Operands")


class Precision(NamedTuple):
    #: The most that one rounding changes a value, relative to it.
    roundoff: float
    #: What one operation is allowed, relative to its result: two roundings, or more if affordable.
    step: float
    #: What one operation is allowed near 0, where some targets flush subnormal numbers.
    floor: float
    largest: float


PRECISION = {
    "float16": Precision(2.0**-11, 2.0**-10, 2.0**-24, 65504.0),
    "float32": Precision(2.0**-24, 2.0**-21, 2.0**-126, float(np.finfo("float32").max)),
    "float64": Precision(2.0**-53, 2.0**-46, 2.0**-1022, float(np.finfo("float64").max)),
}


def wide(x: Tensor) -> Array:
    return x.data.astype(np.float64)


def slack(x: Tensor) -> Any:
    """The error, as something that arithmetic takes."""
    return 0.0 if x.error is None else x.error


def exactly(data: Any, uncertainty: Uncertainties = None) -> Tensor:
    return Tensor(np.asarray(data), None, uncertainty)


def bounded(data: Any, error: Any, uncertainty: Uncertainties = None) -> Tensor:
    """A tensor from its data and an error that broadcasts to it."""
    data = np.asarray(data)
    if error is None or not np.count_nonzero(error):
        return Tensor(data, None, uncertainty)
    error = np.asarray(error)
    if error.shape != data.shape:
        error = np.broadcast_to(error, data.shape)
    return Tensor(data, error, uncertainty)


def rounded(
    value: Any,
    dtype: str,
    spread: Any = 0.0,
    *,
    scale: Any = None,
    exact: Any = None,
    settled: Any = False,
) -> Tensor:
    """The float64 `value` as a tensor of a float dtype.

    Rounding costs one step relative to `scale`, which is the value's own magnitude by default.
    It costs nothing where `exact` says that `value` is the true result, and the dtype holds it.
    NaN and infinity are doubted, except where they are `settled`.
    """
    precision = PRECISION[dtype]
    data = np.asarray(value, dtype)
    size = np.abs(value)
    error = ((size if scale is None else scale) + spread) * precision.step + precision.floor
    if exact is not None:
        error = error * ~(exact & (data == value) & (spread == 0))
    error = error + spread
    in_range = size + error <= precision.largest
    if every(in_range):
        return bounded(data, error)
    uncertainty = NOT_FINITE.at(~(in_range | settled))
    return bounded(data, np.where(in_range, error, 0.0), uncertainty)


def constant(value: float, dtype: str) -> Tensor:
    """A float attribute as an operand. TVM passes some of them through float32."""
    return rounded(np.float64(value), dtype, abs(float(np.float32(value)) - value), exact=True)


def short(x: Tensor) -> Any:
    """Where an element has so few digits that float64 holds its product with another."""
    return x.data.astype(np.float32) == x.data if x.dtype == "float64" else True


def swing(function: Callable[[Array], Array], x: Tensor, value: Array) -> Any:
    """The spread of a function that has no turning point within the error of `x`."""
    if x.error is None:
        return 0.0
    centre = wide(x)
    below, above = function(centre - x.error), function(centre + x.error)
    return np.where(x.error > 0, np.maximum(np.abs(below - value), np.abs(above - value)), 0.0)


def stepped(function: Callable[[Array], Array], x: Tensor) -> Tensor:
    """A rising step function, such as floor: exact, unless the error reaches across a step."""
    uncertainty = None
    if x.error is not None:
        centre = wide(x)
        crosses = function(centre - x.error) != function(centre + x.error)
        uncertainty = TOO_CLOSE.at(crosses & (x.error > 0))
    return exactly(function(x.data), (x.uncertainties, uncertainty))


def overflow_limit(data: Array) -> float | None:
    """Narrow integers wrap. TVM tells LLVM that the others, even unsigned, stay below this size."""
    if data.dtype.kind not in "iu" or data.itemsize <= 2:
        return None
    return 2.0 ** (8 * data.itemsize - (data.dtype.kind == "i"))


def wrapped(data: Any, estimate: Callable[[], Any]) -> Tensor:
    """An integer result. `estimate` gives it in float64, where it does not wrap."""
    data = np.asarray(data)
    limit = overflow_limit(data)
    return exactly(data, OVERFLOW.at(np.abs(estimate() - data) >= limit / 2) if limit else None)


def moved(move: Callable[..., Any], *sources: Tensor) -> Tensor:
    """The result of a function that only copies elements. Their errors and doubts go along."""
    data = np.asarray(move(*(x.data for x in sources)))
    uncertainties = []
    for uncertainty in {(d.text, d.operator): d for x in sources for d in x.uncertainties}.values():
        uncertainties.append(uncertainty.at(move(*(_share_of(uncertainty, x) for x in sources))))
    if all(x.error is None for x in sources):
        return Tensor(data, None, uncertainties)
    errors = (np.zeros(x.data.shape) if x.error is None else x.error for x in sources)
    return bounded(data, move(*errors), uncertainties)


def _share_of(uncertainty: Uncertainty, x: Tensor) -> Any:
    """The elements of `x` that have the same doubt."""
    alike = (
        own
        for own in x.uncertainties
        if (own.text, own.operator) == (uncertainty.text, uncertainty.operator)
    )
    return next((own.where for own in alike), np.broadcast_to(False, x.data.shape))


def with_uncertainty(x: Tensor, *uncertainties: Uncertainties) -> Tensor:
    """The tensor with these doubts ahead of its own. Their masks must broadcast to it."""
    return Tensor(x.data, x.error, (uncertainties, x.uncertainties)) if any(uncertainties) else x


def pointwise(rule: Callable[Operands, Tensor]) -> Callable[Operands, Tensor]:
    """Makes an elementwise rule pass on the doubts of its operands, which may broadcast."""

    @functools.wraps(rule)
    def passing_on(*args: Operands.args, **attrs: Operands.kwargs) -> Tensor:
        return with_uncertainty(
            rule(*args, **attrs), *(x.uncertainties for x in args if isinstance(x, Tensor))
        )

    return passing_on


def nan_uncertainty(*operands: Tensor) -> list[Uncertainty]:
    """For operators that order their operands, which NaN has no agreed place among."""
    uncertainties = (UNORDERED.at(np.isnan(x.data)) for x in operands if x.dtype in FLOATS)
    return [uncertainty for uncertainty in uncertainties if uncertainty]


# On small arrays these are several times quicker than `any` and `all`.
def some(mask: Any) -> bool:
    return bool(np.count_nonzero(mask))


def every(mask: Any) -> bool:
    return bool(np.count_nonzero(mask) == mask.size)

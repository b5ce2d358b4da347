"""Reference values of sums and of sums of products, in whatever order a compiler adds them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kit.ir.types import FLOATS
from kit.ops.bounds import (
    PRECISION,
    exactly,
    overflow_limit,
    rounded,
    slack,
    some,
    wide,
    with_uncertainty,
)
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import (
    NOT_FINITE,
    OVERFLOW,
    Uncertainties,
    Uncertainty,
    UncertaintyKind,
    carried,
)

# Worst cases compound from layer to layer until they bound nothing. So where a call has this many
# products, in one result or in all, as in a network, rounding errors are taken to be independent.
_MANY_TERMS, _MANY_PRODUCTS = 64, 2**16

_NO_TERMS = Uncertainty("the mean of no elements", UncertaintyKind.NO_ANSWER)


def summed(combine: Callable[..., Any], operands: Sequence[Tensor], terms: int) -> Tensor:
    """`combine` adds up at most `terms` elements of one array, or products of two, per result.

    It accumulates in the operands' dtype, as TVM does.
    """
    dtype = operands[0].dtype
    if dtype not in FLOATS:
        return with_uncertainty(_integer_sum(combine, operands), _among_terms(combine, operands))
    precision = PRECISION[dtype]
    values = [wide(x) for x in operands]
    sizes = [np.abs(x) for x in values]
    value, mass = combine(*values), combine(*sizes)
    drift = terms * mass
    if len(operands) == 1:
        spread = 0.0 if operands[0].error is None else combine(operands[0].error)
    elif terms < _MANY_TERMS and value.size * terms < _MANY_PRODUCTS:
        spread = _product_spread(combine, operands, sizes)
    else:
        spread = _product_spread(_independent(combine), operands, values)
        drift = (terms * np.abs(value) + math.sqrt(terms) * mass) / 2
    exact = None
    if some(spread == 0):
        # Whole multiples of one power of two add up exactly, while the dtype has digits for them.
        unit = math.prod(map(_unit, values))
        exact = mass < max(unit / precision.roundoff * (unit >= precision.floor), 5e-324)
    underflow = terms * precision.floor
    scale = mass + (drift * precision.roundoff + underflow) / precision.step
    result = rounded(value, dtype, spread, scale=scale, exact=exact)
    overflow = NOT_FINITE.at(~(mass <= precision.largest))
    return with_uncertainty(result, _among_terms(combine, operands), overflow)


def multiplied(combine: Callable[[Array], Any], x: Tensor, terms: int) -> Tensor:
    """`combine` multiplies at most `terms` elements together, per result."""
    values = wide(x)
    sizes = np.abs(values)
    inherited = carried(x.uncertainties, lambda mask: combine(mask + 1.0) > 1)
    # Some order of the factors reaches each of these on the way.
    highest = combine(np.maximum(sizes + slack(x), 1.0))
    if x.dtype not in FLOATS:
        data = np.asarray(combine(x.data.astype(np.int64))).astype(x.dtype)
        return Tensor(data, None, (inherited, _overflow_uncertainty(data, lambda: highest)))
    precision = PRECISION[x.dtype]
    value = combine(values)
    spread = 0.0 if x.error is None else np.abs(combine(sizes + x.error) - np.abs(value))
    lowest = combine(np.where(sizes == 0, 1.0, np.minimum(sizes, 1.0)))
    underflows = lowest < precision.floor / precision.roundoff
    # A product is exact while the dtype holds the product of the factors' odd parts.
    digits = _digits(values)[0]
    odd = np.where(sizes == 0, 1.0, np.abs(digits // np.maximum(digits & -digits, 1)))
    exact = (combine(odd) < 1 / precision.roundoff) & ~underflows
    drift = np.abs(value) * precision.roundoff + underflows * highest * precision.floor
    scale = np.abs(value) + terms * drift / precision.step
    result = rounded(value, x.dtype, spread, scale=scale, exact=exact)
    return with_uncertainty(result, inherited, NOT_FINITE.at(~(highest <= precision.largest)))


def averaged(total: Tensor, count: Any) -> Tensor:
    """A sum divided by how many terms it has. An integer mean truncates."""
    uncertainty = total.uncertainties, _NO_TERMS.at(np.asarray(count) <= 0)
    count = np.maximum(count, 1)
    if total.dtype not in FLOATS:
        if some(count > np.iinfo(total.data.dtype).max):
            return exactly(
                total.data, (uncertainty, f"the count of elements does not fit {total.dtype}")
            )
        count = count.astype(total.dtype)
        return exactly((total.data - np.fmod(total.data, count)) // count, uncertainty)
    exact = (count & (count - 1) == 0) | (total.data == 0)
    return with_uncertainty(
        rounded(wide(total) / count, total.dtype, slack(total) / count, exact=exact), uncertainty
    )


def _among_terms(combine: Callable[..., Any], operands: Sequence[Tensor]) -> Uncertainties:
    """The operands' doubts, at each result that has a doubted element in one of its terms."""

    def reach(position: int) -> Callable[[Array], Any]:
        ones = [np.broadcast_to(1.0, x.data.shape) for x in operands]
        return lambda mask: combine(*ones[:position], mask * 1.0, *ones[position + 1 :]) > 0

    return [
        carried(x.uncertainties, reach(position))
        for position, x in enumerate(operands)
        if x.uncertainties
    ]


def _integer_sum(combine: Callable[..., Any], operands: Sequence[Tensor]) -> Tensor:
    def reach() -> Any:
        """The terms of one sign may be added first."""
        values = [wide(x) for x in operands]
        return (combine(*map(np.abs, values)) + np.abs(combine(*values))) / 2

    total = combine(*(x.data.astype(np.int64) for x in operands))
    data = np.asarray(total).astype(operands[0].dtype)
    return Tensor(data, None, _overflow_uncertainty(data, reach))


def _overflow_uncertainty(data: Array, reach: Callable[[], Any]) -> Uncertainty | None:
    """`reach` bounds the magnitude of the partial results."""
    limit = overflow_limit(data)
    return OVERFLOW.at(~(reach() < limit * (1 - 2.0**-40))) if limit else None


def _product_spread(
    combine: Callable[..., Any], operands: Sequence[Tensor], factors: Sequence[Array]
) -> Any:
    a, b = operands
    spread: Any = 0.0
    if a.error is not None:
        spread = combine(a.error, factors[1] + slack(b))
    if b.error is not None:
        spread = spread + combine(factors[0], b.error)
    return spread


def _independent(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Errors that add in quadrature, or that all lean the same way, whichever gives more."""
    return lambda a, b: np.maximum(np.sqrt(combine(a * a, b * b)), np.abs(combine(a, b)))


def _unit(values: Array) -> float:
    """The greatest power of two that divides every element."""
    digits, exponent = _digits(values[(values != 0) & np.isfinite(values)])
    return float(np.ldexp(digits & -digits, exponent).min(initial=2.0**100))


def _digits(values: Array) -> tuple[Array, Array]:
    """Each value as an integer and a power of two."""
    fraction, exponent = np.frexp(values)
    return (fraction * 2.0**53).astype(np.int64), exponent - 53

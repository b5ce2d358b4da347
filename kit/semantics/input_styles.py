"""The kinds of value that seeded inputs are made of. Each exposes a different kind of bug.

Everything is made from a bit generator's raw stream by exact arithmetic, so the values are the same
on every machine and with every NumPy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kit.ops.tensor import Array

#: By item size, the rungs by which integers grow: the bits in their magnitudes. They are spaced so
#: that a product of up to 16 factors has one at which it fits its dtype, but not half that width.
INTEGER_BITS = {
    1: (3, 4, 5, 6, 7),
    2: (3, 5, 7, 11, 15),
    4: (3, 5, 7, 13, 26),
    8: (4, 7, 12, 24, 56),
}
RUNGS = range(5)

# These are powers of two, by item size.
#: `exp` overflows well within this, but a sum of some squares does not.
_LARGE = {2: 5, 4: 9, 8: 12}
#: Squares are then no larger than the epsilon of a normalisation.
_SMALL = {2: -7, 4: -9, 8: -9}
_WIDE = {2: 6, 4: 16, 8: 40}


@dataclass(frozen=True)
class Draw:
    """The randomness for one input of one set."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    seed: Sequence[int]
    #: How large integers may be: an index into `INTEGER_BITS`.
    rung: int
    #: A number of elements that every axis of the other inputs has, if it is longer than 1.
    extent: int

    def bits(self, stream: int) -> Array:
        raw = np.random.PCG64([*self.seed, stream]).random_raw(int(np.prod(self.shape)))
        return np.asarray(raw)

    def below(self, limit: int, stream: int = 0) -> Array:
        return (self.bits(stream) % np.uint64(limit)).astype(np.int64)

    def fractions(self) -> Array:
        """Between 0 and 1, with all the digits of a float64."""
        return (self.bits(1) >> np.uint64(11)) * 2.0**-53

    def signed(self, sizes: Array) -> Array:
        return sizes if self.dtype.kind == "u" else sizes * (1 - 2 * self.below(2, 2))

    def shuffled(self, values: Sequence[float]) -> Array:
        """These values over and over, so that each occurs if there is room."""
        return np.array(values, self.dtype)[np.argsort(self.bits(3)) % len(values)]

    def among(self, ordinary: Array, special: Sequence[float]) -> Array:
        """Up to half of the elements are special, and so few that most long rows have none."""
        values = ordinary.astype(self.dtype)
        places = np.argsort(self.bits(4))[: min((values.size + 1) // 2, 2 * len(special))]
        values[places] = np.resize(np.array(special, self.dtype), len(places))
        return values


#: Gives the elements as a vector, in any dtype that holds them.
Maker: TypeAlias = Callable[[Draw], Array]


def _full_mantissas(draw: Draw) -> Array:
    return draw.signed(2 * draw.fractions())


def _large(draw: Draw) -> Array:
    return draw.signed(draw.fractions()) * 2.0 ** _LARGE[draw.dtype.itemsize]


def _small(draw: Draw) -> Array:
    return draw.signed(draw.fractions()) * 2.0 ** _SMALL[draw.dtype.itemsize]


def _wide(draw: Draw) -> Array:
    reach = _WIDE[draw.dtype.itemsize]
    return draw.signed(np.ldexp(1 + draw.fractions(), draw.below(2 * reach) - reach))


def _negative(draw: Draw) -> Array:
    return -4 * draw.fractions()


def _halves(draw: Draw) -> Array:
    """The extremes come twice, so that they tie in a short row too."""
    return draw.shuffled([2.5, 2.5, -2.5, -2.5, 0, 0.5, 1, -1.5])


def _float_limits(draw: Draw) -> Array:
    limits = np.finfo(draw.dtype)
    edges = [limits.max, limits.min, limits.smallest_normal, -0.0, 1 / limits.eps]
    return draw.among(_full_mantissas(draw), list(map(float, edges)))


def _not_finite(draw: Draw) -> Array:
    return draw.among(_full_mantissas(draw), [-np.inf, np.nan, np.inf])


def _few_digits(draw: Draw) -> Array:
    """There is no 0 or -1, so they can divide anything."""
    return draw.signed(2 + draw.below(6))


def _negative_integers(draw: Draw) -> Array:
    sizes = 1 + draw.below(7)
    return sizes if draw.dtype.kind == "u" else -sizes


def large_integers(draw: Draw) -> Array:
    return _with_bits(draw, INTEGER_BITS[draw.dtype.itemsize][draw.rung])


def _wide_integers(draw: Draw) -> Array:
    return _with_bits(draw, 1 + draw.below(INTEGER_BITS[draw.dtype.itemsize][draw.rung], 5))


def _with_bits(draw: Draw, count: Any) -> Array:
    least = np.int64(1) << (count - 1)
    return draw.signed(least + draw.below(2**62) % least)


def _repeated_integers(draw: Draw) -> Array:
    return draw.shuffled([1, 0])


def indices(draw: Draw) -> Array:
    return draw.shuffled(range(min(draw.extent, np.iinfo(draw.dtype).max))[::-1])


def _integer_limits(draw: Draw) -> Array:
    """Neighbours this large are equal once they have been through a float."""
    limits = np.iinfo(draw.dtype)
    edges = [limits.max, limits.max - 1, *([limits.min, limits.min + 1] if limits.min else [])]
    return draw.among(_few_digits(draw), edges)


class Style(NamedTuple):
    floats: Maker
    #: None leaves them as they are in the first set.
    integers: Maker | None
    #: Whether it needs an oracle that knows which results are undefined or contested.
    is_special: bool = False


#: The most telling come first, since a large program gets only the first few.
STYLES = (
    Style(_full_mantissas, _few_digits),
    Style(_large, large_integers),
    Style(_halves, _repeated_integers),
    Style(_wide, _wide_integers),
    Style(_negative, _negative_integers),
    Style(_small, indices),
    Style(_float_limits, _integer_limits, is_special=True),
    Style(_not_finite, None, is_special=True),
)

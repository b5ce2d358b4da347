"""What the rules share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from kit.formats.tvmscript.translation.terms import Term, Untranslatable, op
from kit.ir.types import Shape
from kit.ops.checks import axes_in

Rule: TypeAlias = Callable[..., Any]
Ints: TypeAlias = int | Sequence[int]

#: The most elements in a mask or an intermediate tensor that the module itself does not have.
_LARGEST_AID = 2**24


def by_name(*rules: Rule, prefix: str = "") -> dict[str, Rule]:
    """`_sum` is the rule for `R.sum`."""
    return {prefix + each.__name__.removeprefix("_"): each for each in rules}


def unless(condition: object, what: str) -> None:
    if not condition:
        raise Untranslatable(what)


def affordable(shape: Sequence[int]) -> None:
    unless(math.prod(shape) <= _LARGEST_AID, "it is too large for the reference")


def listed(value: Ints, count: int = 1) -> tuple[int, ...]:
    return (value,) * count if isinstance(value, int) else tuple(value)


def axes_of(x: Term, axis: Ints | None) -> tuple[int, ...]:
    """From the front. None is all of them."""
    unless(axis is None or listed(axis), "an empty list of axes, on which versions disagree")
    return tuple(range(x.rank)) if axis is None else axes_in(x.rank, listed(axis))


def dtype_or(dtype: str | None, otherwise: str) -> str:
    return otherwise if dtype in (None, "", "void") else str(dtype)


def cast(x: Term, dtype: str) -> Term:
    return x if x.dtype == dtype else op("cast", x, dtype=dtype)


def reshaped(x: Term, shape: Sequence[int]) -> Term:
    if x.shape == tuple(shape):
        return x
    return op("reshape", x, newshape=shape, allowzero=0 in shape)


def flat(x: Term) -> Term:
    return reshaped(x, [math.prod(x.shape)])


def stretched(x: Term, shape: Shape) -> Term:
    return x if x.shape == shape else op("broadcast_to", x, shape=shape)


def permuted(x: Term, axes: Sequence[int]) -> Term:
    return x if list(axes) == list(range(x.rank)) else op("transpose", x, axes=axes)


def sliced(x: Term, cuts: dict[int, slice]) -> Term:
    """With Python's rules."""
    kept = {axis: range(x.shape[axis])[cut] for axis, cut in cuts.items()}
    kept = {axis: each or range(0) for axis, each in kept.items() if each != range(x.shape[axis])}
    if not kept:
        return x
    begin, strides = [each.start for each in kept.values()], [each.step for each in kept.values()]
    end = [each.stop if each.stop >= 0 else -x.shape[axis] - 1 for axis, each in kept.items()]
    return op("strided_slice", x, begin=begin, end=end, strides=strides, axes=list(kept))


def along(x: Term, values: Term, axes: Sequence[int]) -> Term:
    """`values`, which has those axes of `x`, shaped to broadcast against it."""
    unless(list(axes) == sorted(axes), "axes that are out of order")
    unless(values.shape == tuple(x.shape[axis] for axis in axes), f"{values.type} along {axes}")
    return reshaped(values, [n if axis in axes else 1 for axis, n in enumerate(x.shape)])

"""Comparing what a target computed with what the reference did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from kit.ir.types import TensorType
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.ops.uncertainty import UncertaintyKind
from kit.semantics.interpreter import Evaluation
from kit.semantics.mismatches import Mismatch, WrongCount, WrongType, WrongValue
from kit.semantics.reasons import Reason, ReasonKind

#: A difference that anyone would call a wrong value, relative to 1 or more: in general, in float16.
_VISIBLE = (0.01, 0.2)
#: How many times the whole output a bound must be, to say nothing about it.
_SWAMPING = 8


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["ok", "mismatch", "inconclusive"]
    #: An inconclusive result may have one too, beside the reason why it does not count.
    mismatch: Mismatch | None = None
    reason: Reason | None = None
    #: The largest finite absolute difference, over the elements that could be judged.
    max_error: float | None = None


def compare_outputs(
    expected: Evaluation, actual: Sequence[Array], reported: bool = False
) -> Comparison:
    """A wrong element is a mismatch even when the elements beside it cannot be judged.

    Of a `reported` program, one wants to know whether TVM gives the plain answer. So an answer that
    is in doubt is right if TVM gives it all the same, and no visible difference passes as rounding.
    """
    if expected.undefined:
        return Comparison("inconclusive", reason=Reason(expected.because, expected.undefined))
    try:
        return _compared(expected, actual, reported)
    except MemoryError:
        reason = Reason(ReasonKind.LIMIT, "The kit ran out of memory as it compared the outputs")
        return Comparison("inconclusive", reason=reason)


def _compared(expected: Evaluation, actual: Sequence[Array], reported: bool) -> Comparison:
    judgement = _within_bounds(expected, actual)
    if judgement.verdict == "inconclusive" and reported:
        judgement = _at_face_value(expected, actual, judgement)
    reason = Reason(ReasonKind.ROUNDING, "Rounding may or may not explain the difference")
    if judgement.verdict == "ok" and judgement.max_error:
        for number, (wanted, got) in enumerate(zip(expected.outputs, actual, strict=True)):
            if gap := _visible_difference(number, wanted, got, reported):
                return Comparison("inconclusive", gap, reason, judgement.max_error)
    is_held_closer = judgement.verdict == "ok" and expected.strict
    if is_held_closer and (loss := _within_bounds(Evaluation(expected.strict), actual).mismatch):
        return Comparison("inconclusive", loss, reason, judgement.max_error)
    return judgement


def as_reported(expected: Evaluation) -> Evaluation:
    """Without the doubts that only keep the kit's own programs clear of a known fault."""
    return _keeping(expected, set(UncertaintyKind) - {UncertaintyKind.AVOIDED})


def _at_face_value(
    expected: Evaluation, actual: Sequence[Array], doubtful: Comparison
) -> Comparison:
    if (undisputed := _within_bounds(as_reported(expected), actual)).verdict != "inconclusive":
        return undisputed
    plain = _within_bounds(_keeping(expected, {UncertaintyKind.NO_ANSWER}), actual)
    return replace(doubtful, mismatch=plain.mismatch) if plain.verdict == "mismatch" else plain


def _keeping(expected: Evaluation, kinds: set[UncertaintyKind]) -> Evaluation:
    """The same outputs, with only the doubts of these kinds."""
    return Evaluation(
        tuple(
            Tensor(
                x.data,
                x.error,
                [uncertainty for uncertainty in x.uncertainties if uncertainty.kind in kinds],
            )
            for x in expected.outputs
        )
    )


def _within_bounds(expected: Evaluation, actual: Sequence[Array]) -> Comparison:
    if len(actual) != len(expected.outputs):
        return Comparison("mismatch", WrongCount(len(expected.outputs), len(actual)))
    errors = []
    faults: list[Mismatch] = []
    for number, (wanted, got) in enumerate(zip(expected.outputs, actual, strict=True)):
        got_type = TensorType(got.shape, got.dtype.name)
        if got_type != wanted.type:
            faults.append(WrongType(number, wanted.type, got_type))
        elif not (wanted.uncertainties and wanted.uncertain().all()):
            distance = _distance(wanted.data, got)
            if wanted.uncertainties:
                distance = np.where(wanted.uncertain(), 0.0, distance)
            errors.append(float(distance.max(initial=0, where=np.isfinite(distance))))
            if fault := _difference(number, wanted, got, distance):
                faults.append(fault)
    max_error = max(errors, default=None)
    if faults:
        return Comparison("mismatch", faults[0], None, max_error)
    if expected.uncertainty:
        return Comparison(
            "inconclusive", None, Reason(ReasonKind.UNCERTAIN, expected.uncertainty), max_error
        )
    return Comparison("ok", max_error=max_error)


def _distance(wanted: Array, got: Array) -> Array:
    """Zero where the two are equal or both NaN; infinite where only one is NaN."""
    if wanted.dtype.kind != "f":
        # Unsigned subtraction is exact where float64 would round 64-bit neighbours together.
        high, low = np.maximum(wanted, got), np.minimum(wanted, got)
        return np.asarray(np.subtract(high.astype(np.uint64), low.astype(np.uint64)), np.float64)
    with np.errstate(all="ignore"):
        distance = np.abs(wanted.astype(np.float64) - got.astype(np.float64))
    same = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
    return np.where(same, 0.0, np.where(np.isnan(distance), np.inf, distance))


def _visible_difference(
    output: int, wanted: Tensor, got: Array, reported: bool
) -> WrongValue | None:
    """One that is within the bound only because the bound leaves no digit standing."""
    if wanted.error is None:
        return None
    distance, size = _distance(wanted.data, got), np.abs(wanted.data, dtype=np.float64)
    visible = distance > _VISIBLE[wanted.dtype == "float16"] * np.fmax(size, 1)
    if not reported:
        with np.errstate(over="ignore"):
            swamping = _SWAMPING * (np.fmax.reduce(size, None) + distance.max())
        visible &= tolerance(wanted) > swamping
    return _difference(output, wanted, got, distance, visible)


def _difference(
    output: int, wanted: Tensor, got: Array, distance: Array, wrong: Any = None
) -> WrongValue | None:
    allowed = np.broadcast_to(tolerance(wanted), distance.shape)
    wrong = np.isinf(distance) | (distance > allowed) if wrong is None else wrong
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(np.where(wrong, distance, -1)), distance.shape)
    values = wanted.data[worst], got[worst], float(allowed[worst])
    return WrongValue(output, tuple(map(int, worst)), *values, int(wrong.sum()), wrong.size)

"""Comparing what a target computed with what the reference did."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kit.ir.types import TensorType
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.semantics.interpreter import Evaluation


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["ok", "mismatch", "inconclusive"]
    message: str = ""
    #: The largest finite absolute difference, over the outputs that could be judged.
    max_error: float | None = None


def judge(expected: Evaluation, actual: Sequence[Array]) -> Judgement:
    """A wrong output is a mismatch even when another output cannot be judged."""
    if expected.undefined:
        return Judgement("inconclusive", expected.undefined)
    if len(actual) != len(expected.outputs):
        return Judgement("mismatch", f"expected {len(expected.outputs)} outputs, got {len(actual)}")
    errors, faults = [], []
    for number, (wanted, got) in enumerate(zip(expected.outputs, actual, strict=True)):
        got_type = TensorType(got.shape, got.dtype.name)
        if got_type != wanted.type:
            faults.append(f"output {number}: expected {wanted.type}, got {got_type}")
        elif not wanted.doubt:
            distance = _distance(wanted.data, got)
            errors.append(float(distance.max(initial=0, where=np.isfinite(distance))))
            if fault := _difference(wanted, got, distance):
                faults.append(f"output {number}{fault}")
    max_error = max(errors, default=None)
    if faults:
        return Judgement("mismatch", faults[0], max_error)
    if expected.doubt:
        return Judgement("inconclusive", expected.doubt, max_error)
    return Judgement("ok", "", max_error)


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


def _difference(wanted: Tensor, got: Array, distance: Array) -> str | None:
    allowed = np.broadcast_to(tolerance(wanted), distance.shape)
    wrong = np.isinf(distance) | (distance > allowed)
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(np.where(wrong, distance, -1)), distance.shape)
    place = f"[{', '.join(map(str, worst))}]" if worst else ""
    margin = f" ± {allowed[worst]:.2g}" if allowed[worst] > 0 else ""
    count = f" ({wrong.sum()} of {wrong.size} elements differ)" if wrong.size > 1 else ""
    return f"{place}: expected {wanted.data[worst]!s}{margin}, got {got[worst]!s}{count}"

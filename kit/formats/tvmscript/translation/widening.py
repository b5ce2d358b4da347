"""The answer that an overflow on the way hides.

The reference works in the module's own dtypes, so a float16 `layer_norm` of values near 300
overflows in its variance. TVM may work more widely and be right, or overflow alike and be wrong.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kit.ops.bounds import bounded, slack
from kit.ops.tensor import Array
from kit.ops.uncertainty import UncertaintyKind
from kit.semantics.approximate import approximate, coarsest
from kit.semantics.interpreter import Evaluation

_NARROW = re.compile(r"\bfloat(?:16|32)\b")


def has_overflowed(evaluation: Evaluation) -> bool:
    return any(output.uncertain(UncertaintyKind.NOT_FINITE).any() for output in evaluation.outputs)


def widened_text(source: str) -> str:
    return _NARROW.sub("float64", source)


def widened(array: Array) -> Array:
    return array.astype("float64") if array.dtype.kind == "f" else array


def with_wide_values(
    narrow: Evaluation, wide: Evaluation | None, dtypes: Iterable[str]
) -> Evaluation:
    """Each element that overflowed stays in doubt, but has the value that float64 gives it."""
    if wide is None or len(wide.outputs) != len(narrow.outputs):
        return narrow
    dtype, outputs = coarsest(dtypes), list(narrow.outputs)
    for index, (own, exact) in enumerate(zip(narrow.outputs, wide.outputs, strict=True)):
        if own.data.shape != exact.data.shape:
            continue
        if (hidden := own.uncertain(UncertaintyKind.NOT_FINITE) & ~exact.uncertain()).any():
            with np.errstate(over="ignore"):
                (plain,) = approximate([exact.data.astype(own.dtype)], [], dtype).outputs
            error = np.where(hidden, slack(plain), slack(own))
            outputs[index] = bounded(
                np.where(hidden, plain.data, own.data), error, own.uncertainties
            )
    return replace(narrow, outputs=tuple(outputs))

"""Expected values from another implementation, which cannot say how far rounding may move them.

That is estimated instead: the other is run again on inputs that differ in their last digits.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import NOT_FINITE, TOO_CLOSE
from kit.semantics.interpreter import Evaluation

#: By float dtype, from the coarsest: the relative change that rounding may add up to.
NUDGES = {
    "float8": 2.0**-2,
    "bfloat16": 2.0**-6,
    "float16": 2.0**-9,
    "float32": 2.0**-17,
    "float64": 2.0**-40,
}
_NEIGHBOURS = 3
#: A few neighbours show less than the worst case.
_SPREAD_MARGIN = 4
#: An element that moves by this many nudges, or by half its size, has jumped rather than drifted.
_JUMP = 2**10


def coarsest(dtypes: Iterable[str]) -> str:
    """The float dtype whose rounding matters most."""
    present = set(dtypes)
    return next((each for each in NUDGES if each in present), "float32")


def nudged(inputs: Mapping[str, Array], dtype: str) -> list[dict[str, Array]]:
    """Nearby sets of inputs, if any input has floats. `dtype` is the coarsest that is in use."""
    floats = [name for name, array in inputs.items() if array.dtype.kind == "f"]
    sets = [dict(inputs) for _ in range(_NEIGHBOURS if floats else 0)]
    for seed, name in enumerate(floats):
        array = inputs[name]
        bits = np.random.PCG64(seed).random_raw(array.size).reshape(array.shape)
        first, last = (1.0 - 2 * (bits >> np.uint64(bit) & np.uint64(1)) for bit in (0, 1))
        for each, signs in zip(sets, (first, -first, last), strict=True):
            with np.errstate(over="ignore"):
                each[name] = np.asarray(array * (1 + signs * NUDGES[dtype]), array.dtype)
    return sets


def approximate(
    outputs: Sequence[Array], neighbours: Sequence[Sequence[Array]], dtype: str
) -> Evaluation:
    """`neighbours` has the outputs on each of the `nudged` inputs."""
    comparable = [each for each in neighbours if len(each) == len(outputs)]
    return Evaluation(
        tuple(
            _bounded(np.asarray(output), [np.asarray(each[at]) for each in comparable], dtype)
            for at, output in enumerate(outputs)
        )
    )


def _bounded(output: Array, neighbours: list[Array], dtype: str) -> Tensor:
    alike = [each for each in neighbours if each.shape == output.shape]
    reshaped = TOO_CLOSE.at(len(alike) < len(neighbours))
    if output.dtype.kind != "f":
        changed = [TOO_CLOSE.at(each != output) for each in alike]
        return Tensor(output, None, (reshaped, changed))
    nudge = NUDGES[coarsest([dtype, output.dtype.name])]
    finite = np.isfinite(output)
    size = np.where(finite, np.abs(output, dtype=np.float64), 0.0)
    # A small element may be the difference of ordinary ones, and TVM's tanh is rough near 0.
    scale = size + (np.median(size) if size.size else 0.0) + 1 / 16
    spread = np.zeros(output.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        for each in alike:
            moved = np.nan_to_num(np.abs(each.astype(np.float64) - output), nan=np.inf)
            spread = np.maximum(spread, np.where(finite, moved, 0.0))
    jumped = spread > scale * min(nudge * _JUMP, 0.5)
    error = np.asarray(scale * nudge + _SPREAD_MARGIN * np.where(jumped, 0.0, spread))
    return Tensor(output, error, (reshaped, TOO_CLOSE.at(jumped), NOT_FINITE.at(~finite)))

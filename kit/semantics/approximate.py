"""Error bounds for expected values that come from an implementation other than the reference.

The bounds are estimated by running it again on inputs that differ in their last digits.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import NOT_FINITE, TOO_CLOSE
from kit.semantics.interpreter import Evaluation

#: The relative error that rounding may accumulate in each float dtype, coarsest first.
PERTURBATIONS = {
    "float8": 2.0**-2,
    "bfloat16": 2.0**-6,
    "float16": 2.0**-9,
    "float32": 2.0**-17,
    "float64": 2.0**-40,
}
_NEIGHBOURS = 3
#: A few samples underestimate the worst case, so their spread is multiplied by this margin.
_SPREAD_MARGIN = 4
#: An element that moves by this many nudges, or by half its magnitude, is at a discontinuity.
_JUMP = 2**10


def coarsest(dtypes: Iterable[str]) -> str:
    """Return the least precise float dtype among `dtypes`, or float32 if there is none."""
    present = set(dtypes)
    return next((dtype for dtype in PERTURBATIONS if dtype in present), "float32")


def perturbed(inputs: Mapping[str, Array], dtype: str) -> list[dict[str, Array]]:
    """Return perturbed copies of the inputs, if any are floats. `dtype` is the coarsest in use."""
    floats = [name for name, array in inputs.items() if array.dtype.kind == "f"]
    sets = [dict(inputs) for _ in range(_NEIGHBOURS if floats else 0)]
    for seed, name in enumerate(floats):
        array = inputs[name]
        bits = np.random.PCG64(seed).random_raw(array.size).reshape(array.shape)
        first, last = (1.0 - 2 * (bits >> np.uint64(bit) & np.uint64(1)) for bit in (0, 1))
        for nearby, signs in zip(sets, (first, -first, last), strict=True):
            with np.errstate(over="ignore"):
                nearby[name] = np.asarray(array * (1 + signs * PERTURBATIONS[dtype]), array.dtype)
    return sets


def approximate(
    outputs: Sequence[Array], neighbours: Sequence[Sequence[Array]], dtype: str
) -> Evaluation:
    """Add error bounds to `outputs`. `neighbours` holds the outputs for each `perturbed` set."""
    comparable = [neighbour for neighbour in neighbours if len(neighbour) == len(outputs)]
    tensors = (
        _with_bounds(np.asarray(output), [np.asarray(other[index]) for other in comparable], dtype)
        for index, output in enumerate(outputs)
    )
    return Evaluation(tuple(tensors))


def _with_bounds(output: Array, neighbours: list[Array], dtype: str) -> Tensor:
    same_shape = [neighbour for neighbour in neighbours if neighbour.shape == output.shape]
    reshaped = TOO_CLOSE.at(len(same_shape) < len(neighbours))
    if output.dtype.kind != "f":
        changed = [TOO_CLOSE.at(neighbour != output) for neighbour in same_shape]
        return Tensor(output, None, (reshaped, changed))
    nudge = PERTURBATIONS[coarsest([dtype, output.dtype.name])]
    finite = np.isfinite(output)
    size = np.where(finite, np.abs(output, dtype=np.float64), 0.0)
    # A small element may come from cancellation, and TVM's tanh is inaccurate near 0.
    scale = size + (np.median(size) if size.size else 0.0) + 1 / 16
    spread = np.zeros(output.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        for neighbour in same_shape:
            moved = np.nan_to_num(np.abs(neighbour.astype(np.float64) - output), nan=np.inf)
            spread = np.maximum(spread, np.where(finite, moved, 0.0))
    jumped = spread > scale * min(nudge * _JUMP, 0.5)
    error = np.asarray(scale * nudge + _SPREAD_MARGIN * np.where(jumped, 0.0, spread))
    return Tensor(output, error, (reshaped, TOO_CLOSE.at(jumped), NOT_FINITE.at(~finite)))

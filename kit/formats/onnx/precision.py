"""How close TVM must come for `ok`, which is closer than it must come to avoid a `mismatch`.

The error bounds leave small elements a wide margin, in case they are differences of large ones.
ONNX's own tests leave none, so a small element that has lost its digits must not pass as right.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kit.ops.tensor import Array, Tensor
from kit.semantics.approximate import NUDGES, coarsest

#: The defaults of ONNX's node tests.
_RELATIVE, _ABSOLUTE = 1e-3, 1e-7
#: A few nudged runs show less than the worst case.
_SPREAD_MARGIN = 4
#: An element is taken to be as sensitive as any of this many, on each side of it in size.
_PEERS = 4
#: A peer may be this many times larger than the element.
_SIMILAR = 16


def at_onnx_tolerance(
    loose: Tensor, precise: Array, neighbours: Sequence[Array], dtype: str
) -> Tensor:
    """`precise`, within ONNX's tolerance or as far as rounding was seen to move such elements.

    `neighbours` has the same output on nudged inputs, and `dtype` is the coarsest float in use.
    """
    if loose.error is None or not loose.data.size:
        return loose
    with np.errstate(all="ignore"):
        data = precise.astype(loose.data.dtype)
        size = np.nan_to_num(np.abs(data, dtype=np.float64), posinf=0.0)
        alike = (each for each in neighbours if each.shape == data.shape)
        moves = [np.abs(each.astype(np.float64) - loose.data) for each in alike]
        if not moves:
            return loose
        spread = _among_peers(np.nan_to_num(np.max(moves, axis=0), posinf=0.0), size)
    # However small an element is, it must not collapse to zero, unless it is subnormal.
    absolute = np.maximum(np.minimum(_ABSOLUTE, size / 2), np.finfo(data.dtype).tiny)
    standard = _RELATIVE * size + np.where(size > 0, absolute, _ABSOLUTE)
    rounding = size * NUDGES[coarsest([dtype, loose.dtype])] + _SPREAD_MARGIN * spread
    # The judge allows twice an error bound.
    return Tensor(data, np.asarray(np.maximum(standard / 2, rounding)), loose.uncertainties)


def _among_peers(spread: Array, size: Array) -> Array:
    """The largest spread among elements of a similar size, since one may stand still by chance."""
    order = np.argsort(size, axis=None)
    sizes, spreads = (
        sliding_window_view(np.pad(np.ravel(each)[order], _PEERS), 2 * _PEERS + 1)
        for each in (size, spread)
    )
    # A peer that moves by much of its own size shows cancellation, so it counts at any size.
    is_peer = sizes <= _SIMILAR * np.maximum(sizes[:, [_PEERS]], spreads)
    widest = np.empty(size.size)
    widest[order] = spreads.max(axis=-1, where=is_peer, initial=0.0)
    return widest.reshape(size.shape)

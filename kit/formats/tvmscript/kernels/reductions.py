"""Executes updates such as `C[i] = C[i] + term`, which many lanes can make to one element at once.

The terms are combined by the reference's own reductions, whose error bounds hold in any order.
"""

import ast
import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from kit.formats.common.python import dotted
from kit.formats.tvmscript.kernels.lanes import Lanes
from kit.formats.tvmscript.kernels.memory import Storage
from kit.formats.tvmscript.kernels.ordering import Access
from kit.formats.tvmscript.kernels.scalars import applied, constant, operate
from kit.ir.types import FLOATS, Shape
from kit.ops.bounds import PRECISION, error_bound, every, moved, wide
from kit.ops.tensor import Array, Tensor

#: BLAS does this many multiplications in the time that NumPy takes for one element.
_BLAS_SPEED = 64


@lru_cache(maxsize=256)
def as_reduction(target: ast.Subscript, value: ast.expr) -> tuple[str, ast.expr] | None:
    """Return the reducer and the term, if storing `value` to `target` is a reduction update."""
    match value:
        case ast.BinOp(left, ast.Add(), right):
            reducer = "add"
        case ast.BoolOp(sign, [left, right]):
            reducer = "logical_and" if isinstance(sign, ast.And) else "logical_or"
        case ast.Call(function, [left, right]) if dotted(function) in ("T.max", "T.min"):
            reducer = "maximum" if dotted(function) == "T.max" else "minimum"
        case _:
            return None
    for own, term in ((left, right), (right, left)):
        if isinstance(own, ast.Subscript) and ast.unparse(own) == ast.unparse(target):
            return reducer, term
    return None


def reduce_into(
    lanes: Lanes, storage: Storage, address: Array, reducer: str, factors: list[Tensor]
) -> None:
    """Reduce the product of `factors` into the storage. Only a sum may have two factors."""
    if not (history := storage.history_for_store(lanes)):
        return
    history.reduce(Access(lanes, address), reducer)
    rank, mask = lanes.rank, lanes.mask
    own = _padded(address.shape, rank)
    axes = tuple(at for at in range(rank) if lanes.shape[at] > own[at])
    if len(factors) == 2 and not axes:
        factors = [operate(lanes, "multiply", *factors)]
    factors = [_spread(lanes, factor, axes, reducer) for factor in factors]
    if len(factors) == 2:
        total = _contracted(lanes, factors[0], factors[1], axes)
    else:
        total = _folded(reducer, factors[0], axes)
    if mask is not None:
        mask = np.asarray(mask.reshape(_padded(mask.shape, rank)).any(axes, keepdims=True))
    access = Access(replace(lanes, mask=mask), address)
    total, at, repeats = _merged(lanes, reducer, moved(access.flat, total), access.address)
    terms = repeats * math.prod(lanes.shape[axis] for axis in axes)
    before = storage.elements(at)
    after = operate(lanes, reducer, before, total)
    if reducer == "add" and terms > 1 and after.dtype in FLOATS:
        # Each term may be added to the old value separately, and be rounded at that magnitude.
        drift = terms * PRECISION[after.dtype].roundoff * np.abs(wide(before))
        if np.any(drift := np.where(np.isfinite(drift), drift, 0.0)):
            after = Tensor(after.data, error_bound(after) + drift, after.uncertainties)
    storage.assign(at, after)


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _identity(reducer: str, dtype: str) -> Tensor:
    if reducer in ("add", "logical_or", "logical_and") or dtype == "bool":
        return constant(int(reducer in ("logical_and", "minimum")), dtype)
    if dtype in FLOATS:
        return Tensor(np.asarray(-math.inf if reducer == "maximum" else math.inf, dtype))
    limits = np.iinfo(dtype)
    return Tensor(np.asarray(limits.min if reducer == "maximum" else limits.max, dtype))


def _spread(lanes: Lanes, factor: Tensor, axes: tuple[int, ...], reducer: str) -> Tensor:
    """Broadcast the factor along `axes`. An inactive lane gets the reducer's identity."""
    reduced = tuple(extent if at in axes else 1 for at, extent in enumerate(lanes.shape))
    mask = lanes.mask
    shape = lanes.charge(factor.data.shape, reduced, () if mask is None else mask.shape)
    if mask is not None:
        identity = _identity(reducer, factor.dtype)
        factor = moved(lambda x, y: np.where(mask, x, y), factor, identity)
    return moved(lambda x: np.broadcast_to(x, shape), factor)


def _folded(reducer: str, terms: Tensor, axes: tuple[int, ...]) -> Tensor:
    if not axes:
        return terms
    if reducer == "add":
        return applied("sum", terms, axis=axes, keepdims=True)
    for axis in axes:
        while terms.data.shape[axis] > 1:
            terms = applied(reducer, *_halves(terms, axis))
    return terms


def _halves(terms: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Split an axis in two. The halves may overlap, which is harmless for idempotent reducers."""
    half = np.arange((terms.data.shape[axis] + 1) // 2)
    return moved(lambda x: x.take(half, axis), terms), moved(lambda x: x.take(~half, axis), terms)


def _contracted(lanes: Lanes, a: Tensor, b: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Compute a sum of products as a batched matrix product."""
    shapes = a.data.shape, b.data.shape
    whole = lanes.charge(*(tuple(1 if i in axes else n for i, n in enumerate(s)) for s in shapes))
    kept = [axis for axis in range(lanes.rank) if axis not in axes]
    batch = [axis for axis in kept if shapes[0][axis] == shapes[1][axis]]
    rows, columns = ([at for at in kept if at not in batch and s[at] > 1] for s in shapes)

    def as_matrices(x: Tensor, own: list[int], other: list[int]) -> Tensor:
        shape = [math.prod(x.data.shape[at] for at in group) for group in (batch, own, axes)]
        return moved(lambda y: y.transpose([*batch, *own, *other, *axes]).reshape(shape), x)

    left, right = as_matrices(a, rows, columns), as_matrices(b, columns, rows)
    speed = _BLAS_SPEED if a.dtype in FLOATS else _BLAS_SPEED // 8
    lanes.state.spend(left.data.size * right.data.shape[1] // speed)
    product = applied("nn.batch_matmul", left, right, transpose_b=True)
    order = [*batch, *rows, *columns, *axes]
    shape = [whole[axis] for axis in order]
    return moved(lambda x: x.reshape(shape).transpose(np.argsort(order)), product)


def _merged(lanes: Lanes, reducer: str, terms: Tensor, at: Array) -> tuple[Tensor, Array, int]:
    """Combine terms with the same address. Also return the addresses and the largest group size."""
    if every(np.diff(np.sort(at)) > 0):
        return terms, at, 1
    order = np.argsort(at, kind="stable")
    distinct, starts, counts = np.unique(at[order], return_index=True, return_counts=True)
    column = np.arange(counts.max())
    lanes.split_to_fit(lanes.shape, distinct.size * column.size)
    lanes.state.spend(4 * distinct.size * column.size)
    picks = order[np.minimum(starts[:, None] + column, at.size - 1)]
    table = moved(
        lambda x, identity: np.where(column < counts[:, None], x[picks], identity),
        terms,
        _identity(reducer, terms.dtype),
    )
    return moved(np.ravel, _folded(reducer, table, (1,))), distinct, column.size

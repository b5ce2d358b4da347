"""Operators that join, split and repeat tensors."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.ir.types import Shape, TensorType, TupleType, Type
from kit.limits import TYPE_PARTS
from kit.ops import attributes as attr
from kit.ops.attributes import Ints
from kit.ops.bounds import moved
from kit.ops.checks import axis_in, common_dtype, require, require_rank, same_type_along, splice
from kit.ops.emit import Operand, call, tuple_of
from kit.ops.operator import NON_SCALAR, Backward, Input, Operator, giving
from kit.ops.planning import like, pick_axis, pick_divisor, pick_extent, pick_flag, pick_sign
from kit.ops.space import Plan, Space
from kit.ops.tensor import Tensor

_DATA, _MANY = (Input("data"),), (Input("data", many=True),)


def _concatenate_type(parts: tuple[TensorType, ...], axis: int) -> TensorType:
    first = parts[0]
    axis = axis_in(first.rank, axis)
    for part in parts:
        agree = part.rank == first.rank and splice(part.shape, axis) == splice(first.shape, axis)
        require(agree, f"{first} and {part} may differ only along axis {axis}")
    extent = sum(part.shape[axis] for part in parts)
    return TensorType(splice(first.shape, axis, extent), common_dtype(*parts))


def _plan_concatenate(wanted: TensorType, space: Space) -> Plan:
    axis = pick_axis(space, wanted.rank)
    left, least = wanted.shape[axis], min(space.min_extent, 1)
    most = min(space.arity, left) if least else space.arity
    extents = []
    for later in reversed(range(1, space.pick("input count", (*range(2, most + 1), 1)))):
        extents.append(space.pick("extent", range(least, left - later * least + 1)))
        left -= extents[-1]
    parts = tuple(like(wanted, splice(wanted.shape, axis, n)) for n in (*extents, left))
    return Plan((TupleType(parts),), {"axis": pick_sign(space, axis, wanted.rank)})


def _stack_type(parts: tuple[TensorType, ...], axis: int) -> TensorType:
    first = parts[0]
    for part in parts:
        require(part == first, f"all tensors must have the same type, not {first} and {part}")
    axis = axis_in(first.rank + 1, axis)
    return TensorType((*first.shape[:axis], len(parts), *first.shape[axis:]), first.dtype)


def _plan_stack(wanted: TensorType, space: Space) -> Plan | None:
    axes = [axis for axis, extent in enumerate(wanted.shape) if 0 < extent <= space.arity]
    if not axes:
        return None
    axis = space.pick("axis", axes)
    parts = (like(wanted, splice(wanted.shape, axis)),) * wanted.shape[axis]
    return Plan((TupleType(parts),), {"axis": pick_sign(space, axis, wanted.rank)})


def _join(name: str, in_relax: str, forward: Callable[..., Type], backward: Backward) -> Operator:
    function = getattr(np, name)
    return Operator(
        name=name,
        inputs=_MANY,
        attributes={"axis": attr.integer(0)},
        forward=forward,
        gives=NON_SCALAR,
        backward=backward,
        reference=lambda parts, axis: moved(lambda *arrays: function(arrays, axis), *parts),
        relax=lambda parts, axis: call(in_relax, tuple_of(*parts), axis),
    )


def _sections(extent: int, indices_or_sections: int | Ints) -> list[tuple[int, int]]:
    if isinstance(indices_or_sections, int):
        count = indices_or_sections
        require(count < TYPE_PARTS, f"the number of sections must be less than {TYPE_PARTS:,}")
        even = extent % count == 0 and count <= max(extent, 64)
        require(even, f"an extent of {extent} does not split into {count} equal sections")
        return [(i * extent // count, (i + 1) * extent // count) for i in range(count)]
    sections = list(itertools.pairwise((0, *indices_or_sections, extent)))
    reason = f"indices {list(indices_or_sections)} must increase strictly between 0 and {extent}"
    require(all(begin < end for begin, end in sections), reason)
    return sections


def _split_type(x: TensorType, indices_or_sections: int | Ints, axis: int) -> TupleType:
    axis = axis_in(x.rank, axis)
    sections = _sections(x.shape[axis], indices_or_sections)
    return TupleType(tuple(TensorType(splice(x.shape, axis, b - a), x.dtype) for a, b in sections))


def _plan_split(wanted: TensorType, space: Space) -> Plan:
    axis = pick_axis(space, wanted.rank)
    count = space.pick("result count", (*range(2, space.arity + 1), 1))
    index = space.pick("result", range(count))
    extents = [wanted.shape[axis]] * count
    split: int | Ints = count
    if count > 1 and extents[0] and pick_flag(space, "split at indices"):
        extents = [n if i == index else pick_extent(space) for i, n in enumerate(extents)]
        split = tuple(itertools.accumulate(extents[:-1]))
    attrs = {"indices_or_sections": split, "axis": pick_sign(space, axis, wanted.rank)}
    return Plan((like(wanted, splice(wanted.shape, axis, sum(extents))),), dict(attrs), index)


def _split(x: Tensor, indices_or_sections: int | Ints, axis: int) -> tuple[Tensor, ...]:
    before = (slice(None),) * (axis % x.data.ndim)
    sections = _sections(x.data.shape[axis], indices_or_sections)
    return tuple(moved(operator.itemgetter((*before, slice(*section))), x) for section in sections)


def _relax_split(x: Operand, indices_or_sections: int | Ints, axis: int) -> str:
    if indices_or_sections in (1, ()):
        # Relax's `split` would return a tensor here, not a tuple of one tensor.
        return tuple_of(x)
    return call("split", x, indices_or_sections, axis)


def _tile_type(x: TensorType, reps: Ints) -> TensorType:
    require(reps, "reps must not be empty")
    pairs = itertools.zip_longest(reversed(x.shape), reversed(reps), fillvalue=1)
    return TensorType(tuple(extent * count for extent, count in pairs)[::-1], x.dtype)


def _plan_tile(wanted: TensorType, space: Space) -> Plan:
    reps = [pick_divisor(space, "repeats", extent) for extent in wanted.shape]
    shape = [extent // count for extent, count in zip(wanted.shape, reps, strict=True)]
    for shorter in (shape, reps):
        if wanted.rank > 1 and shorter[0] == 1 and pick_flag(space, "leave out a leading 1"):
            del shorter[0]
            break
    return Plan((like(wanted, shape),), {"reps": tuple(reps)})


def _repeat_type(x: TensorType, repeats: int, axis: int) -> TensorType:
    axis = axis_in(x.rank, axis)
    return TensorType(splice(x.shape, axis, x.shape[axis] * repeats), x.dtype)


def _plan_repeat(wanted: TensorType, space: Space) -> Plan:
    axis = pick_axis(space, wanted.rank)
    repeats = pick_divisor(space, "repeats", wanted.shape[axis])
    x = like(wanted, splice(wanted.shape, axis, wanted.shape[axis] // repeats))
    return Plan((x,), {"repeats": repeats, "axis": pick_sign(space, axis, wanted.rank)})


def _grid_order(extents: Shape, indexing: str) -> Shape:
    """Swap the first two extents for "xy" indexing."""
    return extents[1::-1] + extents[2:] if indexing == "xy" else extents


def _meshgrid_type(parts: tuple[TensorType, ...], indexing: str) -> TupleType:
    for part in parts:
        require_rank(part, 1)
    shape = _grid_order(tuple(part.shape[0] for part in parts), indexing)
    return TupleType((TensorType(shape, common_dtype(*parts)),) * len(parts))


def _plan_meshgrid(wanted: TensorType, space: Space) -> Plan:
    indexing = space.pick("indexing", ("ij", "xy"))
    parts = TupleType(tuple(like(wanted, (n,)) for n in _grid_order(wanted.shape, indexing)))
    return Plan((parts,), {"indexing": indexing}, space.pick("result", range(wanted.rank)))


def _meshgrid(parts: tuple[Tensor, ...], indexing: Any) -> tuple[Tensor, ...]:
    def grid(index: int) -> Tensor:
        return moved(lambda *axes: np.meshgrid(*axes, indexing=indexing)[index], *parts)

    return tuple(map(grid, range(len(parts))))


OPERATORS = (
    _join("concatenate", "concat", _concatenate_type, _plan_concatenate),
    _join("stack", "stack", _stack_type, _plan_stack),
    Operator(
        name="split",
        inputs=_DATA,
        attributes={
            "indices_or_sections": attr.either(attr.integer(least=1), attr.integers()),
            "axis": attr.integer(0),
        },
        forward=_split_type,
        gives=NON_SCALAR,
        backward=_plan_split,
        reference=_split,
        relax=_relax_split,
    ),
    Operator(
        name="tile",
        inputs=_DATA,
        attributes={"reps": attr.integers(least=1)},
        forward=_tile_type,
        gives=NON_SCALAR,
        backward=_plan_tile,
        reference=lambda x, reps: moved(lambda array: np.tile(array, reps), x),
        relax=lambda x, reps: call("tile", x, reps),
    ),
    Operator(
        name="repeat",
        inputs=_DATA,
        attributes={"repeats": attr.integer(least=1), "axis": attr.integer()},
        forward=_repeat_type,
        gives=NON_SCALAR,
        backward=_plan_repeat,
        reference=lambda x, repeats, axis: moved(lambda array: array.repeat(repeats, axis), x),
        relax=lambda x, repeats, axis: call("repeat", x, repeats, axis),
    ),
    Operator(
        name="reverse",
        inputs=_DATA,
        attributes={"axis": attr.integer()},
        forward=same_type_along,
        gives=NON_SCALAR,
        backward=lambda wanted, space: Plan(
            (wanted,), {"axis": pick_sign(space, pick_axis(space, wanted.rank), wanted.rank)}
        ),
        reference=lambda x, axis: moved(lambda array: np.flip(array, axis), x),
        relax=lambda x, axis: call("flip", x, axis),
    ),
    Operator(
        name="meshgrid",
        inputs=_MANY,
        attributes={"indexing": attr.choice("ij", "xy")},
        forward=_meshgrid_type,
        gives=giving(ranks=range(2, 64)),
        backward=_plan_meshgrid,
        reference=_meshgrid,
        relax=lambda parts, indexing: call("meshgrid", tuple_of(*parts), indexing),
    ),
)

"""Operators that broadcast a tensor to a larger shape, or sum it back to a smaller one."""

from typing import Any

import numpy as np

from kit.ir.types import NUMBERS, Shape, TensorType
from kit.ops import attributes as attr
from kit.ops.bounds import moved, reshape
from kit.ops.checks import broadcast, common_dtype, require
from kit.ops.emit import call, shape_of
from kit.ops.families.reduction import reduce_sum
from kit.ops.operator import Input, Operator, giving
from kit.ops.planning import like, pick_broadcastable, pick_extent
from kit.ops.space import Plan, Space
from kit.ops.tensor import Tensor


def _broadcast_type(x: TensorType, shape: Shape, **_: Any) -> TensorType:
    require(broadcast(x.shape, shape) == shape, f"{x} does not broadcast to shape {shape}")
    return TensorType(shape, x.dtype)


def _pick_data(wanted: TensorType, space: Space) -> TensorType:
    return like(wanted, pick_broadcastable(space, wanted.shape))


def _broadcast(x: Tensor, shape: Shape, **_: Any) -> Tensor:
    return moved(lambda array: np.broadcast_to(array, shape).copy(), x)


def _collapse_type(x: TensorType, other: TensorType) -> TensorType:
    _broadcast_type(other, x.shape)
    return TensorType(other.shape, common_dtype(x, other))


def _plan_collapse(wanted: TensorType, space: Space) -> Plan:
    lead = space.pick("leading axes", range(max(space.max_rank - wanted.rank, 0) + 1))
    shape = [pick_extent(space) if n == 1 else n for n in (1,) * lead + wanted.shape]
    return Plan((like(wanted, shape), wanted), ranges={0: (-64, 64)})


def _collapse(x: Tensor, other: Tensor) -> Tensor:
    target = (1,) * (x.data.ndim - other.data.ndim) + other.data.shape
    result = reduce_sum(x, tuple(axis for axis, extent in enumerate(target) if extent == 1), True)
    return reshape(result, other.data.shape)


OPERATORS = (
    Operator(
        name="broadcast_to",
        inputs=(Input("data"),),
        # Relay prints a dtype here but never reads it.
        attributes={"shape": attr.shape(), "dtype": attr.choice("")},
        forward=_broadcast_type,
        backward=lambda wanted, space: Plan((_pick_data(wanted, space),), {"shape": wanted.shape}),
        reference=_broadcast,
        relax=lambda x, shape, dtype: call("broadcast_to", x, shape_of(shape)),
    ),
    Operator(
        name="broadcast_to_like",
        inputs=(Input("data"), Input("broadcast_type", type_only=True)),
        forward=lambda x, y: TensorType(_broadcast_type(x, y.shape).shape, common_dtype(x, y)),
        backward=lambda wanted, space: Plan((_pick_data(wanted, space), wanted)),
        reference=lambda x, y: _broadcast(x, y.data.shape),
        relax=lambda x, y: call("broadcast_to", x, shape_of(y.type.shape)),
    ),
    Operator(
        name="collapse_sum_like",
        inputs=(Input("data", NUMBERS), Input("collapse_type", NUMBERS, type_only=True)),
        forward=_collapse_type,
        gives=giving(NUMBERS, range(1, 64)),
        backward=_plan_collapse,
        reference=_collapse,
        relax=lambda x, y: call("collapse_sum_like", x, y),
    ),
)

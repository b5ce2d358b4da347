"""Ways to mend an operator call whose real values would leave nothing to judge."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kit import ops
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ops.tensor import Tensor, Undefined
from kit.semantics.inputs import sample_array
from kit.semantics.values import Value, tensors_in

# Past these, the next few operators would overflow, or a fault could hide within the error bound.
_LARGEST = {"float16": 100.0, "float32": 1e4, "float64": 1e4, "int32": 1e4, "int64": 1e6}
_LOOSEST = {"float16": 0.1, "float32": 1e-3, "float64": 1e-6}
_TAME = (-4.0, 4.0)
_MODULUS = 17


@dataclass(frozen=True)
class Repair:
    """What to do to a call. A call's repairs only ever go up in rank, so mending ends."""

    rank: int
    #: By position, each argument's type and the range to bring it into.
    clipped: Mapping[int, tuple[t.TensorType, float, float]] = field(default_factory=dict)
    #: An operator and its constant operand, which bring the result back into scale.
    rescale: tuple[str, n.Constant] | None = None
    #: In place of the call: the argument at this position, or constants of this type.
    instead: int | t.Type | None = None

    def apply(self, call: n.OpCall, args: list[n.Expr]) -> n.Expr:
        if isinstance(self.instead, int):
            return args[self.instead]
        if self.instead:
            return _constants(self.instead)
        for position, (type_, low, high) in self.clipped.items():
            args[position] = _clipped(args[position], type_, low, high)
        mended = n.OpCall(call.op, tuple(args), call.attrs)
        if self.rescale:
            return n.OpCall(self.rescale[0], (mended, replace(self.rescale[1])))
        return mended


def complaint(outcome: Value | Undefined) -> bool:
    return isinstance(outcome, Undefined) or not all(map(_is_sound, tensors_in(outcome)))


def repairs_for(
    call: n.OpCall,
    args: Sequence[Any],
    outcome: Value | Undefined,
    safe_ranges: Mapping[int, tuple[float, float]],
    current: Repair | None,
) -> Iterator[Repair]:
    """The repairs above `current`, those that keep most of the call first. The last cannot fail."""
    types = [_type_of(arg) for arg in args]
    result = ops.lookup(call.op).result_type(types, call.attrs)
    numeric = {
        at: type_
        for at, type_ in enumerate(types)
        if isinstance(type_, t.TensorType) and type_.dtype != "bool"
    }
    safe = {at: (numeric[at], *limits) for at, limits in safe_ranges.items() if at in numeric}
    tame = {at: (type_, *_TAME) for at, type_ in numeric.items()} | safe
    candidates = [Repair(1, safe)] if safe else []
    if isinstance(result, t.TensorType) and result.dtype in _LARGEST:
        kept = current.clipped if current else {}
        for rank, clipped in ((2, kept), (3, safe), (5, tame)):
            candidates.append(Repair(rank, clipped, _rescaling(result, outcome, current)))
    candidates.append(Repair(4, tame))
    candidates += [Repair(6 + at, instead=at) for at, type_ in enumerate(types) if type_ == result]
    candidates.append(Repair(6 + len(types), instead=result))
    above = [each for each in candidates if not current or each.rank > current.rank]
    return iter(sorted(above, key=lambda each: each.rank))


def _is_sound(tensor: Tensor) -> bool:
    dtype = tensor.data.dtype.name
    if tensor.doubt or not tensor.data.size or dtype not in _LARGEST:
        return not tensor.doubt
    size = max(float(tensor.data.max()), -float(tensor.data.min()))
    if not size <= _LARGEST[dtype]:
        return False
    return tensor.error is None or bool(tensor.error.max() <= _LOOSEST[dtype] * max(size, 1))


def _rescaling(
    result: t.TensorType, outcome: Value | Undefined, current: Repair | None
) -> tuple[str, n.Constant]:
    if result.dtype not in t.FLOATS:
        return "mod", n.Constant.of(_MODULUS, result.dtype)
    size = float(np.abs(outcome.data).max(initial=1)) if isinstance(outcome, Tensor) else 1
    # A power of two scales exactly.
    factor = 2.0 ** -min(math.ceil(math.log2(size / 8)), 14) if 8 < size < math.inf else 1 / 64
    if current and current.rescale:
        factor = max(factor * float(current.rescale[1].array), 2.0**-14)
    return "multiply", n.Constant.of(factor, result.dtype)


def _clipped(arg: n.Expr, type_: t.TensorType, low: float, high: float) -> n.Expr:
    if type_.dtype in t.UNSIGNED:
        low = max(low, 0)
    elif low >= 0:
        # Clipping alone would make all the negative elements alike.
        arg = n.OpCall("abs", (arg,))
    return n.OpCall("clip", (arg,), {"a_min": float(low), "a_max": float(high)})


def _type_of(value: Tensor | tuple[Tensor, ...]) -> t.Type:
    return value.type if isinstance(value, Tensor) else t.TupleType(tuple(map(_type_of, value)))


def _constants(type_: t.Type) -> n.Expr:
    if isinstance(type_, t.TensorType):
        return n.Constant.of(sample_array(type_, type_.size))
    return n.Tuple(tuple(map(_constants, t.components(type_))))

"""Ways to mend an operator call whose real values would leave nothing to judge."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kit.generator.batch import is_batched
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
_SMALLEST_FACTOR = 2.0**-14

Range = tuple[float, float]


@dataclass(frozen=True)
class Repair:
    """What to do to a call. Each of a call's repairs goes further, so mending ends."""

    #: By position, each argument's type and the range to bring it into.
    clipped: Mapping[int, tuple[t.TensorType, float, float]] = field(default_factory=dict)
    #: An operator and its constant operand, which bring the result back into scale.
    rescale: tuple[str, n.Constant] | None = None
    #: Whether to add the first argument to the result, which alone would show too little.
    bypass: bool = False
    #: In place of the call: the argument at this position, or constants of this type.
    instead: int | t.Type | None = None

    def apply(self, call: n.OpCall, args: list[n.Expr]) -> n.Expr:
        if isinstance(self.instead, int):
            return args[self.instead]
        if self.instead:
            return _constants(self.instead)
        bypassed = replace(args[0]) if self.bypass else None
        for position, (type_, low, high) in self.clipped.items():
            args[position] = _clipped(args[position], type_, low, high)
        mended = n.OpCall(call.op, tuple(args), call.attrs)
        if bypassed:
            mended = n.OpCall("add", (mended, bypassed))
        if self.rescale:
            return n.OpCall(self.rescale[0], (mended, replace(self.rescale[1])))
        return mended


@dataclass(frozen=True)
class CallSite:
    """What is known of a call before it runs."""

    args: tuple[t.Type, ...]
    result: t.Type
    safe_ranges: Mapping[int, Range]
    #: Whether the write, iteration or branch that it ends would go unseen if it changed nothing.
    is_step: bool
    is_count: bool

    @property
    def may_be_bypassed(self) -> bool:
        numeric = isinstance(self.result, t.TensorType) and self.result.dtype != "bool"
        return numeric and not self.is_count and self.args[:1] == (self.result,)


def is_sound(outcome: Value | Undefined, in_scale: bool) -> bool:
    """Whether it can be judged and, if it must be `in_scale`, leaves room for further operators."""
    if isinstance(outcome, Undefined):
        return False
    return all(_is_sound(tensor, in_scale) for tensor in tensors_in(outcome))


def repairs_for(
    site: CallSite, args: Sequence[Any], outcome: Value | Undefined, current: Repair
) -> Iterator[Repair]:
    """Repairs that go further than `current`, the mildest first."""
    if current.instead is None:
        safe = _clipping(current, args, site.safe_ranges)
        tame = _clipping(safe, args, dict.fromkeys(range(len(args)), _TAME))
        scaled = _rescaling(current, outcome)
        yield from filter(None, [scaled, safe, tame, _rescaling(tame, outcome)])
        yield from (Repair(instead=at) for at, arg in enumerate(site.args) if arg == site.result)
    if not is_batched(site.result):
        yield Repair(instead=site.result)


def _clipping(repair: Repair, args: Sequence[Any], ranges: Mapping[int, Range]) -> Repair:
    """The repair, also clipping each argument that strays from its range."""
    clipped = dict(repair.clipped)
    for at, (low, high) in ranges.items():
        arg = args[at]
        if at in clipped or not isinstance(arg, Tensor) or arg.data.dtype == bool:
            continue
        if not np.all((low <= arg.data) & (arg.data <= high)):
            clipped[at] = (arg.type, low, high)
    return replace(repair, clipped=clipped)


def _rescaling(repair: Repair, outcome: Value | Undefined) -> Repair | None:
    """The repair, also scaling down a result whose only fault is its size."""
    if not isinstance(outcome, Tensor) or outcome.uncertainty:
        return None
    dtype, size = outcome.data.dtype.name, _magnitude(outcome)
    if not _LARGEST.get(dtype, math.inf) < size < math.inf:
        return None
    if dtype not in t.FLOATS:
        return replace(repair, rescale=("mod", n.Constant.of(_MODULUS, dtype)))
    # A power of two scales exactly.
    factor = 2.0 ** -math.ceil(math.log2(size / 8))
    factor *= float(repair.rescale[1].array) if repair.rescale else 1
    if factor < _SMALLEST_FACTOR:
        return None
    return replace(repair, rescale=("multiply", n.Constant.of(factor, dtype)))


def _magnitude(tensor: Tensor) -> float:
    return max(float(tensor.data.max(initial=0)), -float(tensor.data.min(initial=0)))


def _is_sound(tensor: Tensor, in_scale: bool) -> bool:
    dtype = tensor.data.dtype.name
    if tensor.uncertainty or dtype not in _LARGEST:
        return not tensor.uncertainty
    size = _magnitude(tensor)
    if not math.isfinite(size) or (in_scale and size > _LARGEST[dtype]):
        return False
    error = tensor.error
    return error is None or bool(error.max(initial=0) <= _LOOSEST[dtype] * max(size, 1))


def _clipped(arg: n.Expr, type_: t.TensorType, low: float, high: float) -> n.Expr:
    if type_.dtype in t.INTEGERS:
        limits = np.iinfo(type_.dtype)
        low, high = max(low, limits.min), min(high, limits.max)
    if low >= 0 and type_.dtype not in t.UNSIGNED:
        # Clipping alone would make all the negative elements alike.
        arg = n.OpCall("abs", (arg,))
    return n.OpCall("clip", (arg,), {"a_min": float(low), "a_max": float(high)})


def _constants(type_: t.Type) -> n.Expr:
    if isinstance(type_, t.TensorType):
        return n.Constant.of(sample_array(type_, type_.size))
    return n.Tuple(tuple(map(_constants, t.components(type_))))

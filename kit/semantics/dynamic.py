"""Operator calls on tensors whose extent `?` is known only at run time.

Every `?` in a program stands for the same extent, such as a batch size. Operators' type rules
need concrete extents, so a call is typed twice, with two unrelated primes in place of `?`.
"""

from collections.abc import Sequence

from kit import ops
from kit.ir.types import ANY, TensorType, Type, components, is_dynamic, with_extent
from kit.ops.operator import Attrs

_PRIMES = (100_003, 100_019)


def result_type(operator: ops.Operator, args: Sequence[Type], attrs: Attrs) -> Type:
    """Extend `Operator.result_type` to arguments that may have `?` extents."""
    if not any(map(is_dynamic, args)):
        return operator.result_type(args, attrs)
    try:
        one, other = (operator.result_type(_concrete(args, extent), attrs) for extent in _PRIMES)
    except ops.Mistyped as reason:
        raise type(reason)(str(reason).replace(str(_PRIMES[0]), "?")) from None
    result = with_extent(one, _PRIMES[0], ANY)
    if result != with_extent(other, _PRIMES[1], ANY):
        raise ops.Mistyped(f"{operator.name}: an extent computed from ? is not supported")
    return result


def type_error_at(
    operator: ops.Operator, args: Sequence[Type], attrs: Attrs, result: Type, extent: int
) -> str | None:
    """Return why the call's type is wrong at this extent, as for 2 rows sliced from 1."""
    if not any(map(is_dynamic, args)):
        return None
    try:
        actual = operator.result_type(_concrete(args, extent), attrs)
    except ops.Mistyped as reason:
        return str(reason)
    fits = actual == with_extent(result, ANY, extent)
    return None if fits else f"{operator.name} returns {actual}, but its static type is {result}"


def depends_on_extent(operator: ops.Operator, args: Sequence[Type], attrs: Attrs) -> bool:
    """Return whether the Relax code for the call depends on the value of `?`."""
    if not any(map(is_dynamic, args)):
        return False
    try:
        emitted = {
            operator.to_relax([_operand(arg) for arg in _concrete(args, extent)], attrs)
            for extent in (*_PRIMES, ANY)  # The real lowering passes ? through unchanged.
        }
    except ops.Mistyped:
        return True
    return len(emitted) > 1


def _concrete(args: Sequence[Type], extent: int) -> list[Type]:
    return [with_extent(arg, ANY, extent) for arg in args]


def _operand(type_: Type) -> ops.Operand | tuple[ops.Operand, ...]:
    if isinstance(type_, TensorType):
        return ops.Operand("x", type_)
    tensors = (field for field in components(type_) if isinstance(field, TensorType))
    return tuple(ops.Operand("x", tensor) for tensor in tensors)

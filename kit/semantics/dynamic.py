"""Operator calls on tensors whose extent `?` is known only at run time.

Every `?` in a program stands for one and the same extent, such as a batch size. Operators' rules
know only numbers, so a call is typed twice, with two unrelated numbers in the place of `?`.
"""

from collections.abc import Sequence

from kit import ops
from kit.ir.types import ANY, TensorType, Type, components, is_dynamic, with_extent
from kit.ops.operator import Attrs

_STAND_INS = (100_003, 100_019)


def result_type(operator: ops.Operator, args: Sequence[Type], attrs: Attrs) -> Type:
    """As `Operator.result_type`, for arguments that may have `?` extents."""
    if not any(map(is_dynamic, args)):
        return operator.result_type(args, attrs)
    try:
        one, other = (operator.result_type(_fixed(args, each), attrs) for each in _STAND_INS)
    except ops.Mistyped as reason:
        raise type(reason)(str(reason).replace(str(_STAND_INS[0]), "?")) from None
    result = with_extent(one, _STAND_INS[0], ANY)
    if result != with_extent(other, _STAND_INS[1], ANY):
        raise ops.Mistyped(f"{operator.name}: an extent that is computed from ? is not supported")
    return result


def misfit(
    operator: ops.Operator, args: Sequence[Type], attrs: Attrs, result: Type, extent: int
) -> str | None:
    """Why the call does not have its type at this extent, as a slice of 2 rows has not at 1."""
    if not any(map(is_dynamic, args)):
        return None
    try:
        actual = operator.result_type(_fixed(args, extent), attrs)
    except ops.Mistyped as reason:
        return str(reason)
    fits = actual == with_extent(result, ANY, extent)
    return None if fits else f"{operator.name} gives {actual}, but its type is {result}"


def needs_the_extent(operator: ops.Operator, args: Sequence[Type], attrs: Attrs) -> bool:
    """Whether the call's Relax spelling has to name the number that `?` stands for."""
    if not any(map(is_dynamic, args)):
        return False
    try:
        spellings = {
            operator.to_relax([_operand(arg) for arg in _fixed(args, each)], attrs)
            for each in (*_STAND_INS, ANY)  # The lowering itself leaves ? as it is.
        }
    except ops.Mistyped:
        return True
    return len(spellings) > 1


def _fixed(args: Sequence[Type], extent: int) -> list[Type]:
    return [with_extent(arg, ANY, extent) for arg in args]


def _operand(type_: Type) -> ops.Operand | tuple[ops.Operand, ...]:
    if isinstance(type_, TensorType):
        return ops.Operand("x", type_)
    return tuple(
        ops.Operand("x", each) for each in components(type_) if isinstance(each, TensorType)
    )

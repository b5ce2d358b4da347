"""An operator is one record: its arguments, its two type rules, its meaning and its spellings."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from kit.ir.nodes import AttrValue
from kit.ir.types import DTYPES, FLOATS, INTEGERS, NUMBERS, TensorType, TupleType, Type
from kit.ops.attributes import REQUIRED, Attribute, written
from kit.ops.bounds import with_uncertainty
from kit.ops.checks import Mistyped, Unimplemented
from kit.ops.emit import Operand
from kit.ops.space import Plan, Space
from kit.ops.tensor import BeyondLimits, Tensor
from kit.ops.uncertainty import everywhere

Attrs: TypeAlias = Mapping[str, AttrValue]
Value: TypeAlias = Tensor | tuple[Tensor, ...]
Backward: TypeAlias = Callable[[TensorType, Space], Plan | None]
Filter: TypeAlias = Callable[[TensorType], bool]

_DTYPE_GROUPS = {FLOATS: "a float", INTEGERS: "an integer", NUMBERS: "a numeric"}


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    #: Those on which the operator has a meaning.
    dtypes: tuple[str, ...] = DTYPES
    #: A list input is written as one tuple of tensors, and rules see it as a Python tuple.
    many: bool = False
    #: Only its shape or dtype is read, so the generator spends nothing on its values.
    type_only: bool = False

    def checked(self, given: Type) -> Any:
        if not self.many:
            return self._tensor(given)
        if not isinstance(given, TupleType) or not given.fields:
            raise Mistyped(f"argument {self.name} must be a tuple of tensors, not {given}")
        return tuple(map(self._tensor, given.fields))

    def _tensor(self, given: Type) -> TensorType:
        if not isinstance(given, TensorType):
            wanted = "hold only tensors" if self.many else "be a tensor"
            raise Mistyped(f"argument {self.name} must {wanted}, not {given}")
        if given.dtype not in self.dtypes:
            group = _DTYPE_GROUPS.get(self.dtypes)
            wanted = f"{group} dtype" if group else f"dtype {' or '.join(self.dtypes)}"
            raise Mistyped(f"argument {self.name} must have {wanted}, not {given.dtype}")
        return given


def giving(
    dtypes: tuple[str, ...] = DTYPES, ranks: Sequence[int] = range(64), *, empty: bool = True
) -> Filter:
    """A filter on result types, for `Operator.gives`. `empty` admits an extent of 0."""
    return lambda wanted: (
        wanted.dtype in dtypes and wanted.rank in ranks and (empty or 0 not in wanted.shape)
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Operator:
    """`forward`, `reference`, `relax` and `gaps` are called as the operator is: one positional
    argument for each input, and a keyword for each attribute, with the defaults filled in.
    """

    name: str
    inputs: tuple[Input, ...]
    attributes: Mapping[str, Attribute] = field(default_factory=dict, repr=False)
    #: From `TensorType`s to the result's type. Raises `Mistyped`.
    forward: Callable[..., Type] = field(repr=False)
    #: The result types that `backward` is asked for.
    gives: Filter = field(default=giving(), repr=False)
    #: From a wanted type to a call that gives it.
    backward: Backward = field(repr=False)
    #: From `Tensor`s to the result. Raises `Undefined`.
    reference: Callable[..., Value] = field(repr=False)
    #: From `Operand`s to a TVMScript expression.
    relax: Callable[..., str] = field(repr=False)
    #: By back end: from `TensorType`s to what that back end lacks by design, if anything.
    gaps: Mapping[str, Callable[..., str | None]] = field(default_factory=dict, repr=False)
    family: str = "custom"
    #: Whether `reference` passes on its operands' doubts. If not, one covers the whole result.
    traces_uncertainty: bool = False

    def result_type(self, arg_types: Sequence[Type], attrs: Attrs) -> Type:
        try:
            self._check_attributes(attrs)
            return self.forward(*self._checked(arg_types), **self._filled(attrs))
        except Mistyped as reason:
            raise type(reason)(f"{self.name}: {reason}") from None

    def may_give(self, wanted: TensorType) -> bool:
        return self.gives(wanted)

    def plan(self, wanted: TensorType, space: Space) -> Plan | None:
        """A call within the space, written without the attributes that have their default."""
        plan = self.backward(wanted, space) if self.gives(wanted) else None
        if plan is None or not all(map(space.holds, plan.args)):
            return None
        attrs = {k: v for k, v in plan.attrs.items() if v != self.attributes[k].default}
        return plan if len(attrs) == len(plan.attrs) else replace(plan, attrs=attrs)

    def apply(self, args: Sequence[Value], attrs: Attrs) -> Value:
        try:
            with np.errstate(all="ignore"):
                result = self.reference(*args, **self._filled(attrs))
        except MemoryError:
            raise BeyondLimits(f"{self.name}: too large for the reference's memory") from None
        if not self.traces_uncertainty:
            result = wholly_uncertain(result, args)
        if isinstance(result, tuple):
            return tuple(map(self._signed, result))
        return self._signed(result)

    def to_relax(self, operands: Sequence[Operand | tuple[Operand, ...]], attrs: Attrs) -> str:
        return self.relax(*operands, **self._filled(attrs))

    def unsupported(self, backend: str, arg_types: Sequence[Type], attrs: Attrs) -> str | None:
        gap = self.gaps.get(backend)
        return gap(*self._checked(arg_types), **self._filled(attrs)) if gap else None

    def _signed(self, result: Tensor) -> Tensor:
        if not result.uncertainties:
            return result
        uncertainties = [
            replace(uncertainty, operator=uncertainty.operator or self.name)
            for uncertainty in result.uncertainties
        ]
        return Tensor(result.data, result.error, uncertainties)

    def _checked(self, arg_types: Sequence[Type]) -> list[Any]:
        if len(arg_types) != len(self.inputs):
            count, names = len(self.inputs), ", ".join(each.name for each in self.inputs)
            takes = f"{count} argument{'s' * (count > 1)} ({names})" if count else "no arguments"
            raise Mistyped(f"takes {takes}, not {len(arg_types)}")
        return [each.checked(given) for each, given in zip(self.inputs, arg_types, strict=True)]

    def _check_attributes(self, attrs: Attrs) -> None:
        for name, value in attrs.items():
            attribute = self.attributes.get(name)
            if attribute is None:
                known = f"; it has {', '.join(self.attributes)}" if self.attributes else ""
                raise Mistyped(f"has no attribute {name}{hint(name, self.attributes) or known}")
            if not (attribute.accepts(value) or (value is None and attribute.default is None)):
                error = Unimplemented if attribute.incomplete else Mistyped
                raise error(f"{name} must be {attribute.expects}, not {written(value)}")
        for name, attribute in self.attributes.items():
            if attribute.default is REQUIRED and name not in attrs:
                raise Mistyped(f"needs the attribute {name}, which must be {attribute.expects}")

    def _filled(self, attrs: Attrs) -> dict[str, Any]:
        filled = {}
        for name, attribute in self.attributes.items():
            value = attrs.get(name, attribute.default)
            normalize = attribute.normalize
            filled[name] = normalize(value) if normalize and value is not None else value
        return filled


def hint(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def wholly_uncertain(result: Value, args: Sequence[Value]) -> Value:
    """The result, with every element in doubt if any element of an argument is."""
    tensors = (x for arg in args for x in (arg if isinstance(arg, tuple) else (arg,)))
    uncertainties = everywhere([x.uncertainties for x in tensors if x.uncertainties])
    if isinstance(result, tuple):
        return tuple(with_uncertainty(x, uncertainties) for x in result)
    return with_uncertainty(result, uncertainties)

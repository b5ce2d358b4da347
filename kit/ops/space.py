"""What a backward rule may ask for, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from kit.ir.nodes import AttrValue
from kit.ir.types import TensorType, Type, components

T = TypeVar("T")


class Pick(Protocol):
    """The one source of choices. `options` is never empty, and lists the simplest first."""

    def __call__(self, topic: str, options: Sequence[T]) -> T: ...


@dataclass(frozen=True)
class Space:
    """The types that a plan's arguments keep to, and the way to choose among them."""

    pick: Pick
    #: Arguments may also be bool and int32, which conditions and indices need.
    dtypes: tuple[str, ...]
    max_rank: int
    #: The range of an extent that a rule is free to choose. A derived one may be larger.
    min_extent: int
    max_extent: int
    #: The most elements in one argument. `Operator.plan` refuses a plan that goes past it.
    max_size: int
    #: The longest list of inputs or results.
    arity: int

    def extent(self, topic: str = "extent") -> int:
        return self.pick(topic, range(self.min_extent, self.max_extent + 1))

    def holds(self, argument: Type) -> bool:
        if not isinstance(argument, TensorType):
            fields = components(argument)
            return len(fields) <= self.arity and all(map(self.holds, fields))
        return (
            argument.rank <= self.max_rank
            and argument.size <= self.max_size
            and (argument.dtype in self.dtypes or argument.dtype in ("bool", "int32"))
            and (self.min_extent == 0 or 0 not in argument.shape)
        )


@dataclass(frozen=True)
class Plan:
    """A call that gives a wanted tensor type. A list input is one argument, of tuple type."""

    args: tuple[Type, ...]
    attrs: dict[str, AttrValue] = field(default_factory=dict)
    #: Where the call gives a tuple, the index of the wanted tensor in it.
    index: int | None = None
    #: By argument position, a closed range in which the call is defined and well conditioned.
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)

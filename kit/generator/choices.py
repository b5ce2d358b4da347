"""The only source of choices: rules ask questions, a policy answers, and answers are recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from kit.errors import InputError
from kit.ir.nodes import Var
from kit.ir.types import Type

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Hole:
    """A position in the program that needs an expression of a given type."""

    type: Type
    #: The number of operator calls that the expression may use.
    budget: int = 0
    #: Whether a constant is acceptable, as it is when another operand depends on the inputs.
    constant_allowed: bool = False
    #: The call's earlier operands, which should not be repeated: `x - x` hides any error in `x`.
    siblings: tuple[Var, ...] = ()
    #: How many more times a value of a recursive ADT may nest.
    unfoldings: int = 2
    #: The range on which the consuming operator is defined, if it is restricted.
    within: tuple[float, float] | None = None
    #: How many levels must nest in the expression. The holes where this is above 0 are the *spine*.
    depth: int = 0

    def inner(self, budget: int, on_spine: bool = True) -> "Hole":
        """Return the hole for a branch, arm or function body of the construct that fills this."""
        depth = max(self.depth - 1, 0) if on_spine else 0
        return Hole(self.type, budget, depth=depth)


@dataclass(frozen=True, slots=True)
class Question:
    #: What is being chosen: "rule", "operator", "dtype", "extent", "variable" and so on.
    topic: str
    #: Every option leads to a valid program. The simplest comes first.
    options: Sequence[Any]
    #: The innermost hole being filled, if any.
    hole: Hole | None
    #: How many more levels of branches, match arms and functions may nest in the hole.
    room: int
    #: The hole's innermost context: "top level", "branch", "arm" or "function".
    place: str


class Policy(Protocol):
    def choose(self, question: Question) -> int:
        """Return the index of one of the question's options."""


class Choices:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.hole: Hole | None = None
        self.room = 0
        self.place = "top level"
        self.record: list[int] = []

    def pick(self, topic: str, options: Sequence[T]) -> T:
        if len(options) == 1:
            return options[0]
        index = self._policy.choose(Question(topic, options, self.hole, self.room, self.place))
        if not hasattr(index, "__index__") or not 0 <= index < len(options):
            wanted = f"an index from 0 to {len(options) - 1}"
            raise InputError(f"the policy must answer {topic!r} with {wanted}, not {index!r}")
        self.record.append(index)
        return options[index]

    def flip(self, topic: str) -> bool:
        return self.pick(topic, (False, True))


class ReplayPolicy:
    """A policy that repeats recorded answers, and then takes the simplest option."""

    def __init__(self, record: Sequence[int]) -> None:
        self._answers = iter(record)

    def choose(self, question: Question) -> int:
        return min(next(self._answers, 0), len(question.options) - 1)

"""The one source of choices. Constructors ask, a policy answers, and the answers are recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from kit.errors import InputError
from kit.ir.nodes import Var
from kit.ir.types import Type

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Hole:
    """A place in the program that waits for an expression."""

    type: Type
    #: The operator calls that it may spend.
    budget: int = 0
    #: Whether a constant will do, as it will beside an operand that depends on the inputs.
    constant_allowed: bool = False
    #: Its fellow operands, which it should not repeat: `x - x` hides every fault in `x`.
    unlike: tuple[Var, ...] = ()
    #: How many more times a recursive ADT may hold itself.
    unfoldings: int = 2
    #: The values on which the operator that takes it is defined, where not all are.
    within: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Question:
    #: What is being chosen: "rule", "operator", "dtype", "extent", "variable" and so on.
    topic: str
    #: Any of them gives a valid program. The simplest comes first.
    options: Sequence[Any]
    #: The innermost hole being filled, if any.
    hole: Hole | None
    #: How many more levels of branches, arms and functions may nest there.
    room: int
    #: What it stands in: "top level", "branch", "arm" or "function".
    place: str


class Policy(Protocol):
    def choose(self, question: Question) -> int:
        """The index of one of the question's options."""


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

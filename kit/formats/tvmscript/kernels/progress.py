"""What one call of a kernel has learned and spent so far."""

from collections.abc import Hashable

from kit import limits
from kit.semantics.budget import Budget

#: What an array operation costs however small it is, in elements.
_OVERHEAD = 1000


class NotEvaluated(Exception):
    """The kernel may be valid, but it uses something that the reference lacks or cannot afford."""


class Replan(Exception):
    """The loop nest must start again, with at most `step` iterations of `loop` at a time."""

    def __init__(self, loop: Hashable, step: int) -> None:
        self.loop = loop
        self.step = step


class CallState:
    def __init__(self) -> None:
        #: How many iterations run at once, for the loops that cannot run whole.
        self.steps: dict[Hashable, int] = {}
        #: The first undefined behaviour. It is certain only once no `Replan` can follow.
        self.hazard: str | None = None
        #: The line of the statement that is running.
        self.line = 0
        self.work = 0
        self._budget = Budget()

    def spend(self, elements: int) -> None:
        self._budget.check_time()
        self.work += _OVERHEAD + elements
        self.foresee(0)

    def foresee(self, work: int) -> None:
        """Gives up now if that much more work would pass the limit."""
        if self.work + work > limits.KERNEL_WORK:
            raise NotEvaluated("it needs more work than the reference allows one kernel")

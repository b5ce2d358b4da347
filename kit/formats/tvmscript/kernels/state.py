"""The state of one kernel call: its loop plan, any undefined behaviour, and the work done."""

import ast
from collections.abc import Hashable

from kit import limits
from kit.formats.common.python import callee
from kit.semantics.budget import Budget

#: The fixed cost of an array operation, in elements.
_OVERHEAD = 1000


class NotEvaluated(Exception):
    """The kernel may be valid, but it is too expensive or uses an unsupported feature."""


def unsupported(node: ast.AST) -> NotEvaluated:
    construct = callee(node) or f"`{ast.unparse(node)[:40]}`"
    return NotEvaluated(f"the reference interpreter does not implement {construct}")


class Replan(Exception):
    """The loop nest must restart, with at most `step` iterations of `loop` at a time."""

    def __init__(self, loop: Hashable, step: int) -> None:
        self.loop = loop
        self.step = step


class CallState:
    def __init__(self, line: int) -> None:
        #: How many iterations run at once, for the loops whose iterations cannot all run together.
        self.steps: dict[Hashable, int] = {}
        #: The first undefined behaviour. It is certain only once no `Replan` can follow.
        self.undefined: str | None = None
        #: The line of the statement that is running.
        self.line = line
        self.work = 0
        self._budget = Budget()

    def spend(self, elements: int) -> None:
        self._budget.check_time()
        self.work += _OVERHEAD + elements
        self.check_limit(0)

    def check_limit(self, work: int) -> None:
        """Give up now if `work` more units of work would exceed the limit."""
        if self.work + work > limits.KERNEL_WORK:
            raise NotEvaluated("the loops exceed the reference interpreter's work limit")

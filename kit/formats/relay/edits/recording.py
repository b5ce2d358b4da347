"""One run of the reference, recording the values with which edits replace code."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum

from kit.ir import nodes as n
from kit.ops.tensor import Undefined
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Value

#: An edit can make a loop infinite, so its run is limited relative to its parent's.
_STEPS_GROWTH, _STEPS_MARGIN = 4, 2000


class Definedness(IntEnum):
    UNDEFINED = 0
    #: The run finishes, but part of its result is uncertain.
    IN_PART = 1
    WHOLLY = 2


@dataclass(frozen=True, eq=False)
class Recording:
    inputs: Inputs
    #: The first value of each expression and variable that the run reached.
    values: dict[n.Node, Value]
    steps: int
    definedness: Definedness

    def is_as_defined_as(self, parent: Recording | None) -> bool:
        """Whether this run is as defined as the parent's. With no parent, it may be uncertain."""
        return self.definedness >= (parent.definedness if parent else Definedness.IN_PART)


def record(program: TypedProgram, inputs: Inputs, parent: Recording | None = None) -> Recording:
    """Run the program. `parent` is a run of the program before the edit, and limits the steps."""
    max_steps = _STEPS_GROWTH * parent.steps + _STEPS_MARGIN if parent else math.inf
    values: dict[n.Node, Value] = {}
    steps = 0

    def observe(node: n.Node, value: Value) -> None:
        nonlocal steps
        values.setdefault(node, value)
        steps += 1
        if steps > max_steps:
            raise Undefined("it runs far longer than the program did before the edit")

    run = evaluate(program, inputs, observe)
    definedness = Definedness((not run.undefined) + (not run.uncertainty))
    return Recording(inputs, values, steps, definedness)

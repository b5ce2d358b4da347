"""One run of the reference, with the values that edits put in the place of code."""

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

#: An edit can make a loop endless, which is not worth a million steps to find out.
_STEPS_GROWTH, _STEPS_MARGIN = 4, 2000


class Definedness(IntEnum):
    UNDEFINED = 0
    #: It runs to its end, but some of its result cannot be judged.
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
        """If the parent could not be run, a mere doubt is let pass."""
        return self.definedness >= (parent.definedness if parent else Definedness.IN_PART)


def record(program: TypedProgram, inputs: Inputs, parent: Recording | None = None) -> Recording:
    """`parent` is a run of the program that this one was made from."""
    most_steps = _STEPS_GROWTH * parent.steps + _STEPS_MARGIN if parent else math.inf
    values: dict[n.Node, Value] = {}
    steps = 0

    def observe(node: n.Node, value: Value) -> None:
        nonlocal steps
        values.setdefault(node, value)
        steps += 1
        if steps > most_steps:
            raise Undefined("it runs far longer than the program that it was made from")

    run = evaluate(program, inputs, observe)
    return Recording(
        inputs, values, steps, Definedness((not run.undefined) + (not run.uncertainty))
    )

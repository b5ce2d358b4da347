"""One run of the reference, with the values that edits put in the place of code."""

import math
from dataclasses import dataclass
from enum import IntEnum

from kit.ir import nodes as n
from kit.ops.tensor import Undefined
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Value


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


def record(program: TypedProgram, inputs: Inputs, most_steps: float = math.inf) -> Recording:
    values: dict[n.Node, Value] = {}
    steps = 0

    def observe(node: n.Node, value: Value) -> None:
        nonlocal steps
        values.setdefault(node, value)
        steps += 1
        if steps > most_steps:
            raise Undefined("it runs far longer than the program that it was made from")

    run = evaluate(program, inputs, observe)
    return Recording(inputs, values, steps, Definedness((not run.undefined) + (not run.doubt)))

"""A record of one run of the reference, which says what ran and what each value came from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kit.ir import nodes as n
from kit.ops import OPERATORS
from kit.ops.tensor import Tensor
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram
from kit.semantics.values import Value, tensors_in


@dataclass(frozen=True)
class Application:
    """One application of an operator."""

    call: n.OpCall
    operands: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    #: The operands whose elements are read, as opposed to those needed only for their types.
    read: tuple[Tensor, ...]


class Execution:
    """A recorded run. Passing a tensor never copies it, so aliases are identical objects."""

    def __init__(self, program: TypedProgram, inputs: Inputs) -> None:
        #: Each expression and variable with its value, in the order of evaluation.
        self.events: list[tuple[n.Node, Value]] = []
        self.outputs = evaluate(program, inputs, lambda *event: self.events.append(event)).outputs
        #: A node that never ran has no values.
        self.values: defaultdict[n.Node, list[Value]] = defaultdict(list)
        self.steps: list[Application] = []
        # In a recursion, an operand is evaluated again before its first value has been used.
        pending: defaultdict[n.Node, list[Value]] = defaultdict(list)
        for node, value in self.events:
            self.values[node].append(value)
            pending[node].append(value)
            if isinstance(node, n.OpCall):
                self.steps.append(_step(node, [pending[arg].pop() for arg in node.args], value))
        self.inputs = {
            param.name: tensor for param in program.main.params for tensor in self.tensors_of(param)
        }

    def tensors_of(self, node: n.Node) -> list[Tensor]:
        return list(tensors_in(tuple(self.values[node])))

    def computed_from(self, sources: Iterable[Tensor], via_types: bool = True) -> set[Tensor]:
        """Return the sources and every tensor that operators computed from them, transitively."""
        reached = set(sources)
        for step in self.steps:
            if not reached.isdisjoint(step.operands if via_types else step.read):
                reached.update(step.results)
        return reached

    def affects(self, sources: Iterable[Tensor], output: int) -> bool:
        """Whether wrong values in the sources can reach that output, or can decide a branch."""
        reached = self.computed_from(sources)
        conditions = [node.condition for node in self.values if isinstance(node, n.If)]
        deciding = [tensor for node in conditions for tensor in self.tensors_of(node)]
        return not reached.isdisjoint([*self.outputs[output : output + 1], *deciding])


def _step(call: n.OpCall, args: list[Value], result: Value) -> Application:
    inputs = OPERATORS[call.op].inputs if call.op in OPERATORS else ()
    type_only = {place for place, input_ in enumerate(inputs) if input_.type_only}
    read = tuple(arg for place, arg in enumerate(args) if place not in type_only)
    return Application(call, *(tuple(tensors_in(value)) for value in (tuple(args), result, read)))

"""The triggers that are more than a call of some operator. The catalogue names them.

Each yields its *sites*: the nodes or tensors at which the fault strikes, in this program and on
the inputs that failed. It yields nothing if the trigger is absent.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import DataType, TupleType
from kit.ops import OPERATORS
from kit.ops.tensor import Tensor
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.reference_run import Application, Execution
from kit.semantics.values import tensors_in

Site: TypeAlias = n.Node | Tensor

#: The operators that are lowered to one that `DataflowUseInplaceCalls` supports.
_IN_PLACE = ("add", "subtract", "multiply", "divide", "trunc_divide", "nn.bias_add", "nn.relu")
#: The pass knows that these may share their operand's memory.
_VIEWS = (
    "copy",
    "nn.batch_flatten",
    "expand_dims",
    "reshape",
    "reshape_like",
    "squeeze",
    "transpose",
)
#: The families of operators that only move elements, and so may move none.
_MOVING = ("broadcasting", "conversion", "indexing", "joining", "slicing")


def _tuple(found: FaultEvidence) -> Iterator[Site]:
    return (node for node, type_ in found.program.types.items() if isinstance(type_, TupleType))


def _nested_tuple(found: FaultEvidence) -> Iterator[Site]:
    """The fields of a constructor count as a tuple, since Relax holds them in one."""
    types = found.program.types
    for node, type_ in types.items():
        if isinstance(node, n.ConstructorPattern):
            fields = tuple(types[field] for field in node.fields)
        else:
            fields = type_.fields if isinstance(type_, TupleType) else ()
        if any(isinstance(field, TupleType) for field in fields):
            yield node


def _call_that_gives_a_tuple(found: FaultEvidence) -> Iterator[Site]:
    """In Relax a constructor is such a function, and a value of an ADT is a tuple."""
    for node, type_ in found.program.types.items():
        if isinstance(node, n.Call | n.Construct) and isinstance(type_, TupleType | DataType):
            yield node


def _nested_branch(found: FaultEvidence) -> Iterator[Site]:
    """A call counts as a branch, since a pass may have put the function's body in its place."""
    for node in found.program.module.walk():
        inner = (part for branch in _branches(node) for part in walk(branch))
        if any(isinstance(part, n.If | n.Match | n.Call) for part in inner):
            yield node


def _allocating_branch(found: FaultEvidence) -> Iterator[Site]:
    """The run reaches a choice of which some branch makes a tensor, whether or not it is taken."""
    for node in found.program.module.walk():
        inner = (part for branch in _branches(node) for part in walk(branch))
        if (
            any(isinstance(part, n.OpCall | n.Call) for part in inner)
            and found.execution.values[node]
        ):
            yield node


def _later_arm_taken(found: FaultEvidence) -> Iterator[Site]:
    values = found.execution.values
    for node in found.program.module.walk():
        if isinstance(node, n.Match) and len(values[node.arms[0].body]) < len(values[node]):
            yield node


def _renamed_input(found: FaultEvidence) -> Iterator[Site]:
    """An equal value counts, since TVM removes an operator that changes nothing."""
    execution = found.execution
    for node in found.program.module.walk():
        for tensor in execution.tensors_of(node.var) if isinstance(node, n.Binding) else ():
            if any(_are_equal(tensor, input_) for input_ in execution.inputs.values()):
                yield tensor


def _repeated_output(found: FaultEvidence) -> Iterator[Site]:
    """Equal values count, since TVM merges common subexpressions."""
    outputs = found.execution.outputs
    return (x for x in outputs if sum(_are_equal(x, other) for other in outputs) > 1)


def _constant_output(found: FaultEvidence) -> Iterator[Site]:
    execution = found.execution
    yield from set(execution.outputs) - _varying(execution)


def _in_place_on_constant(found: FaultEvidence) -> Iterator[Site]:
    """The first application is right, so only a later one is a site."""
    execution = found.execution
    varying = _varying(execution)
    is_rerun = any(run.index < found.run.index for run in found.case.defined_runs)
    for step in execution.steps:
        for operand in set(_overwritable(step)) - varying:
            # TVM keeps equal constants only once.
            readers = (
                other for other in execution.steps for x in other.read if _are_equal(x, operand)
            )
            if is_rerun or any(reader is not step for reader in readers):
                yield operand


def _in_place_on_alias(found: FaultEvidence) -> Iterator[Site]:
    """A closure or an operator gave back its operand, and another operator may overwrite it."""
    execution = found.execution
    aliases = set(_passed_through_closures(execution))
    for step in execution.steps:
        aliases.update(*_left_as_they_were(step))
    views = [
        {step.operands[0], *step.results} for step in execution.steps if step.call.op in _VIEWS
    ]
    for sharing in (*views, *reversed(views)):
        if sharing & aliases:
            aliases |= sharing
    if any(aliases.intersection(_overwritable(step)) for step in execution.steps):
        yield from aliases


def _left_as_they_were(step: Application) -> Iterator[tuple[Tensor, Tensor]]:
    """TVM makes a view of such an operand, but only after the pass has run."""
    operator = OPERATORS.get(step.call.op)
    if operator and operator.family in _MOVING and operator.name not in _VIEWS:
        for operand, result in itertools.product(step.read, step.results):
            if operand.dtype == result.dtype and operand.data.tobytes() == result.data.tobytes():
                yield operand, result


def _passed_through_closures(execution: Execution) -> Iterator[Tensor]:
    first_seen: dict[Tensor, int] = {}
    last_seen: dict[n.Node, int] = {}
    for moment, (node, value) in enumerate(execution.events):
        last_seen[node] = moment
        if isinstance(node, n.Call) and not isinstance(node.callee, n.Global):
            entered = last_seen[(node.callee, *node.args)[-1]]
            yield from (x for x in tensors_in(value) if first_seen.get(x, moment) <= entered)
        elif isinstance(value, Tensor):
            first_seen.setdefault(value, moment)


def _overwritable(step: Application) -> list[Tensor]:
    operands = step.operands if step.call.op in _IN_PLACE else ()
    return [operand for operand in operands if operand.type == step.results[0].type]


def _varying(execution: Execution) -> set[Tensor]:
    """The tensors whose elements depend on an input. TVM can fold any other into a constant."""
    varying = set(execution.inputs.values())
    for step in execution.steps:
        if not varying.isdisjoint(step.read):
            varying.update(step.results)
    return varying


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return one.type == other.type and one.data.tobytes() == other.data.tobytes()


def _branches(node: n.Node) -> list[n.Expr]:
    if isinstance(node, n.If):
        return [node.then, node.otherwise]
    return [arm.body for arm in node.arms] if isinstance(node, n.Match) else []


PATTERNS: dict[str, Callable[[FaultEvidence], Iterator[Site]]] = {
    "allocating_branch": _allocating_branch,
    "call_that_gives_a_tuple": _call_that_gives_a_tuple,
    "constant_output": _constant_output,
    "in_place_on_alias": _in_place_on_alias,
    "in_place_on_constant": _in_place_on_constant,
    "later_arm_taken": _later_arm_taken,
    "nested_branch": _nested_branch,
    "nested_tuple": _nested_tuple,
    "renamed_input": _renamed_input,
    "repeated_output": _repeated_output,
    "tuple": _tuple,
}

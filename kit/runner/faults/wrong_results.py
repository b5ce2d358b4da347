"""Which results a catalogued fault makes wrong, and how.

Where an entry says what TVM computes in place of the right thing, the reference runs the program
with that mistake put in. The fault explains a wrong value only if TVM's outputs are those.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kit.backends.operator_rewrites import OperatorRewrite, holds, in_relay
from kit.errors import InputError
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite
from kit.ops.tensor import Array, Tensor
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.patterns import Site
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.mismatches import ChangedInput, WrongType, WrongValue
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class WrongResult:
    #: The kinds of mismatch that the fault gives.
    kinds: Sequence[str] = (WrongValue.kind,)
    #: Jinja that must hold of a wrong type. It sees the types `expected` and `actual`.
    type: str = "true"
    #: Relay text for what TVM computes. NaN stands for an element that may be anything.
    computes: Sequence[OperatorRewrite] = ()
    #: Whether any output can be wrong, and not only one that depends on the trigger's sites.
    anywhere: bool = False

    def is_possible(self, found: FaultEvidence, sites: Sequence[Site]) -> bool:
        """Whether the fault makes a mismatch of this kind, in this place, on these inputs."""
        symptom = found.row.symptom
        if found.row.mismatch not in self.kinds:
            return False
        if isinstance(symptom, WrongType) and not holds(self.type, **vars(symptom)):
            return False
        if not (self.anywhere or _is_reached(found, sites)):
            return False
        right = [tensor.data for tensor in found.execution.outputs]
        return not self.computes or _changes(_imitated(found, self.computes), right)

    def is_exact(self, found: FaultEvidence, together: Sequence[OperatorRewrite]) -> bool:
        """Whether every output is as predicted, by this fault alone or with others `together`."""
        return not self.computes or any(
            _predicts(_imitated(found, mistakes), found) for mistakes in (self.computes, together)
        )


def _is_reached(found: FaultEvidence, sites: Sequence[Site]) -> bool:
    execution, symptom = found.execution, found.row.symptom
    struck = {
        tensor
        for site in sites
        for tensor in ([site] if isinstance(site, Tensor) else execution.tensors_of(site))
    }
    if isinstance(symptom, ChangedInput):
        return execution.inputs.get(symptom.name) in struck
    return isinstance(symptom, WrongValue | WrongType) and execution.affects(struck, symptom.output)


def _imitated(found: FaultEvidence, mistakes: Sequence[OperatorRewrite]) -> Evaluation | None:
    """None if they cannot be written for these calls, as may be where an extent is `?`."""
    program = found.program

    def change(original: n.Node, node: n.Node) -> n.Node:
        if not (isinstance(original, n.OpCall) and isinstance(node, n.OpCall)):
            return node
        covering = [mistake for mistake in mistakes if mistake.covers(original, program)]
        types = [program.types[arg] for arg in original.args]
        return in_relay(covering, node, types, program.types[original]) if covering else node

    try:
        functions = {name: rewrite(body, change) for name, body in program.module.functions.items()}
        mistaken = TypedProgram.from_module(Module(functions, program.module.data_types))
    except InputError:
        return None
    return evaluate(mistaken, found.run.inputs)


def _changes(imitated: Evaluation | None, right: Sequence[Array]) -> bool:
    if imitated is None:
        return False
    return bool(imitated.undefined) or not all(
        np.array_equal(tensor.data, array, equal_nan=True)
        for tensor, array in zip(imitated.outputs, right, strict=False)
    )


def _predicts(imitated: Evaluation | None, found: FaultEvidence) -> bool:
    """If the mistake makes the rest of the run undefined, then any outputs may follow from it."""
    if imitated is None:
        return False
    right, actual = found.execution.outputs, found.row.outputs or ()
    outputs = list(map(_with_wildcards, imitated.outputs, right, actual))
    return compare_outputs(imitated, outputs, found.run.reported).verdict != "mismatch"


def _with_wildcards(predicted: Tensor, right: Tensor, actual: Array) -> Array:
    """The actual elements, but for NaN wherever only the mistake gives one."""
    data = predicted.data
    if (actual.shape, actual.dtype) != (data.shape, data.dtype):
        return actual
    return np.where(np.isnan(data) & ~np.isnan(right.data), data, actual)

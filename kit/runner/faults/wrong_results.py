"""Which results a catalogued fault makes wrong, and how.

If an entry says what TVM computes instead of the right result, the reference runs the program with
that mistake simulated. The fault explains a wrong value only if TVM's outputs match the simulation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kit.backends.operator_rewrites import OperatorRewrite, holds, in_relay
from kit.errors import InputError
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite
from kit.ops.conventions import judging_floats
from kit.ops.tensor import Array, Tensor
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.patterns import Site
from kit.runner.rows import Row
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import Evaluation, evaluate
from kit.semantics.mismatches import ChangedInput, WrongType, WrongValue
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class WrongResult:
    #: The kinds of mismatch that the fault causes.
    kinds: Sequence[str] = (WrongValue.kind,)
    #: A Jinja condition on the types `expected` and `actual`, which a wrong type must meet.
    type: str = "true"
    #: Relay text for what TVM computes. NaN stands for an element that may be anything.
    computes: Sequence[OperatorRewrite] = ()
    #: Whether any output can be wrong, and not only one that depends on the trigger's sites.
    anywhere: bool = False

    def admits(self, row: Row) -> bool:
        """Whether the fault can cause a mismatch of this kind."""
        is_type = isinstance(row.symptom, WrongType)
        return row.mismatch in self.kinds and (not is_type or holds(self.type, **vars(row.symptom)))

    def is_possible(self, evidence: FaultEvidence, sites: Sequence[Site]) -> bool:
        """Whether the fault makes a mismatch of this kind, in this place, on these inputs."""
        if not self.admits(evidence.row):
            return False
        if not (self.anywhere or _is_reached(evidence, sites)):
            return False
        if not self.computes:
            return True
        simulated = _simulated(evidence, self.computes)
        return simulated is not None and _changes_outputs(simulated, evidence.execution.outputs)

    def is_exact(self, evidence: FaultEvidence, together: Sequence[OperatorRewrite]) -> bool:
        """Whether TVM's outputs match a simulation of this fault, alone or with `together`."""
        runs = (_simulated(evidence, mistakes) for mistakes in (self.computes, together))
        return any(run is not None and _predicts(run, evidence) for run in runs)


def _is_reached(evidence: FaultEvidence, sites: Sequence[Site]) -> bool:
    execution, symptom = evidence.execution, evidence.row.symptom
    wrong = {
        tensor
        for site in sites
        for tensor in ([site] if isinstance(site, Tensor) else execution.tensors_of(site))
    }
    if isinstance(symptom, ChangedInput):
        return execution.inputs.get(symptom.name) in wrong
    return isinstance(symptom, WrongValue | WrongType) and execution.affects(wrong, symptom.output)


def _simulated(evidence: FaultEvidence, mistakes: Sequence[OperatorRewrite]) -> Evaluation | None:
    """Run with the mistakes, or return None if they cannot be applied, as with a dynamic extent."""
    program = evidence.program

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
    with judging_floats(evidence.case.strict_floats):
        return evaluate(mistaken, evidence.run.inputs)


def _changes_outputs(simulated: Evaluation, right: Sequence[Tensor]) -> bool:
    pairs = zip(simulated.outputs, right, strict=False)
    is_same = all(np.array_equal(one.data, other.data, equal_nan=True) for one, other in pairs)
    if is_same and simulated.signs_zeros:
        return compare_outputs(simulated, [tensor.data for tensor in right]).verdict != "ok"
    return bool(simulated.undefined) or not is_same


def _predicts(simulated: Evaluation, evidence: FaultEvidence) -> bool:
    """If the mistake makes the rest of the run undefined, then any outputs may follow from it."""
    right, actual = evidence.execution.outputs, evidence.row.outputs or ()
    outputs = list(map(_with_wildcards, simulated.outputs, right, actual))
    return compare_outputs(simulated, outputs, evidence.run.reported).verdict != "mismatch"


def _with_wildcards(predicted: Tensor, right: Tensor, actual: Array) -> Array:
    """Return `actual`, with NaN wherever the simulation has a NaN that the right result lacks."""
    data = predicted.data
    if (actual.shape, actual.dtype) != (data.shape, data.dtype):
        return actual
    return np.where(np.isnan(data) & ~np.isnan(right.data), data, actual)

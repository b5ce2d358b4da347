"""A model's expected outputs, according to both ONNX Runtime and `onnx.reference`.

Neither is always right. ONNX Runtime computes float16 in float32 and drops casts, and
`onnx.reference` has bugs of its own. An element on which they disagree is therefore not checked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kit.formats.onnx.graph import messages_in, nodes_in
from kit.formats.onnx.oracles import REFERENCE, RUNTIME, Opinion, Oracles
from kit.formats.onnx.sums import drifted
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.ops.uncertainty import Uncertainty, UncertaintyKind
from kit.semantics.approximate import PERTURBATIONS, approximate, coarsest, perturbed
from kit.semantics.comparison import absolute_difference
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.precision import at_test_tolerance
from kit.semantics.reasons import ReasonKind

_RANDOM = re.compile("Random|Bernoulli|Multinomial")
_FLOATS = {"BFLOAT16": "bfloat16", "FLOAT16": "float16", "FLOAT": "float32", "DOUBLE": "float64"}
_WEIGHT_NUDGES = 2
_WIDENED = Uncertainty(f"{RUNTIME} widens narrow floats to float32, and {REFERENCE} has no result")


@dataclass(frozen=True)
class OracleAnswer:
    expected: Evaluation | None = None
    #: The oracle that computed `expected`.
    oracle: str = RUNTIME
    #: Why `expected` is None, and whether that is because the model or its inputs are invalid.
    why: str = ""
    is_invalid: bool = False


def ask(oracles: Oracles, inputs: Inputs) -> OracleAnswer:
    dtype = coarsest(float_dtypes(oracles.proto))
    sets = [inputs, *perturbed(inputs, dtype)]
    first = runtime = oracles.runtime(sets)
    if runtime.is_gap and not runtime.outputs:
        # onnx.reference computes some operators, such as Erf, in float32 whatever their dtype.
        dtype = coarsest([dtype, "float32"])
        first = oracles.reference([inputs, *perturbed(inputs, dtype)])
    if not first.outputs:
        return OracleAnswer(why=runtime.why, is_invalid=runtime.is_refusal)
    if _is_random(oracles, inputs):
        return OracleAnswer(Evaluation(undefined="the model draws random numbers"), first.oracle)
    outputs, *neighbours = first.outputs
    if len(sets) == 1 and first is runtime and _has_weights(oracles.proto):
        # A language model has only integer inputs, so perturb its weights to measure rounding.
        for seed in range(_WEIGHT_NUDGES):
            neighbours += oracles.with_nudged_weights(inputs, PERTURBATIONS[dtype], seed).outputs
    tensors = approximate(outputs, [*neighbours, drifted(oracles, inputs, outputs)], dtype).outputs
    others = _second_opinions(oracles, inputs, first, tensors)
    is_narrow = dtype not in ("float32", "float64")
    if not others and first is runtime and is_narrow:
        tensors = tuple(Tensor(t.data, t.error, (t.uncertainties, _WIDENED)) for t in tensors)
    expected = _reconciled(tensors, others, first.oracle)
    # ONNX Runtime approximates functions such as Sigmoid, but is more precise in narrow floats.
    comparable = (other for other in reversed(others) if _has_shapes(other, tensors))
    precise = outputs if is_narrow else next(comparable, outputs)
    nearby = [neighbour for neighbour in neighbours if len(neighbour) == len(outputs)]
    strict = (
        at_test_tolerance(tensor, precise[at], [run[at] for run in nearby], dtype)
        for at, tensor in enumerate(expected.outputs)
    )
    return OracleAnswer(replace(expected, strict=tuple(strict)), first.oracle)


def _second_opinions(
    oracles: Oracles, inputs: Inputs, first: Opinion, tensors: Sequence[Tensor]
) -> list[Sequence[Array]]:
    """Return the outputs of `onnx.reference`, and if they differ, those of the upgraded model too.

    `onnx.reference` gives some old operators their newest meaning, such as Softmax before operator
    set 13. It computes such a model correctly only after the upgrade.
    """
    others: list[Sequence[Array]] = []
    if first.oracle == RUNTIME:
        second = oracles.reference([inputs])
        if not (second.outputs or second.is_gap or second.is_refusal):
            return []  # It hit a resource limit, and would do so again.
        others += second.outputs
    comparable = (other for other in others if _has_shapes(other, tensors))
    is_confirmed = any(not any(map(np.any, map(_differs, tensors, other))) for other in comparable)
    if not is_confirmed and _is_upgradable(oracles.proto):
        others += oracles.reference([inputs], upgrade=True).outputs
    return others


def _reconciled(
    tensors: Sequence[Tensor], others: Sequence[Sequence[Array]], oracle: str
) -> Evaluation:
    """Mark as uncertain each element that no second opinion confirms."""
    if not others:
        return Evaluation(tuple(tensors))
    rival = REFERENCE if oracle == RUNTIME else "its own run of the model at the newest opset"
    comparable = [other for other in others if _has_shapes(other, tensors)]
    if not comparable:
        why = f"{oracle} and {rival} disagree on the shapes of the outputs"
        return Evaluation(undefined=why, because=ReasonKind.NO_ORACLE)
    uncertainty = Uncertainty(f"{oracle} and {rival} disagree", UncertaintyKind.NO_ANSWER)
    by_output = zip(tensors, zip(*comparable, strict=True), strict=True)
    return Evaluation(tuple(_disputed(tensor, rivals, uncertainty) for tensor, rivals in by_output))


def _disputed(tensor: Tensor, rivals: Sequence[Array], uncertainty: Uncertainty) -> Tensor:
    where = np.logical_and.reduce([_differs(tensor, rival) for rival in rivals])
    error = tensor.error
    if error is not None:
        # TVM may round as either oracle does, so widen the bound to cover both.
        gap = np.minimum.reduce([_distance(tensor.data, rival) for rival in rivals])
        error = np.asarray(error + np.where(where, 0.0, gap) / 2)
    return Tensor(tensor.data, error, (uncertainty.at(where), tensor.uncertainties))


def _has_shapes(arrays: Sequence[Array], tensors: Sequence[Tensor]) -> bool:
    return [array.shape for array in arrays] == [tensor.data.shape for tensor in tensors]


def _differs(tensor: Tensor, rival: Array) -> Any:
    """Mask the elements that differ. Ignore dtypes, which onnx.reference often widens."""
    if tensor.error is None:
        return np.asarray(tensor.data != rival)
    return _distance(tensor.data, rival) > tolerance(tensor)


def _distance(floats: Array, rival: Array) -> Any:
    with np.errstate(all="ignore"):
        return absolute_difference(floats, rival.astype(floats.dtype))


def _has_weights(proto: Any) -> bool:
    return any(len(tensor.dims) > 1 and _floats_of(tensor) for tensor in proto.graph.initializer)


def _is_upgradable(proto: Any) -> bool:
    """Return whether the model uses an operator that a later operator set has redefined."""
    from onnx import defs

    opsets = (opset.version for opset in proto.opset_import if opset.domain in ("", "ai.onnx"))
    version = max(opsets, default=defs.onnx_opset_version())
    used = {node.op_type for node in nodes_in(proto)}
    return any(defs.has(name) and defs.get_schema(name).since_version > version for name in used)


def _is_random(oracles: Oracles, inputs: Inputs) -> bool:
    """Whether a node is random. Dropout is, unless its `training_mode` is absent or false."""
    nodes = nodes_in(oracles.proto)
    stored = {tensor.name: tensor for tensor in oracles.proto.graph.initializer}
    for node in nodes:
        if node.op_type == "Constant":
            stored |= {name: a.t for name in node.output for a in node.attribute if a.HasField("t")}
    given = {value.name: inputs[name] for name, value in oracles.parameters.items()}

    def may_be_true(name: str) -> bool:
        from onnx import numpy_helper

        value = numpy_helper.to_array(stored[name]) if name in stored else given.get(name, True)
        return bool(np.any(value))

    modes = (name for node in nodes if node.op_type == "Dropout" for name in node.input[2:] if name)
    return any(_RANDOM.match(node.op_type) for node in nodes) or any(map(may_be_true, modes))


def float_dtypes(proto: Any) -> frozenset[str]:
    found = {dtype for part in messages_in(proto) for dtype in _floats_of(part)}
    is_narrowed = "float64" in found and any(map(_is_defined_in_float32, nodes_in(proto)))
    return frozenset(found | {"float32"} if is_narrowed else found)


def _is_defined_in_float32(node: Any) -> bool:
    """Float attributes are float32, and so are the constants and statistics in ONNX's functions."""
    from onnx import defs

    if not defs.has(node.op_type, node.domain):
        return False
    schema = defs.get_schema(node.op_type, node.domain)
    has_floats = any(attribute.type.name == "FLOAT" for attribute in schema.attributes.values())
    return has_floats or schema.has_context_dependent_function


def _floats_of(part: Any) -> list[str]:
    """Return the float dtype of a tensor, a type or a cast, as a list of at most one."""
    from onnx import TensorProto

    cast = part.i if getattr(part, "name", "") == "to" and hasattr(part, "i") else None
    codes = (cast, *(getattr(part, field, None) for field in ("data_type", "elem_type")))
    return [dtype for name, dtype in _FLOATS.items() if getattr(TensorProto, name) in codes]

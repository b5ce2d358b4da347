"""What a model should give, according to ONNX Runtime and `onnx.reference` together.

Neither is always right. ONNX Runtime computes float16 in float32 and drops casts, and the reference
has mistakes of its own. So an element on which they disagree has no answer, whatever TVM gives.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kit.formats.onnx.graph import messages_in
from kit.formats.onnx.oracles import REFERENCE, RUNTIME, Opinion, Oracles
from kit.formats.onnx.precision import at_onnx_tolerance
from kit.ops.tensor import Array, Tensor
from kit.ops.tolerance import tolerance
from kit.ops.uncertainty import Uncertainty, UncertaintyKind
from kit.semantics.approximate import NUDGES, approximate, coarsest, nudged
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.reasons import ReasonKind

_RANDOM = re.compile("Random|Bernoulli|Multinomial")
_WEIGHT_NUDGES = 2
_WIDENED = Uncertainty(
    f"{RUNTIME} computes narrow floats in float32, and {REFERENCE} gives no answer"
)


@dataclass(frozen=True)
class OracleAnswer:
    expected: Evaluation | None = None
    #: The oracle whose values those are.
    judge: str = RUNTIME
    #: Why there are none, and whether that is the model's or the inputs' fault.
    why: str = ""
    is_flaw: bool = False


def ask(oracles: Oracles, inputs: Inputs) -> OracleAnswer:
    dtype = coarsest(float_dtypes(oracles.proto))
    sets = [inputs, *nudged(inputs, dtype)]
    first = runtime = oracles.runtime(sets)
    if runtime.is_gap and not runtime.outputs:
        # The reference computes some operators, such as Erf, in float32 whatever their dtype.
        dtype = coarsest([dtype, "float32"])
        first = oracles.reference([inputs, *nudged(inputs, dtype)])
    if not first.outputs:
        return OracleAnswer(why=runtime.why, is_flaw=runtime.is_refusal)
    if _is_random(oracles, inputs):
        return OracleAnswer(Evaluation(undefined="the model draws random numbers"), first.oracle)
    outputs, *neighbours = first.outputs
    if len(sets) == 1 and first is runtime and _has_weights(oracles.proto):
        # A language model takes only integers, so its weights must show how far rounding reaches.
        for seed in range(_WEIGHT_NUDGES):
            neighbours += oracles.with_nudged_weights(inputs, NUDGES[dtype], seed).outputs
    tensors = approximate(outputs, neighbours, dtype).outputs
    others = _second_opinions(oracles, inputs, first, tensors)
    is_narrow = dtype not in ("float32", "float64")
    if not others and first is runtime and is_narrow:
        tensors = tuple(Tensor(x.data, x.error, (x.uncertainties, _WIDENED)) for x in tensors)
    expected = _reconciled(tensors, others, first.oracle)
    # ONNX Runtime approximates functions such as Sigmoid, but is the more precise in narrow floats.
    precise = next((x for x in others[::-1] if _has_shapes(x, tensors) and not is_narrow), outputs)
    nearby = [each for each in neighbours if len(each) == len(outputs)]
    strict = (
        at_onnx_tolerance(tensor, precise[at], [each[at] for each in nearby], dtype)
        for at, tensor in enumerate(expected.outputs)
    )
    return OracleAnswer(replace(expected, strict=tuple(strict)), first.oracle)


def _second_opinions(
    oracles: Oracles, inputs: Inputs, first: Opinion, tensors: Sequence[Tensor]
) -> list[Sequence[Array]]:
    """The reference's outputs, as the model stands and then, if need be, once it is upgraded.

    The reference gives some old operators their newest meaning, as with Softmax before operator
    set 13, so only the upgraded model may mean the same to it.
    """
    others: list[Sequence[Array]] = []
    if first.oracle == RUNTIME:
        second = oracles.reference([inputs])
        if not (second.outputs or second.is_gap or second.is_refusal):
            return []  # It ran into a limit, as it would again.
        others += second.outputs
    is_confirmed = any(
        _has_shapes(other, tensors) and not any(x.any() for x in map(_differs, tensors, other))
        for other in others
    )
    if not is_confirmed and _is_upgradable(oracles.proto):
        others += oracles.reference([inputs], upgrade=True).outputs
    return others


def _reconciled(
    tensors: Sequence[Tensor], others: Sequence[Sequence[Array]], oracle: str
) -> Evaluation:
    """The tensors, with doubt on each element that no other opinion confirms."""
    if not others:
        return Evaluation(tuple(tensors))
    rival = REFERENCE if oracle == RUNTIME else "its run of the upgraded model"
    alike = [other for other in others if _has_shapes(other, tensors)]
    if not alike:
        why = f"{oracle} and {rival} disagree on the shapes of the outputs"
        return Evaluation(undefined=why, because=ReasonKind.NO_ORACLE)
    uncertainty = Uncertainty(f"{oracle} and {rival} disagree", UncertaintyKind.NO_ANSWER)
    by_output = zip(tensors, zip(*alike, strict=True), strict=True)
    return Evaluation(tuple(_disputed(tensor, rivals, uncertainty) for tensor, rivals in by_output))


def _disputed(tensor: Tensor, rivals: Sequence[Array], uncertainty: Uncertainty) -> Tensor:
    where = np.logical_and.reduce([_differs(tensor, rival) for rival in rivals])
    error = tensor.error
    if error is not None:
        # TVM may round as either oracle does, so the bound reaches from the one to the other.
        gap = np.minimum.reduce([_distance(tensor.data, rival) for rival in rivals])
        error = np.asarray(error + np.where(where, 0.0, gap) / 2)
    return Tensor(tensor.data, error, (uncertainty.at(where), tensor.uncertainties))


def _has_shapes(arrays: Sequence[Array], tensors: Sequence[Tensor]) -> bool:
    return [array.shape for array in arrays] == [tensor.data.shape for tensor in tensors]


def _differs(tensor: Tensor, rival: Array) -> Any:
    """A mask. Dtypes are not compared, since NumPy's promotion often widens the reference's."""
    if tensor.error is None:
        return np.asarray(tensor.data != rival)
    return _distance(tensor.data, rival) > tolerance(tensor)


def _distance(floats: Array, rival: Array) -> Any:
    """Zero where the two are equal or both NaN, and infinite where only one is NaN."""
    with np.errstate(all="ignore"):
        rival = rival.astype(floats.dtype)
        apart = np.abs(floats.astype(np.float64) - rival)
    same = (floats == rival) | (np.isnan(floats) & np.isnan(rival))
    return np.where(same, 0.0, np.where(np.isnan(apart), np.inf, apart))


def _has_weights(proto: Any) -> bool:
    return any(len(tensor.dims) > 1 and _floats_of(tensor) for tensor in proto.graph.initializer)


def _is_upgradable(proto: Any) -> bool:
    """Whether the model uses an operator that a later operator set has redefined."""
    from onnx import defs

    opsets = (x.version for x in proto.opset_import if x.domain in ("", "ai.onnx"))
    version = max(opsets, default=defs.onnx_opset_version())
    used = {getattr(part, "op_type", "") for part in messages_in(proto)}
    return any(defs.has(name) and defs.get_schema(name).since_version > version for name in used)


def _is_random(oracles: Oracles, inputs: Inputs) -> bool:
    """Dropout is random too, unless its `training_mode` is left out or known to be false."""
    nodes = [part for part in messages_in(oracles.proto) if hasattr(part, "op_type")]
    stored = {tensor.name: tensor for tensor in oracles.proto.graph.initializer}
    for node in nodes:
        if node.op_type == "Constant":
            stored |= {name: x.t for name in node.output for x in node.attribute if x.HasField("t")}
    given = {value.name: inputs[name] for name, value in oracles.parameters.items()}

    def may_be_true(name: str) -> bool:
        from onnx import numpy_helper

        value = numpy_helper.to_array(stored[name]) if name in stored else given.get(name, True)
        return bool(np.any(value))

    modes = (name for node in nodes if node.op_type == "Dropout" for name in node.input[2:] if name)
    return any(_RANDOM.match(node.op_type) for node in nodes) or any(map(may_be_true, modes))


def float_dtypes(proto: Any) -> frozenset[str]:
    return frozenset(dtype for part in messages_in(proto) for dtype in _floats_of(part))


def _floats_of(part: Any) -> list[str]:
    """Its float dtype, if it is a tensor, a type or a cast that has one."""
    from onnx import TensorProto

    floats = {
        TensorProto.BFLOAT16: "bfloat16",
        TensorProto.FLOAT16: "float16",
        TensorProto.FLOAT: "float32",
        TensorProto.DOUBLE: "float64",
    }
    cast = part.i if getattr(part, "name", "") == "to" and hasattr(part, "i") else None
    codes = (cast, *(getattr(part, each, None) for each in ("data_type", "elem_type")))
    return [dtype for code, dtype in floats.items() if code in codes]

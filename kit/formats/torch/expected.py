"""A model's expected outputs: eager PyTorch's, with float64 to tell rounding from error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kit.formats.torch.eager import Eager, EagerRuns
from kit.formats.torch.graph import TorchGraph
from kit.ir.types import DTYPES
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import Uncertainty, UncertaintyKind
from kit.semantics.approximate import PERTURBATIONS, approximate, coarsest, perturbed
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation
from kit.semantics.precision import at_test_tolerance
from kit.semantics.reasons import ReasonKind
from kit.workers.supervisor import Failure

_MAX_ERROR_LENGTH = 400
_UNSPECIFIED = Uncertainty(
    "the value depends on uninitialised memory or on the order of equal elements",
    UncertaintyKind.NO_ANSWER,
)
#: It covers no element, so wrong values are still found.
_UNTYPED = Uncertainty(
    "NumPy lacks the dtype of an output, so only its values were checked",
    UncertaintyKind.NO_ANSWER,
    np.False_,
)


@dataclass(frozen=True)
class EagerAnswer:
    expected: Evaluation | None = None
    #: Why `expected` is None, and whether that is because PyTorch rejects the inputs.
    why: str = ""
    is_invalid: bool = False
    #: Whether any operator returned a NaN, which a later one may have hidden.
    met_nan: bool = False


def ask(eager: Eager, inputs: Inputs, graph: TorchGraph) -> EagerAnswer:
    # A weight is exact, so its dtype matters only if a call computes in it.
    computed = (type_.dtype for name, type_ in graph.types.items() if name not in graph.weights)
    dtype = coarsest(name.partition("_")[0] for name in computed)
    numbers = {name: array for name, array in inputs.items() if not _may_be_mask(array)}
    nearby = (inputs | moved for moved in perturbed(numbers, dtype))
    try:
        runs = eager.run([inputs, *nearby], PERTURBATIONS[dtype])
    except Failure as failure:
        why = f"PyTorch fails on the model ({failure.message[:_MAX_ERROR_LENGTH]})"
        return EagerAnswer(why=why, is_invalid=failure.verdict == "error")
    if any(array.dtype.name not in DTYPES for array in runs.outputs):
        return EagerAnswer(why="the model has an output whose dtype the kit does not support")
    pairs = zip(graph.forward.outputs, runs.outputs, strict=False)
    if any(name not in graph.types and array.dtype.kind == "f" for name, array in pairs):
        why = "an output is a Python float, for which no dtype is right or wrong"
        return EagerAnswer(Evaluation(undefined=why, because=ReasonKind.NO_ORACLE))
    expected = _evaluation(runs, dtype)
    returned = {graph.types[name].dtype for name in graph.forward.outputs if name in graph.types}
    if expected.outputs and not returned.issubset(DTYPES):
        first, *rest = expected.outputs
        doubted = Tensor(first.data, first.error, (first.uncertainties, _UNTYPED))
        expected = replace(expected, outputs=(doubted, *rest))
    return EagerAnswer(expected, met_nan="nan" in runs.notes)


def _may_be_mask(array: Array) -> bool:
    """A mask is exact, and an expression such as `(1 - mask) * -1e9` would magnify any change."""
    return bool(np.isin(array, (0, 1, np.inf, -np.inf)).all())


def _evaluation(runs: EagerRuns, dtype: str) -> Evaluation:
    if name := runs.notes.get("random"):
        return Evaluation(undefined=f"{name} draws random numbers; export the model after eval()")
    if name := runs.notes.get("cast"):
        return Evaluation(undefined=f"{name} converts a float that the integer dtype cannot hold")
    wide, drifted = (runs.variants.get(name, ()) for name in ("float64", "drift"))
    nearby = [run for run in runs.neighbours if len(run) == len(runs.outputs)]
    nearby += [wide] if _has_shapes(wide, runs.outputs) else []
    tensors = approximate(runs.outputs, [*nearby, drifted], dtype).outputs
    if others := runs.variants.get("choice"):
        tensors = tuple(map(_unless_chosen, tensors, others))
    # The worst error of a long sum keeps a result from being wrong, but does not make it `ok`.
    strict = (
        at_test_tolerance(tensor, tensor.data, [run[at] for run in nearby], dtype)
        for at, tensor in enumerate(tensors)
    )
    return Evaluation(tensors, strict=tuple(strict))


def _has_shapes(arrays: Sequence[Array], like: Sequence[Array]) -> bool:
    return list(map(np.shape, arrays)) == list(map(np.shape, like))


def _unless_chosen(tensor: Tensor, other: Array) -> Tensor:
    differs = other != tensor.data if other.shape == tensor.data.shape else np.True_
    return Tensor(tensor.data, tensor.error, (_UNSPECIFIED.at(differs), tensor.uncertainties))

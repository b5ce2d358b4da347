"""Queries to ONNX Runtime and `onnx.reference`. Both run in a worker, since they may crash."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kit.formats.onnx.graph import tensor_type
from kit.formats.onnx.oracle_probe import load_model, model_text, pack_arrays, unpack_arrays
from kit.formats.onnx.shapes import Shapes
from kit.ir.types import DTYPES
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs
from kit.workers.environment import Environment
from kit.workers.pool import shared_pool
from kit.workers.probes import with_probe
from kit.workers.supervisor import CancelCheck, Failure, Limits

RUNTIME, REFERENCE = "ONNX Runtime", "onnx.reference"

#: Some operators of onnx.reference are Python loops, which are very slow on a large image.
_REFERENCE_LIMITS = Limits(seconds=30)
_MAX_ERROR_LENGTH = 400


@dataclass(frozen=True)
class Opinion:
    oracle: str
    #: The outputs on each input set, up to the first set that failed.
    outputs: Sequence[Sequence[Array]] = ()
    #: Why that set failed.
    why: str = ""
    #: Whether the oracle lacks a feature that the model uses.
    is_gap: bool = False
    #: Whether the oracle rejects the model or its inputs as invalid.
    is_refusal: bool = False


@dataclass(frozen=True)
class Oracles:
    #: An `onnx.ModelProto`, and each input's `ValueInfoProto` by the kit's name for the input.
    proto: Any
    parameters: Mapping[str, Any]
    check_cancel: CancelCheck = lambda: None

    def runtime(self, input_sets: Sequence[Inputs]) -> Opinion:
        return self._opinion(RUNTIME, "run_runtime", Limits(), input_sets)

    def with_nudged_weights(self, inputs: Inputs, nudge: float, seed: int) -> Opinion:
        return self._opinion(RUNTIME, "run_nudged", Limits(), [inputs], nudge=nudge, seed=seed)

    def reference(self, input_sets: Sequence[Inputs], upgrade: bool = False) -> Opinion:
        limits = _REFERENCE_LIMITS
        return self._opinion(REFERENCE, "run_reference", limits, input_sets, upgrade=upgrade)

    def fitting(self, candidates: Sequence[Shapes]) -> list[Shapes]:
        """Return the first few candidates on which the model runs."""
        dtypes = {value.name: tensor_type(value).dtype for value in self.parameters.values()}
        listed = [[shapes[name] for name in self.parameters] for shapes in candidates]
        try:
            positions = self._call("fitting_shapes", Limits(), dtypes=dtypes, candidates=listed)
        except Failure:
            return []
        return [candidates[position] for position in positions]

    def with_inferred_outputs(self, inputs: Inputs) -> Any:
        """Return the model with its outputs' types inferred. Raises `Failure` if it is invalid."""
        names = [value.name for value in self.parameters.values()]
        archive = pack_arrays(inputs[name] for name in self.parameters)
        return load_model(
            self._call("with_inferred_outputs", Limits(), names=names, inputs=archive)
        )

    def _opinion(
        self, oracle: str, function: str, limits: Limits, sets: Sequence[Inputs], **options: Any
    ) -> Opinion:
        names = [value.name for value in self.parameters.values()]
        archives = [pack_arrays(inputs[name] for name in self.parameters) for inputs in sets]
        try:
            reply = self._call(function, limits, names=names, input_sets=archives, **options)
            outputs = list(map(unpack_arrays, reply["outputs"]))
            if any(array.dtype.name not in DTYPES for arrays in outputs for array in arrays):
                raise ValueError
        except Failure as failure:
            return Opinion(oracle, why=f"{oracle} fails on the model ({failure.message})")
        except ValueError:
            return Opinion(oracle, why="the model has an output that is not numeric")
        if "error" not in reply:
            return Opinion(oracle, outputs)
        when = " on these inputs" if "while running" in reply["error"] else ""
        why = f"{oracle} rejects the model{when} ({reply['error'][:_MAX_ERROR_LENGTH]})"
        is_gap, is_refusal = reply.get("is_gap", False), reply.get("is_refusal", True)
        return Opinion(oracle, outputs, why, is_gap, is_refusal)

    def _call(self, function: str, limits: Limits, **arguments: Any) -> Any:
        probe = with_probe("kit.formats.onnx.oracle_probe")
        with (
            shared_pool().borrow(Environment(), self.check_cancel) as worker,
            worker.job(probe, limits, self.check_cancel, reuse=True) as job,
        ):
            answer = job.ask("call", name=function, arguments=arguments | {"model": self._model})
            job.keep = True  # Importing the oracles takes longer than most queries.
            return answer["result"]

    @cached_property
    def _model(self) -> str:
        return model_text(self.proto)

"""Questions to ONNX Runtime and to `onnx.reference`. They run in a worker, as they may crash."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kit.formats.onnx.graph import tensor_type
from kit.formats.onnx.shapes import Shapes
from kit.ir.types import DTYPES
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs
from kit.workers.environment import Environment
from kit.workers.pool import shared_pool
from kit.workers.probes import with_probe
from kit.workers.supervisor import CancelCheck, Failure, Limits

RUNTIME, REFERENCE = "ONNX Runtime", "onnx.reference"

#: Some of the reference's operators are loops in Python, which a large image would keep busy.
_REFERENCE_LIMITS = Limits(seconds=30)
_SEARCH_SECONDS = 30
_MOST_FITTING = 4
_LONGEST_ERROR = 400


@dataclass(frozen=True)
class Opinion:
    oracle: str
    #: The outputs on each input set, up to the first set that failed.
    outputs: Sequence[Sequence[Array]] = ()
    #: Why there are no more.
    why: str = ""
    #: Whether the oracle lacks something that the model uses.
    is_gap: bool = False
    #: Whether it refuses the model or its inputs as wrong.
    is_refusal: bool = False


@dataclass(frozen=True)
class Oracles:
    #: An `onnx.ModelProto`, and the `ValueInfoProto` of each input by the kit's name for it.
    proto: Any
    parameters: Mapping[str, Any]
    check_cancel: CancelCheck

    def runtime(self, input_sets: Sequence[Inputs]) -> Opinion:
        return self._opinion(RUNTIME, "run_runtime", Limits(), input_sets)

    def with_nudged_weights(self, inputs: Inputs, nudge: float, seed: int) -> Opinion:
        return self._opinion(RUNTIME, "run_nudged", Limits(), [inputs], nudge=nudge, seed=seed)

    def reference(self, input_sets: Sequence[Inputs], upgrade: bool = False) -> Opinion:
        """With `upgrade`, the model is first converted to the newest operator set."""
        limits = _REFERENCE_LIMITS
        return self._opinion(REFERENCE, "run_reference", limits, input_sets, upgrade=upgrade)

    def fitting(self, candidates: Sequence[Shapes]) -> list[Shapes]:
        """The first few of the candidates on which the model runs."""
        try:
            positions = self._call(
                "fitting_shapes",
                Limits(),
                dtypes={x.name: tensor_type(x).dtype for x in self.parameters.values()},
                candidates=[[shapes[name] for name in self.parameters] for shapes in candidates],
                most=_MOST_FITTING,
                seconds=_SEARCH_SECONDS,
            )
        except Failure:
            return []
        return [candidates[position] for position in positions]

    def _opinion(
        self, oracle: str, function: str, limits: Limits, sets: Sequence[Inputs], **options: Any
    ) -> Opinion:
        names = [value.name for value in self.parameters.values()]
        archives = [_packed([inputs[name] for name in self.parameters]) for inputs in sets]
        try:
            said = self._call(function, limits, names=names, input_sets=archives, **options)
            outputs = list(map(_unpacked, said["outputs"]))
        except Failure as failure:
            return Opinion(oracle, why=f"{oracle} fails on it ({failure.message})")
        except ValueError:
            return Opinion(oracle, why="it gives something other than numbers")
        if "error" not in said:
            return Opinion(oracle, outputs)
        when = " on these inputs" if "while running" in said["error"] else ""
        why = f"{oracle} refuses it{when} ({said['error'][:_LONGEST_ERROR]})"
        return Opinion(
            oracle, outputs, why, said.get("is_gap", False), said.get("is_refusal", True)
        )

    def _call(self, function: str, limits: Limits, **arguments: Any) -> Any:
        with (
            shared_pool().borrow(Environment(), self.check_cancel) as worker,
            worker.job(
                with_probe("kit.formats.onnx.oracle_probe"), limits, self.check_cancel, reuse=True
            ) as job,
        ):
            arguments["model"] = self._model
            answer = job.ask("call", name=function, arguments=arguments)
            job.keep = True  # Importing the oracles takes longer than most questions do.
            return answer["result"]

    @cached_property
    def _model(self) -> str:
        return base64.b64encode(self.proto.SerializeToString()).decode()


def _unpacked(archive: str) -> list[Array]:
    """The arrays that a worker has sent. Raises `ValueError` unless they hold numbers."""
    arrays = list(np.load(io.BytesIO(base64.b64decode(archive)), allow_pickle=False).values())
    if any(array.dtype.name not in DTYPES for array in arrays):
        raise ValueError
    return arrays


def _packed(arrays: Sequence[Array]) -> str:
    np.savez(archive := io.BytesIO(), *arrays)
    return base64.b64encode(archive.getvalue()).decode()

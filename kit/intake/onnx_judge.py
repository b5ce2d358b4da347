"""What ONNX Runtime, in a worker, says that a model gives."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kit.intake.onnx_graph import messages_in
from kit.intake.probes import probe
from kit.ops.tensor import Array
from kit.runner.environment import Environment
from kit.runner.pool import shared_pool
from kit.runner.supervisor import Checkpoint, Failure, Limits
from kit.semantics.approximate import approximate, coarsest, nudged
from kit.semantics.inputs import Inputs
from kit.semantics.interpreter import Evaluation

_RANDOM = re.compile("Random|Bernoulli|Multinomial")


@dataclass(frozen=True)
class Answer:
    expected: Evaluation | None = None
    #: Why ONNX Runtime gives none, and whether that is the model's or the inputs' fault.
    why: str = ""
    is_flaw: bool = False


def ask(proto: Any, names: Mapping[str, str], inputs: Inputs, checkpoint: Checkpoint) -> Answer:
    """`names` gives the model's own name for each of the inputs."""
    parts = list(messages_in(proto))
    dtype = coarsest(float_dtypes(proto))
    sets = [inputs, *nudged(inputs, dtype)]
    arguments = {
        "model": base64.b64encode(proto.SerializeToString()).decode(),
        "names": list(names.values()),
        "input_sets": [_packed([each[name] for name in names]) for each in sets],
    }
    try:
        with (
            shared_pool().borrow(Environment(), checkpoint) as worker,
            worker.job(probe("onnx_runtime"), Limits(), checkpoint) as job,
        ):
            said = job.ask("call", name="run_model", arguments=arguments)["result"]
    except Failure as failure:
        return Answer(why=f"ONNX Runtime fails on it ({failure.message})")
    if not said["outputs"]:
        reason = said.get("invalid") or said["unable"]
        when = " on these inputs" if "while running" in reason else ""
        return Answer(why=f"ONNX Runtime refuses it{when} ({reason})", is_flaw="invalid" in said)
    if any(_RANDOM.match(getattr(each, "op_type", "")) for each in parts):
        return Answer(Evaluation(undefined="the model draws random numbers"))
    try:
        outputs, *neighbours = map(_unpacked, said["outputs"])
    except ValueError:
        return Answer(why="it gives something other than numbers")
    return Answer(approximate(outputs, neighbours, dtype))


def _unpacked(archive: str) -> list[Array]:
    """The arrays that a worker has sent."""
    return list(np.load(io.BytesIO(base64.b64decode(archive)), allow_pickle=False).values())


def _packed(arrays: Sequence[Array]) -> str:
    np.savez(archive := io.BytesIO(), *arrays)
    return base64.b64encode(archive.getvalue()).decode()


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

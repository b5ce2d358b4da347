"""Runs a model on ONNX Runtime, with none of its optimisations, and on `onnx.reference`.

Models, and archives of arrays, come and go in base64.
"""

from __future__ import annotations

import base64
import io
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

#: Later versions of the file format add only types that the kit does not have.
IR_VERSION = 10
#: Where in its own source it found the matter.
NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:h|cc):\d+ .*?\)(?= )")
ITS_OWN_GAPS = re.compile("NOT_IMPLEMENTED|under development|is not a registered")
ARBITRARY = 93
NEWEST_OPSET = re.compile(r"domain ai\.onnx is till opset (\d+)")


def run_runtime(model: str, names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """`is_gap` says that it lacks something, and `is_refusal` that it finds something wrong.

    Both are true if it will not load a model that ONNX's own checker accepts.
    """
    said = run_sets(lambda: session_for(loaded(model)), names, input_sets)
    if "error" in said:
        is_lacking = bool(ITS_OWN_GAPS.search(said["error"]))
        said["is_refusal"] = not is_lacking
        said["is_gap"] = is_lacking or (not said["has_loaded"] and is_valid(loaded(model)))
    return said


def run_nudged(
    model: str, names: list[str], input_sets: list[str], nudge: float, seed: int
) -> dict[str, Any]:
    """Runs it with each matrix of weights changed by that fraction, up or down at random."""
    from onnx import numpy_helper

    proto, random = loaded(model), np.random.PCG64(seed)
    for tensor in proto.graph.initializer:
        # Scalars and vectors may be exponents or scales, which must stay exact.
        if len(tensor.dims) > 1 and (array := numpy_helper.to_array(tensor)).dtype.kind == "f":
            is_odd = random.random_raw(array.size).reshape(array.shape) % 2 == 1
            array = (array * np.where(is_odd, 1 + nudge, 1 - nudge)).astype(array.dtype)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return run_sets(lambda: session_for(proto), names, input_sets)


def run_reference(
    model: str, names: list[str], input_sets: list[str], upgrade: bool = False
) -> dict[str, Any]:
    """With `upgrade`, the model is first converted to the newest operator set."""
    return run_sets(lambda: evaluator_for(loaded(model), upgrade), names, input_sets)


def run_sets(start: Callable[[], Any], names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """`outputs` has an archive for each set, until `error` says why not."""
    outputs: list[str] = []
    session = None
    try:
        session = start()
        for archive in input_sets:
            arrays = list(np.load(io.BytesIO(base64.b64decode(archive))).values())
            results = session.run(None, {name: arrays[at] for at, name in enumerate(names)})
            np.savez(packed := io.BytesIO(), *tensors_in(results))
            outputs.append(base64.b64encode(packed.getvalue()).decode())
    except Exception as error:
        text = " ".join(NOISE.sub("", str(error)).split())
        return {"outputs": outputs, "error": text, "has_loaded": session is not None}
    return {"outputs": outputs}


def fitting_shapes(
    model: str, dtypes: dict[str, str], candidates: list[list[list[int]]], most: int, seconds: float
) -> list[int]:
    """The positions of the first candidates on which the model runs and gives no empty output."""
    try:
        try:
            session = session_for(loaded(model))
        except Exception:
            session = evaluator_for(loaded(model), upgrade=False)
    except Exception:
        return []

    def fits(shapes: list[list[int]], fill: int) -> bool:
        arrays = {x: np.full(shapes[at], fill, dtypes[x]) for at, x in enumerate(dtypes)}
        try:
            return all(each.size for each in tensors_in(session.run(None, arrays)))
        except Exception:
            return False

    found: list[int] = []
    deadline = time.monotonic() + seconds
    for position, shapes in enumerate(candidates):
        if len(found) == most or time.monotonic() > deadline:
            break
        # One is a safe divisor, and zero a safe index.
        if fits(shapes, 1) or fits(shapes, 0):
            found.append(position)
    return found


def loaded(model: str) -> Any:
    import onnx

    return onnx.load_from_string(base64.b64decode(model))


def is_valid(proto: Any) -> bool:
    import onnx

    try:
        onnx.checker.check_model(onnx.shape_inference.infer_shapes(proto), full_check=True)
    except Exception:
        return False
    return True


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [tensor for each in value for tensor in tensors_in(each)]
    array = np.asarray(value)
    # The kit has no bfloat16 or float8, and gets TVM's as float32 too.
    return [array.astype("float32") if array.dtype.isbuiltin == 2 else array]


def evaluator_for(proto: Any, upgrade: bool) -> Any:
    import onnx.version_converter
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.ops import load_op

    if upgrade:
        proto = onnx.version_converter.convert_version(proto, onnx.defs.onnx_opset_version())
    usual_cast: Any = load_op("", "Cast")

    class Cast(usual_cast):  # type: ignore[misc]
        """Gives an odd number where a float is out of an integer's range, which ONNX leaves open.

        The two oracles then disagree on just the elements that depend on it.
        """

        op_domain = ""

        def _run(self, x: Any, **attributes: Any) -> Any:
            [y] = super()._run(x, **attributes)
            if x.dtype.kind == "f" and y.dtype.kind in "iu":
                y = np.where(np.trunc(x) == y, y, np.asarray(ARBITRARY, y.dtype))
            return (y,)

    return ReferenceEvaluator(proto, new_ops=[Cast])


def session_for(proto: Any) -> Any:
    """A model has ONNX's newest operator set unless it asks otherwise, and that may be too new."""
    import onnxruntime as runtime

    proto.ir_version = min(proto.ir_version, IR_VERSION)
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:
        newest = NEWEST_OPSET.search(str(error))
        if not (newest and lowered(proto, int(newest[1]))):
            raise
        return session_for(proto)


def lowered(proto: Any, version: int) -> bool:
    """To that operator set, if its operators take the same there, but for types."""
    from onnx import defs

    def signature(operator: str, version: int) -> Any:
        if not defs.has(operator, version):
            return None
        schema = defs.get_schema(operator, version)
        defaults = {name: each.default_value for name, each in schema.attributes.items()}
        return defaults, [each.name for each in (*schema.inputs, *schema.outputs)]

    for opset in proto.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version > version:
            used = set(operators(proto.graph))
            if all(signature(each, opset.version) == signature(each, version) for each in used):
                opset.version = version
                return True
    return False


def operators(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators(attribute.g)

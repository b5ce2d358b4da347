"""The probe that runs a model on ONNX Runtime, unoptimised, and on `onnx.reference`.

Models and `.npz` archives are passed in base64.
"""

from __future__ import annotations

import base64
import io
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

#: Later IR versions only add dtypes that the kit does not support.
IR_VERSION = 10
#: The error codes and C++ source locations in ONNX Runtime's messages.
NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:h|cc):\d+ .*?\)(?= )")
MISSING_FEATURE = re.compile("NOT_IMPLEMENTED|under development|is not a registered")
#: The dtypes that ONNX Runtime gives to NumPy as uint8.
RAW_BYTES = re.compile(r"float[468]e|int[24]\b")
ARBITRARY = 93
MAX_FITTING, SEARCH_SECONDS = 4, 30
NEWEST_OPSET = re.compile(r"domain ai\.onnx is till opset (\d+)")


def run_runtime(model: str, names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """Also set `is_gap` if it lacks a feature, and `is_refusal` if it rejects the model.

    Both are set if it will not load a model that ONNX's checker accepts.
    """
    reply = run_sets(lambda: session_for(load_model(model)), names, input_sets)
    if "error" in reply:
        is_lacking = bool(MISSING_FEATURE.search(reply["error"]))
        reply["is_refusal"] = not is_lacking
        reply["is_gap"] = is_lacking or (not reply["has_loaded"] and is_valid(load_model(model)))
    return reply


def run_nudged(
    model: str, names: list[str], input_sets: list[str], nudge: float, seed: int
) -> dict[str, Any]:
    """Run the model with each weight changed by the fraction `nudge`, up or down at random."""
    from onnx import numpy_helper

    proto, random = load_model(model), np.random.PCG64(seed)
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
    return run_sets(lambda: evaluator_for(load_model(model), upgrade), names, input_sets)


def run_sets(start: Callable[[], Any], names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """Return an archive of `outputs` for each input set, up to the first `error`."""
    outputs: list[str] = []
    session = None
    try:
        session = start()
        for archive in input_sets:
            results = session.run(None, dict(zip(names, unpack_arrays(archive))))  # noqa: B905
            outputs.append(pack_arrays(tensors_in(results)))
    except Exception as error:
        text = " ".join(NOISE.sub("", str(error)).split())
        return {"outputs": outputs, "error": text, "has_loaded": session is not None}
    return {"outputs": outputs}


def pack_arrays(arrays: Iterable[Any]) -> str:
    np.savez(archive := io.BytesIO(), *arrays)
    return base64.b64encode(archive.getvalue()).decode()


def unpack_arrays(archive: str) -> list[Any]:
    return list(np.load(io.BytesIO(base64.b64decode(archive)), allow_pickle=False).values())


def fitting_shapes(model: str, dtypes: dict[str, str], candidates: list[Any]) -> list[int]:
    """Return the indices of the first candidates on which the model runs with no empty output."""
    try:
        session = runnable(model)
    except Exception:
        return []

    def fits(shapes: list[list[int]], fill: int) -> bool:
        arrays = {name: np.full(shapes[at], fill, dtypes[name]) for at, name in enumerate(dtypes)}
        try:
            return all(output.size for output in tensors_in(session.run(None, arrays)))
        except Exception:
            return False

    found: list[int] = []
    deadline = time.monotonic() + SEARCH_SECONDS
    for position, shapes in enumerate(candidates):
        if len(found) == MAX_FITTING or time.monotonic() > deadline:
            break
        # One is a safe divisor, and zero a safe index.
        if fits(shapes, 1) or fits(shapes, 0):
            found.append(position)
    return found


def with_inferred_outputs(model: str, names: list[str], inputs: str) -> str:
    """Declare the outputs afresh, and raise if the model is invalid. Inference may crash."""
    import onnx

    proto = load_model(model)
    for output in proto.graph.output:
        output.ClearField("type")
    proto = onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    proto.graph.ClearField("value_info")
    for at, output in enumerate(proto.graph.output):
        tensor = output.type.tensor_type
        if output.type.HasField("tensor_type") and not tensor.HasField("shape"):
            results = runnable(model_text(proto)).run(None, dict(zip(names, unpack_arrays(inputs))))  # noqa: B905
            tensor.shape.SetInParent()
            tensor.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * np.ndim(results[at]))
    onnx.checker.check_model(proto, full_check=True)
    return model_text(proto)


def runnable(model: str) -> Any:
    try:
        return session_for(load_model(model))
    except Exception:
        return evaluator_for(load_model(model), upgrade=False)


def model_text(proto: Any) -> str:
    return base64.b64encode(proto.SerializeToString()).decode()


def load_model(model: str) -> Any:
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
        return [tensor for item in value for tensor in tensors_in(item)]
    array = np.asarray(value)
    # The kit has no bfloat16 or float8, and converts TVM's outputs to float32 too.
    return [array.astype("float32") if array.dtype.isbuiltin == 2 else array]


def evaluator_for(proto: Any, upgrade: bool) -> Any:
    import onnx.version_converter
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.ops import load_op

    if upgrade:
        proto = onnx.version_converter.convert_version(proto, onnx.defs.onnx_opset_version())
    usual_cast: Any = load_op("", "Cast")

    class Cast(usual_cast):  # type: ignore[misc]
        """Returns an arbitrary number for an out-of-range cast, which ONNX leaves undefined.

        The two oracles then disagree on exactly the elements that depend on the cast.
        """

        op_domain = ""

        def _run(self, x: Any, **attributes: Any) -> Any:
            [y] = super()._run(x, **attributes)
            if x.dtype.kind == "f" and y.dtype.kind in "iu":
                y = np.where(np.trunc(x) == y, y, np.asarray(ARBITRARY, y.dtype))
            return (y,)

    return ReferenceEvaluator(proto, new_ops=[Cast])


def session_for(proto: Any) -> Any:
    """Create a session. A model defaults to ONNX's newest operator set, which may be too new."""
    import onnxruntime as runtime

    proto.ir_version = min(proto.ir_version, IR_VERSION)
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        model = proto.SerializeToString()
        session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        newest = NEWEST_OPSET.search(str(error))
        if not (newest and downgrade_opset(proto, int(newest[1]))):
            raise
        return session_for(proto)
    if any(RAW_BYTES.search(output.type) for output in session.get_outputs()):
        raise NotImplementedError("NOT_IMPLEMENTED: an output would be returned as raw bytes")
    return session


def downgrade_opset(proto: Any, version: int) -> bool:
    """Downgrade the model to that opset if no signature changes. Return whether it worked."""
    from onnx import defs

    def signature(operator: str, version: int) -> Any:
        if not defs.has(operator, version):
            return None
        schema = defs.get_schema(operator, version)
        defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
        return defaults, [param.name for param in (*schema.inputs, *schema.outputs)]

    for opset in proto.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version > version:
            used = set(operators(proto.graph))
            if all(signature(op, opset.version) == signature(op, version) for op in used):
                opset.version = version
                return True
    return False


def operators(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators(attribute.g)

"""Runs a model on ONNX Runtime, with none of its optimisations."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np

#: Later versions of the file format add only types that the kit does not have.
IR_VERSION = 10


def run_model(model: str, names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """`outputs` has an archive for each set, until `invalid` or `unable` says why not."""
    import onnx
    import onnxruntime as runtime

    proto = onnx.load_from_string(base64.b64decode(model))
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    runtime.disable_telemetry_events()
    outputs: list[str] = []
    try:
        providers = ["CPUExecutionProvider"]
        session = runtime.InferenceSession(proto.SerializeToString(), options, providers=providers)
        for archive in input_sets:
            arrays = np.load(io.BytesIO(base64.b64decode(archive))).values()
            results = session.run(None, dict(zip(names, arrays)))  # noqa: B905
            flat = [x for each in results for x in (each if isinstance(each, list) else [each])]
            np.savez(packed := io.BytesIO(), *flat)
            outputs.append(base64.b64encode(packed.getvalue()).decode())
    except Exception as error:
        lacks = ("NOT_IMPLEMENTED", "under development", "is not a registered")
        kind = "unable" if any(sign in str(error) for sign in lacks) else "invalid"
        return {"outputs": outputs, kind: " ".join(str(error).split())[:400]}
    return {"outputs": outputs}

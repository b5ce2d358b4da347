"""Runs a model on ONNX Runtime, with none of its optimisations."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

#: Later versions of the file format add only types that the kit does not have.
IR_VERSION = 10
#: Where in its own source it found the matter.
NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:h|cc):\d+ .*?\)(?= )")
ITS_OWN_GAPS = re.compile("NOT_IMPLEMENTED|under development|is not a registered")
NEWEST_OPSET = re.compile(r"domain ai\.onnx is till opset (\d+)")


def run_model(model: str, names: list[str], input_sets: list[str]) -> dict[str, Any]:
    """`outputs` has an archive for each set, until `invalid` or `unable` says why not."""
    import onnx

    proto = onnx.load_from_string(base64.b64decode(model))
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    outputs: list[str] = []
    try:
        session = session_for(proto)
        for archive in input_sets:
            arrays = list(np.load(io.BytesIO(base64.b64decode(archive))).values())
            results = session.run(None, {name: arrays[at] for at, name in enumerate(names)})
            flat = [x for each in results for x in (each if isinstance(each, list) else [each])]
            np.savez(packed := io.BytesIO(), *flat)
            outputs.append(base64.b64encode(packed.getvalue()).decode())
    except Exception as error:
        kind = "unable" if ITS_OWN_GAPS.search(str(error)) else "invalid"
        return {"outputs": outputs, kind: " ".join(NOISE.sub("", str(error)).split())[:400]}
    return {"outputs": outputs}


def session_for(proto: Any) -> Any:
    """A model has ONNX's newest operator set unless it asks otherwise, and that may be too new."""
    import onnxruntime as runtime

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

"""The arguments that TVM's ONNX importers need, and how they report unsupported features."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.formats.onnx.graph import has_rank, nodes_in, tensor_type
from kit.ir.types import is_dynamic
from kit.semantics.inputs import Inputs

_NO_ONNX = re.compile(r"No module named 'onnx'|onnx is required|Unable to import onnx")
#: Exceptions whose class says that a feature is missing.
_MISSING = re.compile(r"(?:OpNotImplemented|OpAttributeUnImplemented|NotImplementedError)\b")
#: Exceptions that an importer raises on purpose. Python's TypeError and TVM's internal checks also
#: mention "support", but they indicate a bug in the importer.
_DELIBERATE = re.compile(r"(?:ValueError|AssertionError|OpAttributeInvalid|RuntimeError|TVMError):")
#: Wording that states a limit: what is supported, or what must be known at import time. An error
#: about the model itself, such as mismatched shapes, states neither.
_LIMIT = re.compile(
    r"\b(?:un)?support(?:s|ed)?\b(?! numpy)|\bnot (?:yet )?implemented|\bcannot handle|deprecated"
    r"|\b(?:requires?|must|only|expected to)\b.{0,30}\b(?:constant|static|known)"
    r"|\bconstant\b.{0,30}\brequired|\b(?:in|for|by) (?:the )?(?:Relax|Relay|ONNX) frontend",
    re.IGNORECASE,
)
_STATIC_EXECUTORS = ("graph", "aot")


def declared_limit(refusal: str) -> str | None:
    """Return the limit that an importer's error declares, or None if the error may be a bug."""
    if _NO_ONNX.search(refusal):
        return "Install onnx in this TVM's Python environment, or run `relay-lab tvm add` again"
    is_limit = _MISSING.match(refusal) or (_DELIBERATE.match(refusal) and _LIMIT.search(refusal))
    return "TVM's ONNX importer does not support this model" if is_limit else None


def importer_shapes(
    parameters: Mapping[str, Any], input_sets: Sequence[Inputs], build: Build
) -> dict[str, list[int]]:
    """Return the importer's shape argument, for inputs whose declared shapes cannot be compiled.

    No build accepts an unknown rank, which older importers read as a scalar. Relay's graph and AOT
    executors do not accept an unknown extent either. Raises `Unsupported`.
    """
    shapes = {}
    for name, value in parameters.items():
        is_open = build.executor in _STATIC_EXECUTORS and is_dynamic(tensor_type(value))
        if input_sets and (is_open or not has_rank(value)):
            shape, *others = {inputs[name].shape for inputs in input_sets}
            if others:
                raise Unsupported(f"{value.name} must have the same shape in every input set")
            shapes[value.name] = list(shape)
    return shapes


def needs_decomposing(proto: Any, dialect: Dialect) -> bool:
    """Return whether BatchNormalization needs DecomposeOpsForInference to have its ONNX meaning.

    Later importers forward `training_mode`, and the pass would override it.
    """
    if not dialect.release.imports_undecomposed_onnx:
        return False
    norms = (node for node in nodes_in(proto) if node.op_type == "BatchNormalization")
    return not all(map(_is_training, norms))


def _is_training(norm: Any) -> bool:
    """Whether a BatchNormalization is training. Before opset 14, extra outputs meant so."""
    modes = [attribute.i for attribute in norm.attribute if attribute.name == "training_mode"]
    return any(modes) or any(norm.output[1:])

"""What TVM's ONNX importers need to be told, and how they say what they cannot do."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.formats.onnx.graph import has_rank, messages_in, tensor_type
from kit.ir.types import is_dynamic
from kit.semantics.inputs import Inputs

_NO_ONNX = re.compile(r"No module named 'onnx'|onnx is required|Unable to import onnx")
#: Exceptions whose class says that a feature is missing.
_MISSING = re.compile(r"(?:OpNotImplemented|OpAttributeUnImplemented|NotImplementedError)\b")
#: Exceptions that an importer raises on purpose. Python's own TypeError also speaks of support,
#: and so do TVM's internal checks, but those mean that the importer has gone wrong.
_DELIBERATE = re.compile(r"(?:ValueError|AssertionError|OpAttributeInvalid|RuntimeError|TVMError):")
#: The wording of a limit: what is supported, or what must be known when the model is imported.
#: A complaint about the model itself, such as shapes that do not match, has neither.
_LIMIT = re.compile(
    r"\b(?:un)?support(?:s|ed)?\b(?! numpy)|\bnot (?:yet )?implemented|\bcannot handle|deprecated"
    r"|\b(?:requires?|must|only|expected to)\b.{0,30}\b(?:constant|static|known)"
    r"|\bconstant\b.{0,30}\brequired|\b(?:in|for|by) (?:the )?(?:Relax|Relay|ONNX) frontend",
    re.IGNORECASE,
)
_STATIC_EXECUTORS = ("graph", "aot")


def declared_limit(refusal: str) -> str | None:
    """The gap that an importer's exception declares. None if it is a bug of the importer's."""
    if _NO_ONNX.search(refusal):
        return "This TVM's Python lacks onnx: add the TVM again, or install onnx beside it"
    is_limit = _MISSING.match(refusal) or (_DELIBERATE.match(refusal) and _LIMIT.search(refusal))
    return "The importer does not support it" if is_limit else None


def shapes_to_state(
    parameters: Mapping[str, Any], input_sets: Sequence[Inputs], build: Build
) -> dict[str, list[int]]:
    """The importer's shape argument, for inputs that the model leaves too open to compile.

    No build takes an unknown rank, which older importers read as a scalar. Relay's graph and AOT
    executors take no unknown extent either. Raises `Unsupported`.
    """
    shapes = {}
    for name, value in parameters.items():
        is_open = build.executor in _STATIC_EXECUTORS and is_dynamic(tensor_type(value))
        if input_sets and (is_open or not has_rank(value)):
            shape, *others = {inputs[name].shape for inputs in input_sets}
            if others:
                raise Unsupported(f"This build needs one shape for {value.name} in all input sets")
            shapes[value.name] = list(shape)
    return shapes


def needs_decomposing(proto: Any, dialect: Dialect) -> bool:
    """Whether it takes DecomposeOpsForInference to give BatchNormalization its ONNX meaning.

    Later importers pass `training_mode` on, and the pass would override it.
    """
    if not dialect.release.imports_undecomposed_onnx:
        return False
    norms = (x for x in messages_in(proto) if getattr(x, "op_type", "") == "BatchNormalization")
    return not all(map(_is_training, norms))


def _is_training(norm: Any) -> bool:
    """Before operator set 14, asking for the running statistics was what chose training mode."""
    modes = [each.i for each in norm.attribute if each.name == "training_mode"]
    return any(modes) or any(norm.output[1:])

"""Recomputes a result in float64 when an intermediate value overflows.

The reference uses the module's own dtypes, so a float16 `layer_norm` of values near 300 overflows
in its variance. TVM may use a wider type and be right, or overflow in the same way and be wrong.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kit.formats.common.python import dotted, string
from kit.formats.tvmscript.editing import Document
from kit.formats.tvmscript.syntax import nodes_in
from kit.ops.bounds import bounded, error_bound
from kit.ops.tensor import Array
from kit.ops.uncertainty import UncertaintyKind
from kit.semantics.approximate import approximate, coarsest
from kit.semantics.interpreter import Evaluation

_NARROW = re.compile(r"\bfloat(?:16|32)\b")


def has_overflowed(evaluation: Evaluation) -> bool:
    return any(output.uncertain(UncertaintyKind.NOT_FINITE).any() for output in evaluation.outputs)


def widened_text(source: str) -> str:
    document = Document(source)
    nodes = nodes_in(ast.expr, document.tree)
    dtypes = (node for node in nodes if string(node) or dotted(node).startswith("T.float"))
    document.apply(document.replace(at, _NARROW.sub("float64", document.of(at))) for at in dtypes)
    return document.text


def widened(array: Array) -> Array:
    return array.astype("float64") if array.dtype.kind == "f" else array


def with_wide_values(
    narrow: Evaluation, wide: Evaluation | None, dtypes: Iterable[str]
) -> Evaluation:
    """Give each element that overflowed its float64 value. The element remains uncertain."""
    if wide is None or len(wide.outputs) != len(narrow.outputs):
        return narrow
    dtype, outputs = coarsest(dtypes), list(narrow.outputs)
    for index, (own, exact) in enumerate(zip(narrow.outputs, wide.outputs, strict=True)):
        if own.data.shape != exact.data.shape:
            continue
        if (hidden := own.uncertain(UncertaintyKind.NOT_FINITE) & ~exact.uncertain()).any():
            with np.errstate(over="ignore"):
                (plain,) = approximate([exact.data.astype(own.dtype)], [], dtype).outputs
            error = np.where(hidden, error_bound(plain), error_bound(own))
            data = np.where(hidden, plain.data, own.data)
            outputs[index] = bounded(data, error, own.uncertainties)
    return replace(narrow, outputs=tuple(outputs))

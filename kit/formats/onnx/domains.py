"""Checks that seeded inputs keep a model's nodes within the domains that ONNX defines.

Both oracles return something for the argmax of a NaN or for a shift by 1,000 bits, and they may
well agree. The outputs do not reveal this, so the nodes' operands are inspected instead.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from kit.formats.onnx.graph import nodes_in
from kit.formats.onnx.oracles import Oracles
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs

#: Operators that turn a NaN into an ordinary value, which hides it from the outputs.
_HIDE_NAN = frozenset(
    """ArgMax ArgMin TopK Hardmax Sign Cast CastLike QuantizeLinear DynamicQuantizeLinear
    Equal Greater GreaterOrEqual Less LessOrEqual""".split()  # noqa: SIM905
)
_PARTIAL = _HIDE_NAN | {"BitShift"}


def stays_defined(oracles: Oracles, inputs: Inputs) -> bool:
    """Return False if a node leaves its domain or cannot be inspected, as in a subgraph."""
    from onnx import ValueInfoProto

    proto = oracles.proto
    nodes = [node for node in proto.graph.node if node.op_type in _PARTIAL]
    if sum(node.op_type in _PARTIAL for node in nodes_in(proto)) > len(nodes):
        return False
    if not nodes:
        return True
    watched = copy.deepcopy(proto)
    names = [output.name for output in watched.graph.output]
    for name in (name for node in nodes for name in (*node.input, *node.output)):
        if name and name not in names:
            names.append(name)
            watched.graph.output.append(ValueInfoProto(name=name))
    watching = replace(oracles, proto=watched)
    answers = watching.runtime([inputs]).outputs or watching.reference([inputs]).outputs
    if not answers:
        return False
    values = dict(zip(names, answers[0], strict=True))
    return all(_is_defined(node, values) for node in nodes)


def _is_defined(node: Any, values: dict[str, Array]) -> bool:
    operands, result = [values[name] for name in node.input if name], values[node.output[0]]
    if node.op_type == "BitShift":
        return bool((operands[1] < 8 * result.itemsize).all())
    is_cast = node.op_type in ("Cast", "CastLike")
    if is_cast and operands[0].dtype.kind == "f" and result.dtype.kind in "iu":
        limits, whole = np.iinfo(result.dtype), np.trunc(operands[0], dtype=np.float64)
        return bool(((whole >= limits.min) & (whole < limits.max + 1.0)).all())
    return not any(np.isnan(operand).any() for operand in operands)

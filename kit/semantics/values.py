"""The values that the reference interpreter computes."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kit import limits
from kit.ir import nodes as n
from kit.ops.tensor import Array, Tensor, Undefined

_DESCRIBED_DEPTH = 6
_DESCRIBED_PARTS = 100
_DESCRIBED_ELEMENTS = 24
_EDGE_ELEMENTS = 2
#: NumPy abbreviates only long axes, so a tensor with many short axes is flattened first.
_MAX_NESTED_ELEMENTS = 256


@dataclass(frozen=True, eq=False, slots=True)
class Data:
    constructor: str
    fields: tuple[Value, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Closure:
    function: n.Function | n.ConstructorFunction
    captured: dict[n.Var, Value]


@dataclass(eq=False, slots=True)
class Cell:
    """The mutable storage that a ref points to."""

    value: Value


Value: TypeAlias = Tensor | tuple["Value", ...] | Data | Closure | Cell


def tensors_in(value: Value) -> Iterator[Tensor]:
    """Yield the tensors in a value in order, looking inside tuples and ADT values."""
    stack = [value]
    # Shared subtrees can make a value exponentially larger than the run that built it.
    for _ in range(limits.STEPS):
        if not stack:
            return
        match stack.pop():
            case Tensor() as tensor:
                yield tensor
            case Data(_, fields) | (tuple() as fields):
                stack += reversed(fields)
    raise Undefined(f"the result has more than {limits.STEPS:,} parts")


def describe(value: Value, depth: int = _DESCRIBED_DEPTH) -> str:
    """Return a short description of a value, truncated where it is large or deep."""
    parts_left = _DESCRIBED_PARTS

    def text(value: Value, depth: int) -> str:
        nonlocal parts_left
        parts_left -= 1
        if isinstance(value, Tensor):
            return _array_text(value.data)
        if depth == 0:
            return "…"
        match value:
            case Cell(content):
                return f"ref({text(content, depth - 1)})"
            case Closure(n.ConstructorFunction(name)) | Data(name, ()):
                return name
            case Closure(_, captured):
                names = ", ".join(f"%{var.name}" for var in captured)
                return f"a function that captures {names}" if captured else "a function"
        name, fields = (value.constructor, value.fields) if isinstance(value, Data) else ("", value)
        shown = [text(field, depth - 1) for field in fields if parts_left > 0]
        return f"{name}({', '.join(shown + ['…'] * (len(shown) < len(fields)))})"

    return text(value, depth)


def _array_text(array: Array) -> str:
    if math.prod(min(extent, 2 * _EDGE_ELEMENTS) for extent in array.shape) > _MAX_NESTED_ELEMENTS:
        return f"{_array_text(array.ravel())}, flattened"
    return np.array2string(
        array,
        max_line_width=sys.maxsize,
        precision=6,
        separator=", ",
        threshold=_DESCRIBED_ELEMENTS,
        edgeitems=_EDGE_ELEMENTS,
    ).replace("\n", "")

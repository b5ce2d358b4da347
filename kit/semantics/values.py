"""The values that the reference interpreter computes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kit.ir import nodes as n
from kit.ops.tensor import Tensor

_DESCRIBED_DEPTH = 6
_DESCRIBED_ELEMENTS = 24


@dataclass(frozen=True, eq=False, slots=True)
class Data:
    """A value of an ADT."""

    constructor: str
    fields: tuple[Value, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Closure:
    function: n.Function | n.ConstructorFunction
    captured: dict[n.Var, Value]


@dataclass(eq=False, slots=True)
class Cell:
    """What a ref points at."""

    value: Value


Value: TypeAlias = Tensor | tuple["Value", ...] | Data | Closure | Cell


def tensors_in(value: Value) -> Iterator[Tensor]:
    """The tensors of a tensor, or of nested tuples or ADT values, in order."""
    stack = [value]
    while stack:
        match stack.pop():
            case Tensor() as tensor:
                yield tensor
            case Data(_, fields) | (tuple() as fields):
                stack += reversed(fields)


def describe(value: Value, depth: int = _DESCRIBED_DEPTH) -> str:
    """Short text for a value, cut off where it is large or deep."""
    if isinstance(value, Tensor):
        return np.array2string(
            value.data,
            max_line_width=sys.maxsize,
            precision=6,
            separator=", ",
            threshold=_DESCRIBED_ELEMENTS,
            edgeitems=2,
        ).replace("\n", "")
    if depth == 0:
        return "…"
    match value:
        case Cell(held):
            return f"ref({describe(held, depth - 1)})"
        case Closure(n.ConstructorFunction(name)) | Data(name, ()):
            return name
        case Closure(_, captured):
            names = ", ".join(f"%{var.name}" for var in captured)
            return f"a function that captures {names}" if captured else "a function"
    name, fields = (value.constructor, value.fields) if isinstance(value, Data) else ("", value)
    return f"{name}({', '.join(describe(field, depth - 1) for field in fields)})"

"""TVMScript's type annotations, which may omit the rank or dtype, and have symbolic extents."""

from __future__ import annotations

import ast
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from kit.formats.common.python import argument, elements, string
from kit.formats.tvmscript.syntax import head, unquoted
from kit.formats.tvmscript.translation.numbers import extent
from kit.formats.tvmscript.translation.terms import (
    Extents,
    Invalid,
    Term,
    Untranslatable,
    fields_of,
)
from kit.ir.types import DTYPES, TensorType, TupleType, Type


@dataclass(frozen=True)
class Annotation:
    kind: Literal["tensor", "shape", "number", "tuple", "other"]
    text: str
    #: An entry is None where only the rank is given.
    extents: tuple[ast.expr | None, ...] | None = None
    dtype: str | None = None
    fields: tuple[Annotation, ...] = ()

    @classmethod
    def of(cls, node: ast.expr | None) -> Annotation:
        if node is None:
            return cls("other", "")
        name, text = head(node), ast.unparse(node)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if isinstance(node, ast.Subscript):
            call = ast.Call(node.value, _listed(node.slice) or [node.slice], [])
        if name in ("R.Tensor", "T.Buffer"):
            shape, dtype = argument(call, 0, "shape"), _dtype(argument(call, 1, "dtype"))
            if dtype is None and (dtype := _dtype(shape)):
                shape = None
            if name == "T.Buffer":
                return cls("tensor", text, tuple(elements(shape)), dtype or "float32")
            return cls("tensor", text, _extents(shape, argument(call, 3, "ndim")), dtype)
        if name == "R.Shape":
            extents = _extents(argument(call, 0, "values"), argument(call, 1, "ndim"))
            return cls("shape", text, extents, "int64")
        if name == "R.Prim":
            value = argument(call, 1, "value")
            return cls("number", text, (value,), _dtype(argument(call, 0, "dtype")) or "int64")
        if name.removeprefix("T.") in DTYPES:
            return cls("number", text, (None,), name.removeprefix("T."))
        if name == "R.Tuple" or isinstance(node, ast.List | ast.Tuple):
            fields = _listed(node) or (len(call.args) == 1 and _listed(call.args[0])) or call.args
            return cls("tuple", text, fields=tuple(map(cls.of, fields)))
        return cls("other", text)

    def type(self, known: Mapping[str, Any]) -> Type:
        """Return the static type. Raise `Untranslatable` if the shape or the dtype is missing."""
        if self.kind == "tuple":
            return TupleType(tuple(field.type(known) for field in self.fields))
        extents = self.extents
        if self.kind != "tensor" or extents is None or None in extents or self.dtype not in DTYPES:
            raise Untranslatable(f"{self.text or 'an unannotated value'} has no static tensor type")
        return TensorType(tuple(extent(node, known) for node in extents if node), self.dtype)

    def type_or_none(self, known: Mapping[str, Any]) -> Type | None:
        with suppress(Untranslatable):
            return self.type(known)
        return None

    def match(self, value: Any, known: MutableMapping[str, Any]) -> None:
        """Bind the symbolic extents in `known`. Raise `Invalid` if the value does not fit."""
        match_all([(self, value)], known)

    def _pairs(self, value: Any) -> list[tuple[ast.expr, float]] | None:
        """Pair each stated extent with the actual one. Return None if anything else differs."""
        if self.kind == "other":
            return []
        if self.kind == "tuple":
            is_tuple = isinstance(getattr(value, "type", None), TupleType)
            fields = fields_of(value) if is_tuple else value
            if not isinstance(fields, list | tuple) or len(fields) != len(self.fields):
                return None
            parts = [own._pairs(field) for own, field in zip(self.fields, fields, strict=True)]
            return None if None in parts else [pair for pairs in parts for pair in pairs or ()]
        actual: tuple[Any, ...]
        match self.kind, value:
            case "tensor", Term(type=TensorType(actual, dtype)) if self.dtype in (None, dtype):
                pass
            case "shape", Extents():
                actual = value
            case "number", int() | float():
                actual = (value,)
            case _:
                return None
        if self.extents is None:
            return []
        if len(self.extents) != len(actual):
            return None
        return [(unquoted(own), n) for own, n in zip(self.extents, actual, strict=True) if own]


def declared(call: ast.expr) -> Annotation | None:
    """Return the result annotation of `R.call_tir`, a packed call or `R.match_cast`."""
    if not isinstance(call, ast.Call) or not head(call).startswith("R."):
        return None
    positions = {"R.match_cast": 1, "R.call_tir_inplace": 3}
    positions |= dict.fromkeys(("R.call_tir", "R.call_tir_with_grad", "R.call_dps_packed"), 2)
    keywords = ("out_sinfo", "out_ty", "sinfo_args", "ty_args")
    node = argument(call, positions.get(head(call), len(call.args)), *keywords)
    if node is None:
        return None
    return Annotation.of(_listed(node)[0] if len(_listed(node)) == 1 else node)


def match_all(matches: list[tuple[Annotation, Any]], known: MutableMapping[str, Any]) -> None:
    """Match all values together, since an extent may use a name that a later parameter binds."""
    found = [(annotation, value, annotation._pairs(value)) for annotation, value in matches]
    for _, _, pairs in found:
        for own, actual in pairs or ():
            if isinstance(own, ast.Name) and not isinstance(known.get(own.id), int):
                known[own.id] = actual
    for annotation, value, pairs in found:
        if pairs is None or any(extent(own, known) != actual for own, actual in pairs):
            named = {own.id: known[own.id] for own, _ in pairs or () if isinstance(own, ast.Name)}
            where = ", ".join(f"{name} is {number}" for name, number in named.items())
            mismatch = f"{getattr(value, 'type', value)} does not fit {annotation.text}"
            raise Invalid(f"{mismatch}, where {where}" if where else mismatch)


def _extents(shape: ast.expr | None, rank: ast.expr | None) -> tuple[ast.expr | None, ...] | None:
    if isinstance(shape, ast.Call) and head(shape) == "R.shape" and shape.args:
        shape = shape.args[0]
    if isinstance(shape, ast.List | ast.Tuple):
        return tuple(shape.elts)
    if isinstance(rank, ast.Constant) and isinstance(rank.value, int) and rank.value in range(64):
        return (None,) * rank.value
    return None


def _listed(node: ast.expr | None) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else []


def _dtype(node: ast.expr | None) -> str | None:
    return None if string(node) in ("", "void") else string(node)

"""How the entry is called. Inputs are named arrays, whatever it takes.

A shape is given as a vector of int64, a number as a scalar, and a tuple `t` as `t_0`, `t_1`...
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.common.python import argument
from kit.formats.tvmscript.syntax import assigned, head
from kit.formats.tvmscript.translation.annotations import Annotation, match_all
from kit.formats.tvmscript.translation.numbers import extent, unquoted
from kit.formats.tvmscript.translation.terms import Extents, Invalid, Term, Untranslatable, constant
from kit.ir.names import NameSupply, identifier
from kit.ir.types import ANY, DTYPES, TensorType
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs

#: What seeded inputs take for an extent that is not fixed, and for a rank that is not.
_SEEDED_EXTENT, _SEEDED_RANK = 4, 2


class Parameters:
    def __init__(self, function: ast.FunctionDef) -> None:
        buffers = _matched_buffers(function)
        self.annotations = {
            each.arg: buffers.get(each.arg, (each.arg, Annotation.of(each.annotation)))[1]
            for each in function.args.args
        }
        supply = NameSupply()
        #: By input's name.
        self.leaves = {
            supply.fresh(identifier(name)): leaf
            for param, annotation in self.annotations.items()
            for name, leaf in _leaves(buffers.get(param, (param,))[0], annotation)
        }

    @property
    def types(self) -> dict[str, TensorType]:
        return self._types({}, ANY)

    @property
    def seeded_types(self) -> dict[str, TensorType]:
        return self._types(self._seeded_extents, _SEEDED_EXTENT)

    @property
    def beyond_us(self) -> str | None:
        """A parameter that no array of the kit's can stand for."""
        for name, leaf in self.leaves.items():
            if leaf.kind == "other" and not leaf.text.startswith(("R.Object", "R.Any")):
                return f"{name}: {leaf.text}"
            if leaf.dtype and leaf.dtype not in DTYPES:
                return f"{name}: {leaf.text}"
        return None

    def completed(self, inputs: Inputs) -> Inputs:
        """Seeded inputs, with the shapes and numbers that their annotations call for."""
        fixed = dict(inputs)
        for name, leaf in self.leaves.items():
            if leaf.kind in ("shape", "number") and inputs[name].dtype.kind in "iu":
                extents = _extents(leaf, self._seeded_extents, _SEEDED_EXTENT)
                fixed[name] = np.array(extents, inputs[name].dtype).reshape(inputs[name].shape)
        return fixed

    def fit(self, inputs: Inputs) -> None:
        """Raises `InputError` unless the entry takes them."""
        known: dict[str, Any] = {}
        values = {name: self.value(name, array, _typed(array)) for name, array in inputs.items()}
        with suppress(Untranslatable):
            match_all([(leaf, values[name]) for name, leaf in self.leaves.items()], known)
        for name, leaf in self.leaves.items():
            try:
                leaf.match(values[name], known)
            except Invalid as misfit:
                raise InputError(f"{name}: {misfit}") from None
            except Untranslatable:  # An extent that only TVM can work out, and that it checks.
                continue

    def value(self, name: str, array: Array, tensor: Term) -> Any:
        """What the input is to the entry."""
        kind = self.leaves[name].kind
        if kind == "shape" and array.ndim == 1 and array.dtype.kind in "iu":
            return Extents(array.tolist())
        return array.item() if kind == "number" and not array.ndim else tensor

    def grouped(self, leaves: Iterator[Any], join: Callable[[list[Any]], Any] = tuple) -> list[Any]:
        """One for each parameter, from one for each input."""

        def take(annotation: Annotation) -> Any:
            is_tuple = annotation.kind == "tuple"
            return join(list(map(take, annotation.fields))) if is_tuple else next(leaves)

        return list(map(take, self.annotations.values()))

    @property
    def python(self) -> str | None:
        """For `Entry.arguments`."""
        if all(each.kind in ("tensor", "other") for each in self.annotations.values()):
            return None
        forms = {
            "shape": "tvm.runtime.ShapeTuple({}.numpy().tolist())",
            "number": "{}.numpy().item()",
        }
        leaves = (
            forms.get(leaf.kind, "{}").format(f"tensors[{position}]")
            for position, leaf in enumerate(self.leaves.values())
        )
        grouped = self.grouped(leaves, lambda fields: f"({''.join(f'{f}, ' for f in fields)})")
        return f"[{', '.join(grouped)}]"

    @property
    def _seeded_extents(self) -> dict[str, int]:
        extents = (each for leaf in self.leaves.values() for each in leaf.extents or () if each)
        nodes = (node for each in extents for node in ast.walk(unquoted(each)))
        return {node.id: _SEEDED_EXTENT for node in nodes if isinstance(node, ast.Name)}

    def _types(self, known: dict[str, int], otherwise: int) -> dict[str, TensorType]:
        types = {}
        for name, leaf in self.leaves.items():
            extents = _extents(leaf, known, otherwise)
            shape = {"shape": (len(extents),), "number": ()}.get(leaf.kind, extents)
            types[name] = TensorType(shape, leaf.dtype or "float32")
        return types


def _typed(array: Array) -> Term:
    if array.dtype.name not in DTYPES:
        raise InputError(f"the kit has no dtype {array.dtype.name}")
    return constant(array, array.dtype.name)


def _extents(leaf: Annotation, known: dict[str, int], otherwise: int) -> tuple[int, ...]:
    def one(node: ast.expr | None) -> int:
        try:
            return extent(node, known) if node else otherwise
        except Untranslatable:
            return otherwise

    return tuple(map(one, (None,) * _SEEDED_RANK if leaf.extents is None else leaf.extents))


def _leaves(name: str, annotation: Annotation) -> Iterator[tuple[str, Annotation]]:
    if annotation.kind != "tuple":
        yield name, annotation
    for index, each in enumerate(annotation.fields):
        yield from _leaves(f"{name}_{index}", each)


def _matched_buffers(function: ast.FunctionDef) -> dict[str, tuple[str, Annotation]]:
    """For each `T.handle` of a kernel, the name and annotation of its `T.match_buffer`."""
    found = {}
    for target, value, _ in filter(None, map(assigned, function.body)):
        if isinstance(value, ast.Call) and head(value) == "T.match_buffer":
            handle = argument(value, 0, "param")
            if isinstance(handle, ast.Name) and isinstance(target, ast.Name):
                buffer = ast.parse("T.Buffer", mode="eval").body
                annotation = Annotation.of(ast.Call(buffer, value.args[1:], value.keywords))
                found[handle.id] = target.id, annotation
    return found

"""Maps the entry function's parameters to inputs, which are always named arrays.

An `R.Shape` is an int64 vector, a number is a scalar, and a tuple `t` becomes `t_0`, `t_1`, etc.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.common.python import argument
from kit.formats.tvmscript.bindings import assigned
from kit.formats.tvmscript.syntax import head, names_in, unquoted
from kit.formats.tvmscript.translation.annotations import Annotation, match_all
from kit.formats.tvmscript.translation.numbers import extent
from kit.formats.tvmscript.translation.terms import Extents, Invalid, Term, Untranslatable, constant
from kit.formats.tvmscript.trees import expression
from kit.ir.names import NameSupply, identifier
from kit.ir.types import ANY, DTYPES, TensorType
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs

#: The values that seeded inputs use for a symbolic extent and for an unknown rank.
_SEEDED_EXTENT, _SEEDED_RANK = 4, 2
_STATIC = ("shape", "number")


class Parameters:
    def __init__(self, function: ast.FunctionDef) -> None:
        plain = {arg.arg: (arg.arg, Annotation.of(arg.annotation)) for arg in function.args.args}
        buffers, supply = _matched_buffers(function), NameSupply()
        named = [buffers.get(param, default) for param, default in plain.items()]
        self.annotations = [annotation for _, annotation in named]
        leaves = (leaf for name, annotation in named for leaf in _leaves(name, annotation))
        #: The annotation of each input, after tuples are flattened.
        self.leaves = {supply.fresh(identifier(name)): leaf for name, leaf in leaves}
        #: The inputs that are shapes or numbers. A translation depends on their values.
        self.static_inputs = [name for name, leaf in self.leaves.items() if leaf.kind in _STATIC]

    @property
    def types(self) -> dict[str, TensorType]:
        return self._types({}, ANY)

    @property
    def seeded_types(self) -> dict[str, TensorType]:
        return self._types(self._seeded_extents, _SEEDED_EXTENT)

    @property
    def unsupported_input(self) -> str | None:
        """The first parameter that cannot be represented as an array, with its annotation."""
        for name, leaf in self.leaves.items():
            is_unknown = leaf.kind == "other" and not leaf.text.startswith(("R.Object", "R.Any"))
            if is_unknown or (leaf.dtype and leaf.dtype not in DTYPES):
                return f"{name}: {leaf.text}"
        return None

    def completed(self, inputs: Inputs) -> Inputs:
        """Set the shapes and numbers among seeded inputs to what their annotations require."""
        fixed = dict(inputs)
        for name, leaf in self.leaves.items():
            if leaf.kind in _STATIC and inputs[name].dtype.kind in "iu":
                extents = _extents(leaf, self._seeded_extents, _SEEDED_EXTENT)
                fixed[name] = np.array(extents, inputs[name].dtype).reshape(inputs[name].shape)
        return fixed

    def fit(self, inputs: Inputs) -> None:
        """Raise `InputError` unless the inputs match the entry's annotations."""
        known: dict[str, Any] = {}
        values = {name: self.value(name, array, _typed(array)) for name, array in inputs.items()}
        with suppress(Untranslatable):
            match_all([(leaf, values[name]) for name, leaf in self.leaves.items()], known)
        for name, leaf in self.leaves.items():
            try:
                leaf.match(values[name], known)
            except Invalid as mismatch:
                raise InputError(f"{name}: {mismatch}") from None
            except Untranslatable:  # Only TVM can evaluate this extent, and TVM checks it.
                continue

    def value(self, name: str, array: Array, tensor: Term) -> Any:
        """Return the input as the entry sees it: a shape, a number or a tensor."""
        kind = self.leaves[name].kind
        if kind == "shape" and array.ndim == 1 and array.dtype.kind in "iu":
            return Extents(array.tolist())
        return array.item() if kind == "number" and not array.ndim else tensor

    def grouped(self, leaves: Iterator[Any], join: Callable[[list[Any]], Any] = tuple) -> list[Any]:
        """Turn one value per input into one value per parameter, by rebuilding the tuples."""

        def take(annotation: Annotation) -> Any:
            is_tuple = annotation.kind == "tuple"
            return join(list(map(take, annotation.fields))) if is_tuple else next(leaves)

        return list(map(take, self.annotations))

    @property
    def python(self) -> str | None:
        """The Python expression for `EntryPoint.arguments`, or None if all inputs are tensors."""
        if all(param.kind in ("tensor", "other") for param in self.annotations):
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
        extents = (node for leaf in self.leaves.values() for node in leaf.extents or () if node)
        return {name.id: _SEEDED_EXTENT for node in extents for name in names_in(unquoted(node))}

    def _types(self, known: dict[str, int], otherwise: int) -> dict[str, TensorType]:
        types = {}
        for name, leaf in self.leaves.items():
            extents = _extents(leaf, known, otherwise)
            shape = {"shape": (len(extents),), "number": ()}.get(leaf.kind, extents)
            types[name] = TensorType(shape, leaf.dtype or "float32")
        return types


def _typed(array: Array) -> Term:
    if array.dtype.name not in DTYPES:
        raise InputError(f"the kit does not support the dtype {array.dtype.name}")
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
    for index, field in enumerate(annotation.fields):
        yield from _leaves(f"{name}_{index}", field)


def _matched_buffers(function: ast.FunctionDef) -> dict[str, tuple[str, Annotation]]:
    """Return the name and annotation of the `T.match_buffer` for each `T.handle` of a kernel."""
    found = {}
    for target, value, _ in filter(None, map(assigned, function.body)):
        if isinstance(value, ast.Call) and head(value) == "T.match_buffer":
            handle = argument(value, 0, "param")
            if isinstance(handle, ast.Name) and isinstance(target, ast.Name):
                buffer = ast.Call(expression("T.Buffer"), value.args[1:], value.keywords)
                found[handle.id] = target.id, Annotation.of(buffer)
    return found

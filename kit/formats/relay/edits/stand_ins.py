"""Expressions that replace a node by its value: inputs of `main` if possible, else constants."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar, cast

from kit.formats.relay.edits.recording import Recording
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.names import NameSupply
from kit.ops.tensor import Array
from kit.semantics.inputs import sample_array
from kit.semantics.typed import TypedProgram

#: Below this depth, a nested value is replaced by the simplest value of its type.
_MAX_DEPTH = 6

P = ParamSpec("P")
R = TypeVar("R")


class Inexpressible(Exception):
    """No expression of the type can be written, as for a type parameter."""


def where_expressible(edit: Callable[P, R]) -> Callable[P, R | None]:
    @functools.wraps(edit)
    def attempt(*args: P.args, **keywords: P.kwargs) -> R | None:
        try:
            return edit(*args, **keywords)
        except Inexpressible:
            return None

    return attempt


class StandIns:
    """Creates the replacement values for one edit, and collects the inputs that they add."""

    def __init__(self, program: TypedProgram, recordings: Sequence[Recording]) -> None:
        self._program = program
        self._recordings = recordings
        self._names = NameSupply(program.input_types)
        #: Each new input's value in each input set.
        self.inputs: dict[n.Var, list[Array]] = {}

    def of(self, node: n.Node, in_main: bool = True) -> n.Expr:
        """Return an expression for the node's value, or a sample value if no run reached it."""
        values = [recording.values.get(node) for recording in self._recordings]
        return self._literal(self._program.types[node], values, in_main, _MAX_DEPTH)

    def input(self, type_: t.TensorType, arrays: list[Array]) -> n.Local:
        var = n.Var(self._names.fresh("x"), type_)
        self.inputs[var] = arrays
        return n.Local(var)

    def _literal(self, type_: t.Type, values: list[Any], in_main: bool, depth: int) -> n.Expr:
        def inner(part: t.Type, read: Callable[[Any], Any] = lambda value: None) -> n.Expr:
            held = [None if value is None else read(value) for value in values]
            return self._literal(part, held, in_main, depth - 1)

        match type_:
            case t.TensorType() if in_main:
                pairs = zip(values, self._recordings, strict=True)
                return self.input(type_, [self._array(type_, *pair) for pair in pairs])
            case t.TensorType() if not t.is_dynamic(type_):
                return n.Constant.of(self._array(type_, values[0], self._recordings[0]))
            case t.TupleType(fields):
                return n.Tuple(tuple(inner(f, itemgetter(at)) for at, f in enumerate(fields)))
            case t.RefType(held):
                return n.RefCreate(inner(held, lambda cell: cell.value))
            case t.FuncType(params, result, ()):
                return n.Function(tuple(n.Var("a", param) for param in params), inner(result))
            case t.DataType(name) if depth > -_MAX_DEPTH:
                data = self._program.module.data_types[name]
                simplest = min(data.constructors, key=lambda c: _complexity(data.constructors[c]))
                chosen = values[0].constructor if values[0] and depth > 0 else simplest
                values = [v.fields if v and v.constructor == chosen else None for v in values]
                fields = data.field_types(chosen, type_)
                parts = tuple(inner(field, itemgetter(at)) for at, field in enumerate(fields))
                return n.Construct(chosen, parts)
        raise Inexpressible

    def _array(self, type_: t.TensorType, value: Any, recording: Recording) -> Array:
        if value is not None:
            return cast(Array, value.data)
        extents = [
            recording.inputs[name].shape[input_type.shape.index(t.ANY)]
            for name, input_type in self._program.input_types.items()
            if t.ANY in input_type.shape
        ]
        shape = tuple((*extents, 1)[0] if extent == t.ANY else extent for extent in type_.shape)
        return sample_array(t.TensorType(shape, type_.dtype), len(self.inputs), positive=True)


def _complexity(fields: Sequence[t.Type]) -> tuple[int, int]:
    parts = [part for field in fields for part in t.walk_type(field)]
    return sum(isinstance(part, t.DataType) for part in parts), len(parts)

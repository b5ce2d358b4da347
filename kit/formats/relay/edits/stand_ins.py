"""Expressions that stand for a node's value: inputs of `main` where they can be, else constants."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from kit.formats.relay.edits.recording import Recording
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.names import NameSupply
from kit.ops.tensor import Array
from kit.semantics.inputs import sample_array
from kit.semantics.typed import TypedProgram

#: How deeply a value may nest before it is cut short with the simplest one of its type.
_DEEPEST = 6

P = ParamSpec("P")
R = TypeVar("R")


class Inexpressible(Exception):
    """No expression has that type there, as for a type parameter."""


def where_expressible(edit: Callable[P, R]) -> Callable[P, R | None]:
    @functools.wraps(edit)
    def attempt(*args: P.args, **keywords: P.kwargs) -> R | None:
        try:
            return edit(*args, **keywords)
        except Inexpressible:
            return None

    return attempt


class StandIns:
    """One for each edit: it gathers the inputs that the edit adds."""

    def __init__(self, program: TypedProgram, recordings: Sequence[Recording]) -> None:
        self._program = program
        self._recordings = recordings
        self._names = NameSupply(program.input_types)
        #: Each new input's value in each input set.
        self.inputs: dict[n.Var, list[Array]] = {}

    def of(self, node: n.Node, in_main: bool = True) -> n.Expr:
        """Where a run did not reach the node, an ordinary value of its type is made up."""
        values = [each.values.get(node) for each in self._recordings]
        return self._literal(self._program.types[node], values, in_main, _DEEPEST)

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
                return n.Tuple(tuple(inner(f, _item(at)) for at, f in enumerate(fields)))
            case t.RefType(held):
                return n.RefCreate(inner(held, lambda cell: cell.value))
            case t.FuncType(params, result, ()):
                return n.Function(tuple(n.Var("a", each) for each in params), inner(result))
            case t.DataType(name) if depth > -_DEEPEST:
                data = self._program.module.data_types[name]
                simplest = min(data.constructors, key=lambda c: _bulk(data.constructors[c]))
                chosen = values[0].constructor if values[0] and depth > 0 else simplest
                values = [v.fields if v and v.constructor == chosen else None for v in values]
                fields = data.field_types(chosen, type_)
                held_values = tuple(inner(f, _item(at)) for at, f in enumerate(fields))
                return n.Construct(chosen, held_values)
        raise Inexpressible

    def _array(self, type_: t.TensorType, value: Any, recording: Recording) -> Array:
        if value is not None:
            array: Array = value.data
            return array
        extents = [
            recording.inputs[name].shape[each.shape.index(t.ANY)]
            for name, each in self._program.input_types.items()
            if t.ANY in each.shape
        ]
        shape = tuple((*extents, 1)[0] if extent == t.ANY else extent for extent in type_.shape)
        return sample_array(t.TensorType(shape, type_.dtype), len(self.inputs), positive=True)


def _item(index: int) -> Callable[[Any], Any]:
    return lambda fields: fields[index]


def _bulk(fields: Sequence[t.Type]) -> tuple[int, int]:
    parts = [part for field in fields for part in t.walk_type(field)]
    return sum(isinstance(part, t.DataType) for part in parts), len(parts)

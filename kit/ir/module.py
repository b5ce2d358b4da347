"""A whole program: its ADTs and its global functions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kit.ir.nodes import Function, Node
from kit.ir.span import Span
from kit.ir.traverse import walk
from kit.ir.types import DataType, Type, TypeParam, substitute


@dataclass(frozen=True)
class DataDefinition:
    """An ADT. `constructors` maps each name to its field types. A tag is an index into it."""

    name: str
    params: tuple[TypeParam, ...]
    constructors: Mapping[str, tuple[Type, ...]]
    span: Span | None = field(default=None, compare=False, repr=False)

    def tag(self, constructor: str) -> int:
        return list(self.constructors).index(constructor)

    def field_types(self, constructor: str, instance: DataType) -> tuple[Type, ...]:
        arguments = dict(zip(self.params, instance.args, strict=True))
        return tuple(substitute(type_, arguments) for type_ in self.constructors[constructor])


@dataclass(frozen=True, eq=False)
class Module:
    functions: Mapping[str, Function]
    data_types: Mapping[str, DataDefinition] = field(default_factory=dict)

    def walk(self) -> Iterator[Node]:
        for function in self.functions.values():
            yield from walk(function)

    @cached_property
    def ids(self) -> Mapping[Node, int]:
        """Number the nodes. Graphs, text and results share the ids, which survive a round trip."""
        return {node: number for number, node in enumerate(self.walk())}

    @cached_property
    def owners(self) -> Mapping[str, DataDefinition]:
        return {name: data for data in self.data_types.values() for name in data.constructors}

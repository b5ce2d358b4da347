"""A whole program: its ADTs and its global functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kit.ir.nodes import Function, Node
from kit.ir.span import Span
from kit.ir.traverse import walk
from kit.ir.types import DataType, Type, TypeParam, substitute


@dataclass(frozen=True)
class DataDefinition:
    """An ADT. `constructors` gives each one's field types; a tag is a position in it."""

    name: str
    params: tuple[TypeParam, ...]
    constructors: Mapping[str, tuple[Type, ...]]
    span: Span | None = field(default=None, compare=False, repr=False)

    def tag(self, constructor: str) -> int:
        return list(self.constructors).index(constructor)

    def field_types(self, constructor: str, instance: DataType) -> tuple[Type, ...]:
        arguments = dict(zip(self.params, instance.args, strict=True))
        return tuple(substitute(each, arguments) for each in self.constructors[constructor])


@dataclass(frozen=True, eq=False)
class Module:
    functions: Mapping[str, Function]
    data_types: Mapping[str, DataDefinition] = field(default_factory=dict)

    def walk(self) -> Iterator[Node]:
        for function in self.functions.values():
            yield from walk(function)

    @cached_property
    def ids(self) -> Mapping[Node, int]:
        """Each node's number, which graph, text and results share. It survives print and parse."""
        return {node: number for number, node in enumerate(self.walk())}

    @cached_property
    def owners(self) -> Mapping[str, DataDefinition]:
        """The ADT that each constructor belongs to."""
        return {name: data for data in self.data_types.values() for name in data.constructors}

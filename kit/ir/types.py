"""Relay's types. They compare by structure, and `str` returns their Relay syntax."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

FLOATS = ("float16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
#: TVM does not let these unsigned dtypes wrap around.
WIDE_UNSIGNED = ("uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
NUMBERS = INTEGERS + FLOATS
DTYPES = ("bool", *NUMBERS)

Shape: TypeAlias = tuple[int, ...]
#: The extent `?`, known only at run time. Every `?` in a program has the same value.
ANY = -1


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: Shape
    dtype: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        extents = _join(tuple("?" if extent == ANY else extent for extent in self.shape))
        return f"Tensor[({extents}), {self.dtype}]" if self.shape else self.dtype


@dataclass(frozen=True, slots=True)
class TupleType:
    fields: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({_join(self.fields)}{',' if len(self.fields) == 1 else ''})"


@dataclass(frozen=True, slots=True)
class FuncType:
    params: tuple[Type, ...]
    result: Type
    type_params: tuple[TypeParam, ...] = ()

    def __str__(self) -> str:
        generic = f"[{_join(self.type_params)}]" if self.type_params else ""
        return f"fn {generic}({_join(self.params)}) -> {self.result}"


@dataclass(frozen=True, slots=True)
class RefType:
    value: Type

    def __str__(self) -> str:
        return f"ref({self.value})"


@dataclass(frozen=True, slots=True)
class DataType:
    """An algebraic data type (ADT), applied to its type arguments."""

    name: str
    args: tuple[Type, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}[{_join(self.args)}]"


@dataclass(frozen=True, slots=True)
class TypeParam:
    name: str

    def __str__(self) -> str:
        return self.name


Type: TypeAlias = TensorType | TupleType | FuncType | RefType | DataType | TypeParam

UNIT = TupleType(())
BOOL = TensorType((), "bool")
INT32 = TensorType((), "int32")


def components(type_: Type) -> tuple[Type, ...]:
    match type_:
        case TupleType(parts) | DataType(_, parts):
            return parts
        case FuncType(params, result):
            return (*params, result)
        case RefType(value):
            return (value,)
    return ()


def map_components(type_: Type, change: Callable[[Type], Type]) -> Type:
    match type_:
        case TupleType(fields):
            return TupleType(tuple(map(change, fields)))
        case DataType(name, args):
            return DataType(name, tuple(map(change, args)))
        case FuncType(params, result, type_params):
            return FuncType(tuple(map(change, params)), change(result), type_params)
        case RefType(value):
            return RefType(change(value))
    return type_


def walk_type(type_: Type) -> Iterator[Type]:
    yield type_
    for part in components(type_):
        yield from walk_type(part)


def is_first_order(type_: Type) -> bool:
    return all(isinstance(part, TensorType | TupleType) for part in walk_type(type_))


def substitute(type_: Type, arguments: Mapping[TypeParam, Type]) -> Type:
    if isinstance(type_, TypeParam):
        return arguments.get(type_, type_)
    if isinstance(type_, FuncType) and type_.type_params:
        arguments = {key: value for key, value in arguments.items() if key not in type_.type_params}
    return map_components(type_, lambda part: substitute(part, arguments))


def is_dynamic(type_: Type) -> bool:
    if isinstance(type_, TensorType):
        return ANY in type_.shape
    return any(map(is_dynamic, components(type_)))


def with_extent(type_: Type, old: int, new: int) -> Type:
    if isinstance(type_, TensorType):
        return TensorType(tuple(new if dim == old else dim for dim in type_.shape), type_.dtype)
    return map_components(type_, lambda part: with_extent(part, old, new))


def _join(items: tuple[object, ...]) -> str:
    return ", ".join(map(str, items))

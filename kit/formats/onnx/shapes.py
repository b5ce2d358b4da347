"""Shapes for the inputs of a model that leaves extents or ranks open."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice, product, zip_longest
from typing import Any, TypeAlias

from kit import limits
from kit.errors import InputError
from kit.formats.onnx.graph import has_rank, messages_in, tensor_type
from kit.ir.types import ANY, TensorType
from kit.semantics.inputs import Inputs

#: A shape for each input, by name.
Shapes: TypeAlias = dict[str, tuple[int, ...]]
#: A shape in which each open extent is a symbol.
_Pattern: TypeAlias = tuple[int | str, ...]

_USUAL_EXTENT = 3
#: Common sizes of images and sequences, for a model that does not mention its own.
_COMMON_EXTENTS = (2, 4, 8, 16, 28, 32, 64, 128, 224, 256)
_MAX_EXTENT = 4096
_RANKS = (2, 1, 3, 4, 5, 0)
_MAX_SUBSETS, _MAX_MIXTURES, _MAX_CANDIDATES = 64, 4096, 8192


def check_fit(parameters: Mapping[str, Any], inputs: Inputs) -> None:
    """Raise `InputError` unless the inputs have the types that the model declares."""
    bound: dict[str, int] = {}
    for name, value in parameters.items():
        wanted, actual = tensor_type(value), TensorType(inputs[name].shape, inputs[name].dtype.name)
        if not has_rank(value):
            wanted = TensorType(actual.shape, wanted.dtype)
        pairs = zip(wanted.shape, actual.shape, strict=False)
        fits = wanted.rank == actual.rank and all(a in (b, ANY) for a, b in pairs)
        if not fits or wanted.dtype != actual.dtype:
            raise InputError(f"{name} must be {wanted}, but it is {actual}")
        for axis, extent in zip(value.type.tensor_type.shape.dim, actual.shape, strict=False):
            symbol = axis.dim_param
            if symbol.isidentifier() and bound.setdefault(symbol, extent) != extent:
                raise InputError(f"{symbol} is {extent} in {name}, but was {bound[symbol]} earlier")


def candidate_shapes(proto: Any, parameters: Mapping[str, Any]) -> list[Shapes]:
    """Return shapes that agree with the declared types, simplest first. Not all will run."""
    extents = _extents_to_try(proto)
    unranked = [name for name, value in parameters.items() if not has_rank(value)]
    declared = {name: _pattern(value) for name, value in parameters.items()}
    choices = islice(product(_RANKS, repeat=len(unranked)), _MAX_CANDIDATES)
    searches = [
        _instances(declared | dict(zip(unranked, map(_open_pattern, ranks), strict=True)), extents)
        for ranks in sorted(choices, key=lambda ranks: len(set(ranks)))
    ]
    in_turn = (shapes for row in zip_longest(*searches) for shapes in row if shapes is not None)
    first, *rest = islice(in_turn, _MAX_CANDIDATES)
    limit = limits.TENSOR_ELEMENTS
    return [first, *(shapes for shapes in rest if max(map(math.prod, shapes.values())) <= limit)]


def _pattern(value: Any) -> _Pattern:
    """Return the declared shape. Unnamed extents share a symbol, as Relax's importer assumes."""
    pairs = zip(tensor_type(value).shape, value.type.tensor_type.shape.dim, strict=True)
    return tuple(axis.dim_param if extent == ANY else extent for extent, axis in pairs)


def _open_pattern(rank: int) -> _Pattern:
    """Number the symbols from the last axis, so that inputs of different ranks broadcast."""
    return tuple(f"axis {axis}" for axis in range(-rank, 0))


def _instances(patterns: Mapping[str, _Pattern], extents: Sequence[int]) -> Iterator[Shapes]:
    axes = (axis for pattern in patterns.values() for axis in pattern if isinstance(axis, str))
    # Later axes come first: a batch can usually stay small.
    symbols = list(dict.fromkeys(axes))[::-1]
    for values in _assignments(symbols, extents):
        yield {
            name: tuple(values[axis] if isinstance(axis, str) else axis for axis in pattern)
            for name, pattern in patterns.items()
        }


def _assignments(symbols: Sequence[str], extents: Sequence[int]) -> Iterator[dict[str, int]]:
    """Yield the usual extent for all symbols, then another for some, then arbitrary mixtures.

    1 comes last, because it can fit a model by broadcasting alone, which TVM's symbols do not do.
    """
    usual = dict.fromkeys(symbols, _USUAL_EXTENT)
    sizes = range(1, len(symbols) + 1)
    every_subset = (subset for size in sizes for subset in combinations(symbols, size))
    subsets = list(islice(every_subset, _MAX_SUBSETS))
    yield usual
    yield from (usual | dict.fromkeys(subset, extent) for extent in extents for subset in subsets)
    for values in islice(product((_USUAL_EXTENT, *extents), repeat=len(symbols)), _MAX_MIXTURES):
        if len(set(values) - {_USUAL_EXTENT}) > 1:
            yield dict(zip(symbols, values, strict=True))
    yield from (usual | dict.fromkeys(subset, 1) for subset in subsets)


def _extents_to_try(proto: Any) -> list[int]:
    from onnx import TensorProto, numpy_helper

    found = set(_COMMON_EXTENTS)
    for part in messages_in(proto):
        found.update(getattr(part, "dims", ()), getattr(part, "ints", ()))
        found.add(getattr(part, "dim_value", 0))
        is_shape = isinstance(part, TensorProto) and part.data_type == TensorProto.INT64
        if is_shape and math.prod(part.dims) <= limits.RANK:
            with contextlib.suppress(ValueError):  # The oracles report a corrupted tensor.
                numbers = numpy_helper.to_array(part).ravel().tolist()
                found.update(numbers, [abs(math.prod(numbers)), sum(numbers)])
    return sorted(extent for extent in found - {_USUAL_EXTENT} if 1 < extent <= _MAX_EXTENT)

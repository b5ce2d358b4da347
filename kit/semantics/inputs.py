"""A program's inputs: supplied by the user, stored with the program, or seeded."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, TypeAlias, cast

import numpy as np

from kit import files, limits
from kit.errors import InputError, located
from kit.ir.names import identifier
from kit.ir.types import ANY, FLOATS, INTEGERS, UNSIGNED, TensorType, with_extent
from kit.ops.tensor import Array
from kit.semantics.arrays import as_array
from kit.semantics.extra_inputs import Inputs as Inputs
from kit.semantics.extra_inputs import with_extra_sets, with_indices
from kit.semantics.input_files import is_array, parameters_for, read_array, read_sets, unique_dict
from kit.semantics.interpreter import evaluate
from kit.semantics.typed import TypedProgram

#: A .json, .npz or .npy file, arrays by parameter name, or a list of such sets.
GivenInputs: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Validator: TypeAlias = Callable[[Inputs], object]

_SEEDED_EXTENT = 3
_WEIGHT_FAN_IN = 64


def input_sets_for(program: TypedProgram, given: GivenInputs | None = None) -> tuple[Inputs, ...]:
    """Return at least one input set, checked against the parameters of `main`."""
    types = program.input_types
    if given is not None:
        return checked_sets(given, types)
    if program.input_sets:
        return checked_sets(program.input_sets, types, f"the inputs comment of {program.name}")
    first = seeded(program.name, types, lambda inputs: not evaluate(program, inputs).uncertainty)
    return with_extra_sets(first, partial(evaluate, program))


def checked_sets(
    given: GivenInputs,
    wanted: Mapping[str, TensorType],
    origin: str = "inputs",
    fit: Validator | None = None,
) -> tuple[Inputs, ...]:
    """Load and validate input sets. `fit`, if given, replaces the check of dtypes and shapes."""
    sets: Any = given
    if isinstance(given, str | PathLike):
        origin, content = str(given), files.read_bytes(given)
        if is_array(origin):
            array = read_array(content, origin)
            sets = {parameters_for({origin: array}, wanted)[origin]: array}
        else:
            sets = read_sets(content, origin)
    sets = [sets] if isinstance(sets, Mapping) else sets
    if not (isinstance(sets, Sequence) and sets and all(isinstance(s, Mapping) for s in sets)):
        raise InputError(f"{origin}: expected tensors by parameter name, or a list of such sets")
    with located(origin):
        return tuple(_check_set(input_set, wanted, fit) for input_set in sets)


def sample_array(type_: TensorType, seed: int, positive: bool = False) -> Array:
    """Return small values that are the same in every process. Floats are multiples of 1/8."""
    # A bit generator's raw stream is fixed across NumPy versions; its distributions are not.
    raw = np.random.PCG64(seed).random_raw(type_.size).reshape(type_.shape)
    low, high = {"bool": (0, 1), **dict.fromkeys(FLOATS, (-20, 20))}.get(type_.dtype, (-5, 6))
    if type_.dtype != "bool" and (positive or type_.dtype in UNSIGNED):
        low = 1
    steps = np.asarray(raw % np.uint64(high - low + 1), np.int64) + low
    return np.asarray(steps / 8 if type_.dtype in FLOATS else steps).astype(type_.dtype)


def seeded(
    owner: str, types: Mapping[str, TensorType], is_defined: Callable[[Inputs], bool]
) -> Inputs:
    """Return the first defined input set among mixed signs, positive values and indices."""
    types = {name: _concrete(type_, _SEEDED_EXTENT) for name, type_ in types.items()}
    with located(owner):
        _check_sizes(types)

    def inputs(positive_rank: float) -> Inputs:  # Inputs up to this rank are positive.
        arrays = {}
        for seed, (name, type_) in enumerate(types.items()):
            arrays[name] = _scale_weights(sample_array(type_, seed, type_.rank <= positive_rank))
        return arrays

    # Make scalars and vectors positive first, since they are the counts, divisors and variances.
    for rank in (-1, 1) if any(type_.rank <= 1 for type_ in types.values()) else (-1,):
        if is_defined(candidate := inputs(rank)):
            return candidate
    positive = inputs(math.inf)
    if any(type_.dtype in INTEGERS for type_ in types.values()) and not is_defined(positive):
        indexing = (*with_indices(inputs(-1)), *with_indices(positive))
        return next(filter(is_defined, indexing), positive)
    return positive


def seeded_without_reference(owner: str, types: Mapping[str, TensorType]) -> Inputs:
    """Return inputs for a program with no reference: positive, and 1 for likely indices."""
    inputs = seeded(owner, types, lambda _: False)
    if not any(type_.dtype in FLOATS for type_ in types.values()):
        return inputs
    wide = (name for name, type_ in types.items() if type_.dtype in ("int32", "int64"))
    return inputs | {name: np.ones_like(inputs[name]) for name in wide}


def _check_sizes(types: Mapping[str, TensorType]) -> None:
    for name, type_ in types.items():
        if min(type_.shape, default=0) < 0:
            raise InputError(f"%{name}: {type_} has a negative extent")
        if type_.rank > limits.RANK:
            raise InputError(f"%{name} has {type_.rank} axes, but the limit is {limits.RANK}")
        if math.prod(filter(None, type_.shape)) > limits.TENSOR_ELEMENTS:
            limit = f"{limits.TENSOR_ELEMENTS:,} elements"
            raise InputError(f"%{name}: {type_} is too large for an input, whose limit is {limit}")
    total = sum(type_.size * np.dtype(type_.dtype).itemsize for type_ in types.values())
    files.check_size(total, "this set of inputs")


def _scale_weights(array: Array) -> Array:
    """Scale large float tensors down like a network's weights, so that layers do not overflow."""
    fan_in = math.prod(array.shape[1:])
    if array.dtype.kind != "f" or fan_in < _WEIGHT_FAN_IN:
        return array
    return (array * 2.0 ** -math.ceil(math.log2(fan_in) / 2)).astype(array.dtype)


def _concrete(type_: TensorType, extent: int) -> TensorType:
    return cast(TensorType, with_extent(type_, ANY, extent))


def _check_set(
    given: Mapping[str, Any], wanted: Mapping[str, TensorType], fit: Validator | None
) -> Inputs:
    pairs = [(identifier(str(key).removeprefix("%")), value) for key, value in given.items()]
    by_name = unique_dict(pairs)
    if unknown := [name for name in by_name if name not in wanted]:
        takes = ", ".join(f"%{name}" for name in wanted) or "no inputs"
        raise InputError(f"@main has no parameter %{unknown[0]}; it takes {takes}")
    inputs, types = {}, {}
    extent = ANY
    for name, type_ in wanted.items():
        if name not in by_name:
            raise InputError(f"no value for %{name}, which has type {type_}")
        with located(f"%{name}"):
            array = as_array(by_name[name], type_.dtype)
        if extent == ANY and ANY in type_.shape and array.ndim == type_.rank:
            extent = array.shape[type_.shape.index(ANY)]
        actual = TensorType(array.shape, array.dtype.name)
        if not fit and actual != _concrete(type_, extent):
            shared = f", where every ? is {extent}" if ANY in type_.shape and extent != ANY else ""
            raise InputError(f"%{name} must be {type_}{shared}, but it is {actual}")
        inputs[name], types[name] = array, actual
    _check_sizes(types)
    # TVM accepts only native byte order and C layout.
    inputs = {name: np.asarray(inputs[name], types[name].dtype, order="C") for name in wanted}
    if fit:
        fit(inputs)
    return inputs

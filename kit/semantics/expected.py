"""The user's own right outputs, which take the place of the oracle's."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from kit import files
from kit.errors import InputError
from kit.ir.types import DTYPES, FLOATS
from kit.ops.tensor import Array, Tensor
from kit.semantics.arrays import array_from_json, array_from_values
from kit.semantics.input_files import read_sets
from kit.semantics.interpreter import Evaluation

#: A .json or .npz file, or what one holds: the outputs in order, as a list or under any names, or
#: a list of such with one for each input set.
GivenOutputs: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Sequence[Any] | Array

JUDGE = "expected outputs"
#: Whatever computed the user's values rounded too.
_ULPS = 4


def expected_outputs(given: GivenOutputs, oracle: Sequence[Evaluation | None]) -> list[Evaluation]:
    """One for each input set. The oracle gives the dtypes of bare numbers, and the error bounds."""
    origin, content = "expected", given
    if isinstance(given, str | PathLike):
        origin, content = str(given), read_sets(files.read_bytes(given), str(given))
    try:
        sets = _sets(content)
        if len(sets) != len(oracle):
            raise InputError(f"it has outputs for {len(sets)} input sets, not for {len(oracle)}")
        return [_evaluation(*pair) for pair in zip(sets, oracle, strict=True)]
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) or (
        isinstance(value, Mapping) and "values" in value and "dtype" in value
    )


def _sets(content: Any) -> list[list[Any]]:
    def outputs(one: Any) -> list[Any]:
        if _is_tensor(one):
            return [one]
        if isinstance(one, Mapping) and one:
            return list(one.values())
        if isinstance(one, list | tuple) and one and all(map(_is_tensor, one)):
            return list(one)
        raise InputError('give the outputs as a list of tensors, or by name, as in {"y": [1, 2]}')

    is_many = isinstance(content, list | tuple) and content and not any(map(_is_tensor, content))
    return list(map(outputs, content)) if is_many else [outputs(content)]


def _evaluation(values: list[Any], oracle: Evaluation | None) -> Evaluation:
    if oracle and oracle.undefined:
        return oracle
    known: Sequence[Tensor | None] = oracle.outputs if oracle else [None] * len(values)
    if len(known) != len(values):
        raise InputError(f"it has {len(values)} outputs, but the program gives {len(known)}")
    tensors = (_tensor(at, *pair) for at, pair in enumerate(zip(values, known, strict=True)))
    return Evaluation(tuple(tensors))


def _tensor(number: int, value: Any, known: Tensor | None) -> Tensor:
    if _is_tensor(value):
        array = array_from_json(value) if isinstance(value, Mapping) else np.asarray(value)
    elif known:
        array = array_from_values(value, known.dtype)
    else:
        raise InputError(f'output {number} needs its "dtype", "shape" and "values"')
    if array.dtype.name not in DTYPES:
        raise InputError(f"the kit has no dtype {array.dtype.name}")
    if known and (array.shape, array.dtype) != (known.data.shape, known.data.dtype):
        raise InputError(f"output {number} is {Tensor(array).type}, but must be {known.type}")
    if array.dtype.name not in FLOATS:
        return Tensor(array)
    with np.errstate(all="ignore"):
        error = np.nan_to_num(_ULPS * np.spacing(np.abs(array)).astype(np.float64), posinf=0)
    return Tensor(array, error if not known or known.error is None else error + known.error)

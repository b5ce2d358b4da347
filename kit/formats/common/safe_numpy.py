"""Python operators and NumPy functions that check the size of a result before computing it."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kit.formats.common.python import OPERATOR_NAMES
from kit.formats.common.static_values import (
    MAX_ELEMENTS,
    OPAQUE,
    NotUnderstood,
    StandIn,
    bounded,
    elements_in,
    elements_of,
    parts_of,
)
from kit.ir.types import DTYPES

#: Takes a call's arguments, and returns an upper bound on the elements in its result.
Size: TypeAlias = Callable[..., float]

_MATH_CONSTANTS = ("e", "inf", "nan", "pi")
_LARGEST_NUMBER = 1 << 1024
_ALLOWED_STRINGS = (*DTYPES, "float", "int", "double", "C", "F", "stable")
_NOT_NUMERIC = "it passes NumPy something other than numbers and plain dtypes"
OPERATORS = {sign: name for sign, (name, _) in OPERATOR_NAMES.items() if name}
CONSTANTS: dict[str, Any] = {
    **{f"{lib}.{n}": getattr(math, n) for lib in ("numpy", "math") for n in _MATH_CONSTANTS},
    **{f"numpy.{dtype}": np.dtype(dtype).type for dtype in DTYPES},
    "numpy.bool_": np.bool_,
    "numpy.newaxis": None,
    "builtins.int": int,
    "builtins.float": float,
    "builtins.bool": bool,
}


def broadcast(*arguments: Any, **keywords: Any) -> float:
    shapes = []
    for value in (*arguments, *keywords.values()):
        if isinstance(value, np.ndarray | list | tuple | range):
            try:
                shapes.append(np.shape(value))
            except ValueError:  # These are arrays of different shapes, to be joined.
                continue
    try:
        return elements_of(np.broadcast_shapes(*shapes))
    except ValueError:
        return 0


def _shape_at(position: int, name: str = "size") -> Size:
    def size(*arguments: Any, **keywords: Any) -> float:
        shape = arguments[position] if position < len(arguments) else keywords.get(name)
        return broadcast(*arguments, **keywords) if shape is None else elements_of(shape)

    return size


def _matmul_size(left: Any, right: Any, **_: Any) -> float:
    """Estimate a matrix product's cost. A long inner extent counts too, since it takes time."""
    inner = max(np.shape(left)[-1], 1)
    return float(np.size(left) * np.size(right) / min(inner, 256))


def _repeat_size(array: Any, repeats: Any, *_: Any, **__: Any) -> float:
    return np.size(array) * elements_of(repeats)


def _arange_size(*bounds: Any, dtype: Any = None) -> float:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return float((stop - start) / step)


#: The functions whose result is no larger than their broadcast arguments.
_BROADCASTING = """
    abs absolute add all allclose any arccos arcsin arctan argmax argmin argsort array array_equal
    asarray ascontiguousarray ceil clip concatenate copy cos cosh cumsum divide equal exp
    expand_dims finfo flip floor floor_divide fmod frombuffer iinfo isclose isfinite isinf isnan log
    log1p log2 max maximum mean min minimum mod multiply negative nextafter ones_like power prod
    reshape rint round sign sin sinh sort sqrt square squeeze stack std subtract sum tan tanh
    transpose trunc var where zeros_like full_like testing.assert_allclose
    testing.assert_array_equal testing.assert_equal testing.assert_almost_equal
    testing.assert_array_almost_equal
""".split()  # noqa: SIM905
_NUMPY: dict[str, Size] = {
    **dict.fromkeys(_BROADCASTING, broadcast),
    **dict.fromkeys(("zeros", "ones", "full"), _shape_at(0, "shape")),
    **dict.fromkeys(("matmul", "dot"), _matmul_size),
    **dict.fromkeys(("tile", "repeat"), _repeat_size),
    "arange": _arange_size,
    "linspace": lambda start, stop, num=50, **_: num * broadcast(start, stop),
    "eye": lambda rows, columns=0, dtype=None: rows * max(rows, columns),
    **dict.fromkeys(("tril", "triu"), lambda x, k=0: np.size(x) ** (1 + (np.ndim(x) == 1))),
}
RANDOM: dict[str, Size] = {
    **dict.fromkeys(("rand", "randn"), lambda *shape: elements_of(shape)),
    **dict.fromkeys(("random", "random_sample", "standard_normal"), _shape_at(0)),
    **dict.fromkeys(("uniform", "normal", "randint", "integers"), _shape_at(2)),
    "choice": lambda of, size=1, **_: (
        elements_of(size) * (of if isinstance(of, int) else np.size(of))
    ),
    "permutation": lambda of: of if isinstance(of, int) else 0,
    "shuffle": broadcast,
}


def operate(name: str, *operands: Any) -> Any:
    """Apply the named function of the `operator` module, if its result is small enough."""
    left, right = operands[0], operands[-1]
    if isinstance(left, str) and name == "mod":
        return OPAQUE
    sequences = [operand for operand in operands if isinstance(operand, str | bytes | list | tuple)]
    if name.endswith("mul") and sequences and int in (type(left), type(right)):
        bounded(len(sequences[0]) * (left if isinstance(left, int) else right))
    elif name.endswith("matmul"):
        bounded(_matmul_size(left, right))
    elif any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        bounded(broadcast(*operands))
    if name.endswith(("pow", "lshift")) and isinstance(right, int) and right > 1024:
        raise NotUnderstood("it computes too large a number")
    return checked(getattr(operator, name)(*operands))


def check_indexing(array: Any, index: Any) -> None:
    """Bound the size of `array[index]`, in which index arrays broadcast against each other."""
    indices = index if isinstance(index, tuple) else (index,)
    arrays = (part for part in indices if isinstance(part, np.ndarray | list | tuple | range))
    if sizes := [part.size for part in map(np.asarray, arrays) if part.dtype.kind != "b"]:
        bounded(math.prod(sizes) * array.size / max(min(array.shape, default=1), 1))


def checked(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.name not in DTYPES:
        raise NotUnderstood(f"it creates an array of the unsupported dtype {result.dtype.name}")
    if isinstance(result, int) and abs(result) > _LARGEST_NUMBER:
        raise NotUnderstood("it computes too large a number")
    bounded(elements_in(result))
    return result


def call_numpy(
    function: Callable[..., Any], size: Size, /, *arguments: Any, **keywords: Any
) -> Any:
    keywords.pop("err_msg", None)
    for value in (*arguments, *keywords.values()):
        # A string, or a list that holds a type, could describe a dtype of any size.
        is_nested = isinstance(value, list | tuple | dict) and any(
            isinstance(part, str | bytes | type | np.dtype | StandIn) for part in parts_of(value)
        )
        if is_nested or (isinstance(value, str) and value not in _ALLOWED_STRINGS):
            raise NotUnderstood(_NOT_NUMERIC)
    if any(isinstance(value, bytes) for value in (*arguments[1:], keywords.get("dtype"))):
        raise NotUnderstood(_NOT_NUMERIC)
    bounded(sum(map(elements_in, parts_of((arguments, keywords)))) / 4)
    if "shape" in keywords:
        bounded(elements_of(keywords["shape"]))
    bounded(size(*arguments, **keywords))
    return checked(function(*arguments, **keywords))


def _empty(shape: Any, *arguments: Any, **keywords: Any) -> Any:
    """Mimic `np.empty`. The contents are undefined, so a large array need not be allocated."""
    if elements_of(shape) > MAX_ELEMENTS:
        return OPAQUE
    return call_numpy(np.zeros, _NUMPY["zeros"], shape, *arguments, **keywords)


def numpy_function(name: str) -> Callable[..., Any] | None:
    if name == "empty":
        return _empty
    if name not in _NUMPY:
        return None
    function = operator.attrgetter(name)(np)
    if name.endswith("_like"):  # A fourth or fifth argument could set a new shape.
        return lambda *values, **keywords: call_numpy(function, broadcast, *values[:3], **keywords)
    return functools.partial(call_numpy, function, _NUMPY[name])

"""Operators and NumPy's functions, with the size of each result bounded before it is made."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kit.formats.common.static_values import (
    MOST_ELEMENTS,
    OPAQUE,
    NotUnderstood,
    StandIn,
    bounded,
    elements_in,
    elements_of,
    parts_of,
)
from kit.ir.types import DTYPES

#: From a call's arguments, the most elements that its result can have.
Size: TypeAlias = Callable[..., float]

_LARGEST_NUMBER = 1 << 1024
_WORDS = (*DTYPES, "float", "int", "double", "C", "F", "stable")
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Not: "not_",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is_",
    ast.IsNot: "is_not",
}
CONSTANTS: dict[str, Any] = {
    **{f"{home}.{n}": getattr(math, n) for home in ("numpy", "math") for n in ("inf", "nan", "pi")},
    **{f"numpy.{dtype}": np.dtype(dtype).type for dtype in DTYPES},
    "numpy.bool_": np.bool_,
    "numpy.newaxis": None,
    "numpy.e": math.e,
    "math.e": math.e,
    "builtins.int": int,
    "builtins.float": float,
    "builtins.bool": bool,
}


def broadcast(*arguments: Any, **keywords: Any) -> float:
    shapes = []
    for each in (*arguments, *keywords.values()):
        if isinstance(each, np.ndarray | list | tuple | range):
            try:
                shapes.append(np.shape(each))
            except ValueError:  # Arrays of several shapes, to be joined.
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


def _product(left: Any, right: Any, **_: Any) -> float:
    """A long inner extent counts too, since it takes time."""
    inner = max(np.shape(left)[-1], 1)
    return float(np.size(left) * np.size(right) / min(inner, 256))


def _repeated(array: Any, repeats: Any, *_: Any, **__: Any) -> float:
    return np.size(array) * elements_of(repeats)


def _stepped(*bounds: Any, dtype: Any = None) -> float:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return float((stop - start) / step)


#: Those whose result is no larger than their arguments, once those are broadcast.
_OF_NUMPY = """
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
    **dict.fromkeys(_OF_NUMPY, broadcast),
    **dict.fromkeys(("zeros", "ones", "full"), _shape_at(0, "shape")),
    **dict.fromkeys(("matmul", "dot"), _product),
    **dict.fromkeys(("tile", "repeat"), _repeated),
    "arange": _stepped,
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
    """`name` is in the `operator` module."""
    left, right = operands[0], operands[-1]
    if isinstance(left, str) and name == "mod":
        return OPAQUE
    sequences = [each for each in operands if isinstance(each, str | bytes | list | tuple)]
    if name.endswith("mul") and sequences and int in (type(left), type(right)):
        bounded(len(sequences[0]) * (left if isinstance(left, int) else right))
    elif name.endswith("matmul"):
        bounded(_product(left, right))
    elif any(isinstance(each, np.ndarray | np.generic) for each in operands):
        bounded(broadcast(*operands))
    if name.endswith(("pow", "lshift")) and isinstance(right, int) and right > 1024:
        raise NotUnderstood("it makes too large a number")
    return checked(getattr(operator, name)(*operands))


def indexed(array: Any, index: Any) -> None:
    """Arrays of indices broadcast against each other."""
    indices = index if isinstance(index, tuple) else (index,)
    lists = [
        np.asarray(each) for each in indices if isinstance(each, np.ndarray | list | tuple | range)
    ]
    if sizes := [each.size for each in lists if each.dtype.kind != "b"]:
        bounded(math.prod(sizes) * array.size / max(min(array.shape, default=1), 1))


def checked(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.name not in DTYPES:
        raise NotUnderstood(f"it makes an array of {result.dtype.name}")
    if isinstance(result, int) and abs(result) > _LARGEST_NUMBER:
        raise NotUnderstood("it makes too large a number")
    bounded(elements_in(result))
    return result


def call_numpy(
    function: Callable[..., Any], size: Size, /, *arguments: Any, **keywords: Any
) -> Any:
    keywords.pop("err_msg", None)
    for each in (*arguments, *keywords.values()):
        # Such text, or a list that holds a type, could describe a dtype of any size.
        is_nested = isinstance(each, list | tuple | dict) and any(
            isinstance(part, str | bytes | type | np.dtype | StandIn) for part in parts_of(each)
        )
        if is_nested or (isinstance(each, str) and each not in _WORDS):
            raise NotUnderstood("it gives NumPy something other than numbers and plain dtypes")
    if isinstance(keywords.get("dtype"), bytes) or any(isinstance(x, bytes) for x in arguments[1:]):
        raise NotUnderstood("it gives NumPy something other than numbers and plain dtypes")
    bounded(sum(map(elements_in, parts_of((arguments, keywords)))) / 4)
    if "shape" in keywords:
        bounded(elements_of(keywords["shape"]))
    bounded(size(*arguments, **keywords))
    return checked(function(*arguments, **keywords))


def _empty(shape: Any, *arguments: Any, **keywords: Any) -> Any:
    """What it holds is unknown anyway, so a large one need not be made."""
    if elements_of(shape) > MOST_ELEMENTS:
        return OPAQUE
    return call_numpy(np.zeros, _NUMPY["zeros"], shape, *arguments, **keywords)


def numpy_function(name: str) -> Callable[..., Any] | None:
    if name == "empty":
        return _empty
    if name not in _NUMPY:
        return None
    function = operator.attrgetter(name)(np)
    if name.endswith("_like"):  # Their further arguments could give a new shape.
        return lambda *values, **keywords: call_numpy(function, broadcast, *values[:3], **keywords)
    return functools.partial(call_numpy, function, _NUMPY[name])

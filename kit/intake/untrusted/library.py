"""The functions and methods that the kit calls for a script. None reaches a file or runs code."""

import base64
import builtins
import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.formats.common.safe_numpy import (
    RANDOM,
    broadcast,
    call_numpy,
    checked,
    numpy_function,
    operate,
)
from kit.formats.common.static_values import OPAQUE, NotUnderstood, StandIn, WorkLimit, elements_in

_METHODS: dict[type, str] = {
    np.ndarray: "all any argmax argmin astype clip copy cumsum fill flatten item max mean min prod"
    " ravel reshape round sort squeeze std sum swapaxes tobytes tolist transpose var",
    np.generic: "all any astype item reshape tolist",
    list: "append copy extend index insert pop reverse",
    tuple: "index",
    dict: "copy get items keys update values",
    str: "endswith lower split startswith strip upper",
}
_ATTRIBUTES: dict[type, str] = {
    np.ndarray: "T dtype ndim shape size",
    np.generic: "dtype ndim shape size",
    np.dtype: "isbuiltin itemsize kind name",
    np.finfo: "eps max min smallest_normal smallest_subnormal tiny",
    np.iinfo: "max min",
}
_OF_PYTHON: dict[str, Callable[..., Any]] = {
    **{
        f"builtins.{name}": getattr(builtins, name)
        for name in ("abs", "all", "any", "divmod", "len", "max", "min", "slice", "sorted")
    },
    **{
        f"math.{name}": getattr(math, name)
        for name in ("ceil", "exp", "floor", "isclose", "isinf", "isnan", "log", "sqrt", "tanh")
    },
    "builtins.sum": lambda values: functools.reduce(lambda a, b: operate("add", a, b), values, 0),
    "builtins.str": lambda value: str(value) if isinstance(value, str | int | np.dtype) else OPAQUE,
    "builtins.hasattr": lambda value, name: hasattr(
        type(value), f"py_{name}" if isinstance(value, StandIn) else name
    ),
    "builtins.isinstance": lambda value, kinds: _is_instance(value, kinds),
    "base64.b64decode": base64.b64decode,
}
#: These only arrange their arguments, so those may be opaque.
_ARRANGING: dict[str, Callable[..., Any]] = {
    **{f"builtins.{each.__name__}": each for each in (list, tuple, dict)},
    **{
        f"builtins.{each.__name__}": lambda *values, make=each: list(make(*values))
        for each in (enumerate, filter, map, reversed, zip)
    },
    "concurrent.futures.ThreadPoolExecutor": lambda *_, **__: _Threads(),
    # The script is followed as if no variable were set for it.
    **dict.fromkeys(("os.environ.get", "os.getenv"), lambda name, default=None: default),
    "functools.reduce": functools.reduce,
    "functools.partial": functools.partial,
}
#: These change nothing that TVM computes, and give nothing that could be known.
_IDLE = """
    builtins.print builtins.repr builtins.format builtins.type time.time time.perf_counter
    traceback.print_exc warnings.filterwarnings warnings.simplefilter logging.basicConfig
    numpy.set_printoptions numpy.seterr numpy.errstate sys.stdout.flush faulthandler.enable
    threading.stack_size platform.python_version json.dumps typing.TypeVar builtins.TypeVar
""".split()  # noqa: SIM905


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, each) for each in kinds)
    plain = {f"builtins.{each.__name__}": each for each in (list, tuple, dict, str)}
    kind = (plain | {"numpy.ndarray": np.ndarray}).get(getattr(kinds, "path", ""), kinds)
    if isinstance(kind, type):
        return isinstance(value, kind)
    if isinstance(value, list | tuple) and kinds.path.endswith("ShapeTuple"):
        return False
    raise NotUnderstood("it asks for one of TVM's classes")


class _Threads(StandIn):
    """Does each piece of work at once, and holds the last result."""

    def __init__(self, result: Any = None) -> None:
        self._result = result

    py_with = contextlib.nullcontext

    def py_submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> "_Threads":
        return _Threads(function(*arguments, **keywords))

    def py_result(self) -> Any:
        return self._result


class Random(StandIn):
    """A script that sets no seed would get any numbers, so those of seed 0 will do."""

    def __init__(self, library: "SafeLibrary", source: Any) -> None:
        self._library, self._source = library, source

    def member(self, name: str) -> Any:
        if name == "seed":
            return self._library.strict(self._source.seed)
        if name not in RANDOM:
            raise NotUnderstood(f"the kit does not know the distribution {name}")
        function = getattr(self._source, name)
        return self._library.strict(functools.partial(call_numpy, function, RANDOM[name]))


class SafeLibrary:
    def __init__(self, budget: WorkLimit) -> None:
        self._budget = budget
        self._random = Random(self, np.random.RandomState(0))

    def function(self, path: str) -> Callable[..., Any] | None:
        home, _, name = path.partition(".")
        if path in _IDLE:
            return lambda *_, **__: OPAQUE
        if path in _ARRANGING:
            return self.paid(_ARRANGING[path])
        if path in _OF_PYTHON:
            return self.strict(_OF_PYTHON[path])
        if path == "builtins.range":
            return self.strict(range)
        if path == "itertools.product":
            return self.strict(self._product)
        if path in ("numpy.random.default_rng", "numpy.random.RandomState"):
            make = getattr(np.random, path.rpartition(".")[2])
            return self.strict(lambda seed=None: Random(self, make(seed or 0)))
        if path.startswith("numpy.random."):
            random: Callable[..., Any] = self._random.member(path.rpartition(".")[2])
            return random
        found = numpy_function(name) if home == "numpy" else None
        return found and self.strict(found, has_effects=name.startswith("testing."))

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray) and name == "flat" and value.flags.c_contiguous:
            return value.reshape(-1)
        if isinstance(value, str) and name in ("format", "join"):
            return lambda *_, **__: OPAQUE
        if any(
            isinstance(value, kind) and name in _ATTRIBUTES[kind].split() for kind in _ATTRIBUTES
        ):
            return getattr(value, name)
        if not any(isinstance(value, kind) and name in _METHODS[kind].split() for kind in _METHODS):
            raise NotUnderstood(f"the kit does not know what {name} does there")
        method = getattr(value, name)
        if isinstance(value, np.ndarray | np.generic):
            sized = functools.partial(call_numpy, getattr(type(value), name), broadcast)
            return functools.partial(self.strict(sized, name == "fill"), value)
        if name in ("items", "keys", "values"):
            return lambda: list(method())
        return self.paid(method) if name in ("append", "get") else self.paid(method, value)

    def paid(self, function: Callable[..., Any], *others: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            self._budget.has_opaque(arguments, keywords, others)
            return checked(function(*arguments, **keywords))

        return call

    def strict(self, function: Callable[..., Any], has_effects: bool = False) -> Callable[..., Any]:
        """Its result is opaque if an argument is, but a check or a change must be followed."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            keywords.pop("err_msg", None)
            if self._budget.has_opaque(arguments, keywords):
                return bool(OPAQUE) if has_effects or "out" in keywords else OPAQUE
            result = checked(function(*arguments, **keywords))
            self._budget.spend(elements_in(result))
            return result

        return call

    def _product(self, *lists: Any) -> list[Any]:
        self._budget.spend(16 * len(lists) * math.prod(map(len, lists)))
        return list(itertools.product(*lists))

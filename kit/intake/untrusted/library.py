"""The functions and methods that a script may call. None accesses a file or runs code."""

import base64
import builtins
import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kit.formats.common import safe_numpy
from kit.formats.common.safe_numpy import RANDOM, broadcast, call_numpy, checked, operate
from kit.formats.common.static_values import OPAQUE, NotUnderstood, StandIn, WorkLimit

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
_BUILTINS = ("abs", "all", "any", "divmod", "len", "max", "min", "range", "slice", "sorted")
_MATH = ("ceil", "exp", "floor", "isclose", "isinf", "isnan", "log", "sqrt", "tanh")
_PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"builtins.{name}": getattr(builtins, name) for name in _BUILTINS},
    **{f"math.{name}": getattr(math, name) for name in _MATH},
    "builtins.sum": lambda values: functools.reduce(lambda a, b: operate("add", a, b), values, 0),
    "builtins.str": lambda value: str(value) if isinstance(value, str | int | np.dtype) else OPAQUE,
    "builtins.hasattr": lambda value, name: hasattr(
        type(value), f"py_{name}" if isinstance(value, StandIn) else name
    ),
    "builtins.isinstance": lambda value, kinds: _is_instance(value, kinds),
    "base64.b64decode": base64.b64decode,
}
#: These only rearrange their arguments, which may therefore be opaque.
_REARRANGING: dict[str, Callable[..., Any]] = {
    **{f"builtins.{kind.__name__}": kind for kind in (list, tuple, dict)},
    **{
        f"builtins.{function.__name__}": lambda *values, make=function: list(make(*values))
        for function in (enumerate, filter, map, reversed, zip)
    },
    "concurrent.futures.ThreadPoolExecutor": lambda *_, **__: _Threads(),
    # The script is analysed as if no environment variable were set.
    **dict.fromkeys(("os.environ.get", "os.getenv"), lambda name, default=None: default),
    "functools.reduce": functools.reduce,
    "functools.partial": functools.partial,
}
#: These do not affect what TVM computes, and their results are opaque.
_IGNORED = """
    builtins.print builtins.repr builtins.format builtins.type time.time time.perf_counter
    traceback.print_exc warnings.filterwarnings warnings.simplefilter logging.basicConfig
    numpy.set_printoptions numpy.seterr numpy.errstate sys.stdout.flush faulthandler.enable
    threading.stack_size platform.python_version json.dumps typing.TypeVar builtins.TypeVar
""".split()  # noqa: SIM905


def _is_listed(table: dict[type, str], value: Any, name: str) -> bool:
    return any(isinstance(value, kind) and name in names.split() for kind, names in table.items())


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    plain = {f"builtins.{type_.__name__}": type_ for type_ in (list, tuple, dict, str)}
    kind = (plain | {"numpy.ndarray": np.ndarray}).get(getattr(kinds, "path", ""), kinds)
    if isinstance(kind, type):
        return isinstance(value, kind)
    if isinstance(value, list | tuple) and kinds.path.endswith("ShapeTuple"):
        return False
    raise NotUnderstood("it tests whether a value is an instance of one of TVM's classes")


class _Threads(StandIn):
    """A thread pool that runs each task at once. It also serves as the task's future."""

    def __init__(self, result: Any = None) -> None:
        self._result = result

    py_with = contextlib.nullcontext

    def py_submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> "_Threads":
        return _Threads(function(*arguments, **keywords))

    def py_result(self) -> Any:
        return self._result


class Random(StandIn):
    """A random generator. If the script sets no seed, any numbers will do, so seed 0 is used."""

    def __init__(self, library: "SafeLibrary", source: Any) -> None:
        self._library, self._source = library, source

    def member(self, name: str) -> Any:
        if name == "seed":
            return self._library.strict(self._source.seed)
        if name not in RANDOM:
            raise NotUnderstood(f"the distribution {name} needs the script to be run")
        function = getattr(self._source, name)
        return self._library.strict(functools.partial(call_numpy, function, RANDOM[name]))


class SafeLibrary:
    def __init__(self, budget: WorkLimit) -> None:
        self._budget = budget
        self._random = Random(self, np.random.RandomState(0))

    def function(self, path: str) -> Callable[..., Any] | None:
        package, _, name = path.partition(".")
        if path in _IGNORED:
            return lambda *_, **__: OPAQUE
        if path in _REARRANGING:
            return self.metered(_REARRANGING[path])
        if path in _PYTHON_FUNCTIONS:
            return self.strict(_PYTHON_FUNCTIONS[path])
        if path == "itertools.product":
            return self.strict(self._product)
        if path in ("numpy.random.default_rng", "numpy.random.RandomState"):
            make = getattr(np.random, path.rpartition(".")[2])
            return self.strict(lambda seed=None: Random(self, make(seed or 0)))
        if path.startswith("numpy.random."):
            random: Callable[..., Any] = self._random.member(path.rpartition(".")[2])
            return random
        found = safe_numpy.numpy_function(name) if package == "numpy" else None
        return found and self.strict(found, has_effects=name.startswith("testing."))

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray) and name == "flat" and value.flags.c_contiguous:
            return value.reshape(-1)
        if isinstance(value, str) and name in ("format", "join"):
            return lambda *_, **__: OPAQUE
        if _is_listed(_ATTRIBUTES, value, name):
            return getattr(value, name)
        if not _is_listed(_METHODS, value, name):
            raise NotUnderstood(f"the attribute {name} cannot be read without running the script")
        method = getattr(value, name)
        if isinstance(value, np.ndarray | np.generic):
            sized = functools.partial(call_numpy, getattr(type(value), name), broadcast)
            return functools.partial(self.strict(sized, name == "fill"), value)
        if name in ("items", "keys", "values"):
            return lambda: list(method())
        return self.metered(method) if name in ("append", "get") else self.metered(method, value)

    def metered(self, function: Callable[..., Any], *others: Any) -> Callable[..., Any]:
        """Wrap a function so that its arguments, and `others`, are charged to the budget."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            self._budget.has_opaque(arguments, keywords, others)
            return checked(function(*arguments, **keywords))

        return call

    def strict(self, function: Callable[..., Any], has_effects: bool = False) -> Callable[..., Any]:
        """Wrap a function so that an opaque argument makes its result opaque.

        If the function checks or modifies a value, such a call is not understood instead.
        """

        def call(*arguments: Any, **keywords: Any) -> Any:
            keywords.pop("err_msg", None)
            if self._budget.has_opaque(arguments, keywords):
                return bool(OPAQUE) if has_effects or "out" in keywords else OPAQUE
            return self._budget.charge(checked(function(*arguments, **keywords)))

        return call

    def _product(self, *lists: Any) -> list[Any]:
        self._budget.spend(16 * len(lists) * math.prod(map(len, lists)))
        return list(itertools.product(*lists))

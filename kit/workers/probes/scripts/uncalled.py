"""The functions of a script that a test runner would call, which must be called under watch."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

#: These would load the file again, where nothing observes it, or would hide its failures.
TEST_RUNNERS = ("tvm.testing.main", "pytest.main", "unittest.main")


def own_functions(variables: dict[str, Any], script: str) -> Iterator[tuple[str, Any]]:
    """By name, its functions and the methods of its classes of tests, each on a new instance."""
    for name, value in list(variables.items()):
        if inspect.isfunction(value) and inspect.unwrap(value).__code__.co_filename == script:
            yield name, value
        elif isinstance(value, type) and value.__module__ == "__main__":
            tests: Any = value
            is_unittest = hasattr(tests, "debug") and hasattr(tests, "setUp")
            for method in (each for each in vars(value) if each.startswith("test")):
                yield method, tests(method).debug if is_unittest else getattr(tests(), method)


def calls_of(function: Any) -> list[Callable[[], Any]]:
    """One for each set of pytest's parameters. None at all if it needs other arguments."""
    axes = []
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "parametrize":
            names, rows = mark.args[:2]
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            rows = [x.values if hasattr(x, "marks") else x if names[1:] else [x] for x in rows]
            axes.append([dict(zip(names, row)) for row in rows])  # noqa: B905
    calls: list[Callable[[], Any]] = []
    for parts in itertools.product(*axes):
        keywords = {name: value for part in parts for name, value in part.items()}
        try:
            inspect.signature(function).bind(**keywords)
        except TypeError:
            return []
        calls.append(functools.partial(function, **keywords))
    return calls

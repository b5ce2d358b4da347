"""Finds the functions that a test runner would call, so that they can be called and observed."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

#: These runners would reload the file unobserved, or would hide its failures.
TEST_RUNNERS = ("tvm.testing.main", "pytest.main", "unittest.main")


def own_functions(variables: dict[str, Any], script: str) -> Iterator[tuple[str, Any]]:
    """Yield the script's functions and test methods by name. Each method gets a new instance."""
    for name, value in list(variables.items()):
        if inspect.isfunction(value) and inspect.unwrap(value).__code__.co_filename == script:
            yield name, value
        elif isinstance(value, type) and value.__module__ == "__main__":
            tests: Any = value
            is_unittest = hasattr(tests, "debug") and hasattr(tests, "setUp")
            for method in (attribute for attribute in vars(value) if attribute.startswith("test")):
                yield method, tests(method).debug if is_unittest else getattr(tests(), method)


def calls_of(function: Any) -> list[Callable[[], Any]]:
    """Return a call for each set of pytest parameters, or none if other arguments are needed."""
    axes = []
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "parametrize":
            names, rows = mark.args[:2]
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            rows = [r.values if hasattr(r, "marks") else r if names[1:] else [r] for r in rows]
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

"""The script's own comparisons: its assertions, and its calls of NumPy's and PyTorch's."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import sys
import traceback
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kit.workers.probes.scripts.journal import arrays_in
    from kit.workers.probes.scripts.watcher import Interceptor

RAISING = (
    *(f"numpy.testing.assert_{each}" for each in ("allclose", "array_equal", "equal")),
    *(f"numpy.testing.assert_{each}almost_equal" for each in ("", "array_")),
    "tvm.ir.assert_structural_equal",
)
ASKING = ("numpy.allclose", "numpy.array_equal")
#: An assertion that uses one of these says nothing about a value.
NOT_VALUES = {
    "shape",
    "dtype",
    "ndim",
    "size",
    "strides",
    "len",
    "isinstance",
    "hasattr",
    "callable",
}
OF_THE_MACHINE = {"__version__", "exist", "enabled", "libinfo"}
MOST_COMPARED = 32
#: Where an exception may come from, below the script, and still be the script's own verdict.
CHECKING_FILE = re.compile(r"/(?:unittest|testing|_pytest)/|_sitebuiltins")


def words_in(node: ast.AST) -> set[str]:
    return {getattr(x, "id", None) or getattr(x, "attr", "") for x in ast.walk(node)}


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def dependent_names(tree: ast.Module, roots: Iterable[str]) -> set[str]:
    """The variables and functions that may hold something from TVM, wherever they are bound."""
    found, flows = set(roots), []
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            home = getattr(node, "module", None) or ""
            found |= {x.asname or x.name for x in node.names if (home or x.name).startswith("tvm")}
        elif isinstance(node, ast.FunctionDef):
            parameters = {each.arg for each in node.args.args}
            flows.append(({node.name}, names_in(node)))
            calls = (x for x in ast.walk(tree) if isinstance(x, ast.Call))
            flows += [
                (parameters, names_in(x) - {node.name})
                for x in calls
                if getattr(x.func, "id", "") == node.name
            ]
            if node.decorator_list:  # TVM may call it back.
                flows.append(
                    (
                        names_in(node) - {"np", "numpy"},
                        set().union(*map(names_in, node.decorator_list)),
                    )
                )
        elif isinstance(node, ast.Assign):
            flows.append((set().union(*map(names_in, node.targets)), names_in(node.value)))
        elif isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.NamedExpr)):
            flows.append((names_in(node.target), names_in(node)))
        elif isinstance(node, (ast.For, ast.comprehension)):
            flows.append((names_in(node.target), names_in(node.iter)))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("append", "extend"):
            flows.append((names_in(node.func), names_in(node)))
    while (
        more := {name for targets, sources in flows if sources & found for name in targets} - found
    ):
        found |= more
    return found


class Checks:
    def __init__(self, watcher: Interceptor, tree: ast.Module, roots: Iterable[str]) -> None:
        self.watcher, self.journal = watcher, watcher.journal
        dependent = dependent_names(tree, roots)

        def is_about_tvm(node: ast.AST) -> bool:
            return bool(names_in(node) & dependent) and not words_in(node) & OF_THE_MACHINE

        #: By line, each assertion about TVM, and the test above each `raise` or exit that is one.
        self.tests: dict[int, ast.expr] = {}
        self.calls_about_tvm: set[int] = set()
        #: The lines on which both sides of a comparison may come from TVM.
        self.two_sided: set[int] = set()
        for node in ast.walk(tree):
            sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            if isinstance(node, ast.Call) and re.search("close|equal", ast.unparse(node.func)):
                sides = node.args[:2]
            if sides[1:] and all(map(is_about_tvm, sides)):
                self.two_sided.update(lines_of(node))
            if isinstance(node, ast.Assert) and is_about_tvm(node.test):
                self.tests.update(dict.fromkeys(lines_of(node), node.test))
            elif isinstance(node, ast.If) and is_about_tvm(node.test):
                for each in (*node.body, *node.orelse):
                    if isinstance(each, ast.Raise) or (
                        isinstance(each, ast.Expr) and words_in(each) & {"exit", "quit", "fail"}
                    ):
                        self.tests.update(dict.fromkeys(lines_of(each), node.test))
            elif isinstance(node, (ast.Call, ast.Expr)) and is_about_tvm(node):
                self.calls_about_tvm.update(lines_of(node))
        self.from_tvm: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        #: The last array from TVM, with the lines that were running then.
        self.last_fetched: tuple[set[int], Any] = set(), None

    def install(self, source: str) -> None:
        watch = self.watcher.watch
        watch("tvm.runtime.Tensor.numpy", self.fetching)
        uses_torch = "import torch" in source
        for path in (*RAISING, *(["torch.testing.assert_close"] if uses_torch else [])):
            watch(path, functools.partial(self.comparing, True))
        for path in (*ASKING, *(["torch.allclose", "torch.equal"] if uses_torch else [])):
            watch(path, functools.partial(self.comparing, False))

    def fetching(self, call: Any) -> Any:
        array = call()
        self.from_tvm[id(array)] = array
        self.last_fetched = {frame.f_lineno for frame in self.journal.frames()}, array
        return array

    def count_from_tvm(self, values: Iterable[Any]) -> int:
        views = (
            (each, getattr(each, "base", None)) for each in values if isinstance(each, np.ndarray)
        )
        return sum(any(id(each) in self.from_tvm for each in pair) for pair in views)

    def comparing(self, raises: bool, call: Any) -> Any:
        line, values = self.journal.line, call.args[:2]
        is_by_script = is_script_calling(self.journal.script)
        if not (is_by_script and (line in self.calls_about_tvm or self.count_from_tvm(values))):
            return call()
        try:
            with self.watcher.unseen():
                result = call()
        except (AssertionError, ValueError) as error:
            self.failed(error, line, values)
            raise
        if raises or result:
            self.passed(values)
        elif line not in self.tests:  # There, the test as a whole decides.
            text = f"{call.func.__name__} finds a difference"
            self.failed(AssertionError(text), line, values, is_only_asked=True)
        return result

    def asserting(self, holds: Any) -> Any:
        test = self.tests.get(self.journal.line)
        if test is not None and holds:
            signs = {type(x) for node in ast.walk(test) for x in getattr(node, "ops", ())}
            is_negated = any(isinstance(node, ast.Not) for node in ast.walk(test))
            if signs & {ast.Eq, ast.Lt, ast.LtE} and not (
                is_negated or words_in(test) & NOT_VALUES
            ):
                variables = self.variables(next(self.journal.frames()))
                lines, fetched = self.last_fetched
                values = [variables.get(name) for name in names_in(test)]
                self.passed([*values, *([fetched] if lines & {*lines_of(test)} else [])])
        return holds

    def passed(self, values: Any) -> None:
        """That TVM agrees with itself is no check."""
        if self.count_from_tvm(values) < 2:
            is_two_sided = self.journal.line in self.two_sided
            self.journal.write("passed", arrays=self.saved(values), is_two_sided=is_two_sided)

    def raised(self, error: BaseException) -> dict[str, Any]:
        """Records an exception, which may be the script's way to say that a value is wrong."""
        stack = list(traceback.walk_tb(error.__traceback__))
        files = [frame.f_code.co_filename for frame, _ in stack]
        last = max((at for at, file in enumerate(files) if file == self.journal.script), default=-1)
        frame, line = stack[last]
        test = self.tests.get(line)
        if isinstance(error, (AssertionError, SystemExit)) or type(error).__name__ == "Failed":
            is_meant = test is not None or line in self.calls_about_tvm
        else:  # It was raised below an `if`, and not by the test of an assertion.
            is_meant = test is not None and line not in lines_of(test)
        if last < 0 or not (is_meant and all(map(CHECKING_FILE.search, files[last + 1 :]))):
            return self.watcher.failed(error)
        text = ": ".join(filter(None, (ast.unparse(test) if test else "", str(error))))
        return self.failed(error, line, list(self.variables(frame).values()), text=text)

    def failed(self, error: BaseException, line: int, values: Any, **more: Any) -> dict[str, Any]:
        arrays = self.saved(values)
        return self.watcher.failed(error, source="CHECK", line=line, arrays=arrays, **more)

    def saved(self, values: Iterable[Any]) -> list[str]:
        with contextlib.suppress(Exception), self.watcher.unseen():
            kinds = (np.ndarray, np.generic, float)
            tensors = [x for x in values if isinstance(x, kinds) or hasattr(type(x), "numpy")]
            return [self.journal.array(x) for x in arrays_in(tensors[-MOST_COMPARED:])]
        return []

    def variables(self, frame: Any) -> dict[str, Any]:
        return {**frame.f_globals, **frame.f_locals}


def lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def is_script_calling(script: str) -> bool:
    """Directly or through `tvm.testing`, and not as part of some library's own work."""
    frame: Any = sys._getframe(3)
    while "/tvm/testing/" in frame.f_code.co_filename:
        frame = frame.f_back
    return bool(frame.f_code.co_filename == script)

"""The script's own comparisons: its assertions, and its calls of NumPy's and PyTorch's."""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kit.intake.probes.journal import arrays_in
    from kit.intake.probes.watcher import Watcher

RAISING = (
    *(f"numpy.testing.assert_{each}" for each in ("allclose", "array_equal", "equal")),
    *(f"numpy.testing.assert_{each}almost_equal" for each in ("", "array_")),
    "tvm.ir.assert_structural_equal",
)
ASKING = ("numpy.allclose", "numpy.array_equal")
#: An assertion that uses one of these says nothing about a value.
NOT_VALUES = {"shape", "dtype", "ndim", "len", "isinstance", "hasattr", "callable"}
OF_THE_MACHINE = {"__version__", "exist", "enabled", "libinfo"}
MOST_COMPARED = 32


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
    def __init__(self, watcher: Watcher, tree: ast.Module, roots: Iterable[str]) -> None:
        self.watcher, self.journal = watcher, watcher.journal
        dependent = dependent_names(tree, roots)

        def is_about_tvm(node: ast.AST) -> bool:
            return bool(names_in(node) & dependent) and not words_in(node) & OF_THE_MACHINE

        #: By line, each assertion about TVM, and the test above each `raise` or exit that is one.
        self.tests: dict[int, ast.expr] = {}
        self.calls_about_tvm: set[int] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Assert) and is_about_tvm(node.test):
                self.tests.update(dict.fromkeys(lines_of(node), node.test))
            elif isinstance(node, ast.If) and is_about_tvm(node.test):
                for each in (*node.body, *node.orelse):
                    if isinstance(each, ast.Raise) or (
                        isinstance(each, ast.Expr) and "exit" in words_in(each)
                    ):
                        self.tests.update(dict.fromkeys(lines_of(each), node.test))
            elif isinstance(node, ast.Call) and is_about_tvm(node):
                self.calls_about_tvm.update(lines_of(node))
        self.from_tvm: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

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
                self.passed([variables.get(name) for name in names_in(test)])
        return holds

    def passed(self, values: Iterable[Any]) -> None:
        """That TVM agrees with itself is no check."""
        if self.count_from_tvm(values) < 2:
            self.journal.write("passed")

    def raised(self, error: BaseException) -> dict[str, Any]:
        """Records an exception, which may be the script's way to say that a value is wrong."""
        place: Any = error.__traceback__
        while place.tb_next:
            place = place.tb_next
        frame, test = place.tb_frame, self.tests.get(place.tb_lineno)
        is_own = frame.f_code.co_filename == self.journal.script
        is_meant = isinstance(error, (AssertionError, SystemExit)) or not self.is_an_assertion(
            test, place.tb_lineno
        )
        if not (is_own and test is not None and is_meant):
            return self.watcher.failed(error)
        text = ": ".join(filter(None, (ast.unparse(test), str(error))))
        return self.failed(error, place.tb_lineno, self.variables(frame).values(), text=text)

    def is_an_assertion(self, test: Any, line: int) -> bool:
        return test is not None and line in lines_of(test)

    def failed(
        self, error: BaseException, line: int, values: Iterable[Any], **more: Any
    ) -> dict[str, Any]:
        arrays = []
        with contextlib.suppress(Exception), self.watcher.unseen():
            tensors = [
                x
                for x in values
                if isinstance(x, (np.ndarray, np.generic, float)) or hasattr(type(x), "numpy")
            ]
            arrays = [self.journal.array(x) for x in arrays_in(tensors[-MOST_COMPARED:])]
        return self.watcher.failed(error, source="CHECK", line=line, arrays=arrays, **more)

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

"""Records the script's own checks: its assertions, and its NumPy and PyTorch comparisons."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import traceback
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kit.workers.probes.scripts.interceptor import Interceptor
    from kit.workers.probes.scripts.journal import arrays_in

ASSERTIONS = (
    *(f"numpy.testing.assert_{name}" for name in ("allclose", "array_equal", "equal")),
    *(f"numpy.testing.assert_{prefix}almost_equal" for prefix in ("", "array_")),
    "tvm.ir.assert_structural_equal",
)
PREDICATES = ("numpy.allclose", "numpy.array_equal")
#: An assertion that uses one of these names does not check a tensor's contents.
NOT_VALUES = {"shape", "dtype", "ndim", "size", "strides"}
NOT_VALUES |= {"len", "isinstance", "hasattr", "callable"}
MACHINE_QUERIES = {"__version__", "exist", "enabled", "libinfo"}
EXITS = {"exit", "quit", "fail"}
MAX_COMPARED = 32
#: An exception that these files raise for the script still counts as the script's own check.
CHECKING_FILE = re.compile(r"/(?:unittest|testing|_pytest)/|_sitebuiltins")


def words_in(node: ast.AST) -> set[str]:
    return {getattr(part, "id", None) or getattr(part, "attr", "") for part in ast.walk(node)}


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def dependent_names(tree: ast.Module, roots: Iterable[str]) -> set[str]:
    """Return the variables and functions, in any scope, that may hold a value from TVM."""
    found, flows = set(roots), []
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            base = getattr(node, "module", None) or ""
            found |= {a.asname or a.name for a in node.names if (base or a.name).startswith("tvm")}
        elif isinstance(node, ast.FunctionDef):
            parameters = {arg.arg for arg in node.args.args}
            flows.append(({node.name}, names_in(node)))
            own_calls = (call for call in calls if getattr(call.func, "id", "") == node.name)
            flows += [(parameters, names_in(call) - {node.name}) for call in own_calls]
            if node.decorator_list:  # TVM may use it as a callback.
                flows.append((names_in(node) - {"np", "numpy"}, names_in(*node.decorator_list)))
        elif isinstance(node, ast.Assign):
            flows.append((names_in(*node.targets), names_in(node.value)))
        elif isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.NamedExpr)):
            flows.append((names_in(node.target), names_in(node)))
        elif isinstance(node, (ast.For, ast.comprehension)):
            flows.append((names_in(node.target), names_in(node.iter)))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("append", "extend"):
            flows.append((names_in(node.func), names_in(node)))
    while more := {name for names, sources in flows if sources & found for name in names} - found:
        found |= more
    return found


class Checks:
    def __init__(self, interceptor: Interceptor, tree: ast.Module, roots: Iterable[str]) -> None:
        self.interceptor, self.journal = interceptor, interceptor.journal
        dependent = dependent_names(tree, roots)

        def is_about_tvm(node: ast.AST) -> bool:
            return bool(names_in(node) & dependent) and not words_in(node) & MACHINE_QUERIES

        #: Maps a line to the condition of its assertion, or of the `if` that guards its `raise` or
        #: exit. Only conditions that depend on TVM are kept.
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
                for statement in (*node.body, *node.orelse):
                    is_exit = isinstance(statement, ast.Expr) and words_in(statement) & EXITS
                    if is_exit or isinstance(statement, ast.Raise):
                        self.tests.update(dict.fromkeys(lines_of(statement), node.test))
            elif isinstance(node, (ast.Call, ast.Expr)) and is_about_tvm(node):
                self.calls_about_tvm.update(lines_of(node))
        self.from_tvm: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        #: The lines that were running when an array was last fetched from TVM, and that array.
        self.last_fetched: tuple[set[int], Any] = set(), None

    def install(self, source: str) -> None:
        watch = self.interceptor.watch
        watch("tvm.runtime.Tensor.numpy", self.on_numpy)
        uses_torch = "import torch" in source
        for path in (*ASSERTIONS, *(["torch.testing.assert_close"] if uses_torch else [])):
            watch(path, self.on_comparison, True)
        for path in (*PREDICATES, *(["torch.allclose", "torch.equal"] if uses_torch else [])):
            watch(path, self.on_comparison, False)

    def on_numpy(self, call: Any) -> Any:
        array = call()
        self.from_tvm[id(array)] = array
        self.last_fetched = {frame.f_lineno for frame in self.journal.frames()}, array
        return array

    def count_from_tvm(self, values: Iterable[Any]) -> int:
        arrays = (value for value in values if isinstance(value, np.ndarray))
        return sum(any(id(view) in self.from_tvm for view in (a, a.base)) for a in arrays)

    def on_comparison(self, raises: bool, call: Any) -> Any:
        line, values = self.journal.line, call.args[:2]
        is_by_script = is_script_calling(self.journal.script)
        if not (is_by_script and (line in self.calls_about_tvm or self.count_from_tvm(values))):
            return call()
        try:
            with self.interceptor.suspended():
                result = call()
        except (AssertionError, ValueError) as error:
            self.failed(error, line, values)
            raise
        if raises or result:
            self.passed(values)
        elif line not in self.tests:  # Inside a condition, the whole condition decides.
            text = f"{call.func.__name__} finds a difference"
            self.failed(AssertionError(text), line, values, is_only_asked=True)
        return result

    def asserting(self, holds: Any) -> Any:
        test = self.tests.get(self.journal.line)
        if test is not None and holds:
            signs = {type(sign) for node in ast.walk(test) for sign in getattr(node, "ops", ())}
            is_negated = any(isinstance(node, ast.Not) for node in ast.walk(test))
            is_about_values = not words_in(test) & NOT_VALUES
            if signs & {ast.Eq, ast.Lt, ast.LtE} and is_about_values and not is_negated:
                variables = self.variables(next(self.journal.frames()))
                lines, fetched = self.last_fetched
                values = [variables.get(name) for name in names_in(test)]
                self.passed([*values, *([fetched] if lines & {*lines_of(test)} else [])])
        return holds

    def passed(self, values: Any) -> None:
        """Record a check that passed, unless it only compared TVM with itself."""
        if self.count_from_tvm(values) < 2:
            is_two_sided = self.journal.line in self.two_sided
            self.journal.write("passed", arrays=self.saved(values), is_two_sided=is_two_sided)

    def raised(self, error: BaseException) -> dict[str, Any]:
        """Record an exception, which may be how the script reports a wrong value."""
        stack = list(traceback.walk_tb(error.__traceback__))
        files = [frame.f_code.co_filename for frame, _ in stack]
        last = max((at for at, file in enumerate(files) if file == self.journal.script), default=-1)
        frame, line = stack[last]
        test = self.tests.get(line)
        if isinstance(error, (AssertionError, SystemExit)) or type(error).__name__ == "Failed":
            is_a_check = test is not None or line in self.calls_about_tvm
        else:  # Count it only if it was raised under an `if`, not while evaluating a condition.
            is_a_check = test is not None and line not in lines_of(test)
        if last < 0 or not (is_a_check and all(map(CHECKING_FILE.search, files[last + 1 :]))):
            return self.interceptor.failed(error)
        text = ": ".join(filter(None, (ast.unparse(test) if test else "", str(error))))
        return self.failed(error, line, list(self.variables(frame).values()), text=text)

    def failed(self, error: BaseException, line: int, values: Any, **more: Any) -> dict[str, Any]:
        arrays = self.saved(values)
        return self.interceptor.failed(error, source="CHECK", line=line, arrays=arrays, **more)

    def saved(self, values: Iterable[Any]) -> list[str]:
        with contextlib.suppress(Exception), self.interceptor.suspended():
            kinds = (np.ndarray, np.generic, float)
            tensors = [v for v in values if isinstance(v, kinds) or hasattr(type(v), "numpy")]
            return list(map(self.journal.array, arrays_in(tensors[-MAX_COMPARED:])))
        return []

    def variables(self, frame: Any) -> dict[str, Any]:
        return {**frame.f_globals, **frame.f_locals}


def lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def is_script_calling(script: str) -> bool:
    """Return whether the script made the call, directly or through `tvm.testing`."""
    frame: Any = sys._getframe(3)
    while "/tvm/testing/" in frame.f_code.co_filename:
        frame = frame.f_back
    return bool(frame.f_code.co_filename == script)

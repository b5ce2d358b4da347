"""Runs a trusted script as its own Python would, with everything that it asks of TVM observed."""

from __future__ import annotations

import ast
import builtins
import contextlib
import faulthandler
import gc
import os
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.workers.probes.scripts.aliases import add_aliases, named
    from kit.workers.probes.scripts.builds import Builds
    from kit.workers.probes.scripts.checks import Checks
    from kit.workers.probes.scripts.journal import ScriptJournal, kind_of
    from kit.workers.probes.scripts.runs import Runs
    from kit.workers.probes.scripts.uncalled import TEST_RUNNERS, calls_of, own_functions
    from kit.workers.probes.scripts.watcher import Interceptor, tvm_folders

#: For a script whose imports were left out.
USUAL_NAMES = {
    **{name: f"tvm.{name}" for name in ("relax", "relay", "te", "tir", "topi")},
    "tvm": "tvm",
    "I": "tvm.script.ir",
    "R": "tvm.script.relax",
    "T": "tvm.script.tir",
}
USUAL_ONNX_NAMES = {"onnx": "onnx", "helper": "onnx.helper", "TensorProto": "onnx.TensorProto"}
#: The text of these is read again by a parser, or traced, so they are left as they are.
COMPILED_DECORATOR = re.compile(
    r"\b(?:ir_module|function|prim_func|macro|inline|jit|script|compile)\b"
)


class Hooks(ast.NodeTransformer):
    """Has the script tell its host of assertions, caught errors, modules and local variables."""

    def visit_Assert(self, node: ast.Assert) -> Any:
        call = ast.Call(self.hook("asserting", node).value.func, [node.test], [])
        node.test = ast.copy_location(call, node.test)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        node.body.insert(0, self.hook("caught", node))
        return node

    def visit_ClassDef(self, node: Any) -> Any:
        if any(COMPILED_DECORATOR.search(ast.unparse(each)) for each in node.decorator_list):
            return [node, self.hook("defined", node, f"{node.name!r}, {node.name}")]
        if isinstance(node, ast.ClassDef):  # PyTorch traces a model's methods.
            has_tests = any(getattr(each, "name", "").startswith("test") for each in node.body)
            return self.generic_visit(node) if has_tests else node
        self.generic_visit(node)
        leaving = self.hook("leaving", node, f"{node.name!r}, locals()")
        node.body = [ast.copy_location(ast.Try(node.body, [], [], [leaving]), node)]
        return node

    visit_FunctionDef = visit_ClassDef

    def hook(self, name: str, place: Any, arguments: str = "") -> Any:
        statement = ast.parse(f"__host__.{name}({arguments})").body[0]
        for node in ast.walk(statement):
            ast.copy_location(node, place)
        return statement


class Host:
    def __init__(self, file: str, scratch: str, source: str, tree: ast.Module) -> None:
        self.journal = ScriptJournal(scratch, file)
        self.watcher = Interceptor(self.journal)
        self.builds = Builds(self.watcher, source)
        self.checks = Checks(self.watcher, tree, USUAL_NAMES)
        self.asserting = self.checks.asserting
        #: The variables of each of the script's functions, as it last returned.
        self.leftovers: dict[str, dict[str, Any]] = {}
        self.builds.install()
        Runs(self.builds).install()
        self.checks.install(source)
        for runner in TEST_RUNNERS:
            if runner.partition(".")[0] in source and ".main" in source:
                self.watcher.watch(runner, lambda call: 0)
        threading.excepthook = lambda failure: self.ended_by(failure.exc_value)

    def caught(self) -> None:
        error = sys.exc_info()[1]
        if error and not self.watcher.is_busy:
            self.checks.raised(error)

    def defined(self, name: str, value: Any) -> None:
        self.builds.taken(value, name)

    def leaving(self, function: str, variables: dict[str, Any]) -> None:
        self.leftovers[function] = dict(variables)

    def attempt(self, action: Callable[[], Any]) -> bool:
        """Whether it ran to its end."""
        try:
            if (result := action()) is not None:
                self.leftovers["result"] = {"result": result}
        except BaseException as error:
            return not self.ended_by(error)
        return True

    def ended_by(self, error: Any) -> bool:
        """Whether it is a failure, and not just an exit."""
        is_failure = not (isinstance(error, SystemExit) and not error.code)
        if is_failure:
            self.journal.write("fatal", id=self.checks.raised(error)["id"])
        return is_failure

    def call_the_uncalled(self, variables: dict[str, Any]) -> None:
        """Its tests, as pytest would, or all its functions if it has done nothing else."""
        called = set(self.leftovers) - {"result"}
        is_idle = not (self.builds.count or called)
        needing_arguments = []
        for name, function in own_functions(variables, self.journal.script):
            is_test = name.startswith("test")
            if name not in (called if is_test else self.leftovers) and (is_test or is_idle):
                needing_arguments += [] if (calls := calls_of(function)) else [name]
                for call in calls:
                    self.attempt(call)
        for name in needing_arguments:
            if name not in self.leftovers and (name.startswith("test") or not self.builds.count):
                self.journal.write("gap", why=f"Nothing calls {name}, and it needs arguments")

    def take_leftovers(self, variables: dict[str, Any]) -> None:
        for schedule in self.builds.schedules:
            if self.builds.is_ahead(schedule):
                _ = schedule.mod  # To ask for it makes a step.
        if not self.builds.count:
            for name, value in leftover_programs([variables, *self.leftovers.values()]):
                self.builds.taken(value, name)
                self.builds.after(self.builds.origin(value))


def leftover_programs(scopes: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Models if there are any, or else whole modules, or else builders, or else functions."""
    forms: tuple[Callable[[Any], Any], ...] = (
        lambda value: value if kind_of(value) == "ModelProto" else None,
        lambda value: value if kind_of(value) == "IRModule" and value.functions else None,
        lambda value: value.get() if type(value).__name__ == "BlockBuilder" else None,
        lambda value: value if kind_of(value) not in (None, "IRModule") else None,
    )
    for form in forms:
        found = []
        for name, value in (pair for scope in scopes for pair in scope.items()):
            with contextlib.suppress(Exception):  # A builder may be half done.
                found += [(name, program) for program in [form(value)] if program is not None]
        if found:
            yield from found
            return


def borrow_packages(python: list[int], folders: list[str]) -> None:
    """The kit's packages come after this Python's own, and its TVM never does."""
    if list(sys.version_info[:2]) == python:
        sys.modules.setdefault("tvm_ffi", None)  # type: ignore[arg-type]
        sys.path += [each for each in folders if each not in sys.path]


def observe(
    file: str, folder: str, scratch: str, seconds: float, python: list[int], packages: list[str]
) -> None:
    source = Path(file).read_text("utf-8")
    tree = ast.parse(source, file)
    add_aliases()
    borrow_packages(python, packages)
    # Where a crash or a hang is, in Python's frames, tells whose it is.
    stack = Path(scratch, "stack").open("w")  # noqa: SIM115 - for the life of the process.
    faulthandler.enable(stack, all_threads=False)
    faulthandler.dump_traceback_later(max(seconds - 1, seconds / 2), file=stack)
    # The parser of TVMScript asks `inspect` for a class's source, which looks for its module.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__, sys.argv = file, [file]
    uses_onnx = "onnx" in source or "TensorProto" in source
    for name, path in {
        "np": "numpy",
        **USUAL_NAMES,
        **(USUAL_ONNX_NAMES if uses_onnx else {}),
    }.items():
        if named(path) is not None:
            setattr(script, name, named(path))
    os.chdir(folder)
    sys.path.insert(0, folder)
    host = builtins.__host__ = Host(file, scratch, source, tree)  # type: ignore[attr-defined]
    host.journal.write("started", tvm_folders=tvm_folders())
    if re.search(r"\b(?:import|from) (?:subprocess|multiprocessing)\b|ProcessPool", source):
        host.journal.write("gap", why="The script starts other processes, which are not observed")
    code = compile(Hooks().visit(ast.parse(source, file)), file, "exec", dont_inherit=True)
    if host.attempt(lambda: exec(code, vars(script))):
        host.attempt(lambda: host.call_the_uncalled(vars(script)))
    host.take_leftovers(vars(script))
    gc.collect()

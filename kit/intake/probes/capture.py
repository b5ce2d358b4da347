"""Runs a trusted script, and records the programs that it gives to TVM, with their inputs.

A program is taken as it is when the script first hands it to a pass, a build or an importer.
What those give back is the same program further on, and is not taken again. Only if the script
hands nothing over are its variables searched.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import inspect
import io
import json
import os
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from kit.intake.probes.aliases import add_aliases, named

#: Functions that take a program among their arguments.
TAKE_PROGRAMS = (
    "tvm.ir.transform.Pass.__call__",
    "tvm.build",
    "tvm.compile",
    "tvm.relax.build",
    "tvm.relax.frontend.detach_params",
    "tvm.tir.build",
    "tvm.relay.build",
    "tvm.relay.build_module.build",
    "tvm.relay.build_module.create_executor",
    "tvm.relay.create_executor",
    "tvm.relay.optimize",
    "tvm.relay.vm.compile",
)
IMPORT_ONNX = ("tvm.relax.frontend.onnx.from_onnx", "tvm.relay.frontend.from_onnx")
#: Methods that take inputs, by place or by name.
TAKE_INPUTS = (
    "tvm.relax.VirtualMachine.set_input",
    "tvm.runtime.Executable.__call__",
    "tvm.runtime.Module.__call__",
    "tvm.runtime.vm.VirtualMachine.run",
    "tvm.runtime.vm.VirtualMachine.invoke",
    "tvm.contrib.graph_executor.GraphModule.run",
    "tvm.contrib.graph_executor.GraphModule.set_input",
)
#: Methods that give the compiled function.
GIVE_FUNCTIONS = (
    "tvm.relax.VirtualMachine.__getitem__",
    "tvm.relay.backend.interpreter.Executor.evaluate",
)
#: For a script whose imports were left out.
USUAL_NAMES = {
    "tvm": "tvm",
    "np": "numpy",
    "relax": "tvm.relax",
    "relay": "tvm.relay",
    "te": "tvm.te",
    "tir": "tvm.tir",
    "topi": "tvm.topi",
    "I": "tvm.script.ir",
    "R": "tvm.script.relax",
    "T": "tvm.script.tir",
}
USUAL_ONNX_NAMES = {"onnx": "onnx", "helper": "onnx.helper", "TensorProto": "onnx.TensorProto"}


class Recorder:
    def __init__(self, file: str, log: str) -> None:
        self.file = file
        self.log = Path(log)
        self.programs: list[dict[str, Any]] = []
        #: Each object that is a program, or came from one, with that program.
        self.known: list[tuple[Any, dict[str, Any]]] = []
        self.latest: dict[str, Any] | None = None
        self.has_ended = False

    def watch(self, path: str, replacement: Callable[..., Any]) -> None:
        """Only the script's own calls count, not those that TVM makes on its behalf."""
        if (original := named(path)) is None:
            return

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            call = functools.partial(original, *arguments, **keywords)
            frame = sys._getframe(1)
            return replacement(call, frame) if frame.f_code.co_filename == self.file else call()

        owner, _, name = path.rpartition(".")
        setattr(named(owner), name, watched)

    def handing_over(self, call: functools.partial[Any], frame: types.FrameType) -> Any:
        given = next(filter(kind_of, [*call.args, *call.keywords.values()]), None)
        if given is None:
            return call()
        program = self.latest = self.take(given, frame.f_locals, frame.f_lineno)
        self.add_inputs(call.keywords.get("params") or {})
        result = call()
        self.known += [(each, program) for each in (result if type(result) is tuple else [result])]
        return result

    def feeding(self, call: functools.partial[Any], frame: types.FrameType) -> Any:
        values = list(call.args[1:])
        if len(values) == 2 and "GraphModule" in type(call.args[0]).__name__:
            self.add_inputs({values[0]: values[1]})
        else:
            values = [each for each in values if not isinstance(each, str)]
            self.add_inputs({**dict(enumerate(values)), **call.keywords})
        return call()

    def giving_function(self, call: functools.partial[Any], frame: types.FrameType) -> Any:
        function = self.handing_over(call, frame)

        def fed(*arguments: Any, **keywords: Any) -> Any:
            self.add_inputs({**dict(enumerate(arguments)), **keywords})
            return function(*arguments, **keywords)

        return fed if callable(function) else function

    def take(self, value: Any, variables: dict[str, Any], line: int) -> dict[str, Any]:
        for each, program in self.known:
            if each is value or (hasattr(value, "same_as") and value.same_as(each)):
                return program
        name = next((key for key, each in variables.items() if each is value), "module")
        kind, text = printed(value)
        fresh = {"name": name, "line": line, "kind": kind, "text": text, "inputs": {}}
        fresh["left_over"] = self.has_ended
        program = next((each for each in self.programs if each["text"] == text), fresh)
        self.programs += [fresh] if program is fresh else []
        self.known.append((value, program))
        self.save()
        return program

    def add_inputs(self, given: dict[Any, Any]) -> None:
        """The first run's inputs are kept."""
        for key, value in given.items() if self.latest else ():
            array = value.numpy() if hasattr(value, "numpy") else value
            is_array = isinstance(array, (np.ndarray, np.generic)) and array.dtype.kind in "biuf"
            if is_array and self.latest:
                self.latest["inputs"].setdefault(key, np.array(array))
        if given:
            self.save()

    def save(self) -> None:
        records = []
        for program in self.programs:
            np.savez(archive := io.BytesIO(), *program["inputs"].values())
            arrays = base64.b64encode(archive.getvalue()).decode()
            records.append(
                {**program, "inputs": None, "keys": [*program["inputs"]], "arrays": arrays}
            )
        (draft := self.log.with_suffix(".draft")).write_text(json.dumps(records), "utf-8")
        draft.replace(self.log)


def kind_of(value: Any) -> str | None:
    """By the names of classes, since most of them are only in some releases."""
    name = type(value).__name__
    if name in ("IRModule", "ModelProto", "PrimFunc"):
        return name
    return name if name == "Function" and hasattr(value, "params") else None


def printed(value: Any) -> tuple[str, str]:
    import tvm

    if kind_of(value) == "ModelProto":
        return "onnx", base64.b64encode(value.SerializeToString()).decode()
    module = value if kind_of(value) == "IRModule" else tvm.IRModule.from_expr(value)
    if any(".relay" in type(each).__module__ for each in module.functions.values()):
        return "relay", module.astext(show_meta_data=True)
    return "tvmscript", module.script(show_meta=True)


def capture(file: str, folder: str, log: str, wanted: str | None) -> str:
    """What stopped the script, or "". `wanted` names the one class or function to take."""
    source = Path(file).read_text("utf-8")
    add_aliases()
    recorder = Recorder(file, log)
    uses_onnx = "onnx" in source or "TensorProto" in source
    # The parser of TVMScript asks `inspect` for a class's source, which looks for its module.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__, sys.argv = file, [file]
    for name, path in {**USUAL_NAMES, **(USUAL_ONNX_NAMES if uses_onnx else {})}.items():
        if named(path) is not None:
            setattr(script, name, named(path))
    for path in (*TAKE_PROGRAMS, *(IMPORT_ONNX if uses_onnx else ())) if not wanted else ():
        recorder.watch(path, recorder.handing_over)
    for path in TAKE_INPUTS:
        recorder.watch(path, recorder.feeding)
    for path in GIVE_FUNCTIONS:
        recorder.watch(path, recorder.giving_function)

    def take_variables(frame: types.FrameType, event: str, result: Any) -> Any:
        """A tracer, which sees the variables of each of the script's functions, even on a crash."""
        if frame.f_code.co_filename != file:
            return None
        if wanted and not recorder.programs and kind_of(frame.f_locals.get(wanted)):
            recorder.latest = recorder.take(frame.f_locals[wanted], frame.f_locals, frame.f_lineno)
        elif event == "return":
            leftovers.append(({**frame.f_locals, "result": result}, frame.f_lineno))
        return take_variables

    leftovers: list[tuple[dict[str, Any], int]] = []
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.settrace(take_variables)
    ending = attempt(
        lambda: exec(compile(source, file, "exec", dont_inherit=True), vars(script)), file
    )
    for function in uncalled(vars(script), file) if not ending and len(leftovers) < 2 else ():
        ending = ending or attempt(function, file)
    sys.settrace(None)
    recorder.has_ended = True
    if not recorder.programs and not wanted:
        take_leftovers(recorder, leftovers)
    return ending


def attempt(action: Callable[[], Any], file: str) -> str:
    try:
        action()
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return ""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [each.lineno for each in frames if each.filename == file]
        said = [line for line in str(error).splitlines() if line.strip()] or [""]
        gist = said[-1] if said[0].startswith("Traceback") else said[0]
        return f"{type(error).__name__}{f' on line {lines[-1]}' if lines else ''}: {gist[:300]}"
    return ""


def uncalled(variables: dict[str, Any], file: str) -> Iterator[Callable[[], Any]]:
    """The functions of a script that only defines them, as one for pytest does."""
    for value in list(variables.values()):
        is_own = inspect.isfunction(value) and value.__code__.co_filename == file
        if is_own and value.__code__.co_argcount == len(value.__defaults__ or ()):
            yield value


def take_leftovers(recorder: Recorder, leftovers: list[tuple[dict[str, Any], int]]) -> None:
    """Whole modules if there are any, or else builders, or else functions."""
    forms: tuple[Callable[[Any], Any], ...] = (
        lambda value: value if kind_of(value) == "ModelProto" else None,
        lambda value: value.mod if type(value).__name__ == "Schedule" else None,
        lambda value: value if kind_of(value) == "IRModule" else None,
        lambda value: value.get() if type(value).__name__ == "BlockBuilder" else None,
        lambda value: value if kind_of(value) else None,
    )
    for form in forms:
        for variables, line in reversed(leftovers):
            for name, value in variables.items():
                with contextlib.suppress(Exception):  # A half-built module cannot be printed.
                    found = form(value)
                    if found is not None and len(getattr(found, "functions", "?")):
                        recorder.take(found, {name: found}, line)
        if recorder.programs:
            return

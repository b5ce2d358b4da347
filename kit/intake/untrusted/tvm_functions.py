"""Models of TVM's functions, and a record of what a script has done with them."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kit.backends.build import Build
from kit.backends.pass_specs import spec_of
from kit.backends.target_strings import parsed_target
from kit.formats.common.found import FoundProgram
from kit.formats.common.literals import Literals
from kit.formats.common.paste import Paste
from kit.formats.common.python import Definition
from kit.formats.common.safe_numpy import broadcast, call_numpy, numpy_function
from kit.formats.common.static_values import OPAQUE, NotUnderstood, StandIn, parts_of
from kit.formats.subject import Subject
from kit.intake.calls import fitted
from kit.intake.untrusted.stand_ins import Built, Compute, ModuleStandIn, Setting, TensorStandIn
from kit.runner.account import Experiment
from kit.runner.driver import PLAIN
from kit.semantics.inputs import Inputs

_PASS = re.compile(r"tvm\.(?:(relax|relay|tirx?|s_tir)\.)?transform\.([A-Z]\w*)", re.ASCII)
#: These passes write files or start other programs.
_UNSAFE_PASS = re.compile("MetaSchedule|Tuning|Codegen|Dump")
_PLAIN_WORD = re.compile(r"\w*", re.ASCII)
_EXECUTORS = {"debug": "interpreter", "graph": "graph", "vm": "vm", "aot": "aot"}
_RELAY = replace(PLAIN, executor="vm")
_DEVICES = ("cuda", "opencl", "metal", "webgpu")
#: The allowed target options. Others, such as LLVM's command line, can name files.
_TARGET_KEY = re.compile(r"kind|mcpu|mattr|mtriple|arch|keys|opt-level|num-cores|fast-math[\w-]*")
_MAX_BUILDS = 32
#: At this level, a Sequential of Relay passes skips only those that approximate.
_FULL_OPT_LEVEL = 3


class Tvm:
    def __init__(
        self, paste: Paste, program: Subject, found: FoundProgram, is_alone: bool, compute: Compute
    ) -> None:
        """`found` locates the program, and `is_alone` says that the report has no other."""
        self.program_lines = range(found.line + 1, found.text.rstrip().count("\n") + 2)
        self.line = 0
        #: The first line that was not understood, and why.
        self.gap: tuple[int, str] | None = None
        self._is_alone, self._compute = is_alone, compute
        self._program, self._text, self._tree = program, found.text, paste.tree
        self._settings: list[Setting] = []
        self._modules: list[ModuleStandIn] = []
        self._builds: list[Built] = []
        #: Arrays that fit the program, but were passed to an unknown function.
        self.unclaimed_inputs: list[Inputs] = []
        #: The first line that uses a GPU.
        self._gpu_line: int | None = None
        table: dict[str, Callable[..., Any]] = {
            "nd.array runtime.tensor runtime.ndarray.array nd.from_dlpack": TensorStandIn.of,
            "nd.empty runtime.empty": _empty,
            "runtime.ShapeTuple runtime.container.ShapeTuple": lambda x: np.array(x, "int64"),
            "IRModule ir.IRModule IRModule.from_expr ir.IRModule.from_expr": self._as_module,
            "script.from_source relay.parse relay.fromtext": self._parse,
            "parser.parse parser.fromtext": self._parse,
            "relax.frontend.onnx.from_onnx": self._as_module,
            "transform.Sequential ir.transform.Sequential": self._sequence,
            "transform.PassContext ir.transform.PassContext relay.build_config": self._context,
            "transform.PrintIR ir.transform.PrintIR": lambda *_: self._track,
            "relay.transform.InferType": lambda *_: self._track,
            "relax.get_pipeline relax.pipeline.get_pipeline": self._pipeline,
            "relax.get_default_pipeline": lambda _: self._pipeline("target"),
            "target.Target": self._target,
            "compile build relax.build tir.build tirx.build": self._build,
            "relay.build relay.build_module.build": partial(self._build_relay, "graph"),
            "relay.vm.compile relay.backend.vm.compile": partial(self._build_relay, "vm"),
            "relay.create_executor relay.build_module.create_executor": self._executor,
            "relax.VirtualMachine runtime.vm.VirtualMachine runtime.relax_vm.VirtualMachine": _load,
            "contrib.graph_executor.GraphModule": _load,
            "cpu runtime.cpu": lambda *_: OPAQUE,
            "device": self._device,
            **{name: partial(self._device, name) for name in _DEVICES},
            "ir.load_json relax.const testing.main": lambda *_, **__: OPAQUE,
            "script.relax.const script.relax.Tensor script.tir.int64": lambda *_, **__: OPAQUE,
            "testing.assert_allclose": _assert_allclose,
        }
        self._functions = {f"tvm.{name}": table[key] for key in table for name in key.split()}
        self._functions["onnx.parser.parse_model"] = self._parse

    def experiments(self) -> Iterator[Experiment]:
        """Yield each build, and each chain of passes whose result is never built."""
        kinds = (built.build.target["kind"] for built in self._builds)
        if self._gpu_line and not any(kind in _DEVICES for kind in kinds):
            self.note("it uses a GPU, but nothing is built for a GPU", self._gpu_line)
        for built in self._builds:
            yield from built.experiments()
        for module in self._modules:
            if module.program and not module.is_used:
                yield Experiment(module.program, module.build, module.line, is_built=False)

    def note(self, why: str, line: int | None = None) -> None:
        self.gap = self.gap or (line or self.line, why)

    def function(self, path: str) -> Callable[..., Any] | None:
        if path in self._functions:
            return self._functions[path]
        if path in ("builtins.Sequential", "builtins.PassContext"):
            return self._functions[path.replace("builtins", "tvm.transform")]
        if path.endswith(".transform.Sequential"):
            return self._sequence
        found = _PASS.fullmatch(path)
        return found and partial(self._pass, *found.groups())

    def is_program(self, node: ast.stmt) -> bool:
        return node.lineno in self.program_lines and self._program.language == "relax"

    def defined(self, node: Definition, scope: Mapping[str, Any]) -> ModuleStandIn:
        if not self.is_program(node):
            return self._other()
        for name in (inner for inner in ast.walk(node) if isinstance(inner, ast.Name)):
            # The module was read with the array's initial value.
            if isinstance(value := scope.get(name.id), np.ndarray):
                written = Literals(self._tree).get(name)
                if written is not None and not np.array_equal(written, value, equal_nan=True):
                    raise NotUnderstood(f"the module uses {name.id}, which was modified earlier")
        return self._fresh()

    def note_unknown_call(self, arguments: list[Any]) -> None:
        values = (arg.py_numpy() if isinstance(arg, TensorStandIn) else arg for arg in arguments)
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        if arrays and (inputs := fitted(self._program, arrays, {})):
            self.unclaimed_inputs.append({name: array.copy() for name, array in inputs.items()})

    def _target(self, given: Any, host: Any = "llvm") -> Setting:
        if host not in (None, "llvm"):
            self.note("the option host cannot be read without running the script")
        return Setting({"target": _target_in(given)}, self._settings)

    def _device(self, kind: Any, *_: Any) -> Any:
        if any(device in str(getattr(kind, "changes", kind)) for device in _DEVICES):
            self._gpu_line = self._gpu_line or self.line
        return OPAQUE

    def _fresh(self) -> ModuleStandIn:
        return ModuleStandIn(self._program, _RELAY if self._program.language == "relay" else PLAIN)

    def _other(self) -> ModuleStandIn:
        return self._module(OPAQUE) if self._is_alone else ModuleStandIn(None, PLAIN)

    def _module(self, given: Any) -> ModuleStandIn:
        if isinstance(given, ModuleStandIn):
            return given
        self.note("the module that it uses is unknown until the script runs")
        return self._fresh()

    def _parse(self, text: Any, *_: Any, **__: Any) -> ModuleStandIn:
        if not isinstance(text, str):
            raise NotUnderstood("it parses a text that is unknown until the script runs")
        is_chosen = "".join(self._text.split()) in "".join(text.split())
        module = self._fresh() if is_chosen else self._other()
        return self._track(module) if module.build.needs_relay else module

    def _as_module(self, value: Any) -> ModuleStandIn:
        if isinstance(value, dict) and len(value) == 1:
            (value,) = value.values()
        if not isinstance(value, ModuleStandIn):
            raise NotUnderstood("it creates a module that is not written out in the report")
        return value

    def _track(self, module: ModuleStandIn) -> ModuleStandIn:
        if module.program and module not in self._modules:
            self._check_count()
            module.line = self.line
            self._modules.append(module)
        return module

    def _check_count(self) -> None:
        if len(self._builds) + sum(not module.is_used for module in self._modules) >= _MAX_BUILDS:
            raise NotUnderstood(f"it makes more than {_MAX_BUILDS} builds")

    def _current(self) -> dict[str, Any]:
        return {key: value for setting in self._settings for key, value in setting.changes.items()}

    def _after(self, given: Any, change: Callable[[Build], Build]) -> ModuleStandIn:
        module = self._module(given)
        if module.build.pipeline:
            raise NotUnderstood("it runs a pass after a pipeline")
        current = self._current()
        build = replace(change(module.build), passes_see_target="target" in current, **current)
        module.is_used = True
        return self._track(ModuleStandIn(module.program, build))

    def _pass(self, package: str | None, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        language = self._program.language
        is_tir = package not in (None, "relax", "relay")
        spec = spec_of(f"tir.{name}" if is_tir else name, arguments, keywords)
        texts = (part for part in parts_of((arguments, keywords)) if isinstance(part, str))
        if not (spec and all(map(_PLAIN_WORD.fullmatch, texts))):
            raise NotUnderstood(f"the arguments of {name} are not simple literals")
        if _UNSAFE_PASS.search(name):
            raise NotUnderstood(f"the pass {name} may be unsafe in an untrusted report")
        if (package or language) != language and not (is_tir and language == "relax"):
            raise NotUnderstood(f"{name} is not a {language.capitalize()} pass")
        return lambda module: self._after(module, lambda b: replace(b, passes=(*b.passes, spec)))

    def _sequence(self, passes: list[Any], *_: Any, **__: Any) -> Callable[[Any], Any]:
        def apply(module: Any) -> Any:
            for pass_ in passes:
                module = pass_(module)
            level = self._current().get("opt_level") or 0
            if self._program.language == "relay" and level < _FULL_OPT_LEVEL:
                self.note("at this opt level, TVM may skip some passes of the Sequential")
            return module

        return apply

    def _pipeline(self, name: str = "zero") -> Callable[[Any], Any]:
        if name not in ("zero", "default", "default_build", "target"):
            raise NotUnderstood(f"the pipeline {name} may be unsafe in an untrusted report")

        def apply(module: Any) -> ModuleStandIn:
            # A `Build` runs this pipeline instead of the default one, not before it.
            if name != "zero":
                self.note("it runs a lowering pipeline separately from the build")
            return self._after(module, partial(replace, pipeline=name))

        return _Pipeline(name, apply)

    def _context(self, opt_level: int = 2, disabled_pass: Any = None, **rest: Any) -> Setting:
        config, disabled = rest.pop("config", None) or {}, tuple(disabled_pass or ())
        is_plain = all(isinstance(value, int) for value in (opt_level, *config.values()))
        has_names = all(type(name) is str for name in (*config, *disabled))
        if any(rest.values()) or not (is_plain and has_names):
            raise NotUnderstood("its PassContext sets more than opt_level, flags and disabled_pass")
        changes = {"opt_level": opt_level, "disabled_passes": disabled, "config": dict(config)}
        return Setting(changes, self._settings)

    def _build(self, mod: Any, target: Any = None, **keywords: Any) -> Built:
        changes = {"executor": "relax", "vm_mode": keywords.pop("exec_mode", "bytecode")}
        pipeline = keywords.pop("relax_pipeline", keywords.pop("pipeline", "default"))
        if (name := getattr(pipeline, "name", pipeline)) == "target":
            changes["pipeline"] = name
        built = self._built(mod, target, changes)
        has_tir_pipeline = keywords.get("tir_pipeline", True)
        is_usual = name in ("default", "default_build", "target") and has_tir_pipeline
        if not is_usual or changes["vm_mode"] not in ("bytecode", "compiled"):
            built.build = replace(built.build, vm_mode="bytecode")
            self.note("its pipeline or exec_mode cannot be used without running the script")
        self._note_options(keywords)
        return built

    def _build_relay(self, executor: str, mod: Any, target: Any = None, **keywords: Any) -> Built:
        built = self._built(mod, target, {"executor": executor})
        self._note_options(keywords)
        return built

    def _executor(
        self,
        kind: str = "debug",
        mod: Any = None,
        device: Any = None,
        target: Any = None,
        **keywords: Any,
    ) -> "_Executor":
        self._note_options(keywords)
        return _Executor(lambda expr=None: self._build_relay(_EXECUTORS[kind], mod or expr, target))

    def _built(self, given: Any, target: Any, changes: dict[str, Any]) -> Built:
        self._check_count()
        module = self._module(given)
        module.is_used = True
        unset: dict[str, Any] = {"opt_level": None, "disabled_passes": (), "config": {}}
        build = replace(module.build, **unset | self._current() | changes)
        if target is not None:
            made = target.changes["target"] if isinstance(target, Setting) else _target_in(target)
            build = replace(build, target=made)
        self._builds.append(built := Built(module.program, build, self.line, self._compute))
        return built

    def _note_options(self, keywords: Mapping[str, Any]) -> None:
        given = [name for name, value in keywords.items() if value not in (None, {}, "default")]
        if given:
            self.note(f"the option {given[0]} cannot be read without running the script")


class _Pipeline(StandIn):
    def __init__(self, name: str, apply: Callable[[Any], Any]) -> None:
        self.name, self._apply = name, apply

    def py_call(self, module: Any) -> Any:
        return self._apply(module)


class _Executor(StandIn):
    def __init__(self, evaluate: Callable[..., Built]) -> None:
        self._evaluate = evaluate

    def py_evaluate(self, *expr: Any) -> Built:
        return self._evaluate(*expr)


def _load(built: Any, *_: Any, **__: Any) -> Any:
    return built.loaded() if isinstance(built, Built) else OPAQUE


def _target_in(given: Any) -> dict[str, Any]:
    target = parsed_target(given) if isinstance(given, str) else dict(given)
    is_plain = spec_of("", [target], {}) and all(map(_TARGET_KEY.fullmatch, target))
    if not (is_plain and target["kind"] in ("llvm", "c", *_DEVICES)):
        raise NotUnderstood("its target may be unsafe in an untrusted report")
    return target


def _empty(shape: Any, dtype: str = "float32", *_: Any, **__: Any) -> TensorStandIn:
    zeros = numpy_function("zeros")
    assert zeros
    return TensorStandIn.of(zeros(shape, dtype))


def _assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    if not all(isinstance(value, np.ndarray) for value in (actual, desired)):
        raise NotUnderstood("it compares values that are unknown until the script runs")
    call_numpy(np.testing.assert_allclose, broadcast, actual, desired, rtol=rtol, atol=atol)

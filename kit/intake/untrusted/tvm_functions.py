"""The functions of TVM that the kit understands, and what a script has done with them."""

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
from kit.formats.common.safe_numpy import numpy_function
from kit.formats.common.static_values import OPAQUE, NotUnderstood, StandIn, parts_of
from kit.formats.subject import Subject
from kit.intake.calls import fitted
from kit.intake.untrusted.expressions import Scope
from kit.intake.untrusted.stand_ins import Built, Compute, ModuleStandIn, Setting, TensorStandIn
from kit.runner.account import Experiment
from kit.runner.driver import PLAIN
from kit.semantics.inputs import Inputs

_PASS = re.compile(r"tvm\.(?:(relax|relay|tirx?|s_tir)\.)?transform\.([A-Z]\w*)", re.ASCII)
#: These write files or start other programs.
_UNSAFE_PASS = re.compile("MetaSchedule|Tuning|Codegen|Dump")
_PLAIN_WORD = re.compile(r"\w*", re.ASCII)
_EXECUTORS = {"debug": "interpreter", "graph": "graph", "vm": "vm", "aot": "aot"}
_RELAY = replace(PLAIN, executor="vm")
_DEVICES = ("cuda", "opencl", "metal", "webgpu")
#: LLVM's command line, for one, can name files.
_TARGET_KEY = re.compile(r"kind|mcpu|mattr|mtriple|arch|keys|opt-level|num-cores|fast-math[\w-]*")
_MOST_BUILDS = 32
#: At this level, a sequence of Relay's passes skips none that does not approximate.
_FULL_OPT_LEVEL = 3


class Tvm:
    def __init__(
        self,
        program: Subject,
        written: FoundProgram,
        is_alone: bool,
        tree: ast.Module,
        compute: Compute,
    ) -> None:
        """`written` is where the program stands, and `is_alone` whether the report has no other."""
        self.line = 0
        #: The first line that was not understood, and why.
        self.gap: tuple[int, str] | None = None
        self._is_alone, self._compute = is_alone, compute
        self._program, self._written, self._tree = program, written, tree
        self._settings: list[Setting] = []
        self._modules: list[ModuleStandIn] = []
        self._builds: list[Built] = []
        #: Arrays that fit the program, and were given to a function that is not known.
        self.loose_inputs: list[Inputs] = []
        #: The first line that uses a GPU.
        self._gpu_line: int | None = None
        table: dict[str, Callable[..., Any]] = {
            "nd.array runtime.tensor runtime.ndarray.array nd.from_dlpack": TensorStandIn.of,
            "nd.empty runtime.empty": _empty,
            "runtime.ShapeTuple runtime.container.ShapeTuple": lambda x: np.array(x, "int64"),
            "IRModule ir.IRModule IRModule.from_expr ir.IRModule.from_expr": self._as_module,
            "script.from_source relay.parse relay.fromtext": self._parse,
            "parser.parse parser.fromtext": self._parse,
            "transform.Sequential ir.transform.Sequential": self._sequence,
            "transform.PassContext ir.transform.PassContext relay.build_config": self._context,
            "transform.PrintIR ir.transform.PrintIR relay.transform.InferType": lambda *_: (
                self._kept
            ),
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
        self._functions = {f"tvm.{x}": table[names] for names in table for x in names.split()}

    def experiments(self) -> Iterator[Experiment]:
        """Each build, and each chain of passes that ends in none."""
        if self._gpu_line and not any(x.build.target["kind"] in _DEVICES for x in self._builds):
            self.note("it uses a GPU, but builds for none", self._gpu_line)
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
        first = self._written.line + 1
        last = self._written.text.rstrip().count("\n") + 1
        return first <= node.lineno <= last and self._program.language == "relax"

    def defined(self, node: ast.FunctionDef | ast.ClassDef, scope: Scope) -> ModuleStandIn:
        if not self.is_program(node):
            return self._other()
        for name in (each for each in ast.walk(node) if isinstance(each, ast.Name)):
            # The module was given the array as it is first written.
            if isinstance(value := scope.get(name.id), np.ndarray):
                written = Literals(self._tree).get(name)
                if written is not None and not np.array_equal(written, value, equal_nan=True):
                    raise NotUnderstood(f"the module uses {name.id}, which was changed before it")
        return self._fresh()

    def note_unknown_call(self, arguments: list[Any]) -> None:
        values = (
            each.py_numpy() if isinstance(each, TensorStandIn) else each for each in arguments
        )
        arrays = [each for each in values if isinstance(each, np.ndarray)]
        if arrays and (inputs := fitted(self._program, arrays, {})):
            self.loose_inputs.append({name: array.copy() for name, array in inputs.items()})

    def _target(self, given: Any, host: Any = "llvm") -> Setting:
        if host not in (None, "llvm"):
            self.note("the kit does not follow the option host")
        return Setting({"target": _target_in(given)}, self._settings)

    def _device(self, kind: Any, *_: Any) -> Any:
        if any(each in str(getattr(kind, "changes", kind)) for each in _DEVICES):
            self._gpu_line = self._gpu_line or self.line
        return OPAQUE

    def _fresh(self) -> ModuleStandIn:
        return ModuleStandIn(self._program, _RELAY if self._program.language == "relay" else PLAIN)

    def _other(self) -> ModuleStandIn:
        return self._module(OPAQUE) if self._is_alone else ModuleStandIn(None, PLAIN)

    def _module(self, given: Any) -> ModuleStandIn:
        if isinstance(given, ModuleStandIn):
            return given
        self.note("the kit cannot tell which module that is")
        return self._fresh()

    def _parse(self, text: Any, *_: Any, **__: Any) -> ModuleStandIn:
        if not isinstance(text, str):
            raise NotUnderstood("it parses a text that the kit cannot work out")
        is_chosen = "".join(self._written.text.split()) in "".join(text.split())
        module = self._fresh() if is_chosen else self._other()
        return self._kept(module) if module.build.needs_relay else module

    def _as_module(self, value: Any) -> ModuleStandIn:
        if isinstance(value, dict) and len(value) == 1:
            (value,) = value.values()
        if not isinstance(value, ModuleStandIn):
            raise NotUnderstood("it makes a module that is not written out")
        return value

    def _kept(self, module: ModuleStandIn) -> ModuleStandIn:
        if module.program and module not in self._modules:
            self._check_count()
            module.line = self.line
            self._modules.append(module)
        return module

    def _check_count(self) -> None:
        if len(self._builds) + sum(not each.is_used for each in self._modules) >= _MOST_BUILDS:
            raise NotUnderstood(f"it makes more than {_MOST_BUILDS} builds")

    def _current(self) -> dict[str, Any]:
        return {key: value for each in self._settings for key, value in each.changes.items()}

    def _after(self, given: Any, change: Callable[[Build], Build]) -> ModuleStandIn:
        module = self._module(given)
        if module.build.pipeline:
            raise NotUnderstood("it runs a pass after a pipeline")
        current = self._current()
        build = replace(change(module.build), passes_see_target="target" in current, **current)
        module.is_used = True
        return self._kept(ModuleStandIn(module.program, build))

    def _pass(self, home: str | None, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        language = self._program.language
        is_tirs = home not in (None, "relax", "relay")
        spec = spec_of(f"tir.{name}" if is_tirs else name, arguments, keywords)
        texts = (each for each in parts_of((arguments, keywords)) if isinstance(each, str))
        if not (spec and all(map(_PLAIN_WORD.fullmatch, texts))):
            raise NotUnderstood(f"the arguments of {name} are not plain values")
        if _UNSAFE_PASS.search(name):
            raise NotUnderstood(f"{name} is run only with trust")
        if (home or language) != language and not (is_tirs and language == "relax"):
            raise NotUnderstood(f"{name} is not a pass of the program's language")
        return lambda module: self._after(module, lambda x: replace(x, passes=(*x.passes, spec)))

    def _sequence(self, passes: list[Any], *_: Any, **__: Any) -> Callable[[Any], Any]:
        def apply(module: Any) -> Any:
            for each in passes:
                module = each(module)
            level = self._current().get("opt_level") or 0
            if self._program.language == "relay" and level < _FULL_OPT_LEVEL:
                self.note("at this opt level, TVM may skip some of the sequence")
            return module

        return apply

    def _pipeline(self, name: str = "zero") -> Callable[[Any], Any]:
        if name not in ("zero", "default", "default_build", "target"):
            raise NotUnderstood(f"the pipeline {name} is run only with trust")

        def apply(module: Any) -> ModuleStandIn:
            if name != "zero":  # The kit has it in the place of the build's own, not before that.
                self.note("it lowers the module before it builds it")
            return self._after(module, partial(replace, pipeline=name))

        return _Pipeline(name, apply)

    def _context(self, opt_level: int = 2, disabled_pass: Any = None, **rest: Any) -> Setting:
        config, disabled = rest.pop("config", None) or {}, tuple(disabled_pass or ())
        is_plain = all(isinstance(each, int) for each in (opt_level, *config.values()))
        if any(rest.values()) or not (
            is_plain and all(type(x) is str for x in (*config, *disabled))
        ):
            raise NotUnderstood(
                "the pass context has more than a level, switches and disabled passes"
            )
        changes = {"opt_level": opt_level, "disabled_passes": disabled, "config": dict(config)}
        return Setting(changes, self._settings)

    def _build(self, mod: Any, target: Any = None, **keywords: Any) -> Built:
        changes = {"executor": "relax", "vm_mode": keywords.pop("exec_mode", "bytecode")}
        pipeline = keywords.pop("relax_pipeline", keywords.pop("pipeline", "default"))
        if (name := getattr(pipeline, "name", pipeline)) == "target":
            changes["pipeline"] = name
        built = self._built(mod, target, changes)
        is_usual = name in ("default", "default_build", "target") and keywords.get(
            "tir_pipeline", 1
        )
        if not is_usual or changes["vm_mode"] not in ("bytecode", "compiled"):
            built.build = replace(built.build, vm_mode="bytecode")
            self.note("the kit does not know that pipeline or mode")
        self._refuse(keywords)
        return built

    def _build_relay(self, executor: str, mod: Any, target: Any = None, **keywords: Any) -> Built:
        built = self._built(mod, target, {"executor": executor})
        self._refuse(keywords)
        return built

    def _executor(
        self,
        kind: str = "debug",
        mod: Any = None,
        device: Any = None,
        target: Any = None,
        **keywords: Any,
    ) -> "_Executor":
        self._refuse(keywords)
        return _Executor(lambda expr=None: self._build_relay(_EXECUTORS[kind], mod or expr, target))

    def _built(self, given: Any, target: Any, changes: dict[str, Any]) -> Built:
        self._check_count()
        module = self._module(given)
        module.is_used = True
        unset: dict[str, Any] = {"opt_level": None, "disabled_passes": (), "config": {}}
        build = replace(module.build, **unset | self._current() | changes)
        if target is not None:
            is_made = isinstance(target, Setting)
            build = replace(
                build, target=target.changes["target"] if is_made else _target_in(target)
            )
        self._builds.append(built := Built(module.program, build, self.line, self._compute))
        return built

    def _refuse(self, keywords: Mapping[str, Any]) -> None:
        if given := [
            name for name, value in keywords.items() if value not in (None, {}, "default")
        ]:
            self.note(f"the kit does not follow the option {given[0]}")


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
        raise NotUnderstood("that target is used only with trust")
    return target


def _empty(shape: Any, dtype: str = "float32", *_: Any, **__: Any) -> TensorStandIn:
    zeros = numpy_function("zeros")
    assert zeros
    return TensorStandIn.of(zeros(shape, dtype))


def _assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    compare = numpy_function("testing.assert_allclose")
    assert compare
    if not all(isinstance(each, np.ndarray) for each in (actual, desired)):
        raise NotUnderstood("it compares values that the kit cannot work out")
    compare(actual, desired, rtol=rtol, atol=atol)

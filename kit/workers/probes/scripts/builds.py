"""Follows each program through the script's importers, schedules and passes, to its builds.

A step has the `start` program and the `passes` that the kit can apply to it again. After one that
the kit cannot repeat, the result is a new start. `meaning` still names the first program, and
`since` the passes between the two.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.workers.probes.scripts.aliases import named
    from kit.workers.probes.scripts.journal import kind_of
    from kit.workers.probes.scripts.watcher import Interceptor, tvm_folders

BUILDERS = {
    **dict.fromkeys(("tvm.compile", "tvm.build", "tvm.relax.build", "tvm.tir.build"), "relax"),
    **dict.fromkeys(("tvm.relay.build", "tvm.relay.build_module.build"), "graph"),
    "tvm.relay.vm.compile": "vm",
}
PASS_HOMES = {"relax": "", "relay": "", "tir": "tir.", "s_tir": "tir."}
#: These keep what a program means.
CONVERTERS = ("tvm.relax.frontend.detach_params", "tvm.relay.optimize", "tvm.lower")
#: After these, a scheduled kernel may take other buffers or compute other values, by design.
REDEFINING = re.compile("transform_layout|unsafe_|tensorize|set_axis_separator")
IMPORTED = "The importer's result was judged, but nothing checked it against the original model"


class Builds:
    def __init__(self, watcher: Interceptor, source: str) -> None:
        self.source = source
        self.watcher, self.journal = watcher, watcher.journal
        #: By id, each object that the script holds, with its step and its hash at the time.
        self.steps: dict[int, tuple[Any, dict[str, Any], int | None]] = {}
        #: Each pass that the script made, with its name and arguments.
        self.passes: list[tuple[Any, dict[str, Any]]] = []
        self.schedules: list[Any] = []
        self.traces: dict[int, str] = {}
        self.caveat: str | None = None
        self.count = 0

    def install(self) -> None:
        watch, source = self.watcher.watch, self.source
        for home, prefix in PASS_HOMES.items():
            for name, make in vars(named(f"tvm.{home}.transform") or object).copy().items():
                if name[0].isupper() and inspect.isfunction(make):
                    watch(
                        f"tvm.{home}.transform.{name}", functools.partial(self.made, prefix + name)
                    )
        watch("tvm.relax.get_pipeline", functools.partial(self.made, "get_pipeline"))
        watch(
            "tvm.relax.get_default_pipeline", functools.partial(self.made, "get_default_pipeline")
        )
        watch("tvm.ir.transform.Pass.__call__", self.applying)
        for path, executor in BUILDERS.items():
            watch(path, functools.partial(self.building, executor))
        for path in CONVERTERS:
            watch(path, self.converting)
        # To look a name up is to import its package, which may take seconds.
        for name in set(re.findall(r"\bfrom_[a-z_]+", source)) - {"from_expr", "from_source"}:
            family = "onnx" if "onnx" in name else "torch" if "torch" in source else "stablehlo"
            for home in ("tvm.relay.frontend", f"tvm.relax.frontend.{family}"):
                watch(f"{home}.{name}", self.importing)
        schedule = named("tvm.s_tir.Schedule")
        watch("tvm.s_tir.Schedule.__init__", self.scheduling)
        schedule.mod = property(functools.partial(self.scheduled, schedule.mod.fget))

    def step_of(self, value: Any) -> dict[str, Any] | None:
        """A module that the script has changed in place is a new program."""
        _, step, fingerprint = self.steps.get(id(value), (None, None, None))
        return step if step and fingerprint == self.fingerprint(value) else None

    def link(self, value: Any, step: dict[str, Any] | None) -> Any:
        if step:
            self.steps[id(value)] = value, step, self.fingerprint(value)
        return value

    def fingerprint(self, value: Any) -> int | None:
        hashed = named("tvm_ffi.structural_hash") or named("tvm.ir.structural_hash")
        return hashed(value) if kind_of(value) == "IRModule" else None

    def origin(self, value: Any) -> dict[str, Any]:
        """Its step, or else the first step of a new program."""
        if step := self.step_of(value):
            return step
        start = self.taken(value)
        step = {"meaning": start, "start": start, "since": [], "passes": [], "caveat": self.caveat}
        self.link(value, step)
        return step

    def taken(self, value: Any, name: str | None = None) -> int | None:
        """None if TVM cannot print it, or it is no module, as TE's old schedules are not."""
        with contextlib.suppress(Exception), self.watcher.unseen():
            return self.journal.program(value, name) if kind_of(value) else None
        return None

    def after(self, earlier: dict[str, Any], **changes: Any) -> dict[str, Any]:
        self.count += 1
        own = {"id": next(self.journal.numbers), "parent": earlier.get("id")}
        step = {**earlier, **own, "line": self.journal.line, **changes}
        self.journal.write("step", **{k: v for k, v in step.items() if k != "bound"})
        return step

    def restarted(
        self, earlier: dict[str, Any], result: Any, names: Any = (), keeps_meaning: bool = True
    ) -> Any:
        """`names` are those of the passes that the kit cannot repeat."""
        module = result[0] if type(result) is tuple else result
        start = self.taken(module)
        since = [*earlier["since"], *(each["name"] for each in earlier["passes"]), *names]
        fresh = {"start": start, "passes": [], "pipeline": None, "since": since}
        if not keeps_meaning:  # The steps before it are then judged by themselves.
            fresh.update(meaning=start, since=[], parent=None)
        self.link(module, self.after(earlier, **fresh))
        return result

    def made(self, name: str, call: Any) -> Any:
        made = call()
        spec = {"name": name, "arguments": call.args, "keywords": call.keywords}
        try:
            spec = json.loads(json.dumps(spec, allow_nan=False))
        except (TypeError, ValueError):
            spec = {"name": name, "arguments": None}
        self.passes.append((made, spec))
        return made

    def specs(self, pass_: Any) -> Iterator[dict[str, Any]]:
        """Those that will run. One that the kit could not make again has no `arguments`."""
        known = (spec for each, spec in self.passes if pass_.same_as(each))
        if spec := next(known, None):
            yield spec
        elif type(pass_).__name__ == "Sequential":
            context = named("tvm.transform.PassContext").current()
            for each in pass_.passes:
                name = each.info.name
                is_on = each.info.opt_level <= context.opt_level or name in context.required_pass
                if is_on and name not in context.disabled_pass:
                    yield from self.specs(each)
        else:
            name = str(pass_.info.name)
            is_own = re.search(rf"(?:def |class |name=.){re.escape(name)}\b", self.source)
            yield {"name": name, "arguments": None, "is_own": bool(is_own)}

    def applying(self, call: Any) -> Any:
        if sys._getframe(2).f_code.co_filename.startswith(tvm_folders()):
            return call()
        pass_, module = [*call.args, *call.keywords.values()][:2]
        earlier, specs = self.origin(module), list(self.specs(pass_))
        stage = specs[0]["name"] if len(specs) == 1 else "Sequential"
        is_pipeline = [each["name"].startswith("get_") for each in specs]
        is_repeatable = not (earlier.get("pipeline") or any(is_pipeline[:-1])) and all(
            each["arguments"] is not None or each["name"] == "get_default_pipeline"
            for each in specs
        )
        if not is_repeatable:
            with self.watcher.doing(stage, None):
                result = call()
            is_own = any(each.get("is_own") for each in specs)
            return self.restarted(earlier, result, [each["name"] for each in specs], not is_own)
        pipeline = specs.pop() if any(is_pipeline) else None
        step = self.after(
            earlier,
            passes=[*earlier["passes"], *specs],
            pipeline=pipeline,
            sees_target=named("tvm.target.Target").current(True) is not None,
            **self.context(),
        )
        with self.watcher.doing(stage, step["id"]):
            return self.link(call(), step)

    def converting(self, call: Any) -> Any:
        earlier = self.origin(next(iter([*call.args, *call.keywords.values()])))
        with self.watcher.doing(call.func.__name__, None):
            result = call()
        return self.restarted(earlier, result, keeps_meaning=earlier["meaning"] is not None)

    def importing(self, call: Any) -> Any:
        """Whatever the script makes of the result, other than by steps, is as unchecked as it."""
        model = next(filter(kind_of, [*call.args, *call.keywords.values()]), None)
        step = self.after(self.origin(model), caveat=None) if model else None
        with self.watcher.doing("import", step["id"] if step else None):
            result = call()
        self.caveat = IMPORTED
        module = result[0] if type(result) is tuple else result
        self.link(module, step or self.after(self.origin(module)))
        return result

    def scheduling(self, call: Any) -> None:
        schedule, module = [*call.args, *call.keywords.values()][:2]
        with self.watcher.unseen():
            call()
        if not sys._getframe(2).f_code.co_filename.startswith(tvm_folders()):
            self.schedules.append(self.link(schedule, self.after(self.origin(module))))

    def scheduled(self, getter: Any, schedule: Any) -> Any:
        module, earlier = getter(schedule), self.step_of(schedule)
        if earlier and not self.watcher.is_busy:
            trace = str(schedule.trace)
            keeps_meaning = not REDEFINING.search(trace)
            self.link(schedule, self.step_of(self.restarted(earlier, module, (), keeps_meaning)))
            self.traces[id(schedule)] = trace
        return module

    def is_ahead(self, schedule: Any) -> bool:
        """Whether it has gone on since the script last took its module."""
        return self.traces.get(id(schedule)) != str(schedule.trace)

    def building(self, executor: str, call: Any) -> Any:
        given = inspect.signature(call.func).bind_partial(*call.args, **call.keywords).arguments
        pipeline = given.get("relax_pipeline", given.get("pipeline")) or "default"
        if not isinstance(pipeline, str):
            pipeline = next(self.specs(pipeline))["name"] if hasattr(pipeline, "info") else "own"
        step = self.built(
            self.origin(next(iter(given.values()))),
            "aot" if "aot" in str(given.get("executor")) else executor,
            given.get("target"),
            given.get("params"),
            vm_mode=given.get("exec_mode", "bytecode"),
            build_pipeline=pipeline,
        )
        with self.watcher.doing("build", step["id"]):
            result = call()
        self.link(getattr(result, "module", None) if executor == "graph" else None, step)
        return self.link(result, step)

    def built(
        self, earlier: dict[str, Any], executor: str, target: Any, params: Any, **more: Any
    ) -> dict[str, Any]:
        how = {**self.context(), "executor": executor, "bound": dict(params or {}), **more}
        if target is not None:
            how["target"] = self.described(target)
        return self.after(earlier, **how)

    def context(self) -> dict[str, Any]:
        context = named("tvm.transform.PassContext").current()
        values = {str(key): getattr(x, "value", x) for key, x in context.config.items()}
        target = named("tvm.target.Target").current(True)
        return {
            "opt_level": int(context.opt_level),
            "disabled_passes": list(map(str, context.disabled_pass)),
            "config": {key: x for key, x in values.items() if isinstance(x, (bool, int))},
            **({} if target is None else {"target": self.described(target)}),
        }

    def described(self, target: Any) -> Any:
        """As it was written, or with only what differs from its kind's defaults."""
        if isinstance(target, dict):
            return json.loads(json.dumps(target, default=str))
        if not hasattr(target, "export"):
            return str(target)
        with self.watcher.unseen():
            usual = type(target)(target.kind.name).export()
            own = {k: v for k, v in target.export().items() if str(v) != str(usual.get(k))}
        plain = {str(k): getattr(v, "value", v) for k, v in own.items() if k != "host"}
        listed = lambda values: list(map(str, values))  # noqa: E731
        return json.loads(json.dumps({"kind": str(target.kind.name), **plain}, default=listed))

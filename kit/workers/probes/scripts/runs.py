"""Tracks each build to the functions that the script gets from it, and records their calls."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.workers.probes.scripts.aliases import lookup
    from kit.workers.probes.scripts.builds import Builds
    from kit.workers.probes.scripts.interceptor import arguments_of
    from kit.workers.probes.scripts.journal import MAX_ARRAY_BYTES, arrays_in

#: The result of each of these runs the same build as its first tracked argument.
LOADERS = (
    "tvm.relax.VirtualMachine.__init__",
    "tvm.runtime.vm.VirtualMachine.__init__",
    "tvm.contrib.graph_executor.GraphModule.__init__",
    "tvm.runtime.executor.AotModule.__init__",
    "tvm.runtime.Executable.jit",
)
EXPORTERS = (
    "tvm.runtime.Executable.export_library",
    "tvm.relax.Executable.export_library",
    "tvm.runtime.Module.export_library",
)
RELAY_EXECUTORS = {"Interpreter": "interpreter", "VMExecutor": "vm", "AotExecutor": "aot"}
MAX_CALLS = 1000


class Runs:
    def __init__(self, builds: Builds) -> None:
        self.builds, self.interceptor, self.journal = builds, builds.interceptor, builds.journal
        self.libraries: dict[str, dict[str, Any] | None] = {}
        #: Maps the id of a virtual machine to the inputs that were set before a call.
        self.waiting: dict[int, tuple[Any, Any]] = {}
        self.distinct: set[str] = set()

    def install(self) -> None:
        watch = self.interceptor.watch
        for path in LOADERS:
            watch(path, self.on_load)
        for path in EXPORTERS:
            watch(path, self.on_export)
        watch("tvm.runtime.load_module", self.on_reload)
        # A module caches the functions that it returns, so wrap them even when TVM is the caller.
        watch("tvm.runtime.Module.get_function", self.on_get_function, always=True)
        for package in ("tvm.relax", "tvm.runtime.vm"):
            watch(f"{package}.VirtualMachine.set_input", self.on_set_input)
            watch(f"{package}.VirtualMachine.invoke_stateful", self.on_invoke)
        watch("tvm.runtime.vm.VirtualMachine.invoke", self.on_invoke)
        watch("tvm.contrib.graph_executor.GraphModule.run", self.on_graph_run)
        watch("tvm.runtime.executor.AotModule.run", self.on_graph_run)
        for package in ("tvm.relay", "tvm.relay.build_module"):
            watch(f"{package}.create_executor", self.on_create_executor)
        watch("tvm.relay.backend.interpreter.Executor.evaluate", self.on_evaluate)

    def on_load(self, call: Any) -> Any:
        step = next(filter(None, map(self.builds.step_of, arguments_of(call))), None)
        result = self.interceptor.run("jit", step, call)
        made = call.args[0] if result is None else result
        if result is None and step and step["executor"] == "relax":
            self.builds.link(made.module, {**step, "has_a_machine": True})
            step = self.builds.step_of(made.module)
        self.builds.link(made, step)
        if not step:
            why = f"Line {self.journal.line} loads code from a build that was not observed"
            self.journal.write("gap", why=why)
        return result

    def on_export(self, call: Any) -> Any:
        owner, file = arguments_of(call)[:2]
        step = self.libraries[os.path.realpath(file)] = self.builds.step_of(owner)
        return self.interceptor.run("export", step, call)

    def on_reload(self, call: Any) -> Any:
        file = arguments_of(call)[0]
        return self.builds.link(call(), self.libraries.get(os.path.realpath(file)))

    def on_get_function(self, call: Any) -> Any:
        step = self.builds.step_of(call.args[0])
        if not step:
            return call()
        function = call() if self.interceptor.is_busy else self.interceptor.run("jit", step, call)
        if step["executor"] == "relax":
            return partial(self.on_call, step, call.args[1], function)
        if call.args[1] == "default":  # This function creates a graph executor.
            return lambda *devices: self.builds.link(function(*devices), step)
        return function

    def on_set_input(self, call: Any) -> Any:
        self.waiting[id(call.args[0])] = call.args[2:], call.keywords
        # The kit makes the call if the script does not.
        if step := self.builds.step_of(call.args[0]):
            self.note_call(step, call.args[1], call.args[2:], call.keywords)
        with self.interceptor.suspended():
            return call()

    def on_invoke(self, call: Any) -> Any:
        machine, name, *arguments = call.args
        keywords = call.keywords
        if not (arguments or keywords):
            arguments, keywords = self.waiting.get(id(machine), ((), {}))
        if call.func.__name__ == "invoke":
            return self.record_call(self.builds.step_of(machine), name, arguments, keywords, call)

        def stateful() -> Any:
            call()
            is_relax = isinstance(machine, lookup("tvm.relax.VirtualMachine"))
            return machine.get_outputs(name) if is_relax else machine.get_outputs()

        self.record_call(self.builds.step_of(machine), name, arguments, keywords, stateful)
        return None

    def on_graph_run(self, call: Any) -> None:
        graph = call.args[0]
        graph.set_input(**call.keywords) if call.keywords else None
        inputs = {str(name): graph.get_input(str(name)) for name in graph.get_input_info()[0]}

        def run() -> Any:
            call()
            return list(map(graph.get_output, range(graph.get_num_outputs())))

        self.record_call(self.builds.step_of(graph), "main", (), inputs, run)

    def on_create_executor(self, call: Any) -> Any:
        """Track the module here, since the executor binds its parameters into a copy."""
        given = dict(zip(("kind", "mod", "device", "target", "params"), call.args), **call.keywords)  # noqa: B905
        step = given.get("mod") is not None and self.builds.origin(given["mod"])
        with self.interceptor.suspended():
            executor = call()
        return self.builds.link(executor, {**step, "bound": given.get("params")} if step else None)

    def on_evaluate(self, call: Any) -> Any:
        executor, *rest = arguments_of(call)
        expression = rest[0] if rest else None
        earlier = self.builds.step_of(executor)
        if earlier is None or (expression is not None and not hasattr(expression, "name_hint")):
            earlier = self.builds.origin(executor.mod if expression is None else expression)
        kind = RELAY_EXECUTORS.get(type(executor).__name__, "graph")
        has_several = type(executor.target).__name__ in ("Array", "list")
        target = executor.target[0] if has_several else executor.target
        step = self.builds.built(earlier, kind, target, earlier.get("bound"))
        function = self.interceptor.run("build", step, call)
        name = str(getattr(expression, "name_hint", "main"))
        return partial(self.on_call, step, name, function) if callable(function) else function

    def on_call(
        self, step: dict[str, Any], name: str, function: Any, /, *arguments: Any, **keywords: Any
    ) -> Any:
        call = partial(function, *arguments, **keywords)
        if self.interceptor.is_busy:
            return call()
        return self.record_call(step, name, arguments, keywords, call)

    def record_call(
        self, step: Any, function: str, arguments: Any, keywords: Any, call: Any
    ) -> Any:
        is_full = len(self.distinct) >= MAX_CALLS or self.journal.array_bytes > MAX_ARRAY_BYTES
        if is_full:
            self.journal.write("gap", why="The script makes too many calls to record them all")
        if is_full or not step:
            return self.interceptor.run("run", None, call)
        self.note_call(step, function, arguments, keywords)
        result = self.interceptor.run("run", step, call)
        self.journal.write("return", outputs=self.saved(result), afterwards=self.saved(arguments))
        return result

    def note_call(self, step: Any, function: str, arguments: Any, keywords: Any) -> None:
        named_arrays = {**step["bound"], **keywords}
        tensors = [id(argument) for argument in arguments if hasattr(argument, "numpy")]
        call = {
            "step": step["id"],
            "function": function,
            "arguments": self.saved(arguments),
            "keywords": {str(name): self.saved(value) for name, value in named_arrays.items()},
            "is_aliased": len(set(tensors)) < len(tensors),
            "is_direct": step["executor"] == "relax" and "has_a_machine" not in step,
        }
        self.distinct.add(repr(call))
        self.journal.write("call", line=self.journal.line, **call)

    def saved(self, value: Any) -> list[str]:
        with self.interceptor.suspended():
            return list(map(self.journal.array, arrays_in(value)))

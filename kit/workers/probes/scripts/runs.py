"""Follows each build to the functions that the script gets from it, and records their calls."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.workers.probes.scripts.aliases import named
    from kit.workers.probes.scripts.builds import Builds
    from kit.workers.probes.scripts.journal import MOST_ARRAY_BYTES, arrays_in

#: What these make or give back runs the same build as their first argument that has one.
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
MOST_CALLS = 1000


class Runs:
    def __init__(self, builds: Builds) -> None:
        self.builds, self.watcher, self.journal = builds, builds.watcher, builds.journal
        self.libraries: dict[str, dict[str, Any] | None] = {}
        #: By the id of a virtual machine, the inputs that were set ahead of a call.
        self.waiting: dict[int, tuple[Any, Any]] = {}
        self.distinct: set[str] = set()

    def install(self) -> None:
        watch = self.watcher.watch
        for path in LOADERS:
            watch(path, self.loading)
        for path in EXPORTERS:
            watch(path, self.exporting)
        watch("tvm.runtime.load_module", self.reloading)
        # A module keeps the functions that it has given, so these are wrapped whoever asks.
        watch("tvm.runtime.Module.get_function", self.getting, always=True)
        for home in ("tvm.relax", "tvm.runtime.vm"):
            watch(f"{home}.VirtualMachine.set_input", self.setting)
            watch(f"{home}.VirtualMachine.invoke_stateful", self.invoking)
        watch("tvm.runtime.vm.VirtualMachine.invoke", self.invoking)
        watch("tvm.contrib.graph_executor.GraphModule.run", self.running_graph)
        watch("tvm.runtime.executor.AotModule.run", self.running_graph)
        for home in ("tvm.relay", "tvm.relay.build_module"):
            watch(f"{home}.create_executor", self.making_executor)
        watch("tvm.relay.backend.interpreter.Executor.evaluate", self.evaluating)

    def loading(self, call: Any) -> Any:
        steps = map(self.builds.step_of, [*call.args, *call.keywords.values()])
        step = next(filter(None, steps), None)
        with self.watcher.doing("jit", step["id"] if step else None):
            result = call()
        made = call.args[0] if result is None else result
        if result is None and step and step["executor"] == "relax":
            self.builds.link(made.module, {**step, "has_a_machine": True})
            step = self.builds.step_of(made.module)
        self.builds.link(made, step)
        if not step:
            self.journal.write(
                "gap", why=f"Line {self.journal.line} loads code from an unseen build"
            )
        return result

    def exporting(self, call: Any) -> Any:
        owner, file = [*call.args, *call.keywords.values()][:2]
        step = self.libraries[os.path.realpath(file)] = self.builds.step_of(owner)
        with self.watcher.doing("export", step["id"] if step else None):
            return call()

    def reloading(self, call: Any) -> Any:
        file = next(iter([*call.args, *call.keywords.values()]))
        return self.builds.link(call(), self.libraries.get(os.path.realpath(file)))

    def getting(self, call: Any) -> Any:
        step = self.builds.step_of(call.args[0])
        if not step:
            return call()
        if self.watcher.is_busy:
            function = call()
        else:
            with self.watcher.doing("jit", step["id"]):
                function = call()
        if step["executor"] == "relax":
            return functools.partial(self.calling, step, call.args[1], function)
        if call.args[1] == "default":  # It makes a graph's executor.
            return lambda *devices: self.builds.link(function(*devices), step)
        return function

    def setting(self, call: Any) -> Any:
        self.waiting[id(call.args[0])] = call.args[2:], call.keywords
        if step := self.builds.step_of(call.args[0]):  # The kit calls it, if the script does not.
            self.note_call(step, call.args[1], call.args[2:], call.keywords)
        with self.watcher.unseen():
            return call()

    def invoking(self, call: Any) -> Any:
        machine, name, *arguments = call.args
        keywords = call.keywords
        if not (arguments or keywords):
            arguments, keywords = self.waiting.get(id(machine), ((), {}))
        if call.func.__name__ == "invoke":
            return self.recorded(self.builds.step_of(machine), name, arguments, keywords, call)

        def stateful() -> Any:
            call()
            is_relaxs = isinstance(machine, named("tvm.relax.VirtualMachine"))
            return machine.get_outputs(name) if is_relaxs else machine.get_outputs()

        self.recorded(self.builds.step_of(machine), name, arguments, keywords, stateful)
        return None

    def running_graph(self, call: Any) -> None:
        graph = call.args[0]
        graph.set_input(**call.keywords) if call.keywords else None
        inputs = {str(name): graph.get_input(str(name)) for name in graph.get_input_info()[0]}

        def run() -> Any:
            call()
            return list(map(graph.get_output, range(graph.get_num_outputs())))

        self.recorded(self.builds.step_of(graph), "main", (), inputs, run)

    def making_executor(self, call: Any) -> Any:
        """It binds its parameters into a copy of the module."""
        given = dict(zip(("kind", "mod", "device", "target", "params"), call.args), **call.keywords)  # noqa: B905
        step = given.get("mod") is not None and self.builds.origin(given["mod"])
        with self.watcher.unseen():
            executor = call()
        return self.builds.link(executor, {**step, "bound": given.get("params")} if step else None)

    def evaluating(self, call: Any) -> Any:
        executor, rest = call.args[0], [*call.args[1:], *call.keywords.values()]
        expression = rest[0] if rest else None
        earlier = self.builds.step_of(executor)
        if earlier is None or (expression is not None and not hasattr(expression, "name_hint")):
            earlier = self.builds.origin(executor.mod if expression is None else expression)
        kind = RELAY_EXECUTORS.get(type(executor).__name__, "graph")
        target = (
            executor.target[0]
            if type(executor.target).__name__ in ("Array", "list")
            else executor.target
        )
        step = self.builds.built(earlier, kind, target, earlier.get("bound"))
        with self.watcher.doing("build", step["id"]):
            function = call()
        name = str(getattr(expression, "name_hint", "main"))
        return (
            functools.partial(self.calling, step, name, function)
            if callable(function)
            else function
        )

    def calling(
        self, step: dict[str, Any], name: str, function: Any, /, *arguments: Any, **keywords: Any
    ) -> Any:
        call = functools.partial(function, *arguments, **keywords)
        return (
            call() if self.watcher.is_busy else self.recorded(step, name, arguments, keywords, call)
        )

    def recorded(self, step: Any, function: str, arguments: Any, keywords: Any, call: Any) -> Any:
        is_full = len(self.distinct) >= MOST_CALLS or self.journal.array_bytes > MOST_ARRAY_BYTES
        if is_full:
            self.journal.write("gap", why="The script makes more calls than the kit records")
        if is_full or not step:
            with self.watcher.doing("run", None):
                return call()
        self.note_call(step, function, arguments, keywords)
        with self.watcher.doing("run", step["id"]):
            result = call()
        self.journal.write("return", outputs=self.saved(result), afterwards=self.saved(arguments))
        return result

    def note_call(self, step: Any, function: str, arguments: Any, keywords: Any) -> None:
        named_arrays = {**step["bound"], **keywords}
        tensors = [id(each) for each in arguments if hasattr(each, "numpy")]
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
        with self.watcher.unseen():
            return list(map(self.journal.array, arrays_in(value)))

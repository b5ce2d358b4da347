"""Writes a journal of a build as it goes, so that a crash or a hang loses nothing before it.

The journal has one JSON object a line. `module` is a module's number, in order of writing.

    stage {name}                               what runs now, outside any pass
    printing                                   TVM is asked for a module, until the next line
    module {language, text, tree, flaw}        `text` is null once the printing budget is spent
    enter {name, module}                       a pass starts; `module` is null for one aside
    leave {depth, seconds}                     it ends, leaving `depth` passes open
    result {module}                            what it gave; not written for one aside
    code {title, text}

A pass is aside when another runs it on a module of its own, as `FoldConstant` does on each kernel
that it evaluates. Its time counts for that other pass, and its modules are not printed.
"""

import contextlib
import json
import re
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

import tvm

MOST_PRINTED_CHARACTERS = 64_000_000
#: What each of TVM's code generators gives.
CODE_TITLES = {
    "llvm": "LLVM IR",
    "c": "C",
    "cuda": "CUDA",
    "opencl": "OpenCL",
    "metal": "Metal",
    "webgpu": "WGSL",
    "nvptx": "PTX",
    "vulkan": "SPIR-V",
}

if hasattr(tvm.ir, "structural_hash"):
    hash_of_structure = tvm.ir.structural_hash
else:
    from tvm_ffi import structural_hash as hash_of_structure  # type: ignore[no-redef]


class OpenPass:
    """It keeps no module: TVM changes one in place, or copies it, by who else holds it."""

    def __init__(self, name: str, address: int | None, started: float) -> None:
        self.name = name
        #: Of the module that a pass within must be given, if it is not to be aside.
        self.address = address
        self.started = started


class BuildRecorder:
    def __init__(
        self,
        journal: IO[str],
        printing_seconds: float,
        tree: Callable[[Any], str],
        flaw: Callable[[Any, str], str | None],
    ) -> None:
        self.journal = journal
        self.printing_seconds = printing_seconds
        self.tree = tree
        self.flaw = flaw
        self.open: list[OpenPass] = []
        self.own_seconds = 0.0
        self.characters = 0
        self.modules: dict[tuple[str | None, int | None], int] = {}
        self.latest: dict[tuple[int, int | None], int] = {}
        self.llvm_modules: list[Any] = []

    def record(self, script: dict[str, Any]) -> None:
        for kind in CODE_TITLES:
            self.watch_generator(kind)
        module = script["parse"]()
        self.write("result", module=self.number(module))
        self.write("stage", name="codegen")
        executable = script["build"](module, [self.instrument()])
        if not script.get("obstacle", lambda: None)():
            self.write("stage", name="jit")
            script["load"](executable)
        # This is work that a run does not do, so it comes last, where it can hide no failure.
        self.write("stage", name="printing the assembly")
        for code in self.llvm_modules:
            self.write_code("Assembly", code, "asm")

    def instrument(self) -> Any:
        recorder = self

        class Instrument:
            def run_before_pass(self, module: Any, info: Any) -> None:
                with recorder.clock_stopped() as now:
                    recorder.enter(module, str(info.name), now)

            def run_after_pass(self, module: Any, info: Any) -> None:
                with recorder.clock_stopped() as now:
                    recorder.leave(module, str(info.name), now)

        return tvm.ir.instrument.pass_instrument(Instrument)()

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[float]:
        """Gives the time by a clock that runs only while TVM works."""
        stopped = time.perf_counter()
        yield stopped - self.own_seconds
        self.own_seconds += time.perf_counter() - stopped

    def enter(self, module: Any, name: str, now: float) -> None:
        aside = bool(self.open) and self.open[-1].address != hash(module)
        self.write("enter", name=name, module=None if aside else self.number(module))
        self.open.append(OpenPass(name, None if aside else hash(module), now))

    def leave(self, module: Any, name: str, now: float) -> None:
        # A pass that raised an error, which the one around it caught, never left.
        while (ended := self.open.pop()).name != name:
            pass
        self.write("leave", depth=len(self.open), seconds=now - ended.started)
        if ended.address is not None:
            self.write("result", module=self.number(module))
            if self.open:
                self.open[-1].address = hash(module)

    def number(self, module: Any) -> int:
        """Writes the module, unless the journal has it. TVM's `hash` is an object's address."""
        self.write("printing")
        structure = module_hash(module)
        if structure is None or (hash(module), structure) not in self.latest:
            language = module_language(module)
            text = self.printed(module, language)
            if (text, structure) not in self.modules:
                tree = self.tree(module) if text and language == "Relax" else None
                flaw = self.flaw(module, language)
                self.write("module", language=language, text=text, tree=tree, flaw=flaw)
                self.modules[text, structure] = len(self.modules)
                self.characters += len(text or "") + len(tree or "")
            self.latest = {(hash(module), structure): self.modules[text, structure]}
        return self.latest[hash(module), structure]

    def printed(self, module: Any, language: str) -> str | None:
        if self.own_seconds > self.printing_seconds or self.characters > MOST_PRINTED_CHARACTERS:
            return None
        try:
            return relay_text(module) if language == "Relay" else str(module.script())
        except Exception as error:
            return f"# TVM cannot print this module: {' '.join(str(error).split())}"

    def watch_generator(self, kind: str) -> None:
        """Executables hold their code each in its own way, but all get it from a generator."""
        name = f"target.build.{kind}"
        if (generate := tvm.get_global_func(name, allow_missing=True)) is None:
            return

        def watched(*arguments: Any) -> Any:
            code = generate(*arguments)
            if not self.open:
                self.write_code(CODE_TITLES[kind], code, "")
                self.llvm_modules += [code] if kind == "llvm" else []
            return code

        register = getattr(tvm, "register_global_func", None) or tvm.register_func
        register(name, watched, override=True)

    def write_code(self, title: str, code: Any, format_: str) -> None:
        source = getattr(code, "inspect_source", None) or code.get_source
        self.write("code", title=title, text=str(source(format_)))

    def write(self, event: str, **fields: Any) -> None:
        print(json.dumps({"event": event, **fields}), file=self.journal, flush=True)


def module_language(module: Any) -> str:
    homes = {type(function).__module__.split(".")[1] for function in module.functions.values()}
    return "Relay" if "relay" in homes else "Relax" if "relax" in homes else "TIR"


def module_hash(module: Any) -> int | None:
    """Relay's executors attach objects to a module that TVM cannot hash."""
    try:
        return int(hash_of_structure(module))
    except Exception:
        return None


def relay_text(module: Any) -> str:
    """Without spans, and with each device as `llvm:0` rather than some 250 characters."""
    text = re.sub(r" span=[^\s*]*", "", module.astext(show_meta_data=False))
    for _ in ("host", "target"):
        text = re.sub(r"Target\(id=\w+, kind='(\w+)'[^()]*\)", r"\1", text)
    device = r"VirtualDevice\(device_type=\d+, virtual_device_id=(\d+), target=(\w+)\)"
    return re.sub(device, r"\2:\1", text).replace(" /* */", "")

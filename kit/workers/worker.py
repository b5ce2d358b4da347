"""A worker: it runs the back ends' scripts on whatever TVM its Python has.

This file is a standalone program. It imports nothing from the kit and supports older Pythons.

The worker warms TVM up once, then forks a child process for each job. So a crash costs no new
import, and no job sees memory that another has corrupted. The worker runs no job's code, so it
always notices when its standard input closes, which is how it learns that the supervisor has gone.

Commands come on standard input and events go to standard output, one JSON object a line:

    (on starting)                 ready {protocol, tvm, llvm, packages, libraries}
    load {script}                 loaded, once the worker itself has run the script
    start {script}                started {pid, folder}
    renew {script}                (nothing: the job's process goes on with another script)
    build {quickly}               ran {name, changed} after some passes, done {seconds, obstacle}
                                  scheduled {kernel, ...} before each step of a schedule
    call {name, arguments}        done {result}
    run {index}                   done {outputs, inputs, seconds}
    watch {index, probe, on_cpu}  done
    measure                       done {seconds, wall, waited}
    end                           ended {status, stage, log}

Every command but `load` names its `job`, and so does every event of a job, since a worker may
have several.
`failed {stage, error, message, in_script, traceback, own_traceback}` may replace `done`. Each job
has exactly one `ended`, which comes early if its process dies. A build has hundreds of stages, too
many to send, so a job writes its current stage to a file in its folder.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import functools
import gc
import hashlib
import inspect
import json
import linecache
import multiprocessing
import os
import re
import runpy
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

PROTOCOL = 12
SCRIPT_NAME = "script.py"
PROBE_NAME = "probe.py"
KIT_FILES = (SCRIPT_NAME, PROBE_NAME, __file__)
#: The folder in which a script puts the files of the user's own pass.
OWN_FOLDER = re.compile(r"^.*[/\\]own-pass-\w+[/\\]")
#: The frames in which a script runs the user's pass or schedule, and checks its result.
OWN_FRAMES = ((SCRIPT_NAME, "run_own_pass"), (SCRIPT_NAME, "run_own_schedule"))
#: The files whose frames stand between a script and any pass that it runs.
PLUMBING = re.compile(r"tvm_ffi|_ffi[/\\]|[/\\](ir[/\\]transform|contextlib|thread|_base)\.py$")
MOST_OWN_FRAMES = 24
STAGE_FILE = "stage"
LOG_PART_LENGTH = 4000
SEGFAULT_BANNER = "!!!!!!!"
PR_SET_PDEATHSIG = 1
#: Windows cannot fork, and macOS's libraries may crash in a forked child.
FORKS = sys.platform == "linux" and not os.environ.get("RELAY_LAB_NO_FORK")

PROBES = Path(__file__).with_name("probes")
STRUCTURE = runpy.run_path(str(PROBES / "structure.py"))
structure_of, tidied_structures = STRUCTURE["structure_of"], STRUCTURE["tidied_structures"]
parsed_quickly = runpy.run_path(str(PROBES / "quick_parser.py"))["parsed_quickly"]

Message = dict[str, Any]
Send = Callable[[Message], None]


class ScriptSteps:
    """A script's steps, with a method for each command. It lives in a job's process."""

    def __init__(self, source: str, announce: Callable[[str], object], send: Send) -> None:
        self.source = source
        self.announce = announce
        self.send = send
        announce("parse")

    @functools.cached_property
    def script(self) -> dict[str, Any]:
        lines = self.source.splitlines(keepends=True)
        linecache.cache[SCRIPT_NAME] = (len(self.source), None, lines, SCRIPT_NAME)
        names: dict[str, Any] = {"__name__": "script", "report_schedule": self.report_schedule}
        exec(compile(self.source, SCRIPT_NAME, "exec", dont_inherit=True), names)
        return names

    def report_schedule(self, stage: str, **news: Any) -> None:
        if news:
            self.send({"event": "scheduled", **news})
        self.announce(stage)

    def call(self, name: str, arguments: Sequence[Any] | Message = ()) -> Message:
        """Call any function of the script, with a list of arguments or with keywords."""
        function = self.script[name]
        result = function(**arguments) if isinstance(arguments, dict) else function(*arguments)
        # A result that is not JSON must fail here, where it is reported, and not in the worker.
        return {"result": json.loads(json.dumps(result))}

    def build(self, quickly: bool = False) -> Message:
        module = parsed_quickly(self.script["parse"]) if quickly else self.script["parse"]()
        self.announce("codegen")
        watcher = PassWatcher(module, self.script, self.announce, self.send)
        instruments = [watcher.instrument()]
        start = time.perf_counter()
        executable = self.script["build"](module, instruments)
        seconds = time.perf_counter() - start - watcher.own_seconds
        if obstacle := self.script.get("obstacle", lambda: None)():
            return {"seconds": seconds, "obstacle": obstacle}
        self.announce("jit")
        start = time.perf_counter()
        self.vm = self.script["load"](executable)
        return {"seconds": seconds + time.perf_counter() - start, "obstacle": None}

    def run(self, index: int) -> Message:
        self.announce("run")
        start = time.perf_counter()
        outputs, inputs = self.script["run"](self.vm, self.script["INPUT_SETS"][index])
        return {
            "seconds": time.perf_counter() - start,
            "outputs": list(map(encode, outputs)),
            "inputs": list(map(digest, inputs)),
        }

    def watch(self, index: int, probe: str, on_cpu: bool) -> Message:
        """Prepare to time a run. `probe` is the source that defines `Stopwatch`."""
        self.announce("run")
        names: dict[str, Any] = {}
        exec(compile(probe, PROBE_NAME, "exec"), names)
        timer = self.script["timer"](self.vm, self.script["INPUT_SETS"][index])
        self.stopwatch = names["Stopwatch"](timer, "RUNS_ON_MAIN_THREAD" in self.script, on_cpu)
        return {}

    def measure(self) -> Message:
        return dict(self.stopwatch.measure())


class PassWatcher:
    """Announces each pass as the stage, and says whether each watched pass changed the module."""

    def __init__(
        self, module: Any, script: dict[str, Any], announce: Callable[[str], object], send: Send
    ) -> None:
        self.watched: dict[int, tuple[str, bool]] = script.get("WATCHED", {})
        #: The input of the running pass once it is tidied, if that pass tidies what it is given.
        self.tidied: dict[str, int | None] | None = None
        self.announce = announce
        self.send = send
        self.stages = ["codegen"]
        self.calls = 0
        self.own_seconds = 0.0
        self.structure = structure_of(module) if self.watched else None

    def instrument(self) -> Any:
        from tvm.ir.instrument import pass_instrument

        watcher = self

        class Announcer:
            def run_before_pass(self, module: Any, info: Any) -> None:
                watcher.enter(module, str(info.name))

            def run_after_pass(self, module: Any, info: Any) -> None:
                watcher.leave(module, str(info.name))

        return pass_instrument(Announcer)()

    def announce_stage(self) -> None:
        # Only an own pass has a colon in its name, and it answers for the passes that it runs.
        outermost = self.stages[:2][-1]
        self.announce(outermost if ":" in outermost else self.stages[-1])

    def enter(self, module: Any, name: str) -> None:
        self.stages.append(name)
        self.announce_stage()
        if len(self.stages) == 2:
            start = time.perf_counter()
            _, tidies = self.watched.get(self.calls, (name, False))
            self.tidied = tidied_structures(module) if tidies else None
            self.own_seconds += time.perf_counter() - start

    def leave(self, module: Any, name: str) -> None:
        # A pass may have caught the error of a nested pass, which then never ended.
        while self.stages.pop() != name:
            pass
        if len(self.stages) == 1:
            if self.calls in self.watched:
                self.compare(module, self.watched[self.calls][0])
            self.calls += 1
        self.announce_stage()

    def compare(self, module: Any, name: str) -> None:
        start = time.perf_counter()
        before, self.structure = self.structure, structure_of(module)
        changed = self.structure != before and not self.is_only_tidied(module)
        self.send({"event": "ran", "name": name, "changed": changed})
        self.own_seconds += time.perf_counter() - start

    def is_only_tidied(self, module: Any) -> bool:
        """Whether each function that is left is its former self, once both are tidied."""
        after = self.tidied and tidied_structures(module)
        return bool(self.tidied and after and after.items() <= self.tidied.items())


def encode(array: Any) -> Message:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def digest(array: Any) -> str:
    """Return a hash that shows whether a run changed an input, which may be too large to send."""
    return hashlib.sha256(array.tobytes()).hexdigest()


def describe(error: BaseException) -> Message:
    frames = traceback.extract_tb(error.__traceback__)
    is_in_own_pass = any((frame.filename, frame.name) in OWN_FRAMES for frame in frames)
    own = own_traceback(frames, is_in_own_pass)
    # An error from TVM has TVM's frames, native or not, below the script's. An error that a script
    # forwards from an emulator has none, so it is marked `from_tvm` instead.
    innermost = frames[-1].filename
    # The TVMScript parser of 0.19 raises an error that only points to another.
    cause: BaseException = error
    while type(cause).__name__ == "DiagnosticError" and cause.__context__:
        cause = cause.__context__
    is_own = bool(own) or is_in_own_pass
    native = getattr(cause, "__tvm_ffi_error__", None)
    return {
        "error": native.kind if is_own and native else type(cause).__name__,
        "message": str(cause),
        "in_script": innermost in KIT_FILES and not (is_own or hasattr(error, "from_tvm")),
        "traceback": traceback.format_exc(),
        "own_traceback": own if is_own else None,
    }


def own_traceback(stack: traceback.StackSummary, is_in_own_pass: bool) -> str:
    """Return the Python frames from the user's code onwards, with its files named as the user's."""
    frames = [
        (OWN_FOLDER.match(frame.filename), frame)
        for frame in stack
        if frame.filename.endswith(".py") and frame.filename not in KIT_FILES
    ]
    start = next((at for at, (is_own, _) in enumerate(frames) if is_own), None)
    if start is None and is_in_own_pass:  # An installed module has no copy in the job's folder.
        plumbing = (bool(PLUMBING.search(frame.filename)) for _, frame in frames)
        start = next((at for at, is_plumbing in enumerate(plumbing) if not is_plumbing), None)
    lines: list[str] = []
    for _, frame in frames[start:] if start is not None else ():
        name = re.sub(r"^.*[/\\]site-packages[/\\]", "", OWN_FOLDER.sub("", frame.filename))
        line = f'  File "{name}", line {frame.lineno}, in {frame.name}\n    {frame.line}'
        lines += [line] * (lines[-1:] != [line])
    if len(lines) > MOST_OWN_FRAMES:
        lines[4 : 4 - MOST_OWN_FRAMES] = [f"  [{len(lines) - MOST_OWN_FRAMES} more frames]"]
    return "\n".join(["Traceback (most recent call last):", *lines]) if lines else ""


class ErrorNames(dict):  # type: ignore[type-arg]
    """Makes TVM's FFI keep the name of a class of error that it would call `RuntimeError`."""

    def get(self, kind: Any, _: Any = None) -> Any:
        return super().get(kind, kind.__name__)


def import_tvm() -> None:
    import tvm  # noqa: F401

    ffi: Any = sys.modules.get("tvm_ffi.core")
    if hasattr(ffi, "ERROR_TYPE_TO_NAME"):
        ffi.ERROR_TYPE_TO_NAME = ErrorNames(ffi.ERROR_TYPE_TO_NAME)
    # TVMScript's parser makes `inspect` search every module for these files, once per function.
    inspect.modulesbyfile.update(dict.fromkeys((SCRIPT_NAME, "<ast>"), __name__))


def load(script: str) -> None:
    with contextlib.suppress(Exception):  # The job that needs it reports the failure.
        exec(compile(script, PROBE_NAME, "exec"), {})


def serve_job(source: str, channel: Connection, folder: str, to_load: Sequence[str]) -> None:
    """Run a job's commands until its process is killed."""
    confine(folder)
    if not FORKS:
        import_tvm()
    for script in to_load:
        load(script)
    stage = Path(folder, STAGE_FILE).open("r+b", buffering=0)  # noqa: SIM115 - it is never closed.

    def announce(name: str) -> None:
        stage.seek(0)
        stage.write(f"{name}\n".encode())

    steps = ScriptSteps(source, announce, channel.send)
    while True:
        command = channel.recv()
        if command["command"] == "renew":
            steps = ScriptSteps(command["script"], announce, channel.send)
            continue
        try:
            channel.send({"event": "done", **getattr(steps, command.pop("command"))(**command)})
        except Exception as error:
            channel.send({"event": "failed", "stage": stage_in(folder), **describe(error)})


def stage_in(folder: str) -> str:
    """Return the stage that the job with this folder is in, or was in when it died."""
    return Path(folder, STAGE_FILE).read_text("utf-8", errors="replace").partition("\n")[0]


def abridged(log: str) -> str:
    """Keep the end of the printed text and the start of the backtrace, which may be very long."""
    printed, banner, backtrace = log.partition(SEGFAULT_BANNER)
    return printed[-LOG_PART_LENGTH:] + banner + backtrace[:LOG_PART_LENGTH]


def confine(folder: str) -> None:
    """Keep all that this process starts in one group, and all that it writes in one folder."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        import resource

        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    with Path(folder, "log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


class JobProcess:
    """A job's process, as the worker sees it."""

    def __init__(self, source: str, send: Send, loaded: Sequence[str]) -> None:
        context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
        self.folder = tempfile.TemporaryDirectory(prefix="relay-lab-")
        self.log = Path(self.folder.name, "log")
        self.log.touch()
        Path(self.folder.name, STAGE_FILE).write_text("parse\n", "utf-8")
        self.channel, far_end = context.Pipe()
        arguments = source, far_end, self.folder.name, () if FORKS else loaded
        self.process = context.Process(target=serve_job, args=arguments)
        self.process.start()
        far_end.close()
        send({"event": "started", "pid": self.process.pid, "folder": self.folder.name})
        self.relay = threading.Thread(target=self.relay_events, args=(send,))
        self.relay.start()

    def relay_events(self, send: Send) -> None:
        with self.folder:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    send(self.channel.recv())
            # The channel closes just before the process exits, so wait for its real exit status.
            self.process.join(1)
            self.kill()
            self.process.join()
            log = abridged(self.log.read_text("utf-8", errors="replace"))
            stage = stage_in(self.folder.name)
        with contextlib.suppress(OSError):
            send({"event": "ended", "status": self.process.exitcode, "stage": stage, "log": log})

    def tell(self, command: Message) -> None:
        with contextlib.suppress(OSError):  # It has died, and `ended` will say so.
            self.channel.send(command)

    def kill(self) -> None:
        self.process.kill()
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def end(self) -> None:
        if self.relay.is_alive():
            self.kill()
        self.relay.join()
        self.channel.close()


def warm_up(source: str) -> None:
    """Load what TVM loads on first use, including the symbols for its first error's backtrace."""
    import tvm

    with contextlib.suppress(Exception):
        tvm.target.Target("no such target")
    # If TVM fails even here, its first job will report the failure.
    with contextlib.suppress(Exception):
        ScriptSteps(source, lambda stage: None, lambda event: None).build()


def llvm_version() -> str | None:
    import tvm

    major = tvm.target.codegen.llvm_version_major(allow_none=True)
    return None if major is None else str(major)


def loaded_files() -> Message:
    """Return where TVM's code is. A source build keeps its libraries outside its package."""
    modules = [sys.modules[name] for name in ("tvm", "tvm_ffi") if name in sys.modules]
    packages = [Path(str(module.__file__)).parent for module in modules]
    handles = [Path(obj._name or "") for obj in gc.get_objects() if type(obj) is ctypes.CDLL]
    folders = {path.parent for path in handles if "tvm" in path.name and path.is_absolute()}
    libraries = {
        library
        for folder in folders
        if not any(package in (folder, *folder.parents) for package in packages)
        for pattern in ("libtvm*.so", "libtvm*.dylib", "tvm*.dll")
        for library in folder.glob(pattern)
    }
    return {"packages": list(map(str, packages)), "libraries": sorted(map(str, libraries))}


def main() -> None:
    # Native code prints and reads too, so the protocol moves to descriptors of its own.
    commands = os.fdopen(os.dup(0), encoding="utf-8")
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    sending = threading.Lock()

    def send(event: Message, job: int | None = None) -> None:
        with sending:
            print(json.dumps({**event, "job": job}), file=events, flush=True)

    gc.disable()  # Importing makes many objects and no garbage.
    import tvm

    import_tvm()
    files = loaded_files()
    for script in sys.argv[1:] if FORKS else ():
        warm_up(script)
    # Otherwise a job's garbage collector would touch, and so copy, all that TVM has loaded.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    versions = {"protocol": PROTOCOL, "tvm": tvm.__version__, "llvm": llvm_version()}
    send({"event": "ready", **versions, **files})
    jobs: dict[int, JobProcess] = {}
    loaded: list[str] = []
    try:
        for command in map(json.loads, commands):
            job = command.pop("job")
            if command["command"] == "load":
                load(command["script"])
                loaded.append(command["script"])
                gc.freeze()
                send({"event": "loaded"})
            elif command["command"] == "start":
                jobs[job] = JobProcess(command["script"], functools.partial(send, job=job), loaded)
            elif job in jobs and command["command"] == "end":
                jobs[job].end()
                del jobs[job]
            elif job in jobs:
                jobs[job].tell(command)
    finally:
        for process in jobs.values():
            process.end()
    os._exit(0)  # Unloading TVM takes a while, and nothing is left to save.


if __name__ == "__main__":
    main()

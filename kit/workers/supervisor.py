"""One worker process, and the limits on the jobs that it runs. `worker.py` has the protocol."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, TypeAlias, cast

import psutil

from kit.errors import InputError, NoTvm
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers import pytorch
from kit.workers.environment import Environment
from kit.workers.installation import Installation
from kit.workers.schedule_log import ScheduleLog
from kit.workers.symptoms import Died, Ending, OutOfMemory, Raised, TimedOut, in_full
from kit.workers.worker import PROTOCOL, SEGFAULT_BANNER, Message, stage_in

#: Raises `Stopped` once the user has cancelled. Code that waits calls it every `POLL_SECONDS`.
CancelCheck: TypeAlias = Callable[[], None]

POLL_SECONDS = 0.02
_START_SECONDS = 300
_END_SECONDS = 5
#: Finding a job's children means scanning every process, so skip it for steps quicker than this.
_CHILDREN_SECONDS = 1
#: TVM never unloads the code that it has generated, so a process grows with each script.
_MAX_REUSES = 50


class Stopped(Exception):
    pass


def cancel_check_of(stop: threading.Event | None) -> CancelCheck:
    def check_cancel() -> None:
        if stop and stop.is_set():
            raise Stopped

    return check_cancel


class KitBug(RuntimeError):
    """The kit emitted a script or a module that is wrong. This says nothing about TVM."""


@dataclass
class Failure(Exception):
    """A job ended without an answer."""

    stage: str
    symptom: Ending

    @property
    def verdict(self) -> Verdict:
        return self.symptom.verdict

    @property
    def message(self) -> str:
        return in_full(self.symptom)


@dataclass(frozen=True)
class Limits:
    #: The limit for each separate step: the build, and each run.
    seconds: float = 120
    #: Resident memory of a job and all that it starts. It is polled, so it is no sandbox.
    memory_mb: float = 4096

    def __post_init__(self) -> None:
        for name, value in (("time", self.seconds), ("memory", self.memory_mb)):
            if not (isinstance(value, int | float) and value > 0):
                raise InputError(f"The {name} limit must be a positive number, not {value!r}.")


class Worker:
    """A worker process. It starts at once in the background.

    One thread at a time may start jobs on it. A job that is held may then be used by any thread.
    """

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        #: TVM's version and its LLVM's, once the worker is ready.
        self.tvm: str | None = None
        self.llvm: str | None = None
        #: The files that it has loaded, once it is ready.
        self.installation = Installation((), ())
        self._stamp: str | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it.
        self._kept: Job | None = None
        #: Whether it has loaded PyTorch, or None if it has not been asked to.
        self._has_torch: bool | None = None
        self._job_numbers = itertools.count()
        #: The unread events of each job that has not ended, and under None the worker's own.
        self._events: dict[int | None, queue.SimpleQueue[Message]] = {None: queue.SimpleQueue()}
        self._gone: Message | None = None
        self._sending = threading.Lock()
        # Its own session keeps Ctrl-C or a Jupyter kernel restart from killing it before it has
        # cleaned up. It exits when its input closes, however this process ends.
        self.process = subprocess.Popen(
            environment.worker_command,
            env=environment.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            encoding="utf-8",
            start_new_session=True,
        )
        self._commands = cast(IO[str], self.process.stdin)
        threading.Thread(target=self._read_events, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    @property
    def has_held_jobs(self) -> bool:
        """Whether closing this idle worker would end a job that someone is going to use."""
        return len(self._events.keys() - {None, self._kept and self._kept.number}) > 0

    @property
    def is_outdated(self) -> bool:
        """Whether the user's own build has changed since this worker loaded it."""
        return self._stamp is not None and self._stamp != self.installation.stamp()

    @functools.cached_property
    def fingerprint(self) -> str:
        """Its TVM's fingerprint. A pool replaces a worker whose own build has changed."""
        return self.installation.fingerprint()

    def wait_until_ready(self, check_cancel: CancelCheck) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.tvm is None:
            check_cancel()
            event = self.next_event(None)
            if event and event["event"] == "ready":
                if event["protocol"] != PROTOCOL:
                    self.close()
                    raise NoTvm("Relay Lab changed since it was imported: restart Python.")
                self.tvm, self.llvm = event["tvm"], event["llvm"]
                self.installation = Installation(
                    tuple(event["packages"]), tuple(event["libraries"])
                )
                if self.environment.is_own_build:
                    self._stamp = self.installation.stamp()
            elif event or time.monotonic() > deadline:
                raise self._not_starting("TVM")

    def _load_torch(self, check_cancel: CancelCheck) -> None:
        """Loading takes seconds, which would otherwise be spent again in every job."""
        if self._has_torch is None:
            self.send(None, "load", script=pytorch.warm_up_script(self.environment))
            self._has_torch = False
        deadline = time.monotonic() + _START_SECONDS
        while not self._has_torch:
            check_cancel()
            event = self.next_event(None)
            self._has_torch = bool(event and event["event"] == "loaded")
            if not self._has_torch and (event or time.monotonic() > deadline):
                raise self._not_starting("PyTorch")

    def _not_starting(self, package: str) -> NoTvm:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        self.close()
        reason = lines[-1] if lines else "it printed nothing"
        return NoTvm(f"{package} does not start under {self.environment.python}: {reason}")

    @contextlib.contextmanager
    def job(
        self, script: str, limits: Limits, check_cancel: CancelCheck, reuse: bool = False
    ) -> Iterator[Job]:
        """Start a process for `script`, and afterwards kill it and everything that it started.

        If the caller sets `job.keep`, the process survives for the next job that allows `reuse`.
        After `job.hold()`, it survives until the caller ends it.
        """
        self.wait_until_ready(check_cancel)
        if pytorch.uses_torch(script) and not self._has_torch:
            self._load_torch(check_cancel)
            reuse = False  # A process from before the load lacks it.
        if self._kept and not (reuse and self._kept.predecessors < _MAX_REUSES):
            self.end_kept_job()
        kept, self._kept = self._kept, None
        number = kept.number if kept else next(self._job_numbers)
        self._events.setdefault(number, queue.SimpleQueue())
        job = Job(self, number, limits, check_cancel, kept)
        try:
            self.send(number, "renew" if kept else "start", script=script)
            yield job
            self._kept = job if job.keep else None
        finally:
            if not (self._kept or job.is_held):
                job.end()

    def end_kept_job(self) -> None:
        kept, self._kept = self._kept, None
        if kept:
            kept.end()

    def send(self, job: int | None, command: str, **arguments: Any) -> None:
        line = json.dumps({"command": command, "job": job, **arguments})
        # If the worker is dead or closed, `next_event` says so.
        with self._sending, contextlib.suppress(BrokenPipeError, ValueError):
            print(line, file=self._commands, flush=True)

    def next_event(self, job: int | None) -> Message | None:
        gone = self._gone  # It is read first, so that no earlier event can be missed.
        try:
            return self._events[job].get(block=not gone, timeout=POLL_SECONDS)
        except queue.Empty:
            return gone

    def forget(self, job: int) -> None:
        self._events.pop(job, None)

    def close(self) -> None:
        self.process.terminate()
        with contextlib.suppress(BrokenPipeError):
            self._commands.close()
        try:
            self.process.wait(_END_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._log.close()

    def _read_events(self) -> None:
        with cast(IO[str], self.process.stdout) as lines:
            for line in lines:
                if line.endswith("\n"):
                    event = json.loads(line)
                    # A worker of another protocol names no job, and must still be heard.
                    if events := self._events.get(event.get("job")):
                        events.put(event)
        self._gone = {"event": "gone", "status": self.process.wait()}


class Job:
    def __init__(
        self,
        worker: Worker,
        number: int,
        limits: Limits,
        check_cancel: CancelCheck,
        after: Job | None,
    ) -> None:
        self._worker = worker
        self.number = number
        self.limits = limits
        self._check_cancel = check_cancel
        self._folder: str | None = after._folder if after else None
        self._process: psutil.Process | None = after._process if after else None
        #: How many scripts its process has already run, and whether it may run another.
        self.predecessors: int = after.predecessors + 1 if after else 0
        self.keep = False
        #: For each watched pass that has run to its end, whether it changed the module.
        self.changes: dict[str, bool] = {}
        self.schedule = ScheduleLog()
        #: The end of what its process printed, once the job has ended.
        self.printed = ""
        self.is_held = False
        self._ended = False
        self._mid_command = False

    @property
    def is_alive(self) -> bool:
        return self._worker.alive and bool(self._processes(with_children=False))

    @property
    def memory_mb(self) -> float:
        """The resident memory of its own process, including what that shares with the worker."""
        return self._memory_mb(with_children=False)

    def hold(self) -> None:
        """Let the job outlive the loan of its worker, and suspend it between commands.

        Otherwise TVM's idle threads would spin, and take CPU time from other jobs.
        """
        self.is_held = True
        self._signal(psutil.Process.suspend)

    def ask(self, command: str, *, within: float | None = None, **arguments: Any) -> Message:
        """Return a command's answer, or raise `Failure`. `within` replaces the time limit."""
        if self.is_held:
            self._signal(psutil.Process.resume)
        self._worker.send(self.number, command, **arguments)
        self._mid_command = True
        answer = self._answer(within or self.limits.seconds)
        if self.is_held:
            self._signal(psutil.Process.suspend)
        return answer

    def _answer(self, seconds: float) -> Message:
        started = checked = time.monotonic()
        while True:
            self._check_cancel()
            event = self._worker.next_event(self.number)
            if event and self._take(event):
                return event
            now = time.monotonic()
            if now - started > seconds:
                raise Failure(self._stage, TimedOut(seconds))
            if now - checked > 5 * POLL_SECONDS:
                if self._memory_mb(now - started > _CHILDREN_SECONDS) > self.limits.memory_mb:
                    raise Failure(self._stage, OutOfMemory(self.limits.memory_mb))
                # Count from the end of the check, or a busy machine would never read an event.
                checked = time.monotonic()

    def end(self) -> None:
        """Kill the job, and close its worker if that does not answer. It may be called again.

        An interrupt only cuts the wait short, since the worker may be running another's job.
        """
        try:
            try:
                if self._mid_command:
                    self._kill_children()
            finally:
                self._worker.send(self.number, "end")
            deadline = time.monotonic() + _END_SECONDS
            while not self._ended and self._worker.alive and time.monotonic() < deadline:
                event = self._worker.next_event(self.number)
                if event and event["event"] == "ended":
                    self._note_end(event)
        finally:
            self._worker.forget(self.number)
            self._mid_command = False
            has_answered, self._ended = self._ended, True
        if not has_answered:
            self._worker.close()

    @property
    def _stage(self) -> str:
        # A job's folder is deleted when it dies, which may happen just as it reaches a limit.
        with contextlib.suppress(FileNotFoundError):
            if self._folder:
                return stage_in(self._folder)
        return stages.PARSE

    def _take(self, event: Message) -> bool:
        """Handle an event, and return whether it is the answer to the command."""
        self._mid_command = event["event"] in ("started", "ran", "scheduled")
        match event["event"]:
            case "started":
                self._folder = event["folder"]
                with contextlib.suppress(psutil.Error):
                    self._process = psutil.Process(event["pid"])
            case "ran":
                self.changes[event["name"]] = self.changes.get(event["name"]) or event["changed"]
            case "scheduled":
                self.schedule.take(event)
            case "failed":
                raise self._raised(event)
            case "ended":
                self._note_end(event)
                raise Failure(event["stage"], Died.of(event["status"], event["log"]))
            case "gone":
                # The worker runs none of the job's code, so this says nothing about the program.
                status = Died(event["status"]).ending
                raise NoTvm(f"The TVM worker was killed by another process ({status}). Try again.")
        return bool(event["event"] == "done")

    def _note_end(self, event: Message) -> None:
        self._ended, self.printed = True, event["log"].partition(SEGFAULT_BANNER)[0]

    def _raised(self, event: Message) -> Exception:
        raised = Raised.of(event["error"], event["message"], event["own_traceback"])
        if event["in_script"] and raised.verdict is Verdict.ERROR:
            return KitBug(f"The kit wrote a faulty script for TVM:\n{event['traceback']}")
        return Failure(event["stage"], raised)

    def _kill_children(self) -> None:
        """Kill the worker's descendants, which may have left the process group that it kills."""
        for child in self._processes(with_children=True)[1:]:
            with contextlib.suppress(psutil.Error):
                child.kill()

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        with contextlib.suppress(psutil.Error):  # It has died, and its events will say so.
            for process in self._processes(with_children=False):
                send(process)

    def _memory_mb(self, with_children: bool) -> float:
        with contextlib.suppress(psutil.Error):
            processes = self._processes(with_children)
            return float(sum(process.memory_info().rss for process in processes)) / 2**20
        return 0

    def _processes(self, with_children: bool) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if (process := self._process) and process.is_running():
                return [process, *(process.children(recursive=True) if with_children else ())]
        return []

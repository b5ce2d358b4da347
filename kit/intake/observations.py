"""Runs a trusted script and reads its journal, whose format is in the probe's `journal.py`."""

import json
import re
import site
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kit.formats.registry import FORMATS
from kit.ops.tensor import Array
from kit.runner.runner import Runner
from kit.upstream import stages
from kit.workers.environment import Environment
from kit.workers.probes import with_probe
from kit.workers.supervisor import Failure
from kit.workers.symptoms import Died, Raised

Event: TypeAlias = dict[str, Any]

_SCRIPT_HOST = "kit.workers.probes.scripts.script_host"
_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)


def of_kind(events: list[Event], *kinds: str) -> list[Event]:
    return [event for event in events if event["event"] in kinds]


@dataclass(frozen=True)
class Captured:
    """A module or a model, as TVM printed it."""

    name: str
    line: int
    #: The name of its format.
    kind: str
    text: str


@dataclass(frozen=True)
class Observation:
    environment: Environment
    events: list[Event]
    programs: dict[int, Captured]
    arrays: dict[str, Array]

    @property
    def steps(self) -> dict[int, Event]:
        return {step["id"]: step for step in of_kind(self.events, "step")}

    @property
    def roots(self) -> list[Captured]:
        """The programs that the script's steps started from, or else all that it defined."""
        meanings = dict.fromkeys(step["meaning"] for step in self.steps.values())
        roots = [self.programs[meaning] for meaning in meanings if meaning]
        return roots or list(self.programs.values())

    @property
    def ending(self) -> Event | None:
        """The failure that stopped the script."""
        fatal = [event["id"] for event in of_kind(self.events, "fatal")]
        failures = of_kind(self.events, "failure")
        return next((failure for failure in failures if failure["id"] in fatal), None)

    def __str__(self) -> str:
        outcome = "ran to its end"
        if ending := self.ending:
            summary = str(symptom_of(ending)).strip().partition("\n")[0].rstrip(".")[:300]
            place = f" on line {ending['line']}" if ending["line"] else ""
            outcome = f"stopped{place} with {summary}"
        return f"On TVM {self.environment.name}, it {outcome}."


def observe(runner: Runner, text: str, folder: str, environment: Environment) -> Observation:
    """Run the script in a worker, with `folder` as its working directory."""
    for known in FORMATS:
        text = known.port_script(text, environment.release)
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as name:
        scratch = Path(name)
        for part in ("events", "stack"):
            (scratch / part).touch()
        (file := scratch / "report.py").write_text(text, "utf-8")
        arguments = {
            "file": str(file),
            "folder": folder,
            "scratch": name,
            "seconds": runner.limits.seconds,
            "python": sys.version_info[:2],
            "packages": site.getsitepackages(),
        }
        death = None
        try:
            with runner.job(environment, with_probe(_SCRIPT_HOST)) as job:
                job.ask("call", name="observe", arguments=arguments)
        except Failure as failure:
            death = failure
        lines = (scratch / "events").read_text("utf-8").split("\n")[:-1]
        events = list(map(json.loads, lines))
        if death and getattr(death.symptom, "status", None) != 0:
            stack = (scratch / "stack").read_text("utf-8", errors="replace")
            events += [_death_event(death, events, stack, str(file)), {"event": "fatal", "id": -1}]
        programs = {}
        for event in of_kind(events, "program"):
            printed = (scratch / f"{event['id']}.txt").read_text("utf-8")
            programs[event["id"]] = Captured(event["name"], event["line"], event["kind"], printed)
        arrays = {array.name: np.load(array, allow_pickle=False) for array in scratch.glob("*.npy")}
    return Observation(environment, events, programs, arrays)


def _death_event(death: Failure, events: list[Event], stack: str, script: str) -> Event:
    """Blame a crash or hang on TVM if it was running, or may have corrupted memory earlier."""
    failure = {"event": "failure", "id": -1, "symptom": death.symptom, "source": "TVM"}
    marks = of_kind(events, "doing", "done")
    if marks and marks[-1]["event"] == "doing":
        return marks[-1] | failure
    frames = _FRAME.findall(stack)
    folders = tuple(folder for event in events for folder in event.get("tvm_folders", ()))
    line = next((int(number) for file, number in frames if file == script), None)
    is_inside = bool(frames) and frames[0][0].startswith(folders)
    if isinstance(died := death.symptom, Died):
        is_memory_bug = died.signal == "SIGSEGV" or bool(died.last_line)
        may_be_corrupted = is_memory_bug and bool(of_kind(events, "call"))
        is_inside = bool(died.signal and (is_inside or died.function or may_be_corrupted))
    source = "TVM" if is_inside else "SCRIPT"
    return failure | {"source": source, "line": line, "stage": stages.SCRIPT}


def symptom_of(failure: Event) -> Any:
    return failure.get("symptom") or Raised.of(failure["error"], failure["text"])

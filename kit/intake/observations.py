"""Runs a trusted script, and reads its journal. `probes/journal.py` has the format."""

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
from kit.upstream import stages
from kit.workers.environment import Environment
from kit.workers.pool import Pool, call_script
from kit.workers.probes import with_probe
from kit.workers.supervisor import CancelCheck, Failure, Limits
from kit.workers.symptoms import Died, Raised

Event: TypeAlias = dict[str, Any]

_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)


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
        return {each["id"]: each for each in self.events if each["event"] == "step"}

    @property
    def roots(self) -> list[Captured]:
        """The programs that the script began with, or else any that it defined."""
        meanings = dict.fromkeys(step["meaning"] for step in self.steps.values())
        return [self.programs[each] for each in meanings if each] or list(self.programs.values())

    @property
    def ending(self) -> Event | None:
        """The failure that stopped it."""
        fatal = [each["id"] for each in self.events if each["event"] == "fatal"]
        failures = (each for each in self.events if each["event"] == "failure")
        return next((each for each in failures if each["id"] in fatal), None)

    def __str__(self) -> str:
        fate = "ran to its end"
        if ending := self.ending:
            gist = str(symptom_of(ending)).strip().partition("\n")[0].rstrip(".")[:300]
            place = f" on line {ending['line']}" if ending["line"] else ""
            fate = f"stopped{place} with {gist}"
        return f"On TVM {self.environment.name}, it {fate}."


def observed(
    text: str,
    folder: str,
    environment: Environment,
    limits: Limits,
    check_cancel: CancelCheck,
    pool: Pool | None = None,
) -> Observation:
    """Runs the script, in `folder`."""
    for known in FORMATS:
        text = known.port_script(text, environment.release)
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as name:
        scratch = Path(name)
        for each in ("events", "stack"):
            (scratch / each).touch()
        (file := scratch / "report.py").write_text(text, "utf-8")
        arguments: dict[str, Any] = {
            "file": str(file),
            "folder": folder,
            "scratch": name,
            "seconds": limits.seconds,
            "python": sys.version_info[:2],
            "packages": site.getsitepackages(),
        }
        death = None
        try:
            script = with_probe("kit.workers.probes.scripts.script_host")
            call_script(
                environment,
                script,
                "observe",
                pool,
                check_cancel=check_cancel,
                limits=limits,
                **arguments,
            )
        except Failure as failure:
            death = failure
        lines = (scratch / "events").read_text("utf-8").split("\n")[:-1]
        events = list(map(json.loads, lines))
        if death and getattr(death.symptom, "status", None) != 0:
            stack = (scratch / "stack").read_text("utf-8", errors="replace")
            events += [_last_words(death, events, stack, str(file)), {"event": "fatal", "id": -1}]
        programs = {
            x["id"]: Captured(
                x["name"], x["line"], x["kind"], (scratch / f"{x['id']}.txt").read_text("utf-8")
            )
            for x in events
            if x["event"] == "program"
        }
        arrays = {each.name: np.load(each, allow_pickle=False) for each in scratch.glob("*.npy")}
    return Observation(environment, events, programs, arrays)


def _last_words(death: Failure, events: list[Event], stack: str, script: str) -> Event:
    """A crash or a hang is TVM's if TVM was at work, or its code had run and may have done harm."""
    failure = {"event": "failure", "id": -1, "symptom": death.symptom, "source": "TVM"}
    marks = [each for each in events if each["event"] in ("doing", "done")]
    if marks and marks[-1]["event"] == "doing":
        return marks[-1] | failure
    frames = _FRAME.findall(stack)
    folders = tuple(x for each in events for x in each.get("tvm_folders", ()))
    line = next((int(number) for file, number in frames if file == script), None)
    is_inside = bool(frames) and frames[0][0].startswith(folders)
    if isinstance(died := death.symptom, Died):
        has_run = any(each["event"] == "call" for each in events)
        is_stray = died.signal == "SIGSEGV" or bool(died.signal and died.last_line)
        is_inside = died.signal is not None and (
            is_inside or bool(died.function) or (has_run and is_stray)
        )
    return failure | {
        "source": "TVM" if is_inside else "SCRIPT",
        "line": line,
        "stage": stages.SCRIPT,
    }


def symptom_of(failure: Event) -> Any:
    return failure.get("symptom") or Raised.of(failure["error"], failure["text"])

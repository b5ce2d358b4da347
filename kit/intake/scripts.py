"""Python scripts that build a module. Under trust they are run in a worker, and it is captured."""

import ast
import base64
import io
import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kit import tvmscript
from kit.errors import InputError, NeedsTrust
from kit.intake.candidate import Candidate, Request, chosen, distinct
from kit.intake.driver import with_inputs
from kit.intake.literals import driver_nodes
from kit.intake.onnx_files import model_from_bytes
from kit.intake.paste import Paste
from kit.intake.probes import probe
from kit.intake.relay_text import relay_candidate
from kit.runner.environment import Environment
from kit.runner.environments import list_environments, relay_environment
from kit.runner.pool import call_script
from kit.runner.supervisor import Failure
from kit.subject import Subject
from kit.tvmscript.syntax import callee

_IMPORTS_TVM = re.compile(r"(?:import|from) (?:tvm|onnx)\b")
#: Calls that make a program, as opposed to those that build or run one.
_MAKES = re.compile(
    r"(?:\w+\.)*(?:BlockBuilder|Schedule|create_prim_func|export_tvm|get_workload|make_model\w*"
    r"|(?:relay|relax|rx)\.Function|relay\.[vV]ar)"
)
_ON_ANY_TVM = re.compile("^(?:FileNotFoundError|NameError|Stopped)|No module named '(?!tvm)")
_USES_RELAY = re.compile(r"\brelay\.|import .*\brelay\b|tvm\.parser")


@dataclass(frozen=True)
class _Script:
    paste: Paste
    lines: range

    @property
    def text(self) -> str:
        """On the lines that it has in the paste."""
        return "\n" * self.lines.start + "\n".join(self.paste.python[n] for n in self.lines) + "\n"

    @property
    def place(self) -> str:
        filled = [number + 1 for number in self.lines if self.paste.python[number].strip()]
        return f"lines {min(filled, default=0)} to {max(filled, default=0)}"

    @property
    def makes_a_program(self) -> bool:
        calls = (node for node in driver_nodes(self.paste.tree) if isinstance(node, ast.Call))
        return any(
            call.lineno - 1 in self.lines and _MAKES.fullmatch(callee(call)) for call in calls
        )

    @property
    def left_out(self) -> list[int]:
        """Lines that are not Python, though they stand among its statements."""
        paste, found = self.paste, []
        for region in paste.regions:
            code = [n for n in region if n in self.lines and paste.python[n].strip()]
            among = range(code[0], code[-1]) if code else ()
            found += [n for n in among if not paste.python[n] and _is_filled(paste.lines[n])]
        return found


@dataclass(frozen=True)
class _Run:
    environment: Environment
    programs: list[dict[str, Any]]
    #: What stopped the script, if anything did.
    ending: str

    @property
    def is_whole(self) -> bool:
        """Whether it got as far as giving TVM a program, or else to its end."""
        return not self.ending or any(not each["left_over"] for each in self.programs)

    def __str__(self) -> str:
        fate = f"stopped with {self.ending.rstrip('.')}" if self.ending else "ran to its end"
        return f"On TVM {self.environment.name}, it {fate}."


def building_scripts(paste: Paste, beside_others: bool) -> Iterator[Candidate]:
    """One that only drives a program that is written out is not offered, but can be chosen."""
    for script in _scripts(paste):
        why = f"{paste.name} has a Python script, whose program is there only once it has run"
        offered = script.makes_a_program or not beside_others
        make = partial(_captured, script, why, None)
        yield Candidate("script", script.lines.start, f"#{script.text}", make, None, offered)


def module_from_script(paste: Paste, line: int, name: str, why: str, request: Request) -> Subject:
    """The module called `name`, which begins on that line and cannot be had without its script."""
    around = (each for each in _scripts(paste) if line in each.lines)
    return _captured(next(around, _Script(paste, range(len(paste.lines)))), why, name, request)


def _scripts(paste: Paste) -> list[_Script]:
    """A script may go on over several fences, until one of them imports TVM anew."""
    starts = [
        region.start
        for region in paste.regions
        if any(_IMPORTS_TVM.match(paste.python[number]) for number in region)
    ]
    whole = _Script(paste, range(len(paste.lines)))
    if not starts:
        return [whole] if whole.makes_a_program else []
    ends = [*starts[1:], len(paste.lines)]
    return [_Script(paste, range(*bounds)) for bounds in zip(starts, ends, strict=True)]


def _captured(script: _Script, why: str, wanted: str | None, request: Request) -> Subject:
    name = script.paste.name
    if not request.trust:
        raise NeedsTrust(f"{why}. That would run {script.place} as Python", script.text.strip("\n"))
    if left_out := ", ".join(str(number + 1) for number in script.left_out[:9]):
        request.notes.append(f"These lines are not Python, and were left out: {left_out}.")
    runs = []
    for environment in _environments(script):
        runs.append(run := _run(script, environment, request.folder, wanted))
        if run.is_whole or _ON_ANY_TVM.search(run.ending):
            break
    best = max(runs, key=lambda each: (each.is_whole, bool(each.programs)))
    if not best.programs:
        told = "\n".join([*request.notes, *map(str, runs)])
        raise InputError(f"{name}: the script made no module of Relax, TIR, Relay or ONNX.\n{told}")
    doubt = "" if best.is_whole else " So the program may not be the one that it meant to build."
    request.notes.append(f"The script's program was captured. {best}{doubt}")
    found = distinct([_candidate(each, name) for each in best.programs])
    return chosen(found, request, f"The script of {name}")


def _environments(script: _Script) -> list[Environment]:
    """The kit's own comes first. A script for an older TVM may still need that."""
    if not _USES_RELAY.search(script.text):
        return [each for each in list_environments() if each.installed]
    if not (relay := relay_environment()).installed:
        advice = f"add it with `relay-lab tvm add {relay.name}`"
        raise InputError(f"{script.paste.name}: the script needs a TVM with Relay; {advice}")
    return [relay]


def _run(script: _Script, environment: Environment, folder: str, wanted: str | None) -> _Run:
    """The script may well crash, so what is captured is written as it goes."""
    source = tvmscript.respell(script.text, environment.release).text
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as scratch:
        (log := Path(scratch, "captured.json")).write_text("[]", "utf-8")
        (file := Path(scratch, "report.py")).write_text(source, "utf-8")
        arguments: dict[str, Any] = {
            "file": str(file),
            "folder": folder,
            "log": str(log),
            "wanted": wanted,
        }
        try:
            ending = call_script(environment, probe("aliases", "capture"), "capture", **arguments)
        except Failure as failure:
            ending = failure.message
        return _Run(environment, json.loads(log.read_text("utf-8")), ending)


def _candidate(program: dict[str, Any], name: str) -> Candidate:
    # Each is read as a paste of its own, so this module and that one need each other.
    from kit.intake.modules import tvmscript_modules

    text, printed = program["text"], f"{name} (as captured)"
    if program["kind"] == "onnx":
        data = base64.b64decode(text)
        inner = Candidate("", 0, text, lambda _: model_from_bytes(data, name, None))
    elif program["kind"] == "relay":
        inner = relay_candidate(text, printed)
    else:
        inner = next(tvmscript_modules(Paste(text, printed)))

    def make(request: Request) -> Subject:
        subject: Any = inner.make(request)
        arrays = np.load(io.BytesIO(base64.b64decode(program["arrays"])), allow_pickle=False)
        names = dict(enumerate(subject.input_types))
        keys = [names.get(key, "") if isinstance(key, int) else key for key in program["keys"]]
        inputs = dict(zip(keys, arrays.values(), strict=True))
        return with_inputs(replace(subject, name=name), [inputs], request.notes)

    return replace(inner, name=program["name"], line=program["line"] - 1, text=text, make=make)


def _is_filled(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")

"""Reads a report: finds its programs, selects one, and attaches the code that builds it."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from kit import files, limits
from kit.errors import Ambiguous, InputError
from kit.formats.common.found import FoundProgram, NeedsScript, Request, distinct, names_of, select
from kit.formats.common.paste import Paste
from kit.formats.registry import FORMATS
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.intake.scripts import PastedScript, ScriptDriver, building_scripts, captured, scripts_in
from kit.intake.untrusted.driver import StaticDriver
from kit.runner.driver import PLAIN
from kit.runner.target_spec import TargetSpec
from kit.workers.environment import Environment
from kit.workers.supervisor import Limits, cancel_check_of
from kit.workers.tvms import TvmName, find_environment

OWN_INPUTS = "The inputs were taken from the script."
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


@dataclass(frozen=True)
class Report:
    subject: Subject
    #: One sentence for each thing that was assumed or left out.
    notes: tuple[str, ...] = ()

    @property
    def suggestion(self) -> TargetSpec:
        """The target of the build that the report seems to be about."""
        driver = self.subject.driver
        return TargetSpec.like(driver.typical_build if driver else PLAIN)


def read(
    content: str | bytes,
    name: str = "<text>",
    *,
    choose: str | None = None,
    trust: bool = False,
    folder: Path | None = None,
    tvm: TvmName | Environment | None = None,
    stop: threading.Event | None = None,
    time_limit: float = Limits.seconds,
    memory_limit_mb: float = Limits.memory_mb,
) -> Report:
    """Read a report from text, or from the bytes of a file in `folder`.

    `tvm`, `stop` and the limits apply to a trusted script that must run to create its program.
    Raises `Ambiguous` if a program must be chosen, and `NeedsTrust` if a script must run.
    """
    request = Request(
        choose,
        trust,
        str((folder or Path()).absolute()),
        tvm=None if tvm is None else find_environment(tvm),
        limits=Limits(time_limit, memory_limit_mb),
        check_cancel=cancel_check_of(stop),
    )
    if whole := _whole_file(content, name, folder):
        return Report(whole.make(request), tuple(request.notes))
    paste = _paste(content, name)
    if not (found := _found(paste)):
        return Report(_bare_expression(paste))
    try:
        subject = _with_its_driver(paste, found, request)
    except Ambiguous:
        acting = [script for script in scripts_in(paste) if script.last_action]
        if not (trust and choose is None and acting):
            raise
        script = PastedScript(paste, range(acting[0].lines.start, acting[-1].lines.stop))
        subject = captured(script, "", None, request)
    return Report(subject, tuple(request.notes))


def read_file(path: str | PathLike[str], **keywords: Any) -> Report:
    return read(files.read_bytes(path), str(path), folder=Path(path).parent, **keywords)


def read_library(file: Path, trust: bool) -> Subject | None:
    """Return the file's module for display, if it has exactly one and that has no main."""
    match list(_written(_paste(files.read_bytes(file), str(file)))):
        case [found] if found.as_library:
            return found.as_library()
        case [found] if found.entries and "main" not in found.entries:
            return read_file(file, choose=found.entries[0], trust=trust).subject
    return None


def candidates(content: str | bytes, name: str = "<text>") -> list[str]:
    """Return the names that `choose` accepts. No code is run."""
    if whole := _whole_file(content, name, None):
        return [whole.name]
    return list(names_of(_found(_paste(content, name))))


def python_in(content: str | bytes, name: str = "<text>") -> str:
    """Return the Python code that `trust=True` would run."""
    return "\n".join(_paste(content, name).python).strip("\n")


def _whole_file(content: str | bytes, name: str, folder: Path | None) -> FoundProgram | None:
    if isinstance(content, str):
        return None
    return next(filter(None, (known.read_file(content, name, folder) for known in FORMATS)), None)


def _written(paste: Paste) -> Iterator[FoundProgram]:
    return chain.from_iterable(known.find(paste) for known in FORMATS)


def _advice() -> str:
    formats = ", ".join(known.description for known in FORMATS)
    return f"Provide {formats}, or a Python script that builds one of them."


def _paste(content: str | bytes, name: str) -> Paste:
    files.check_size(len(content), name)
    if isinstance(content, bytes):
        if content.startswith(_ARCHIVES):
            raise InputError(f"{name} is an archive; unpack it, and load the program inside")
        # This goes by the byte-order mark. Other encodings differ from UTF-8 only in comments.
        content = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in content:
        raise InputError(f"{name} is not text. {_advice()}")
    return Paste(_cells(content, name) if name.lower().endswith(".ipynb") else content, name)


def _cells(notebook: str, name: str) -> str:
    try:
        return "\n".join("".join(cell["source"]) for cell in json.loads(notebook)["cells"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{name} is not a notebook") from None


def _found(paste: Paste) -> list[FoundProgram]:
    written = list(islice(_written(paste), limits.PROGRAMS_IN_A_REPORT + 1))
    if len(written) > limits.PROGRAMS_IN_A_REPORT:
        raise InputError(f"{paste.name} holds more than {limits.PROGRAMS_IN_A_REPORT:,} programs")
    is_all = [program.text.strip() for program in written] == [paste.text.strip()]
    return distinct(written if is_all else [*written, *building_scripts(paste, bool(written))])


def _with_its_driver(paste: Paste, found: list[FoundProgram], request: Request) -> Subject:
    chosen, request = select(found, request, paste.name)
    whole = PastedScript.whole(paste)
    chosen_name = chosen.name.partition(":")[0]
    try:
        program = chosen.make(request)
    except NeedsScript as need:
        program = captured(whole.part_at(chosen.line), str(need), chosen_name, request)
    if program.driver or chosen.text.strip() == paste.text.strip():
        return program
    is_alone = sum(other.offered for other in found) == 1
    analysed = StaticDriver.of(paste, program, chosen, is_alone)
    has_inputs = bool(program.input_sets)
    shown = analysed.read.with_own_inputs(program) if analysed and not has_inputs else program
    script = whole if is_alone else whole.part_at(chosen.line)
    if request.trust and script.last_action:
        only = None if is_alone else chosen_name
        build = analysed.typical_build if analysed else PLAIN
        script = script if is_alone else script.without_its_output()
        return shown.with_driver(ScriptDriver(script, request.folder, only, build))
    if analysed and analysed.read.gap:
        request.notes.append(f"{analysed.read.gap}.")
    elif shown is not program:
        request.notes.append(OWN_INPUTS)
    return shown.with_driver(analysed) if analysed else program


def _bare_expression(paste: Paste) -> Program:
    """Parse the whole text as a Relay expression, such as `add(1, 2)`."""
    try:
        return Program.from_text(paste.text, paste.name)
    except InputError as error:
        absence = f"{paste.name} holds no program. {_advice()}"
        raise InputError(f"{absence}\nIt is not a Relay expression either: {error}") from None

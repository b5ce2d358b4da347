"""Reading a report: find what it holds, take the chosen one, and note how it was built."""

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
from kit.formats.common.found import FoundProgram, NeedsScript, Request, choice, distinct, names_of
from kit.formats.common.paste import Paste
from kit.formats.registry import FORMATS
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.intake.scripts import (
    PastedScript,
    ScriptDriver,
    building_scripts,
    captured,
    module_from_script,
    scripts_in,
)
from kit.intake.untrusted.driver import ReadDriver
from kit.runner.driver import PLAIN
from kit.runner.target_spec import TargetSpec
from kit.workers.environment import Environment
from kit.workers.supervisor import Limits, cancel_check_of
from kit.workers.tvms import TvmName, find_environment

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


@dataclass(frozen=True)
class Report:
    subject: Subject
    #: What was assumed or left out, a sentence each.
    notes: tuple[str, ...] = ()

    @property
    def suggestion(self) -> TargetSpec:
        """The options for the build that it seems to be about."""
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
    """Bytes are a file's, and `folder` is where it lies. Raises `Ambiguous` or `NeedsTrust`.

    The other keywords are for a trusted script that must run before its program can be seen.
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
        acting = [each for each in scripts_in(paste) if each.last_action]
        if not (trust and choose is None and acting):
            raise
        subject = captured(
            PastedScript(paste, range(acting[0].lines.start, acting[-1].lines.stop)),
            "",
            None,
            request,
        )
    return Report(subject, tuple(request.notes))


def read_file(path: str | PathLike[str], **keywords: Any) -> Report:
    """The keywords are those of `read`."""
    return read(files.read_bytes(path), str(path), folder=Path(path).parent, **keywords)


def read_library(file: Path, trust: bool) -> Subject | None:
    """The file's module, to be shown and not run, if it has exactly one and that has no main."""
    match list(_written(_paste(files.read_bytes(file), str(file)))):
        case [found] if found.as_library:
            return found.as_library()
        case [found] if found.entries and "main" not in found.entries:
            return read_file(file, choose=found.entries[0], trust=trust).subject
    return None


def candidates(content: str | bytes, name: str = "<text>") -> list[str]:
    """The names that `choose` takes. Nothing is run."""
    if whole := _whole_file(content, name, None):
        return [whole.name]
    return list(names_of(_found(_paste(content, name))))


def python_in(content: str | bytes, name: str = "<text>") -> str:
    """The code that trust would run."""
    return "\n".join(_paste(content, name).python).strip("\n")


def _whole_file(content: str | bytes, name: str, folder: Path | None) -> FoundProgram | None:
    if isinstance(content, str):
        return None
    return next(filter(None, (known.read_file(content, name, folder) for known in FORMATS)), None)


def _written(paste: Paste) -> Iterator[FoundProgram]:
    return chain.from_iterable(known.find(paste) for known in FORMATS)


def _advice() -> str:
    formats = ", ".join(known.description for known in FORMATS)
    return f"Give {formats}, or a Python script that builds one of them."


def _paste(content: str | bytes, name: str) -> Paste:
    files.check_size(len(content), name)
    if isinstance(content, bytes):
        if content.startswith(_ARCHIVES):
            raise InputError(f"{name} is an archive; unpack it, and give the program inside")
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
    is_all = [each.text.strip() for each in written] == [paste.text.strip()]
    return distinct(written if is_all else [*written, *building_scripts(paste, bool(written))])


def _with_its_driver(paste: Paste, found: list[FoundProgram], request: Request) -> Subject:
    candidate, request = choice(found, request, paste.name)
    try:
        program = candidate.make(request)
    except NeedsScript as need:
        program = module_from_script(paste, candidate, str(need), request)
    if program.driver or candidate.text.strip() == paste.text.strip():
        return program
    is_alone = sum(each.offered for each in found) == 1
    read = ReadDriver.of(paste, program, candidate, is_alone)
    shown = read.read.with_own_inputs(program) if read and not program.input_sets else program
    script = PastedScript(paste, range(len(paste.lines)))
    if not is_alone:
        script = next((each for each in scripts_in(paste) if candidate.line in each.lines), script)
    if request.trust and script.last_action:
        only = None if is_alone else candidate.name.partition(":")[0]
        build = read.typical_build if read else PLAIN
        whole = script if is_alone else script.without_its_output()
        return shown.with_driver(ScriptDriver(whole, request.folder, only, build))
    if read and read.read.gap:
        request.notes.append(f"{read.read.gap}.")
    elif shown is not program:
        request.notes.append("The inputs are the script's own.")
    return shown.with_driver(read) if read else program


def _bare_expression(paste: Paste) -> Program:
    """Relay such as `add(1, 2)` has nothing to be known by."""
    try:
        return Program.from_text(paste.text, paste.name)
    except InputError as error:
        absence = f"{paste.name} holds no program. {_advice()}"
        raise InputError(f"{absence}\nRead as a Relay expression: {error}") from None

"""Reading a report: find what it holds, take the chosen one, and note how it was built."""

import json
import threading
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from kit import files, limits
from kit.errors import Ambiguous, InputError
from kit.intake.candidate import Candidate, Request, choice, distinct, names_of
from kit.intake.modules import tvmscript_modules
from kit.intake.onnx_files import is_onnx, model_from_bytes, written_models
from kit.intake.paste import Paste
from kit.intake.relay_text import relay_programs
from kit.intake.scripts import Script, ScriptDriver, building_scripts, captured, scripts_in
from kit.intake.suggestion import Suggestion
from kit.intake.untrusted.driver import ReadDriver
from kit.program import Program
from kit.runner.driver import PLAIN
from kit.runner.environment import Environment
from kit.runner.environments import TvmName, find_environment
from kit.runner.supervisor import Limits, checkpoint_of
from kit.subject import Subject

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")
_KINDS = "Relay text, TVMScript, an ONNX model, or a Python script that builds one of them"


@dataclass(frozen=True)
class Report:
    subject: Subject
    #: What was assumed or left out, a sentence each.
    notes: tuple[str, ...] = ()

    @property
    def suggestion(self) -> Suggestion:
        """The options for the build that it seems to be about."""
        driver = self.subject.driver
        return Suggestion.of(driver.typical_build) if driver else Suggestion()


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
    if isinstance(content, bytes) and is_onnx(content, name):
        return Report(model_from_bytes(content, name, folder))
    paste = _paste(content, name)
    request = Request(
        choose,
        trust,
        str((folder or Path()).absolute()),
        tvm=None if tvm is None else find_environment(tvm),
        limits=Limits(time_limit, memory_limit_mb),
        checkpoint=checkpoint_of(stop),
    )
    if not (found := _found(paste)):
        return Report(_bare_expression(paste))
    try:
        subject = _with_its_driver(paste, found, request)
    except Ambiguous:
        acting = [each for each in scripts_in(paste) if each.last_action]
        if not (trust and choose is None and acting):
            raise
        subject = captured(
            Script(paste, range(acting[0].lines.start, acting[-1].lines.stop)), "", None, request
        )
    return Report(subject, tuple(request.notes))


def read_file(path: str | PathLike[str], **keywords: Any) -> Report:
    """The keywords are those of `read`."""
    return read(files.read_bytes(path), str(path), folder=Path(path).parent, **keywords)


def candidates(content: str | bytes, name: str = "<text>") -> list[str]:
    """The names that `choose` takes. Nothing is run."""
    if isinstance(content, bytes) and is_onnx(content, name):
        return ["model"]
    return list(names_of(_found(_paste(content, name))))


def python_in(content: str | bytes, name: str = "<text>") -> str:
    """The code that trust would run."""
    return "\n".join(_paste(content, name).python).strip("\n")


def _paste(content: str | bytes, name: str) -> Paste:
    files.check_size(len(content), name)
    if isinstance(content, bytes):
        if content.startswith(_ARCHIVES):
            raise InputError(f"{name} is an archive; unpack it, and give the program inside")
        # This goes by the byte-order mark. Other encodings differ from UTF-8 only in comments.
        content = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in content:
        raise InputError(f"{name} is not text. Give {_KINDS}.")
    return Paste(_cells(content, name) if name.lower().endswith(".ipynb") else content, name)


def _cells(notebook: str, name: str) -> str:
    try:
        return "\n".join("".join(cell["source"]) for cell in json.loads(notebook)["cells"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{name} is not a notebook") from None


def _found(paste: Paste) -> list[Candidate]:
    every = chain(relay_programs(paste), tvmscript_modules(paste), written_models(paste))
    written = list(islice(every, limits.PROGRAMS_IN_A_REPORT + 1))
    if len(written) > limits.PROGRAMS_IN_A_REPORT:
        raise InputError(f"{paste.name} holds more than {limits.PROGRAMS_IN_A_REPORT:,} programs")
    is_all = [each.text.strip() for each in written] == [paste.text.strip()]
    return distinct(written if is_all else [*written, *building_scripts(paste, bool(written))])


def _with_its_driver(paste: Paste, found: list[Candidate], request: Request) -> Subject:
    candidate, request = choice(found, request, paste.name)
    program = candidate.make(request)
    if program.driver or candidate.text.strip() == paste.text.strip():
        return program
    is_alone = sum(each.offered for each in found) == 1
    read = ReadDriver.of(paste, program, candidate, is_alone)
    shown = read.read.with_own_inputs(program) if read and not program.input_sets else program
    script = Script(paste, range(len(paste.lines)))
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
        absence = f"{paste.name} holds no program. Give {_KINDS}."
        raise InputError(f"{absence}\nRead as a Relay expression: {error}") from None

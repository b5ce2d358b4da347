"""Reading a report: find what it holds, take the chosen one, and note how it was built."""

import json
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path

from kit import files, limits
from kit.errors import InputError
from kit.intake.candidate import Candidate, Request, chosen, distinct, names_of
from kit.intake.driver import Driver, Suggestion, with_inputs
from kit.intake.modules import tvmscript_modules
from kit.intake.onnx_files import is_onnx, model_from_bytes, written_models
from kit.intake.paste import Paste
from kit.intake.relay_text import relay_programs
from kit.intake.scripts import building_scripts
from kit.program import Program
from kit.subject import Subject

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")
_KINDS = "Relay text, TVMScript, an ONNX model, or a Python script that builds one of them"


@dataclass(frozen=True)
class Report:
    subject: Subject
    suggestion: Suggestion
    #: What was assumed or left out, a sentence each.
    notes: tuple[str, ...] = ()


def read(
    content: str | bytes,
    name: str = "<text>",
    *,
    choose: str | None = None,
    trust: bool = False,
    folder: Path | None = None,
) -> Report:
    """Bytes are a file's, and `folder` is where it lies. Raises `Ambiguous` or `NeedsTrust`."""
    if isinstance(content, bytes) and is_onnx(content, name):
        return Report(model_from_bytes(content, name, folder), Suggestion())
    paste = _paste(content, name)
    request = Request(choose, trust, str((folder or Path()).absolute()))
    if not (found := _found(paste)):
        return Report(_bare_expression(paste), Suggestion())
    subject = chosen(found, request, name)
    if [each.text.strip() for each in found] == [paste.text.strip()]:
        return Report(subject, Suggestion(), tuple(request.notes))
    driver = Driver(paste.tree)
    suggestion = driver.suggestion(subject, request.notes)
    if not subject.input_sets:
        subject = with_inputs(subject, driver.input_sets(subject), request.notes)
    return Report(subject, suggestion, tuple(request.notes))


def read_file(
    path: str | PathLike[str], *, choose: str | None = None, trust: bool = False
) -> Report:
    content = files.read_bytes(path)
    return read(content, str(path), choose=choose, trust=trust, folder=Path(path).parent)


def candidates(content: str | bytes, name: str = "<text>") -> list[str]:
    """The names that `choose` takes. Nothing is run."""
    if isinstance(content, bytes) and is_onnx(content, name):
        return ["model"]
    return list(names_of(_found(_paste(content, name))))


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


def _bare_expression(paste: Paste) -> Program:
    """Relay such as `add(1, 2)` has nothing to be known by."""
    try:
        return Program.from_text(paste.text, paste.name)
    except InputError as error:
        absence = f"{paste.name} holds no program. Give {_KINDS}."
        raise InputError(f"{absence}\nRead as a Relay expression: {error}") from None

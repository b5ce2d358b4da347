"""How every command reads a program's file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from kit.cli.options import option

if TYPE_CHECKING:
    from kit.formats.subject import Subject
    from kit.runner.target import Target

FILE_HELP = "Relay text, TVMScript, ONNX, a Python script, or a whole report."

Choose = Annotated[str | None, option("One of the file's several programs or functions.", "NAME")]
Trust = Annotated[bool, option("Run the file's own Python, with your rights.", None, "--trust")]


def load(
    file: Path, choose: str | None, trust: bool, targets: Sequence[Target] = (), **limits: Any
) -> Subject:
    """What was assumed, and what is respelled for these targets, goes to standard error."""
    from kit.intake import read_file
    from kit.workers.environment import Environment

    chosen = [each.environment for each in targets if each.build and not each.on_any_tvm]
    tvm = next((each for each in chosen if each != Environment()), None)
    report = read_file(file, choose=choose, trust=trust, tvm=tvm, **limits)
    notes = list(report.notes)
    if report.suggestion.options() and not any(each.as_reported for each in targets):
        notes.append(f"The report itself builds it with {report.suggestion}")
    for release in dict.fromkeys(each.environment.release for each in targets if each.build):
        if edits := report.subject.respelled(release).summary():
            notes.append("\n  ".join([f"Ported to TVM {release}:", *edits]))
    for note in notes:
        print(f"{file}: {note}", file=sys.stderr)
    return report.subject

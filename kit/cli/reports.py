"""How every command reads a program's file."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from kit.cli.options import option

if TYPE_CHECKING:
    from kit.runner.target import Target
    from kit.subject import Subject

FILE_HELP = "Relay text, TVMScript, ONNX, a Python script, or a whole report."

Choose = Annotated[str | None, option("One of the file's several programs or functions.", "NAME")]
Trust = Annotated[bool, option("Run the file's own Python, with your rights.", None, "--trust")]


def load(file: Path, choose: str | None, trust: bool, targets: Iterable[Target] = ()) -> Subject:
    """What was assumed, and what is respelled for these targets, goes to standard error."""
    from kit.given import GivenModule
    from kit.intake import read_file

    report = read_file(file, choose=choose, trust=trust)
    notes = list(report.notes)
    if report.suggestion:
        notes.append(f"The report seems to build it with {report.suggestion}")
    if isinstance(module := report.subject, GivenModule):
        for release in dict.fromkeys(each.environment.release for each in targets if each.build):
            if edits := module.respelled(release).summary():
                notes.append("\n  ".join([f"Respelled for TVM {release}:", *edits]))
    for note in notes:
        print(f"{file}: {note}", file=sys.stderr)
    return report.subject

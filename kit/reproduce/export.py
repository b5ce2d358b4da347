"""A failure as standalone files: the program, its inputs, a script, a test and a report."""

import html
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from kit.errors import InputError
from kit.files import write_files
from kit.formats.registry import FORMATS
from kit.formats.subject import Subject
from kit.reproduce.confirmation import Confirmation, confirm
from kit.reproduce.documents import report_text
from kit.reproduce.localise import guilty_pass
from kit.reproduce.own_code import carried_files, live_files
from kit.reproduce.repro_script import repro_scripts
from kit.reproduce.saving import placed
from kit.reproduce.trials import Trial, first_trial
from kit.reproduce.versions import on_each_version
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.targets import TargetChoice
from kit.semantics.arrays import array_to_json
from kit.semantics.inputs import GivenInputs, Inputs
from kit.workers.supervisor import Limits

_FILE_NAMES = ("inputs.json", "repro.py", "test_repro.py", "report.md")


@dataclass(frozen=True, eq=False, repr=False)
class Repro:
    trial: Trial
    limits: Limits
    #: The script's confirmation. It is None if a reduction was stopped before that.
    prior: Confirmation | None

    @property
    def program(self) -> Subject:
        return self.trial.program

    @property
    def inputs(self) -> list[Inputs]:
        return self.trial.inputs

    @property
    def target(self) -> Target:
        return self.trial.target

    @property
    def row(self) -> Row:
        return self.trial.row

    @property
    def script(self) -> str:
        """`repro.py`, which fails until the bug is fixed."""
        return self.confirmation.script

    @property
    def test(self) -> str:
        """`test_repro.py`, a test for pytest that fails until the bug is fixed."""
        return self.confirmation.test

    @cached_property
    def confirmation(self) -> Confirmation:
        """The script, and how it ended in a fresh process."""
        trial, limits = self.trial, self.limits
        return self.prior or confirm(repro_scripts(trial, limits), trial, limits)

    @property
    def confirmed(self) -> bool:
        return self.confirmation.confirmed

    @property
    def report(self) -> str:
        """`report.md`, which is for TVM's tracker unless the build has an own pass."""
        return report_text(self.trial, self.confirmation)

    @property
    def summary(self) -> str:
        return "Not reduced"

    @property
    def heading(self) -> str:
        row = self.row
        where = " ".join(filter(None, (row.target, row.options, f"on TVM {row.tvm}")))
        known = f" (known fault {row.known})" if row.known else ""
        return f"{row.verdict} in {row.stage}: {where}{known}"

    def files(self) -> dict[str, bytes]:
        form = self.program.form
        program = {f"program{form.suffix}": self.program.render(form.name)}
        return program | {name: text.encode() for name, text in self.texts().items()}

    def texts(self) -> dict[str, str]:
        """Return the files other than the program's own, which may be binary."""
        sets = [{name: array_to_json(inputs[name]) for name in inputs} for inputs in self.inputs]
        return {
            "inputs.json": json.dumps(sets[0] if len(sets) == 1 else sets) + "\n",
            "repro.py": self.script,
            "test_repro.py": self.test,
            "report.md": self.report,
            **carried_files(self.trial.build),
        }

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> list[Path]:
        """Write the files. Only `overwrite` replaces existing ones, and never an own pass."""
        check_folder(folder, overwrite)
        files = placed(folder, self.files())
        live = {path.resolve() for path in live_files(self.trial.build)}
        if clash := next(
            (path for path in files if path.exists() and path.resolve() in live), None
        ):
            raise InputError(f"{clash} is a file of your own pass; choose another folder")
        return write_files(files, overwrite)

    def __str__(self) -> str:
        lines = [self.heading, self.row.message, "", self.program.excerpt(), "", self.summary]
        lines.append(f"repro.py is {'' if self.confirmed else 'not '}confirmed in a fresh process.")
        if (fails := self.confirmation.test_fails) is not None:
            lines.append(f"test_repro.py is {'' if fails else 'not '}confirmed under pytest.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<repro of {self.program.name}: {self.trial.signature}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        page = (
            f"<p><b>{html.escape(self.heading)}</b><br>{html.escape(self.summary)}</p>"
            f"<pre>{html.escape(self.row.message)}</pre>{self.program.svg()}"
        )
        for name, text in (("repro.py", self.script), ("test_repro.py", self.test)):
            page += f"<details><summary>{name}</summary><pre>{html.escape(text)}</pre></details>"
        return {"text/html": page, "text/plain": repr(self)}


def repro_of(runner: Runner, trial: Trial) -> Repro:
    """Write and confirm a report. The API, the command, the widgets and hunts all call this."""
    trial = trial.narrowed(runner)
    versions = trial.versions or on_each_version(runner, trial.case, trial.target, trial.row)
    trial = replace(trial, versions=versions)
    with suppress(KeyboardInterrupt):  # The files are still worth having without the pass.
        found = guilty_pass(runner, trial)
        trial = replace(trial, row=found.row, blame=tuple(found.lines))
    scripts = repro_scripts(trial, runner.limits, runner)
    return Repro(trial, runner.limits, confirm(scripts, trial, runner.limits, runner))


def check_folder(folder: str | PathLike[str], overwrite: bool) -> None:
    """Raise the error that `save` would, so that the user sees it before a long reduction."""
    path = Path(folder)
    nearest = next(filter(os.path.lexists, (path, *path.absolute().parents)))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write to {folder}: {nearest} is not a writable folder")
    programs = [f"program{kind.form.suffix}" for known in FORMATS for kind in known.subjects]
    taken = [name for name in (*programs, *_FILE_NAMES) if (path / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{path / taken[0]} exists; choose another folder, or overwrite it")


def export(
    program: Subject, target: TargetChoice = None, inputs: GivenInputs | None = None, **options: Any
) -> Repro:
    """Return a repro of a failing program without reducing it. See `kit.reduce` for arguments."""
    return repro_of(*first_trial(program, target, inputs, **options))

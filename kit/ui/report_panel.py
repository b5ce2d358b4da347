"""The panel that takes a bug report, its inputs, and the options to build it with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import traitlets

from kit import intake
from kit.errors import Ambiguous, InputError, NeedsTrust
from kit.files import check_size
from kit.formats.subject import Subject
from kit.intake.scripts import ScriptDriver
from kit.intake.untrusted.driver import StaticDriver
from kit.runner.case import Case
from kit.runner.targets import list_targets
from kit.semantics.expected import GivenOutputs
from kit.semantics.input_files import read_sets
from kit.semantics.inputs import Inputs
from kit.ui.panel import Banner, Panel, view_files, view_script
from kit.ui.tasks import Task
from kit.workers.supervisor import Stopped

PASTED = "The report"
BLANK_FORM: dict[str, Any] = {
    "target": "llvm",
    "passes": "",
    "pipeline": "",
    "opt_level": None,
    "vm_mode": None,
}
_EXAMPLE = Path(__file__).with_name("example_report.md")
_REAL_RELAY = "relay-vm"
_INPUT_SUFFIXES = (".json", ".npz")
_PARTLY_UNDERSTOOD = "Relay Lab cannot rule out a fault unless it runs the report's own code"


@dataclass(frozen=True)
class Submission:
    """Everything that the user has entered. `trust` applies only to this exact content."""

    content: str | bytes = ""
    name: str = PASTED
    folder: Path | None = None
    choose: str | None = None
    trust: bool = False
    #: The name and the contents of a file of inputs.
    inputs: tuple[str, bytes] | None = None
    #: The expected outputs, as JSON.
    expected: str = ""


class ReportPanel(Panel):
    _esm = view_script("report.js")
    _css = view_files("report.css")

    text = traitlets.Unicode().tag(sync=True)
    typed_inputs = traitlets.Unicode().tag(sync=True)
    typed_expected = traitlets.Unicode().tag(sync=True)
    #: The names of the uploaded "report" and "inputs".
    files = traitlets.Dict().tag(sync=True)
    #: The result of reading: "notes", a "problem", "names" to choose from, or code to "trust".
    reading = traitlets.Dict().tag(sync=True)
    targets = traitlets.List[Any]().tag(sync=True)
    form = traitlets.Dict(BLANK_FORM).tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, changed: Callable[[], None]) -> None:
        super().__init__(banner)
        self.program: Subject | None = None
        self.inputs: tuple[Inputs, ...] | None = None
        self.expected: GivenOutputs | None = None
        self._changed = changed
        self._submission = Submission()
        #: The form as the report filled it in. While it is unchanged, the report's own code builds.
        self.offered: dict[str, Any] = BLANK_FORM
        self._arriving = bytearray()
        self._readings = 0
        self._latest: dict[Submission, intake.Report] = {}
        self.list_targets()
        self.react("targets", self._read)  # An install may have added the report's own target.
        self.actions |= {
            "paste": self.paste,
            "example": lambda: self.paste(_EXAMPLE.read_text("utf-8")),
            "upload": self._receive,
            "type_inputs": self.type_inputs,
            "type_expected": self.type_expected,
            "choose": lambda name: self._read(choose=name, trust=False),
            "trust": self._trust,
        }

    def list_targets(self) -> None:
        usable = (target for target in list_targets() if target.build and not target.unavailable)
        self.targets = [(target.name, target.description) for target in usable]

    def paste(self, text: str) -> None:
        self.text, self.files = text, self.files | {"report": ""}
        self._read(content=text, name=PASTED, folder=None, trust=False)

    def upload(self, name: str, data: bytes, folder: Path | None = None) -> None:
        if name.lower().endswith(_INPUT_SUFFIXES):
            self.typed_inputs, self.files = "", self.files | {"inputs": name}
            self._read(inputs=(name, data))
        else:
            self.text, self.files = "", self.files | {"report": name}
            self._read(content=data, name=name, folder=folder, trust=False)

    def type_inputs(self, text: str) -> None:
        self.typed_inputs, self.files = text, self.files | {"inputs": ""}
        self._read(inputs=("inputs", text.encode()) if text.strip() else None)

    def type_expected(self, text: str) -> None:
        self.typed_expected = text
        self._read(expected=text.strip())

    def _receive(self, *pieces: memoryview, name: str, first: bool, last: bool) -> None:
        """Collect a file in pieces, since Jupyter drops a connection that sends 10 MB at once."""
        self._arriving = bytearray() if first else self._arriving
        # Check before appending too, so that an oversized upload stops growing.
        check_size(len(self._arriving), name)
        self._arriving += b"".join(pieces)
        check_size(len(self._arriving), name)
        if last:
            data, self._arriving = bytes(self._arriving), bytearray()
            self.upload(name, data)

    def _trust(self, asked: int) -> None:
        """Run the report's code, unless the text has changed since the user was asked."""
        if self.reading.get("trust", {}).get("asked") == asked:
            self._read(trust=True, choose=self.reading["chosen"])

    def _read(self, **change: Any) -> None:
        self._submission = given = replace(self._submission, **change)
        self._readings += 1
        self.program = self.inputs = self.expected = None
        self.reading = {"busy": True}
        self._changed()
        self.tasks.start(lambda task: self._work(task, given), self._end_reading)

    def _work(self, task: Task, given: Submission) -> None:
        if not given.content.strip():
            return
        found: dict[str, Any] = {}
        try:
            found["names"] = names = intake.candidates(given.content, given.name)
            # Keep the user's choice of program for as long as the report still contains it.
            choose = given.choose if given.trust or given.choose in names else None
            found["chosen"] = choose
            report = self._report(replace(given, choose=choose, inputs=None, expected=""), task)
            task.deliver(self._take, report)
            inputs = given.inputs and _input_sets(report.subject, *given.inputs)
            task.deliver(setattr, self, "inputs", inputs)
            if given.expected:
                expected = read_sets(given.expected.encode(), "expected")
                Case.of(report.subject, inputs, task.check_cancel, expected)
                task.deliver(setattr, self, "expected", expected)
            if isinstance(report.subject.driver, StaticDriver) and report.subject.driver.read.gap:
                code = intake.python_in(given.content, given.name)
                found["trust"] = {"what": _PARTLY_UNDERSTOOD, "code": code, "asked": self._readings}
            found |= {"ready": True, "notes": _notes(report, inputs, dict(self.targets))}
        except Ambiguous as question:
            found |= {"names": question.names, "chosen": None, "question": f"{question.problem}."}
        except NeedsTrust as question:
            found["trust"] = {"what": question.what, "code": question.code, "asked": self._readings}
        except InputError as error:
            found["problem"] = str(error)
        except Stopped:
            found["problem"] = "Stopped."
        task.deliver(self.set_trait, "reading", found)

    def _report(self, given: Submission, task: Task) -> intake.Report:
        """Read the report. The last result is cached, so new inputs do not run its script again."""
        if not (found := self._latest.get(given)):
            how: dict[str, Any] = {"choose": given.choose, "trust": given.trust, "stop": task.stop}
            found = intake.read(given.content, given.name, folder=given.folder, **how)
            self._latest = {given: found}
        return found

    def _take(self, report: intake.Report) -> None:
        """Fill in the form. Overwrite only the fields where this report differs from the last."""
        self.program = report.subject
        usable = dict(self.targets)
        is_relay = report.subject.language == "relay" and _REAL_RELAY in usable
        offered = BLANK_FORM | {"target": _REAL_RELAY if is_relay else "llvm"}
        suggested = report.suggestion
        if suggested.base != "llvm" and suggested.base in usable:
            offered["target"] = suggested.base
        offered |= suggested.overrides
        offered["passes"] = ", ".join(suggested.overrides.get("passes", ()))
        self.form = self.form | {k: v for k, v in offered.items() if v != self.offered[k]}
        self.offered = offered

    def _end_reading(self) -> None:
        if self.reading.get("busy"):
            self.reading = {}
        self._changed()


def _input_sets(program: Subject, name: str, data: bytes) -> tuple[Inputs, ...]:
    sets = read_sets(data, name)
    try:
        return program.inputs(sets if isinstance(sets, list) else [sets])
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix('inputs: ')}") from None


def _notes(report: intake.Report, inputs: object, usable: Collection[str]) -> list[str]:
    notes = list(report.notes)
    if report.suggestion.options():
        notes.append("The report's own build options are used, unless you change them below.")
    if report.subject.language == "relay" and _REAL_RELAY not in usable:
        notes.append(
            "Relay needs TVM 0.19: install it below. Newer versions run a lowering to Relax."
        )
    elif (target := report.suggestion.base) not in usable:
        notes.append(f"The report's target, {target}, cannot run here.")
    is_run = isinstance(report.subject.driver, ScriptDriver)
    if report.subject.input_types and not (inputs or report.subject.input_sets or is_run):
        notes.append("The report has no inputs, so random ones with a fixed seed are used.")
    return notes

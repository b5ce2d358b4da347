"""The panel that takes a bug report, its inputs, and the options to build it with."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import traitlets

from kit import intake
from kit.files import check_size
from kit.formats.subject import Subject
from kit.runner.targets import list_targets
from kit.semantics.input_files import is_array
from kit.ui.base.panel import Banner, Panel, view_files, view_script
from kit.ui.base.tasks import Task
from kit.ui.reproducer.report_history import ReportHistory
from kit.ui.reproducer.report_notes import BLANK_FORM, form_of, notes_on
from kit.ui.reproducer.report_reading import SubmissionReading, read_submission
from kit.ui.reproducer.submission import PASTED, Submission

_EXAMPLE = Path(__file__).with_name("example_report.md")
_INPUT_SUFFIXES = (".json", ".npz", ".npy")


class ReportPanel(Panel):
    _esm = view_script("typing.js", "report_form.js", "report.js")
    _css = view_files("report.css")

    text = traitlets.Unicode().tag(sync=True)
    typed_inputs = traitlets.Unicode().tag(sync=True)
    typed_expected = traitlets.Unicode().tag(sync=True)
    #: The name of the uploaded "report", those of the "inputs", and whether they "override".
    files = traitlets.Dict().tag(sync=True)
    #: The result of reading: "notes", a "problem", "names" to choose from, or a request to "trust".
    reading = traitlets.Dict().tag(sync=True)
    #: The number and label of each "earlier" report, and a notice about the one that was "left".
    kept = traitlets.Dict().tag(sync=True)
    targets = traitlets.List[Any]().tag(sync=True)
    form = traitlets.Dict(BLANK_FORM).tag(sync=True)
    running = traitlets.Bool(False).tag(sync=True)

    def __init__(self, banner: Banner, changed: Callable[[], None]) -> None:
        super().__init__(banner)
        self.history = ReportHistory()
        self.latest = SubmissionReading()
        #: The form as the report filled it in. While it is unchanged, the report's own code builds.
        self.offered = BLANK_FORM
        self._changed = changed
        self._arriving = bytearray()
        self._readings = 0
        self.list_targets()
        self.react("targets", self._read)  # An install may have added the report's own target.
        self.actions |= {
            "paste": self.paste,
            "example": lambda: self.paste(_EXAMPLE.read_text("utf-8")),
            "upload": self._receive,
            "remove": self._remove,
            "type_inputs": self._type_inputs,
            "type_expected": lambda text: self._revise(expected=text),
            "set_options": self.set_options,
            "choose": lambda name: self._revise(choose=name, trust=False),
            "trust": self._trust,
            "reopen": self._reopen,
            "adopt": self._adopt,
        }
        self.publish()

    @property
    def program(self) -> Subject | None:
        report = self.history.current.report
        return report.subject if report else None

    @property
    def _given(self) -> Submission:
        return self.history.current.given

    def list_targets(self) -> None:
        usable = (target for target in list_targets() if target.build and not target.unavailable)
        self.targets = [(target.name, target.description) for target in usable]

    def paste(self, text: str, in_place: bool = False, undone: bool = False) -> None:
        """Take the report's text, after an edit of only a part, an undo or redo, or neither."""
        if in_place and not undone and text.strip() and not self._given.is_blank:
            self.history.revise(content=text, trust=False)
        else:
            self.history.receive(text, PASTED, undone=undone and in_place)
        self._read()

    def upload(self, name: str, data: bytes, folder: Path | None = None) -> None:
        if name.lower().endswith(_INPUT_SUFFIXES):
            self._revise(files={**(self._given.arrays if is_array(name) else {}), name: data})
            return
        if not self._given.is_blank and not intake.candidates(data, name):
            intake.read(data, name)  # A file with no program raises, and so displaces nothing.
        self.history.receive(data, name, folder)
        self._read()

    def set_options(self, **fields: Any) -> None:
        chosen = {**self._given.options, **fields}
        self.history.revise(options={k: v for k, v in chosen.items() if v != self.offered.get(k)})
        self._announce()

    def _revise(self, **change: Any) -> None:
        self.history.revise(**change)
        self._read()

    def _type_inputs(self, text: str) -> None:
        self._revise(inputs=text, files=self._given.arrays)

    def _remove(self, name: str) -> None:
        self._revise(files={k: v for k, v in self._given.files.items() if k != name})

    def _reopen(self, number: int) -> None:
        for record in self.history.records:
            if record.number == number:
                self.history.open(record)
                self._read()

    def _adopt(self) -> None:
        """Give this report the inputs and options of the one that was left."""
        if left := self.history.left:
            self.history.left = None
            self._revise(keep=bool(self._given.entries), **left.given.entries)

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
        if asked == self._readings and self.latest.asks_for_trust:
            self._revise(trust=True, choose=self.latest.shown["chosen"])

    def publish(self) -> None:
        """Show the current record. Everything in the view but `running` comes from here."""
        record, given, usable = self.history.current, self._given, dict(self.targets)
        latest = self.latest
        # While an edited text is being read, the form keeps what its last version filled in.
        if record.report or not self.tasks.current:
            self.offered = form_of(record.report, usable)
        form, notes = self.offered | dict(given.options), []
        if record.report and latest.shown.get("ready"):
            chosen = latest.origin_of_inputs, latest.expected is not None, form != self.offered
            notes = notes_on(record.report, *chosen, usable)
        state = {"notes": notes, "busy": bool(self.tasks.current), "asked": self._readings}
        with self.hold_sync():
            self.text = given.content if isinstance(given.content, str) else ""
            self.typed_inputs, self.typed_expected = given.inputs, given.expected
            self.files = {
                "report": given.name if isinstance(given.content, bytes) else "",
                "inputs": list(given.files),
                "override": given.overrides_typed_inputs,
            }
            self.form, self.reading = form, latest.shown | state
            self.kept = self.history.for_view()

    def _read(self) -> None:
        given, known = self._given, self.history.current.report

        def work(task: Task) -> None:
            task.deliver(take, read_submission(given, known, task))

        def take(reading: SubmissionReading) -> None:
            self.latest, self.history.current.report = reading, reading.report

        self._readings += 1
        self.latest = SubmissionReading()
        self.tasks.start(work, self._announce)
        self._announce()

    def _announce(self) -> None:
        self.publish()
        self._changed()

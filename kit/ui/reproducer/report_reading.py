"""Reading what the user entered, into a program that can be run or a question for the user."""

from dataclasses import dataclass, field
from typing import Any

from kit import intake
from kit.errors import Ambiguous, InputError, Misspelt, NeedsTrust
from kit.intake.untrusted.driver import StaticDriver
from kit.runner.case import Case
from kit.semantics.expected import GivenOutputs
from kit.semantics.input_files import read_sets
from kit.semantics.inputs import Inputs
from kit.ui.base.tasks import Task
from kit.ui.reproducer.submission import Submission
from kit.workers.supervisor import Stopped

_PARTLY_UNDERSTOOD = "Relay Lab cannot rule out a fault unless it runs the report's own code"
_OWN_NAME = "A module that uses a name of your own TVM can run only with trust"


@dataclass
class SubmissionReading:
    """It holds as much as could be read before the first problem."""

    report: intake.Report | None = None
    inputs: tuple[Inputs, ...] | None = None
    origin_of_inputs: str = ""
    expected: GivenOutputs | None = None
    #: The Python that trusting the report would run, if the user is being asked.
    code: str = ""
    #: For the view: "names" to choose from, a "question", a "problem" and its "line", a reason
    #: to "trust" (or to do so "unless" a name is a typo), and whether the program is "ready".
    shown: dict[str, Any] = field(default_factory=dict)

    @property
    def asks_for_trust(self) -> bool:
        return "trust" in self.shown or "unless" in self.shown


def read_submission(
    given: Submission, known: intake.Report | None, task: Task
) -> SubmissionReading:
    """`known` is the report, if this same source has been read before."""
    reading = SubmissionReading(known)
    try:
        if not given.is_blank:
            _fill(reading, given, task)
    except Ambiguous as asked:
        reading.shown |= {"names": asked.names, "chosen": None, "question": f"{asked.problem}."}
    except NeedsTrust as asked:
        reading.shown["trust"], reading.code = asked.what, asked.code
    except Misspelt as error:
        reading.shown |= {"problem": str(error), "line": error.line, "unless": _OWN_NAME}
    except InputError as error:
        reading.shown["problem"] = str(error)
    except Stopped:
        reading.shown["problem"] = "Stopped."
    if reading.asks_for_trust and not reading.code:
        reading.code = intake.python_in(given.content, given.name)
    return reading


def _fill(reading: SubmissionReading, given: Submission, task: Task) -> None:
    names = intake.candidates(given.content, given.name)
    # Keep the user's choice of program for as long as the report still contains it.
    choose = given.choose if given.trust or given.choose in names else None
    reading.shown |= {"names": names, "chosen": choose}
    how: dict[str, Any] = {"choose": choose, "trust": given.trust, "folder": given.folder}
    reading.report = reading.report or intake.read(given.content, given.name, stop=task.stop, **how)
    program = reading.report.subject
    reading.inputs, reading.origin_of_inputs = given.input_sets(program)
    if given.expected.strip():
        reading.expected = read_sets(given.expected.encode(), "expected")
        Case.of(program, reading.inputs, task.check_cancel, reading.expected)
    if isinstance(program.driver, StaticDriver) and program.driver.read.gap:
        reading.shown["trust"] = _PARTLY_UNDERSTOOD
    reading.shown["ready"] = True

"""What the code of a report does with TVM, whether that was read or observed."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from kit.backends.build import Build
from kit.formats.subject import Subject
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs
from kit.semantics.reasons import Reason
from kit.upstream import stages
from kit.workers.symptoms import Ending


@dataclass(frozen=True, eq=False)
class ScriptCall:
    inputs: Inputs
    #: What it gave, and the inputs that it changed. None unless it was seen to return.
    outputs: tuple[Array, ...] | None = None
    changed: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Experiment:
    """One build that the report makes, in a form that the kit can make again."""

    program: Subject
    build: Build
    line: int
    calls: tuple[ScriptCall, ...] = ()
    #: False if the report stops after the passes.
    is_built: bool = True
    #: The program that says what is right, if `program` was made from it by steps that the kit
    #: cannot repeat, such as a schedule.
    meaning: Subject | None = None
    #: Why it would prove little if the results were right.
    caveat: Reason | None = None
    #: Whether a comparison of the script's own passed after its last call.
    is_checked: bool = False


class Culprit(Enum):
    """Where a script's failure came from."""

    TVM = auto()
    #: A comparison of the script's own, about a value from TVM.
    CHECK = auto()
    #: The script itself, or a package other than TVM.
    SCRIPT = auto()


@dataclass(frozen=True, eq=False)
class ScriptFailure:
    """A failure while a script ran. The script may have caught it and gone on."""

    source: Culprit
    symptom: Ending
    line: int | None
    #: As a row has it, or "import", or "script" for any other use of TVM.
    stage: str = stages.SCRIPT
    #: What TVM was working on, with the failing call as its last.
    experiment: Experiment | None = None
    #: The arrays that a failed comparison may have compared.
    arrays: tuple[Array, ...] = ()
    was_caught: bool = False


@dataclass(frozen=True, eq=False)
class Account:
    experiments: tuple[Experiment, ...] = ()
    #: Why the account may be incomplete. Then nothing in it is `ok`.
    gap: Reason | None = None
    #: Whether the script ran. Only then can there be failures and passed checks.
    is_observed: bool = False
    failures: tuple[ScriptFailure, ...] = ()
    has_passed_a_check: bool = False

    @property
    def typical(self) -> Experiment | None:
        """The last that is built, and of those one with passes, since a baseline has fewer."""
        ranked = sorted(self.experiments, key=lambda x: (x.is_built, len(x.build.passes)))
        return ranked[-1] if ranked else None

    def with_own_inputs(self, program: Subject) -> Subject:
        """The program, with each set of inputs that the report calls it on."""
        own = (each for each in self.experiments if each.program is program)
        sets = distinct_inputs(call for each in own for call in each.calls)
        return program.with_inputs(sets) if sets else program


def distinct_inputs(calls: Iterable[ScriptCall]) -> tuple[Inputs, ...]:
    sets = (call.inputs for call in calls)
    return tuple(
        {tuple((x.shape, x.tobytes()) for x in each.values()): each for each in sets}.values()
    )

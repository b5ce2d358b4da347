"""What a report's script does with TVM, found either by reading it or by watching it run."""

from dataclasses import dataclass, replace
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
    #: The call's results, which are None unless it was seen to return, and the inputs it changed.
    outputs: tuple[Array, ...] | None = None
    changed: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Experiment:
    """One build that the report makes, in a form that the kit can repeat."""

    program: Subject
    build: Build
    line: int
    calls: tuple[ScriptCall, ...] = ()
    #: False if the report stops after the passes.
    is_built: bool = True
    #: The original program, which defines the right results, if `program` was derived from it by
    #: steps that the kit cannot repeat, such as a schedule.
    meaning: Subject | None = None
    #: Why correct results would not be enough for the verdict `ok`.
    caveat: Reason | None = None
    #: Whether one of the script's own comparisons passed after this build's last call.
    is_checked: bool = False


class Culprit(Enum):
    """Where a script's failure came from."""

    TVM = auto()
    #: One of the script's own comparisons, applied to a value from TVM.
    CHECK = auto()
    #: The script itself, or a package other than TVM.
    SCRIPT = auto()


@dataclass(frozen=True, eq=False)
class ScriptFailure:
    """A failure while a script ran. The script may have caught it and gone on."""

    source: Culprit
    symptom: Ending
    line: int | None
    #: One of the values of `Row.stage`.
    stage: str = stages.SCRIPT
    #: The build that TVM was working on. If a call failed, it is the last of the build's calls.
    experiment: Experiment | None = None
    #: The arrays that a failed comparison may have compared.
    arrays: tuple[Array, ...] = ()
    was_caught: bool = False


@dataclass(frozen=True, eq=False)
class Account:
    experiments: tuple[Experiment, ...] = ()
    #: Why the account may be incomplete. If this is set, no row of the report is `ok`.
    gap: Reason | None = None
    #: Whether the script ran. Only then can there be failures and passed checks.
    is_observed: bool = False
    failures: tuple[ScriptFailure, ...] = ()
    has_passed_a_check: bool = False

    @property
    def typical(self) -> Experiment | None:
        """The last built experiment with the most passes, since a report's baseline has fewer."""
        ranked = sorted(self.experiments, key=lambda one: (one.is_built, len(one.build.passes)))
        return ranked[-1] if ranked else None

    def with_own_inputs(self, program: Subject) -> Subject:
        """Return the program with every input set that the report calls it on."""
        sets = self._inputs_of(program)
        return program.with_inputs(sets) if sets else program

    def by_program(self) -> tuple[Experiment, ...]:
        """Merge the experiments on each program, for when the user chooses the build."""
        last = {id(experiment.program): experiment for experiment in self.experiments}
        return tuple(
            replace(experiment, calls=tuple(map(ScriptCall, self._inputs_of(experiment.program))))
            for experiment in last.values()
        )

    def _inputs_of(self, program: Subject) -> tuple[Inputs, ...]:
        distinct = {
            tuple((array.shape, array.tobytes()) for array in call.inputs.values()): call.inputs
            for experiment in self.experiments
            if experiment.program is program
            for call in experiment.calls
        }
        return tuple(distinct.values())

"""The conditions on a program, its inputs and its build under which a known fault occurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from kit.backends.operator_rewrites import Calls, holds
from kit.backends.styles.names import Style
from kit.formats.model_calls import ModelCalls
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.types import TensorType, is_dynamic
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.patterns import PATTERNS, Site
from kit.semantics.typed import TypedProgram


@dataclass(frozen=True)
class Trigger:
    """Every part that is stated must hold. `build` and `tensor` are Jinja expressions."""

    #: A condition on the fields of `Build`.
    build: str = "true"
    #: A condition on `dtype`, `shape` and `dynamic`, which some tensor must meet.
    tensor: str | None = None
    #: The program must have a call that matches one of these.
    calls: Sequence[Calls] = ()
    #: A name in `PATTERNS`.
    pattern: str | None = None
    #: A hazard, which the guilty call of a schedule must have met.
    hazard: str | None = None

    def is_in(self, evidence: FaultEvidence) -> bool:
        """For an untranslatable program, check only the build and the operators' names."""
        if not holds(self.build, **vars(evidence.build)):
            return False
        if self.hazard and self.hazard not in evidence.guilty_hazards:
            return False
        if not evidence.translation:
            operators = {name for kind in self.calls for name in kind.operators}
            return not operators or not operators.isdisjoint(evidence.case.program.constructs)
        return (
            (not self.tensor or _has_tensor(evidence, self.tensor))
            and (not self.calls or bool(matching_calls(evidence.program, self.calls)))
            and (not self.pattern or any(True for _ in PATTERNS[self.pattern](evidence)))
        )

    def is_at(self, calls: ModelCalls, at: int, model: Subject) -> bool:
        """Whether that call of the model matches one of `calls`."""
        operator = calls.operators[at]
        kinds = [
            kind for kind in self.calls if any(map(partial(fnmatchcase, operator), kind.operators))
        ]
        if any(kind.when == "true" for kind in kinds):
            return True
        facts = calls.facts(at) if kinds else None
        about = {"op": operator, "dynamic": any(map(is_dynamic, model.input_types.values()))}
        return facts is not None and any(holds(kind.when, **facts | about) for kind in kinds)

    def sites(self, evidence: FaultEvidence) -> list[Site]:
        """Return the matching calls and the pattern's sites, which are where the fault occurs."""
        calls = matching_calls(evidence.program, self.calls)
        return [*calls, *(PATTERNS[self.pattern](evidence) if self.pattern else ())]


def matching_calls(program: TypedProgram, kinds: Sequence[Calls]) -> list[n.OpCall]:
    calls = (node for node in program.module.walk() if isinstance(node, n.OpCall))
    return [call for call in calls if any(kind.covers(call, program) for kind in kinds)]


def _has_tensor(evidence: FaultEvidence, condition: str) -> bool:
    # A translation replaces symbolic extents with numbers, so look at the original inputs too.
    types = [*evidence.program.types.values(), *evidence.case.program.input_types.values()]
    symbolic = Style.SYMBOLIC in evidence.build.style
    return any(
        holds(
            condition, dtype=type_.dtype, shape=type_.shape, dynamic=symbolic or is_dynamic(type_)
        )
        for type_ in set(types)
        if isinstance(type_, TensorType)
    )

"""What a program, its inputs and its build must hold for a catalogued fault to strike."""

from collections.abc import Sequence
from dataclasses import dataclass

from kit.backends.operator_rewrites import Calls, holds
from kit.ir import nodes as n
from kit.ir.types import TensorType, is_dynamic
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.patterns import PATTERNS, Site


@dataclass(frozen=True)
class Trigger:
    """Every part that is stated must hold. `build` and `tensor` are Jinja expressions."""

    #: It sees the fields of `Build`.
    build: str = "true"
    #: It must hold of some tensor, and sees its `dtype` and `shape`, and `dynamic`.
    tensor: str | None = None
    #: The program must have a call that one of them covers.
    calls: Sequence[Calls] = ()
    #: A name in `PATTERNS`.
    pattern: str | None = None

    def is_in(self, found: FaultEvidence) -> bool:
        """Of a program that the kit cannot read, only the build and the operators are checked."""
        if not holds(self.build, **vars(found.build)):
            return False
        if not found.reading:
            operators = {name for kind in self.calls for name in kind.operators}
            return not operators or not operators.isdisjoint(found.case.program.constructs)
        return (
            (not self.tensor or self._has_tensor(found, self.tensor))
            and (not self.calls or bool(self._calls_in(found)))
            and (not self.pattern or any(True for _ in PATTERNS[self.pattern](found)))
        )

    def sites(self, found: FaultEvidence) -> list[Site]:
        """Where the fault strikes. It is empty if the trigger names neither calls nor a pattern."""
        return [*self._calls_in(found), *(PATTERNS[self.pattern](found) if self.pattern else ())]

    def _calls_in(self, found: FaultEvidence) -> list[n.OpCall]:
        program = found.program
        calls = (node for node in program.module.walk() if isinstance(node, n.OpCall))
        return [call for call in calls if any(kind.covers(call, program) for kind in self.calls)]

    @staticmethod
    def _has_tensor(found: FaultEvidence, condition: str) -> bool:
        # A reading has numbers for the symbolic extents that the subject's own types still have.
        types = [*found.program.types.values(), *found.case.program.input_types.values()]
        return any(
            holds(condition, dtype=tensor.dtype, shape=tensor.shape, dynamic=is_dynamic(tensor))
            for tensor in {type_ for type_ in types if isinstance(type_, TensorType)}
        )

"""Relay text as a format."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from kit import ops
from kit.formats.common.found import FoundProgram
from kit.formats.common.paste import Paste
from kit.formats.format import Format, Reducible
from kit.formats.relay.edits.candidate import ProgramCandidate
from kit.formats.relay.edits.untyped import UntypedCandidate
from kit.formats.relay.finding import relay_candidate, relay_programs
from kit.formats.relay.program import Program
from kit.formats.relay.untyped import UntypedRelay, relay_subject
from kit.formats.relay.watching import ProgramWatcher
from kit.formats.subject import Subject
from kit.formats.watching import Watcher
from kit.semantics.inputs import Inputs


class RelayFormat(Format):
    name = "relay"
    description = "Relay text"
    subjects = (Program, UntypedRelay)

    def find(self, paste: Paste) -> Iterable[FoundProgram]:
        return relay_programs(paste)

    def read_captured(self, text: str, name: str) -> FoundProgram:
        return relay_candidate(text, name)

    def reducible(
        self,
        program: Program | UntypedRelay,
        input_sets: Sequence[Inputs],
        hints: Collection[str],
        name: str,
    ) -> Reducible:
        def realise(candidate: ProgramCandidate) -> Subject:
            # It is parsed from its text, so that what is tested is exactly what will be saved.
            return replace(
                relay_subject(candidate.text, name), input_sets=candidate.edit.input_sets
            )

        if isinstance(program, UntypedRelay):
            return Reducible(UntypedCandidate.of_given(program, input_sets[0]), realise)
        # A message such as "unknown intrinsic tir.atan" or "fused_abs_add" points to an operator.
        suspects = {op for op in ops.OPERATORS if op.rpartition(".")[2] in hints}
        return Reducible(ProgramCandidate.of(program, input_sets, suspects), realise)

    def watcher(self, program: Program | UntypedRelay, inputs: Inputs) -> Watcher | None:
        return ProgramWatcher(program) if isinstance(program, Program) else None

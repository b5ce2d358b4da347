"""Relay text as a format."""

from collections.abc import Collection, Iterable, Sequence

from kit import ops
from kit.formats.common.found import FoundProgram
from kit.formats.common.paste import Paste
from kit.formats.format import Format, Reducible
from kit.formats.relay.edits.candidate import ProgramCandidate
from kit.formats.relay.edits.editor import EditedProgram
from kit.formats.relay.edits.untyped import UntypedCandidate
from kit.formats.relay.finding import found_relay, relay_programs
from kit.formats.relay.program import Program
from kit.formats.relay.untyped import UntypedRelay, relay_subject
from kit.formats.relay.watching import ProgramWatcher
from kit.formats.subject import Subject
from kit.formats.watching import Watcher
from kit.semantics.inputs import Inputs

_Relay = Program | UntypedRelay


class RelayFormat(Format):
    name = "relay"
    description = "Relay text"
    subjects = (Program, UntypedRelay)

    def find(self, paste: Paste) -> Iterable[FoundProgram]:
        return relay_programs(paste)

    def read_captured(self, text: str, name: str) -> FoundProgram:
        return found_relay(text, name)

    def reducible(
        self, program: _Relay, input_sets: Sequence[Inputs], hints: Collection[str], name: str
    ) -> Reducible:
        def realise(candidate: ProgramCandidate) -> Subject:
            # Parse the text, so that what is tested is exactly what will be saved.
            return relay_subject(candidate.text, name).with_inputs(candidate.edit.input_sets)

        if isinstance(program, UntypedRelay):
            edit = EditedProgram(program.partly_typed.module, (input_sets[0],))
            return Reducible(UntypedCandidate.of_edit(edit), realise)
        # A message such as "unknown intrinsic tir.atan" or "fused_abs_add" points to an operator.
        suspects = {op for op in ops.OPERATORS if op.rpartition(".")[2] in hints}
        return Reducible(ProgramCandidate.of(program, input_sets, suspects), realise)

    def watcher(self, program: _Relay, inputs: Inputs) -> Watcher | None:
        return ProgramWatcher(program) if isinstance(program, Program) else None

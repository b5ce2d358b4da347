"""Untyped Relay text, as a candidate for the reducer.

Without types or values, an edit can only delete code. TVM's Relay checks what is left.
"""

from typing import Self

from kit.errors import InputError
from kit.formats.relay.edits import deletions, simplifications, slices
from kit.formats.relay.edits.candidate import ProgramCandidate
from kit.formats.relay.edits.editor import EditedProgram, Edits, ProgramEditor
from kit.formats.relay.edits.recording import Definedness, Recording
from kit.formats.relay.untyped import relay_subject, with_declared_types
from kit.ir import nodes as n
from kit.reducer.search import spread


class UntypedCandidate(ProgramCandidate):
    _SIMPLIFICATIONS = (simplifications.flatten_blocks, simplifications.rename_inputs)

    @classmethod
    def of_edit(cls, edit: EditedProgram) -> Self:
        typed = with_declared_types(edit.module, (), "<text>")
        return cls(edit, (), typed, (Recording(edit.input_sets[0], {}, 0, Definedness.WHOLLY),))

    def checked(self, parent: ProgramCandidate) -> Self | None:
        """Parse the text, to catch a variable that has gone out of scope."""
        candidate = self.of_edit(self.edit)
        try:
            relay_subject(candidate.text)
        except InputError:
            return None
        return candidate

    def _deletions(self, editor: ProgramEditor) -> list[Edits]:
        calls, ifs = spread(editor.operator_calls), editor.all(n.If)
        return [
            deletions.drop_unused(editor),
            (slices.hoisted(editor, call, keeps_tensors=True) for call in calls),
            (
                editor.edited({**editor.dropped_annotations, call: arg})
                for call in calls
                for arg in call.args
            ),
            (editor.edited({if_: branch}) for if_ in ifs for branch in (if_.then, if_.otherwise)),
            deletions.drop_fields(editor),
        ]

"""Relay text that the kit cannot type, as something to reduce.

With no types and no values, an edit can only keep less of it. Real Relay checks what is left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kit.errors import InputError
from kit.formats.relay.edits import deletions, simplifications, slices
from kit.formats.relay.edits.candidate import ProgramCandidate
from kit.formats.relay.edits.editor import EditedProgram
from kit.formats.relay.edits.recording import Definedness, Recording
from kit.formats.relay.untyped import UntypedRelay, relay_subject
from kit.ir import nodes as n
from kit.ir.types import Type, TypeParam
from kit.reducer.search import spread
from kit.semantics.inputs import Inputs
from kit.semantics.typed import TypedProgram

#: No expression can stand for a value of this type.
_UNKNOWN = TypeParam("")
_SIMPLIFICATIONS = (simplifications.flatten_blocks, simplifications.rename_inputs)


@dataclass(frozen=True, eq=False)
class UntypedCandidate(ProgramCandidate):
    @classmethod
    def of_given(cls, given: UntypedRelay, inputs: Inputs) -> UntypedCandidate:
        return cls._of(EditedProgram(given.partly_typed.module, (inputs,)))

    @classmethod
    def _of(cls, edit: EditedProgram) -> UntypedCandidate:
        stated: dict[n.Node, Type] = {
            x: x.annotation for x in edit.module.walk() if isinstance(x, n.Var) and x.annotation
        }
        typed = TypedProgram(edit.module, defaultdict(lambda: _UNKNOWN, stated))
        return cls(edit, (), typed, (Recording(edit.input_sets[0], {}, 0, Definedness.WHOLLY),))

    def checked(self, parent: ProgramCandidate) -> UntypedCandidate | None:
        """The parser finds a variable that has gone out of scope."""
        candidate = self._of(self.edit)
        try:
            relay_subject(candidate.text)
        except InputError:
            return None
        return candidate

    def deletions(self) -> Sequence[Iterable[UntypedCandidate]]:
        editor = self._editor
        calls = spread(editor.operator_calls)
        series: list[Iterable[EditedProgram | None]] = [
            deletions.drop_unused(editor),
            (slices.hoisted(editor, call, keeps_tensors=True) for call in calls),
            (editor.edited({**editor.loosened, x: arg}) for x in calls for arg in x.args),
            (editor.edited({x: b}) for x in editor.all(n.If) for b in (x.then, x.otherwise)),
            deletions.drop_fields(editor),
        ]
        return [(UntypedCandidate(each) for each in edits if each) for edits in series]

    def simplifications(self) -> Iterator[tuple[Hashable, UntypedCandidate]]:
        for kind in _SIMPLIFICATIONS:
            for name, edit in kind(self._editor):
                yield (kind, name), UntypedCandidate(edit)

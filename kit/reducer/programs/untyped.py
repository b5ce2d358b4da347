"""Relay text that the kit cannot type, as something to reduce.

With no types and no values, an edit can only keep less of it. Real Relay checks what is left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kit.errors import InputError
from kit.given import GivenRelay, relay_subject
from kit.ir import nodes as n
from kit.ir.types import Type, TypeParam
from kit.reducer.programs import cuts, polishes, slices
from kit.reducer.programs.draft import ProgramDraft
from kit.reducer.programs.editor import Sketch
from kit.reducer.recording import Definedness, Recording
from kit.reducer.search import spread
from kit.semantics.inputs import Inputs
from kit.semantics.typed import TypedProgram

#: No expression can stand for a value of this type.
_UNKNOWN = TypeParam("")
_POLISHES = (polishes.flatten_blocks, polishes.rename_inputs)


@dataclass(frozen=True, eq=False)
class UntypedDraft(ProgramDraft):
    @classmethod
    def of_given(cls, given: GivenRelay, inputs: Inputs) -> UntypedDraft:
        return cls._of(Sketch(given.sketch.module, (inputs,)))

    @classmethod
    def _of(cls, sketch: Sketch) -> UntypedDraft:
        stated: dict[n.Node, Type] = {
            x: x.annotation for x in sketch.module.walk() if isinstance(x, n.Var) and x.annotation
        }
        typed = TypedProgram(sketch.module, defaultdict(lambda: _UNKNOWN, stated))
        return cls(sketch, (), typed, (Recording(sketch.input_sets[0], {}, 0, Definedness.WHOLLY),))

    def checked(self, parent: ProgramDraft) -> UntypedDraft | None:
        """The parser finds a variable that has gone out of scope."""
        draft = self._of(self.sketch)
        try:
            relay_subject(draft.text)
        except InputError:
            return None
        return draft

    def cuts(self) -> Sequence[Iterable[UntypedDraft]]:
        editor = self._editor
        calls = spread(editor.operator_calls)
        series: list[Iterable[Sketch | None]] = [
            cuts.drop_unused(editor),
            (slices.hoisted(editor, call, keeps_tensors=True) for call in calls),
            (editor.edited({**editor.loosened, x: arg}) for x in calls for arg in x.args),
            (editor.edited({x: b}) for x in editor.all(n.If) for b in (x.then, x.otherwise)),
            cuts.drop_fields(editor),
        ]
        return [(UntypedDraft(each) for each in sketches if each) for sketches in series]

    def polishes(self) -> Iterator[tuple[Hashable, UntypedDraft]]:
        for kind in _POLISHES:
            for name, sketch in kind(self._editor):
                yield (kind, name), UntypedDraft(sketch)

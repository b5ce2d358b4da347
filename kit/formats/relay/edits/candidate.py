"""A Relay program and its inputs, as a candidate for the reducer."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from kit.errors import InputError
from kit.formats.relay.edits import deletions, simplifications, slices
from kit.formats.relay.edits.editor import EditedProgram, Edits, ProgramEditor
from kit.formats.relay.edits.recording import Recording, record
from kit.ir import nodes as n
from kit.ir.types import is_dynamic
from kit.reducer import arrays
from kit.reducer.probabilities import SUSPECT_WEIGHT, Part
from kit.semantics.inputs import Inputs, input_sets_for
from kit.semantics.typed import TypedProgram

#: What each kind of node adds to the size. An input adds 1, so it is simpler than a constant.
_COSTS: dict[type[n.Node], int] = {
    **dict.fromkeys((n.OpCall, n.If, n.Call, n.Function), 4),
    **dict.fromkeys((n.Match, n.RefCreate, n.RefRead, n.RefWrite), 5),
    **dict.fromkeys((n.Constant, n.Tuple, n.Project, n.Construct, n.ConstructorFunction), 2),
    **dict.fromkeys((n.Arm, n.ConstructorPattern, n.TuplePattern), 1),
}
#: How likely a fault is to need a node of each kind.
_WEIGHTS: dict[type[n.Node], float] = {
    **dict.fromkeys(_COSTS, 0.1),
    **dict.fromkeys((n.If, n.Match), 0.5),
    n.OpCall: 1,
}


@dataclass(frozen=True, eq=False)
class ProgramCandidate:
    edit: EditedProgram
    #: The operators that the failure points to.
    suspects: Collection[str] = ()
    #: `checked` sets these: the typed program, and its run on each input set.
    typed: TypedProgram | None = None
    recordings: tuple[Recording, ...] = ()

    _SIMPLIFICATIONS: ClassVar[Sequence[simplifications.Kind]] = simplifications.KINDS

    @classmethod
    def of(
        cls, program: TypedProgram, input_sets: Sequence[Inputs], suspects: Collection[str] = ()
    ) -> ProgramCandidate:
        """Create a candidate from a program that fails on its first input set."""
        # Parts are identified by source span, and generated nodes have none, so parse the text.
        typed = TypedProgram.from_text(replace(program, input_sets=()).astext())
        recordings = tuple(record(typed, inputs) for inputs in input_sets)
        return cls(EditedProgram(typed.module, tuple(input_sets)), suspects, typed, recordings)

    @cached_property
    def text(self) -> str:
        assert self.typed
        return self.typed.astext()

    @cached_property
    def key(self) -> Hashable:
        return self.text, arrays.fingerprint(self.edit.input_sets)

    @cached_property
    def size(self) -> int:
        params = sum(len(node.params) for node in self._nodes if isinstance(node, n.Function))
        return params + sum(_COSTS.get(type(node), 0) for node in self._nodes)

    @cached_property
    def details(self) -> tuple[int, ...]:
        module, input_sets = self.edit.module, self.edit.input_sets
        cases = [case for data in module.data_types.values() for case in data.constructors.values()]
        words = len(self._nodes) + sum(1 + len(fields) for fields in cases)
        words += sum(len(node.attrs) for node in self._nodes if isinstance(node, n.OpCall))
        inputs = module.functions["main"].params
        words += sum(is_dynamic(param.annotation) for param in inputs if param.annotation)
        tensors = [node.array for node in self._nodes if isinstance(node, n.Constant)]
        tensors += input_sets[0].values()
        names = sum(len(param.name) for param in inputs)
        return words, len(input_sets), *arrays.measure(tensors), names

    @cached_property
    def parts(self) -> dict[Part, float]:
        return {
            (node.span.start, node.span.end): _WEIGHTS[type(node)]
            * (SUSPECT_WEIGHT if self._is_suspect(node) else 1)
            for node in self._nodes
            if node.span and type(node) in _WEIGHTS
        }

    def checked(self, parent: ProgramCandidate) -> ProgramCandidate | None:
        try:
            typed = TypedProgram.from_module(self.edit.module)
            input_sets = input_sets_for(typed, self.edit.input_sets)
        except InputError:
            return None
        if not typed.first_order_result:
            return None
        longest = max(parent.recordings, key=lambda run: run.steps)
        first = record(typed, input_sets[0], longest)
        if not first.is_as_defined_as(parent.recordings[0]):
            return None
        others = (record(typed, inputs, longest) for inputs in input_sets[1:])
        recordings = (first, *(run for run in others if run.definedness))
        edit = EditedProgram(typed.module, tuple(recording.inputs for recording in recordings))
        return ProgramCandidate(edit, self.suspects, typed, recordings)

    def deletions(self) -> Sequence[Iterable[Self]]:
        series = self._deletions(self._editor)
        return [map(self._candidate, filter(None, edits)) for edits in series]

    def simplifications(self) -> Iterator[tuple[Hashable, Self]]:
        for kind in self._SIMPLIFICATIONS:
            for name, edit in kind(self._editor):
                yield (kind, name), self._candidate(edit)

    def _deletions(self, editor: ProgramEditor) -> list[Edits]:
        suspects = [node for node in editor.operator_calls if self._is_suspect(node)]
        return [
            slices.of_operators(editor, suspects),
            slices.of_operators(editor, editor.operator_calls),
            slices.of_expressions(editor),
            *(kind(editor) for kind in deletions.KINDS),
        ]

    @cached_property
    def _editor(self) -> ProgramEditor:
        assert self.typed
        return ProgramEditor(self.typed, self.recordings)

    @cached_property
    def _nodes(self) -> list[n.Node]:
        return list(self.edit.module.walk())

    def _candidate(self, edit: EditedProgram) -> Self:
        return type(self)(edit, self.suspects)

    def _is_suspect(self, node: n.Node) -> bool:
        return isinstance(node, n.OpCall) and node.op in self.suspects

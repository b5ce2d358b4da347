"""A TVMScript module and its inputs, as a candidate for the reducer."""

from __future__ import annotations

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from kit.errors import InputError
from kit.formats.common.python import decorator
from kit.formats.relay.edits.recording import Recording, record
from kit.formats.tvmscript.bindings import bound_by, statements_in
from kit.formats.tvmscript.edits import deletions, kernels, simplifications
from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import computations, constant_index, head, stored_buffers
from kit.formats.tvmscript.trees import rebuilt
from kit.reducer import arrays
from kit.reducer.probabilities import SUSPECT_WEIGHT, Part
from kit.semantics.inputs import Inputs

#: The size of each kind of node. A call has the size `_CALL`.
_COSTS: dict[type[ast.AST], int] = {
    **dict.fromkeys((ast.If, ast.FunctionDef, ast.For), 4),
    **dict.fromkeys((ast.BinOp, ast.With, ast.Expr), 2),
    **dict.fromkeys((ast.arg, ast.Subscript), 1),
}
_CALL = 4
#: How likely a failure is to need each kind of statement, relative to a call.
_WEIGHTS: dict[type[ast.AST], float] = {ast.If: 0.5, ast.For: 0.3}
_MIN_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class ModuleCandidate:
    edit: EditedModule
    #: Names of operators and functions that the failure points to.
    suspects: Collection[str] = ()
    #: `checked` sets these: the module, and the run of its translation if it has one.
    module: TvmScriptModule | None = None
    recording: Recording | None = None

    @classmethod
    def of(
        cls, module: TvmScriptModule, inputs: Inputs, suspects: Collection[str] = ()
    ) -> ModuleCandidate:
        program = module.reading_at(inputs)
        edit = EditedModule(module.syntax.tree, inputs, module.constants)
        return cls(edit, suspects, module, record(program, inputs) if program else None)

    @cached_property
    def key(self) -> Hashable:
        assert self.module
        constants = {str(at): array for at, array in enumerate(self.edit.constants)}
        return self.module.source, arrays.fingerprint([self.edit.inputs, constants])

    @cached_property
    def size(self) -> int:
        return sum(map(_size, self.edit.functions))

    @cached_property
    def details(self) -> tuple[int, ...]:
        nodes = list(ast.walk(self.edit.tree))
        used = {index for index in map(constant_index, nodes) if index is not None}
        tensors = [*self.edit.inputs.values(), *(self.edit.constants[at] for at in used)]
        return len(nodes), *arrays.measure(tensors)

    @cached_property
    def parts(self) -> dict[Part, float]:
        """The statements' weights, keyed by their function, what they bind and what they call."""
        return {
            part: weight * (SUSPECT_WEIGHT if set(part[1:]).intersection(self.suspects) else 1)
            for function in self.edit.functions
            for part, weight in _parts(function).items()
        }

    def checked(self, parent: ModuleCandidate) -> ModuleCandidate | None:
        """Validate the edit. If the module is untranslatable, leave that to TVM."""
        assert parent.module
        old, edit = parent.module, _with_own_constants(self.edit)
        try:
            source = ast.unparse(edit.tree) + "\n"
            module = TvmScriptModule.from_source(
                source, old.name, old.entry, edit.constants, old.trusted
            )
            given = {name: edit.inputs[name] for name in module.input_types if name in edit.inputs}
            inputs, *_ = (*module.inputs(given), {})
        except InputError:
            return None
        if module.why_invalid(inputs) and not old.why_invalid(parent.edit.inputs):
            return None
        recording = None
        if program := module.reading_at(inputs):
            recording = record(program, inputs, parent.recording)
            if not program.first_order_result or not recording.is_as_defined_as(parent.recording):
                return None
        elif parent.recording or self.edit.needs_oracle:
            return None
        if module.why_unrunnable and not old.why_unrunnable:
            return None
        edit = EditedModule(module.syntax.tree, inputs, edit.constants)
        return ModuleCandidate(edit, self.suspects, module, recording)

    def deletions(self) -> Sequence[Iterable[ModuleCandidate]]:
        kinds = (*deletions.KINDS, *kernels.KINDS)
        return [map(self._candidate, filter(None, kind(self._editor))) for kind in kinds]

    def simplifications(self) -> Iterator[tuple[Hashable, ModuleCandidate]]:
        for kind in simplifications.KINDS:
            for name, edit in kind(self._editor):
                yield (kind, name), self._candidate(edit)

    @cached_property
    def _editor(self) -> ModuleEditor:
        assert self.module
        return ModuleEditor(self.module, self.edit.inputs, self.recording)

    def _candidate(self, edit: EditedModule) -> ModuleCandidate:
        return ModuleCandidate(edit, self.suspects)


# Caching pays off, because most edits reuse most function objects.
@lru_cache(maxsize=1024)
def _size(function: ast.FunctionDef) -> int:
    nodes = list(ast.walk(function))
    constants = sum(constant_index(node) is not None for node in nodes)
    calls = len(computations(function)) + constants
    return _CALL * calls + sum(_COSTS.get(type(node), 0) for node in nodes)


@lru_cache(maxsize=1024)
def _parts(function: ast.FunctionDef) -> dict[tuple[str, ...], float]:
    name = function.name
    parts: dict[tuple[str, ...], float] = {("function", name): _MIN_WEIGHT}
    if decorator(function) != "R.function":
        stores = ((f"store in {name}", buffer) for buffer in stored_buffers(function))
        return parts | dict.fromkeys(stores, _WEIGHTS[ast.For])
    for statement in statements_in(function.body):
        place = f"{bound_by(statement)} in {name}"
        if isinstance(statement, ast.If | ast.FunctionDef):
            parts[place, type(statement).__name__] = _WEIGHTS.get(type(statement), _MIN_WEIGHT)
        elif value := getattr(statement, "value", None):
            parts |= {(place, head(call).rpartition(".")[2]): 1 for call in computations(value)}
    return parts


def _with_own_constants(edit: EditedModule) -> EditedModule:
    """Drop the constants that are no longer used, and renumber the rest."""
    uses = {node: at for node in ast.walk(edit.tree) if (at := constant_index(node)) is not None}
    kept = sorted(set(uses.values()))
    changes: dict[ast.AST, ast.AST] = {
        node.slice: ast.Constant(kept.index(index))
        for node, index in uses.items()
        if isinstance(node, ast.Subscript)
    }
    constants = tuple(edit.constants[index] for index in kept)
    return EditedModule(rebuilt(edit.tree, changes), edit.inputs, constants)

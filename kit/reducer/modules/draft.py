"""A TVMScript module with its inputs, as something to reduce."""

from __future__ import annotations

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from kit.errors import InputError
from kit.given import GivenModule
from kit.given.syntax import head
from kit.reducer import arrays
from kit.reducer.beliefs import SUSPECT_WEIGHT, Part
from kit.reducer.modules import cuts, kernels, polishes
from kit.reducer.modules.editor import Editor, Sketch
from kit.reducer.modules.trees import (
    bound_by,
    computations,
    constant_index,
    rebuilt,
    statements_in,
)
from kit.reducer.recording import Recording, record
from kit.semantics.inputs import Inputs
from kit.tvmscript.syntax import decorator

#: What each kind of node adds to the size, beside calls, which add `_CALL`.
_COSTS: dict[type[ast.AST], int] = {
    **dict.fromkeys((ast.If, ast.FunctionDef, ast.For), 4),
    **dict.fromkeys((ast.BinOp, ast.With, ast.Expr), 2),
    **dict.fromkeys((ast.arg, ast.Subscript), 1),
}
_CALL = 4
#: How likely a fault is to need a statement of each kind. One that calls something has 1.
_WEIGHTS: dict[type[ast.AST], float] = {ast.If: 0.5, ast.For: 0.3}
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class ModuleDraft:
    sketch: Sketch
    #: Names of operators and functions that the failure points to.
    suspects: Collection[str] = ()
    #: Once it is checked: the module, with its inputs, and the run of its reading if it has one.
    module: GivenModule | None = None
    recording: Recording | None = None

    @classmethod
    def of(cls, module: GivenModule, inputs: Inputs, suspects: Collection[str] = ()) -> ModuleDraft:
        reading = module.reading_at(inputs)
        sketch = Sketch(module.syntax.tree, inputs, module.constants)
        return cls(sketch, suspects, module, record(reading, inputs) if reading else None)

    @cached_property
    def key(self) -> Hashable:
        assert self.module
        constants = {str(at): each for at, each in enumerate(self.sketch.constants)}
        return self.module.source, arrays.fingerprint([self.sketch.inputs, constants])

    @cached_property
    def size(self) -> int:
        return sum(map(_size, self.sketch.functions))

    @cached_property
    def details(self) -> tuple[int, ...]:
        nodes = list(ast.walk(self.sketch.tree))
        used = {index for index in map(constant_index, nodes) if index is not None}
        tensors = [*self.sketch.inputs.values(), *(self.sketch.constants[at] for at in used)]
        return len(nodes), *arrays.measure(tensors)

    @cached_property
    def parts(self) -> dict[Part, float]:
        """A statement is known by its function, by what it binds and by what it calls."""
        return {
            part: weight * (SUSPECT_WEIGHT if any(x in self.suspects for x in part[1:]) else 1)
            for function in self.sketch.functions
            for part, weight in _parts(function).items()
        }

    def checked(self, parent: ModuleDraft) -> ModuleDraft | None:
        """Where there is no reading, TVM's parser and the control have the last word."""
        assert parent.module
        old, sketch = parent.module, _with_own_constants(self.sketch)
        try:
            source = ast.unparse(sketch.tree) + "\n"
            module = GivenModule.from_source(
                source, old.name, old.entry, sketch.constants, old.trusted
            )
            given = {
                name: sketch.inputs[name] for name in module.input_types if name in sketch.inputs
            }
            inputs, *_ = (*module.inputs(given), {})
        except InputError:
            return None
        if module.flaw(inputs) and not old.flaw(parent.sketch.inputs):
            return None
        recording = None
        if reading := module.reading_at(inputs):
            recording = record(reading, inputs, parent.recording)
            if not reading.first_order_result or not recording.is_as_defined_as(parent.recording):
                return None
        elif (
            parent.recording
            or self.sketch.needs_reading
            or (module.unrunnable and not old.unrunnable)
        ):
            return None
        sketch = Sketch(module.syntax.tree, inputs, sketch.constants)
        return ModuleDraft(sketch, self.suspects, module, recording)

    def cuts(self) -> Sequence[Iterable[ModuleDraft]]:
        return [
            map(self._draft, filter(None, kind(self._editor)))
            for kind in (*cuts.KINDS, *kernels.KINDS)
        ]

    def polishes(self) -> Iterator[tuple[Hashable, ModuleDraft]]:
        for kind in polishes.KINDS:
            for name, sketch in kind(self._editor):
                yield (kind, name), self._draft(sketch)

    @cached_property
    def _editor(self) -> Editor:
        assert self.module
        return Editor(self.module, self.sketch.inputs, self.recording)

    def _draft(self, sketch: Sketch) -> ModuleDraft:
        return ModuleDraft(sketch, self.suspects)


def count_nodes(module: GivenModule) -> int:
    """As a program's are counted. In a kernel, buffers, loops, stores and arithmetic count."""
    count = 0
    for function in (*module.syntax.functions.values(), *module.syntax.kernels.values()):
        nodes = list(ast.walk(function))
        kinds = (ast.FunctionDef, ast.arg, ast.If, ast.For, ast.BinOp)
        count += sum(isinstance(x, kinds) or constant_index(x) is not None for x in nodes)
        if function.name in module.syntax.functions:
            count += len(computations(function))
        else:
            count += sum(head(x).endswith("alloc_buffer") for x in computations(function))
            count += sum(
                isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store) for x in nodes
            )
    return count


# Most edits leave most functions as the very same objects.
@lru_cache(maxsize=1024)
def _size(function: ast.FunctionDef) -> int:
    nodes = list(ast.walk(function))
    constants = sum(constant_index(node) is not None for node in nodes)
    calls = len(computations(function)) + constants
    return _CALL * calls + sum(_COSTS.get(type(node), 0) for node in nodes)


@lru_cache(maxsize=1024)
def _parts(function: ast.FunctionDef) -> dict[tuple[str, ...], float]:
    name = function.name
    parts: dict[tuple[str, ...], float] = {("function", name): _LEAST_WEIGHT}
    if decorator(function) != "R.function":
        stores = (x for x in ast.walk(function) if isinstance(x, ast.Subscript))
        written = (ast.unparse(x.value) for x in stores if isinstance(x.ctx, ast.Store))
        return parts | {(f"store in {name}", each): _WEIGHTS[ast.For] for each in written}
    for statement in statements_in(function.body):
        place = f"{bound_by(statement)} in {name}"
        if isinstance(statement, ast.If | ast.FunctionDef):
            parts[place, type(statement).__name__] = _WEIGHTS.get(type(statement), _LEAST_WEIGHT)
        elif value := getattr(statement, "value", None):
            parts |= {(place, head(x).rpartition(".")[2]): 1 for x in computations(value)}
    return parts


def _with_own_constants(sketch: Sketch) -> Sketch:
    """Only those that it still uses, numbered anew."""
    uses = {x: at for x in ast.walk(sketch.tree) if (at := constant_index(x)) is not None}
    kept = sorted(set(uses.values()))
    changes: dict[ast.AST, ast.AST] = {
        node.slice: ast.Constant(kept.index(index))
        for node, index in uses.items()
        if isinstance(node, ast.Subscript)
    }
    constants = tuple(sketch.constants[index] for index in kept)
    return Sketch(rebuilt(sketch.tree, changes), sketch.inputs, constants)

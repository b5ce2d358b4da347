"""What edits need to know of a checked module, and the one way in which they change it."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from kit.backends.dialect import Dialect
from kit.formats.relay.edits.recording import Recording
from kit.formats.tvmscript.edits import sweeping
from kit.formats.tvmscript.edits.sweeping import Name
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import BindingSite, assigned
from kit.formats.tvmscript.translation.annotations import Annotation
from kit.formats.tvmscript.translation.terms import Untranslatable
from kit.formats.tvmscript.trees import (
    Changes,
    bound_by,
    changed,
    expression,
    rebuilt,
    statements_in,
)
from kit.ir.names import NameSupply
from kit.ir.types import TensorType, Type
from kit.ops.tensor import Array, Tensor
from kit.semantics.inputs import Inputs, sample_array


@dataclass(frozen=True, eq=False)
class EditedModule:
    """What an edit gives. It may be ill-typed."""

    tree: ast.Module
    #: There may be more than the entry takes.
    inputs: Inputs
    constants: tuple[Array, ...]
    #: Whether only the reference could show that it is still defined.
    needs_reading: bool = False

    @property
    def functions(self) -> list[ast.FunctionDef]:
        classes = (each for each in self.tree.body if isinstance(each, ast.ClassDef))
        return [each for each in next(classes).body if isinstance(each, ast.FunctionDef)]


class ModuleEditor:
    """`recording` is the run of the module's reading, if it has one."""

    def __init__(
        self, module: TvmScriptModule, inputs: Inputs, recording: Recording | None
    ) -> None:
        self.module, self.inputs, self.recording = module, inputs, recording
        self.syntax = module.syntax
        self.entry = self.syntax.entry(module.entry)
        self.edit = EditedModule(self.syntax.tree, inputs, module.constants)
        self.types: Mapping[BindingSite, Type] = module.variable_types(inputs)
        #: The statements of the Relax functions, each with the name of the innermost function.
        self.owners: dict[ast.stmt, str] = {}
        for function in self.syntax.functions.values():
            self._enter(function)

    def _enter(self, function: ast.FunctionDef) -> None:
        self.owners |= dict.fromkeys(statements_in(function.body), function.name)
        for statement in statements_in(function.body):
            if isinstance(statement, ast.FunctionDef):
                self._enter(statement)

    @cached_property
    def unused(self) -> list[Name]:
        return sweeping.unused(self.edit.functions, self.syntax.functions, self.entry.name)

    @cached_property
    def loosened(self) -> Changes:
        """Drops the annotations that would refuse an edit which changes a tensor's type."""
        changes: dict[ast.AST, ast.AST] = {
            each: ast.copy_location(ast.Assign([each.target], each.value), each)
            for each in self.owners
            if isinstance(each, ast.AnnAssign) and each.value
        }
        if self.entry.name in self.syntax.functions:
            changes[self.entry] = changed(self.entry, returns=None)
        return changes

    def place(self, statement: ast.stmt) -> BindingSite | None:
        names = bound_by(statement)
        return (
            BindingSite(self.owners[statement], names[0], statement.lineno)
            if len(names) == 1
            else None
        )

    def value(self, place: BindingSite | None, stated: Annotation | None = None) -> Array | None:
        """What an input in the place of that variable should hold, if one can stand for it."""
        if place is None:
            return None
        type_ = self.types.get(place)
        with suppress(Untranslatable):
            type_ = type_ or (stated.type({}) if stated else None)
        if not isinstance(type_, TensorType):
            return None
        if isinstance(recorded := self._values.get(place), Tensor) and recorded.type == type_:
            return recorded.data
        return sample_array(type_, place.line, positive=True)

    def as_inputs(self, statements: Collection[ast.stmt]) -> tuple[Changes, Inputs]:
        """Those of the entry's bindings that can be, each as an input of its name."""
        changes: dict[ast.AST, ast.AST | list[ast.AST]] = {}
        inputs = {}
        supply = NameSupply(self._times_bound)
        for statement in statements:
            place = self.place(statement)
            if place is None or (array := self.value(place)) is None:
                continue
            if self._times_bound[place.name] == 1:
                changes[statement], inputs[place.name] = [], array
            else:
                inputs[name := supply.fresh(place.name)] = array
                changes[statement] = ast.parse(f"{place.name} = {name}").body[0]
        return changes, inputs

    def edited(
        self, changes: Changes, added: Inputs | None = None, spared: Collection[Name] | None = None
    ) -> EditedModule:
        """With nodes replaced and inputs added, and without what is then unused."""
        added = added or {}
        spared = self.unused if spared is None else spared
        touched = {self._globals[node] for node in changes if node in self._globals}
        functions = {}
        for old in self.edit.functions:
            new = old
            if old in touched:
                new = rebuilt(ast.Module([old], []), changes).body[0]  # type: ignore[assignment]
            if old is self.entry and added:
                params = [parameter(name, array) for name, array in added.items()]
                new = changed(new, args=changed(new.args, args=[*new.args.args, *params]))
            if old.name in self.syntax.functions:
                new = sweeping.swept(new, spared, old is self.entry)
            functions[old] = new
        roots = [self.entry.name, *(owner for owner, name in spared if not name)]
        reached = sweeping.reached(list(functions.values()), roots)
        members = [functions.get(each, each) for each in self.syntax.module.body]  # type: ignore[call-overload]
        kept = [x for x in members if not isinstance(x, ast.FunctionDef) or x.name in reached]
        module = changed(self.syntax.module, body=kept)
        body = [module if each is self.syntax.module else each for each in self.syntax.tree.body]
        tree = changed(self.syntax.tree, body=body)
        return EditedModule(
            tree, self.inputs | added, self.module.constants, has_integers(added.values())
        )

    def with_value(self, statement: ast.stmt, value: ast.expr) -> ast.stmt:
        """Without its annotation, since the type may be another."""
        if parts := assigned(statement):
            return ast.copy_location(ast.Assign([parts[0]], value), statement)
        return changed(statement, value=value)

    @cached_property
    def _globals(self) -> dict[ast.AST, ast.FunctionDef]:
        return {node: each for each in self.edit.functions for node in ast.walk(each)}

    @cached_property
    def _times_bound(self) -> Counter[str]:
        nodes = list(ast.walk(self.entry))
        names = [x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        return Counter([*names, *(each.arg for each in nodes if isinstance(each, ast.arg))])

    @cached_property
    def _values(self) -> dict[BindingSite, object]:
        values = self.recording.values if self.recording else {}
        places = self.module.places(self.inputs)
        return {place: values[var] for var, place in places.items() if var in values}


def has_integers(arrays: Iterable[Array]) -> bool:
    """They may be indices, counts or divisors, so not just any values will do."""
    return any(each.dtype.kind in "iu" for each in arrays)


def parameter(name: str, array: Array) -> ast.arg:
    annotation = Dialect().annotation(TensorType(array.shape, array.dtype.name))
    return ast.arg(name, expression(annotation))

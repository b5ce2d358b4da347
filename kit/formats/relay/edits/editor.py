"""The analyses of a checked program that edits need, and the means of applying an edit."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

from kit.formats.relay.edits.recording import Recording
from kit.formats.relay.edits.stand_ins import StandIns
from kit.ir import nodes as n
from kit.ir.module import DataDefinition, Module
from kit.ir.traverse import map_children, rewrite, walk
from kit.ir.types import DataType, Type, TypeParam, is_first_order, walk_type
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs
from kit.semantics.typed import TypedProgram

N = TypeVar("N", bound=n.Node)
Changes = Mapping[n.Node, n.Node]


@dataclass(frozen=True, eq=False)
class EditedProgram:
    """The result of an edit. It may be ill-typed."""

    module: Module
    input_sets: tuple[Inputs, ...]


#: A series of edits, with None for any that could not be made.
Edits = Iterator[EditedProgram | None]


class ProgramEditor:
    def __init__(self, program: TypedProgram, recordings: Sequence[Recording]) -> None:
        self.program = program
        self.recordings = recordings
        self.module, self.types, self.main = program.module, program.types, program.main
        self.nodes = list(self.module.walk())
        self.operator_calls = self.all(n.OpCall)
        self.bindings = {binding.var: binding for binding in self.all(n.Binding)}
        self.in_main = set(walk(self.main))

    def all(self, kind: type[N]) -> list[N]:
        return [node for node in self.nodes if isinstance(node, kind)]

    def input_sets(self, change: Callable[[Array], Array], only: Any) -> tuple[Inputs, ...]:
        """Return the input sets, with `change` applied to the named inputs."""
        return tuple(
            {name: change(array) if name in only else array for name, array in run.inputs.items()}
            for run in self.recordings
        )

    def stand_ins(self) -> StandIns:
        return StandIns(self.program, self.recordings)

    def definition(self, expr: n.Expr) -> n.Expr:
        """Return the expression that `expr` refers to, through variables and tuple fields."""
        match expr:
            case n.Local(var) if var in self.bindings:
                return self.definition(self.bindings[var].value)
            case n.Global(name):
                return self.module.functions[name]
            case n.Project(operand, index):
                held = self.definition(operand)
                return self.definition(held.fields[index]) if isinstance(held, n.Tuple) else expr
        return expr

    @cached_property
    def unused(self) -> list[n.Var | str]:
        """The inputs, bindings and global functions that nothing refers to."""
        named: set[n.Var | str] = {"main", *(use.var for use in self.all(n.Local))}
        for owner, function in self.module.functions.items():
            named |= {node.name for node in walk(function) if isinstance(node, n.Global)} - {owner}
        everything: list[n.Var | str] = [*self.main.params, *self.bindings, *self.module.functions]
        return [item for item in everything if item not in named]

    @cached_property
    def preserved(self) -> frozenset[n.Var | str]:
        """The names to keep even if unused, since dead code and effects can trigger a fault."""
        effects = (var for var, binding in self.bindings.items() if self._may_write(binding.value))
        return frozenset((*self.unused, *effects))

    @cached_property
    def dropped_annotations(self) -> Changes:
        """The changes that drop annotations, which would reject an edit to a tensor's type."""
        changes: dict[n.Node, n.Node] = {
            var: replace(var, annotation=None)
            for var in self.bindings
            if var.annotation and is_first_order(var.annotation)
        }
        return changes | {self.main: replace(self.main, result_annotation=None)}

    def edited(
        self,
        changes: Changes,
        stand_ins: StandIns | None = None,
        *,
        preserved: Collection[n.Var | str] | None = None,
        data_types: Mapping[str, DataDefinition] | None = None,
    ) -> EditedProgram:
        """Return the program with nodes replaced, top down, and with newly dead code removed."""
        sweep = _Sweep(changes, self.preserved if preserved is None else preserved)
        functions = sweep.functions(self.module)
        added = stand_ins.inputs if stand_ins else {}
        params = zip(self.main.params, functions["main"].params, strict=True)
        values = {
            new: [recording.inputs[old.name] for recording in self.recordings]
            for old, new in params
            if sweep.keeps(old)
        }
        values |= {var: arrays for var, arrays in added.items() if sweep.keeps(var)}
        functions["main"] = replace(functions["main"], params=tuple(values))
        input_sets = tuple(
            {var.name: arrays[index] for var, arrays in values.items()}
            for index in range(len(self.recordings))
        )
        needed = _needed_types(functions.values(), data_types or self.module.data_types)
        return EditedProgram(Module(functions, needed), input_sets)

    def returning(self, body: n.Expr, stand_ins: StandIns) -> EditedProgram:
        """Return the program with a new body for `main`, and only what that body needs."""
        main = n.Function(self.main.params, body, span=self.main.span)
        return self.edited({self.main: main}, stand_ins, preserved=())

    def _may_write(self, value: n.Expr) -> bool:
        return not isinstance(value, n.Function) and any(
            isinstance(node, n.RefWrite)
            or (isinstance(node, n.Call) and not self.program.is_pure(node))
            for node in walk(value)
        )


class _Sweep:
    """Applies changes and removes dead code. It visits blocks backwards to do so in one pass."""

    def __init__(self, changes: Changes, preserved: Collection[n.Var | str]) -> None:
        self._changes = changes
        self._spared = preserved
        self._used: set[n.Var] = set()
        self._globals = ["main"]

    def keeps(self, var: n.Var) -> bool:
        return var in self._used or var in self._spared

    def functions(self, module: Module) -> dict[str, n.Function]:
        self._globals += (name for name in module.functions if name in self._spared)
        done: dict[str, n.Function] = {}
        for name in self._globals:
            if name not in done:
                done[name] = cast(n.Function, self._visit(module.functions[name]))
        return {name: done[name] for name in module.functions if name in done}

    def _visit(self, node: n.Node) -> n.Node:
        if node in self._changes:
            new = self._changes[node]
            return new if isinstance(new, n.Var) else self._visit(new)
        match node:
            case n.Local(var):
                self._used.add(var)
                # Create a new node, since an edit may put one use in several places.
                return n.Local(cast(n.Var, self._changes.get(var, var)))
            case n.Global(name):
                self._globals.append(name)
            case n.Block(bindings, result):
                result = cast(n.Expr, self._visit(result))
                kept = [self._visit(bound) for bound in reversed(bindings) if self.keeps(bound.var)]
                return n.block(cast(tuple[n.Binding, ...], tuple(reversed(kept))), result)
        return map_children(node, self._visit)


def reannotated(
    root: N,
    annotate: Callable[[n.Node, Type], Type | None],
    change: Callable[[n.Node, n.Node], n.Node],
) -> N:
    """Like `rewrite`, but with new variables and each annotation mapped by `annotate`."""
    variables: dict[n.Var, n.Var] = {}

    def visit(original: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var(annotation=type_):
                variables[node] = replace(node, annotation=type_ and annotate(original, type_))
                return variables[node]
            case n.Local(var):
                return n.Local(variables.get(var, var))
            case n.Function(result_annotation=type_):
                node = replace(node, result_annotation=type_ and annotate(original, type_))
        return change(original, node)

    return rewrite(root, visit)


def copied(root: N) -> N:
    """Return a deep copy without type parameters, which may be out of scope at its new place."""

    def closed(_: n.Node, type_: Type) -> Type | None:
        return None if any(isinstance(part, TypeParam) for part in walk_type(type_)) else type_

    def copy(_: n.Node, node: n.Node) -> n.Node:
        return replace(node, type_params=()) if isinstance(node, n.Function) else replace(node)

    return reannotated(root, closed, copy)


def _needed_types(
    functions: Iterable[n.Function], data_types: Mapping[str, DataDefinition]
) -> dict[str, DataDefinition]:
    if not data_types:
        return {}
    owners = Module({}, data_types).owners
    names: list[str] = []
    for node in (node for function in functions for node in walk(function)):
        match node:
            case n.Construct(name) | n.ConstructorFunction(name) | n.ConstructorPattern(name):
                names.append(owners[name].name)
            case n.Var(annotation=type_) | n.Function(result_annotation=type_) if type_:
                names += _data_names([type_])
    needed = set()
    for name in names:
        if name not in needed:
            needed.add(name)
            for fields in data_types[name].constructors.values():
                names += _data_names(fields)
    return {name: data for name, data in data_types.items() if name in needed}


def _data_names(types: Iterable[Type]) -> Iterator[str]:
    return (part.name for type_ in types for part in walk_type(type_) if isinstance(part, DataType))

"""Making a program give some of its inner values, ahead of its result."""

import ast
import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kit.draw.parts import Box, Kind, Vertex
from kit.given import GivenModule, Place
from kit.given.syntax import assigned, head, names_in
from kit.intake import OnnxModel
from kit.ir import nodes as n
from kit.ir.traverse import map_children, walk
from kit.ir.types import TensorType, TupleType, Type, walk_type
from kit.program import Program
from kit.reducer.modules.trees import statements_in
from kit.semantics.inputs import Inputs
from kit.subject import Subject


@dataclass(frozen=True, eq=False)
class Spot:
    """A value that the entry function computes on every run."""

    #: That of its vertex in the subject's picture.
    key: str
    tensors: int
    #: What computes it in the subject's reading, if there is one.
    node: n.Node | None


class Watcher(ABC):
    #: In the order in which they are computed.
    spots: list[Spot]

    @abstractmethod
    def watching(self, spots: Sequence[Spot]) -> Subject:
        """Its outputs are those of the spots, and then its own. Raises `InputError`."""

    def key_of(self, node: n.Node) -> str | None:
        """The vertex that stands for a node of the reading."""
        return None


def watcher_of(subject: Subject, inputs: Inputs) -> Watcher | None:
    if isinstance(subject, Program):
        return _ProgramWatcher(subject)
    if isinstance(subject, GivenModule) and subject.entry in subject.syntax.functions:
        return _ModuleWatcher(subject, inputs)
    return _ModelWatcher(subject) if isinstance(subject, OnnxModel) else None


class _ProgramWatcher(Watcher):
    """Binds every operand in `main` to a variable, in the order of evaluation."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._bindings: list[n.Binding] = []
        self._variables: dict[Spot, n.Var] = {}
        self._result = self._named(program.main.body)
        self.spots = list(self._variables)

    def watching(self, spots: Sequence[Spot]) -> Program:
        module = self._program.module
        result = n.Tuple((*(n.Local(self._variables[spot]) for spot in spots), self._result))
        body = n.block(tuple(self._bindings), result)
        main = replace(self._program.main, body=body, result_annotation=None)
        watched = replace(module, functions={**module.functions, "main": main})
        return Program.from_module(watched, name=self._program.name)

    def key_of(self, node: n.Node) -> str:
        return f"n{self._program.module.ids[node]}"

    def _named(self, expr: n.Node, binding: n.Binding | None = None) -> n.Expr:
        """What stands for `expr` once it and its operands are bound."""
        assert isinstance(expr, n.Expr)
        value: n.Expr = expr
        match expr:
            case n.Block(bindings, result):
                for each in bindings:
                    self._named(each.value, each)
                return self._named(result, binding)
            case n.If(condition):
                value = replace(expr, condition=self._named(condition))
            case n.Match(subject):
                value = replace(expr, subject=self._named(subject))
            case n.Local() | n.Constant() | n.Global() | n.Function() | n.ConstructorFunction():
                self._bindings += [replace(binding, value=expr)] if binding else []
                return expr
            case _:
                value = map_children(expr, self._named)
        # Relay would not fuse across a let, and would move an effect that had none.
        graph = isinstance(expr, n.OpCall | n.Tuple | n.Project)
        binding = replace(binding or n.Binding(n.Var("seen"), value, graph), value=value)
        self._bindings.append(binding)
        if not isinstance(expr, n.Tuple) and (count := _tensor_count(self._program.types[expr])):
            self._variables[Spot(self.key_of(expr), count, expr)] = binding.var
        return n.Local(binding.var)


class _ModuleWatcher(Watcher):
    """Gives each variable a second name, since TVMScript may bind the first again."""

    def __init__(self, module: GivenModule, inputs: Inputs) -> None:
        self._module = module
        reading, places = module.reading_at(inputs), module.places(inputs)
        bindings = [x for x in reading.module.walk() if isinstance(x, n.Binding)] if reading else []
        values = {places[each.var]: each.value for each in bindings if each.var in places}
        # Outer bindings come first, so the innermost has the last word.
        self._keys = {node: place.key for place, value in values.items() for node in walk(value)}
        types = module.variable_types(inputs)
        function = module.syntax.functions[module.entry]
        self.spots = [
            Spot(place.key, count, values.get(place))
            for statement in statements_in(function.body, branches_too=False)
            for place in self._bound_by(statement)
            if place in types and (count := _tensor_count(types[place]))
        ]

    def watching(self, spots: Sequence[Spot]) -> GivenModule:
        tree = copy.deepcopy(self._module.syntax.tree)
        original = self._module.syntax.functions[self._module.entry]
        [function] = (
            each
            for each in ast.walk(tree)
            if isinstance(each, ast.FunctionDef) and each.lineno == original.lineno
        )
        names = {spot.key: f"watched_{number}_" for number, spot in enumerate(spots)}
        seen = self._add_names(function.body, names)
        if isinstance(last := function.body[-1], ast.Return) and last.value:
            last.value = ast.Tuple([*map(ast.Name, seen), last.value])
        function.returns = None
        return self._module.with_source(ast.unparse(tree))

    def key_of(self, node: n.Node) -> str | None:
        return self._keys.get(node)

    def _add_names(self, body: list[ast.stmt], names: dict[str, str]) -> list[str]:
        """Gives those that it has added, in order."""
        added: list[str] = []
        for statement in list(body):
            if isinstance(statement, ast.With):
                inner = self._add_names(statement.body, names)
                for each in statement.body:
                    call = each.value if isinstance(each, ast.Expr) else None
                    if isinstance(call, ast.Call) and head(call) == "R.output":
                        call.args += map(ast.Name, inner)
                        added += inner
                continue
            places = [place for place in self._bound_by(statement) if place.key in names]
            after = body.index(statement) + 1
            body[after:after] = ast.parse(
                "\n".join(f"{names[place.key]} = {place.name}" for place in places)
            ).body
            added += [names[place.key] for place in places]
        return added

    def _bound_by(self, statement: ast.stmt) -> list[Place]:
        binder = statement
        while isinstance(binder, ast.If):
            binder = binder.body[-1]
        if not (parts := assigned(binder)):
            return []
        return [Place(self._module.entry, x.id, statement.lineno) for x in names_in(parts[0])]


class _ModelWatcher(Watcher):
    """Of each node of the main graph, it watches the first output."""

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        [graph] = (each for each in model.scene().root.items if isinstance(each, Box))
        calls = (x for x in graph.items if isinstance(x, Vertex) and x.kind is Kind.OPERATOR)
        self._names = {Spot(each.key, 1, None): each.name for each in calls if each.name}
        self.spots = list(self._names)

    def watching(self, spots: Sequence[Spot]) -> OnnxModel:
        import onnx

        proto = copy.deepcopy(self._model.proto)
        for number, spot in enumerate(spots):
            name = f"watched_{number}_"
            proto.graph.node.append(onnx.helper.make_node("Identity", [self._names[spot]], [name]))
            proto.graph.output.insert(number, onnx.ValueInfoProto(name=name))
        return OnnxModel(self._model.name, proto)


def _tensor_count(type_: Type) -> int:
    """0 if it holds anything that cannot be compared."""
    parts = list(walk_type(type_))
    comparable = all(isinstance(part, TensorType | TupleType) for part in parts)
    return sum(isinstance(part, TensorType) for part in parts) if comparable else 0

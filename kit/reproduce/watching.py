"""Making a program give some of its inner values, ahead of its result."""

import ast
import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kit.draw.parts import Box, Vertex
from kit.given import GivenModule, Place
from kit.given.syntax import assigned, head, names_in
from kit.intake import OnnxModel
from kit.ir import nodes as n
from kit.ir.traverse import map_children, walk
from kit.ir.types import TensorType, TupleType, Type, walk_type
from kit.ops.tensor import Array
from kit.program import Program
from kit.reducer.modules.trees import statements_in
from kit.reducer.onnx_graphs import read_by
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

    def suspects(self, wrong: Spot | None) -> list[Spot]:
        """The spots that may be the cause of a wrong value at that one, or else in the result."""
        return self.spots[: self.spots.index(wrong)] if wrong else self.spots

    def comparable(self, spot: Spot, expected: Array, actual: Array) -> Array:
        """TVM's value at the spot, in the form in which the judge gives it."""
        return actual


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
    """Watches the outputs of the main graph's nodes.

    The importer does arithmetic on shapes symbolically, and cannot always give its results as
    tensors. An exported model has hundreds of such nodes, and one is enough to spoil a build. So
    they are suspected only where a wrong node reads them.
    """

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        graph = model.proto.graph
        [box] = (each for each in model.scene().root.items if isinstance(each, Box))
        keys = {x.name: x.key for x in box.items if isinstance(x, Vertex)}
        self._results = [each.name for each in graph.output]
        used = {name for node in graph.node for name in read_by(node)}.union(self._results)
        self._reads: dict[Spot, set[str]] = {}
        self._gives: dict[Spot, list[str]] = {}
        for node in graph.node:
            names = [name for name in node.output if name in used]
            if names and node.op_type != "Constant":
                spot = Spot(keys[node.output[0]], len(names), None)
                self._reads[spot], self._gives[spot] = set(read_by(node)), names
        self.spots = list(self._gives)
        shapes = _shape_arithmetic(graph)
        self._on_shapes = {spot for spot in self.spots if shapes.issuperset(self._gives[spot])}

    def watching(self, spots: Sequence[Spot]) -> OnnxModel:
        import onnx

        proto = copy.deepcopy(self._model.proto)
        for number, name in enumerate(name for spot in spots for name in self._gives[spot]):
            output = f"watched_{number}_" if name in self._results else name
            if output != name:
                proto.graph.node.append(onnx.helper.make_node("Identity", [name], [output]))
            proto.graph.output.insert(number, onnx.ValueInfoProto(name=output))
        return OnnxModel(self._model.name, proto)

    def suspects(self, wrong: Spot | None) -> list[Spot]:
        """Only the nodes that the wrong value depends on are suspected."""
        needed = set(self._reads[wrong] if wrong else self._results)
        read_directly = set(needed)
        found = []
        for spot in reversed(super().suspects(wrong)):
            if needed.intersection(self._gives[spot]):
                needed |= self._reads[spot]
                if spot not in self._on_shapes:
                    found.append(spot)
                elif read_directly.intersection(self._gives[spot]):
                    read_directly |= self._reads[spot]
                    found.append(spot)
        return found[::-1]

    def comparable(self, spot: Spot, expected: Array, actual: Array) -> Array:
        """The importer holds one extent as a number or as a shape, whatever its rank and dtype."""
        if spot in self._on_shapes and actual.size == expected.size:
            return actual.reshape(expected.shape).astype(expected.dtype)
        return actual


def _shape_arithmetic(graph: Any) -> set[str]:
    """The values that are computed from extents and constants alone, and are not full tensors."""
    fixed = {each.name for each in graph.initializer}
    shapes: set[str] = set()
    for node in graph.node:
        operands = set(read_by(node)) - fixed
        if node.op_type in ("Shape", "Size"):
            shapes.update(node.output)
        elif not operands:
            fixed.update(node.output)
        elif operands <= shapes and node.op_type not in ("ConstantOfShape", "Expand", "Range"):
            shapes.update(node.output)
    return shapes


def _tensor_count(type_: Type) -> int:
    """0 if it holds anything that cannot be compared."""
    parts = list(walk_type(type_))
    comparable = all(isinstance(part, TensorType | TupleType) for part in parts)
    return sum(isinstance(part, TensorType) for part in parts) if comparable else 0

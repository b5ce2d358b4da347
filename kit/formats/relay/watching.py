"""Observing the intermediate values of a Relay program."""

from collections.abc import Sequence
from dataclasses import replace

from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.formats.watching import Watcher, WatchPoint, tensor_count
from kit.ir import nodes as n
from kit.ir.traverse import map_children


class ProgramWatcher(Watcher):
    """Binds every operand in `main` to a variable, in the order of evaluation."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._bindings: list[n.Binding] = []
        self._variables: dict[WatchPoint, n.Var] = {}
        self._result = self._bind(program.main.body)
        self.points = list(self._variables)

    def watching(self, points: Sequence[WatchPoint]) -> Program:
        module = self._program.module
        result = n.Tuple((*(n.Local(self._variables[point]) for point in points), self._result))
        body = n.block(tuple(self._bindings), result)
        main = replace(self._program.main, body=body, result_annotation=None)
        watched = replace(module, functions={**module.functions, "main": main})
        return Program.from_module(watched, name=self._program.name)

    def key_of(self, node: n.Node) -> str:
        return f"n{self._program.module.ids[node]}"

    def result_key(self, program: Subject) -> str:
        return self.key_of(self._program.main)

    def _bind(self, expr: n.Node, binding: n.Binding | None = None) -> n.Expr:
        """Bind `expr` and its operands to variables, and return the expression that replaces it."""
        assert isinstance(expr, n.Expr)
        value: n.Expr = expr
        match expr:
            case n.Block(bindings, result):
                for inner in bindings:
                    self._bind(inner.value, inner)
                return self._bind(result, binding)
            case n.If(condition):
                value = replace(expr, condition=self._bind(condition))
            case n.Match(subject):
                value = replace(expr, subject=self._bind(subject))
            case n.Local() | n.Constant() | n.Global() | n.Function() | n.ConstructorFunction():
                self._bindings += [replace(binding, value=expr)] if binding else []
                return expr
            case _:
                value = map_children(expr, self._bind)
        # Relay does not fuse across a let, and may reorder an effect that has no let.
        graph = isinstance(expr, n.OpCall | n.Tuple | n.Project)
        binding = replace(binding or n.Binding(n.Var("seen"), value, graph), value=value)
        self._bindings.append(binding)
        if not isinstance(expr, n.Tuple) and (count := tensor_count(self._program.types[expr])):
            self._variables[WatchPoint(self.key_of(expr), count, expr)] = binding.var
        return n.Local(binding.var)

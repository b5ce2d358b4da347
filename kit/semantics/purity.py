"""Purity analysis.

A function is impure if calling it may create, read or write a ref. An unknown callee is assumed to
be any function that is used as a value and has a compatible type.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import children
from kit.ir.types import DataType, TensorType, Type, TypeParam, components

_EFFECTS = (n.RefCreate, n.RefRead, n.RefWrite)


class Purity:
    def __init__(self, module: Module, types: Mapping[n.Node, Type]) -> None:
        self._module = module
        self._types = types
        self._impure: set[n.Function] = set()
        self._impure_value_types: set[Type] = set()
        nodes = list(module.walk())
        self._named = {
            node.var: node.value
            for node in nodes
            if isinstance(node, n.Binding) and isinstance(node.value, n.Function)
        }
        if any(isinstance(node, _EFFECTS) for node in nodes):
            self._propagate(nodes)

    def is_pure(self, node: n.Node) -> bool:
        """Return whether a call, or every call of a function value, is free of effects."""
        callee = node.callee if isinstance(node, n.Call) else node
        if known := self._function_of(callee):
            return known not in self._impure
        return isinstance(callee, n.ConstructorFunction) or self.is_pure_type(self._types[callee])

    def is_pure_type(self, type_: Type) -> bool:
        """Return whether every function of this type that is used as a value is pure."""
        return not any(_may_unify(type_, other) for other in self._impure_value_types)

    def _function_of(self, node: n.Node) -> n.Function | None:
        match node:
            case n.Function():
                return node
            case n.Global(name):
                return self._module.functions[name]
            case n.Local(var) | (n.Var() as var):
                return self._named.get(var)
        return None

    def _propagate(self, nodes: list[n.Node]) -> None:
        only_named = {*self._module.functions.values(), *self._named, *self._named.values()}
        only_named |= {node.callee for node in nodes if isinstance(node, n.Call)}
        used_as_value = {self._function_of(node) for node in nodes if node not in only_named}
        # Callers are keyed by their callee, or by its type if the callee is unknown.
        callers: defaultdict[n.Function, list[n.Function]] = defaultdict(list)
        callers_by_type: defaultdict[Type, list[n.Function]] = defaultdict(list)
        worklist = []
        for function in (node for node in nodes if isinstance(node, n.Function)):
            for step in _executed_nodes(function):
                match step:
                    case n.RefCreate() | n.RefRead() | n.RefWrite():
                        worklist.append(function)
                    case n.Call(callee) if known := self._function_of(callee):
                        callers[known].append(function)
                    case n.Call(callee) if not isinstance(callee, n.ConstructorFunction):
                        callers_by_type[self._types[callee]].append(function)
        while worklist:
            if (function := worklist.pop()) in self._impure:
                continue
            self._impure.add(function)
            worklist += callers[function]
            if function in used_as_value and self._types[function] not in self._impure_value_types:
                self._impure_value_types.add(own := self._types[function])
                for type_ in [other for other in callers_by_type if _may_unify(other, own)]:
                    worklist += callers_by_type.pop(type_)


def _executed_nodes(function: n.Function) -> Iterator[n.Node]:
    """Yield the nodes of the body, skipping the bodies of nested functions."""
    stack: list[n.Node] = [function.body]
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, n.Function):
            stack += children(node)


def _may_unify(one: Type, other: Type) -> bool:
    if isinstance(one, TypeParam) or isinstance(other, TypeParam):
        return True
    if type(one) is not type(other) or isinstance(one, TensorType):
        return one == other
    if isinstance(one, DataType) and isinstance(other, DataType) and one.name != other.name:
        return False
    parts, other_parts = components(one), components(other)
    return len(parts) == len(other_parts) and all(map(_may_unify, parts, other_parts))

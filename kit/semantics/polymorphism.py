"""Soundness checks for type parameters, which run once every type is known.

Inference can let a type parameter escape its function, or solve an unknown to a type parameter
after the function was used at another type. Either would give a value the wrong type.
"""

from collections.abc import Iterator, Mapping

from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ir.span import ProgramError
from kit.ir.traverse import children
from kit.semantics.unify import Unifier


def check_type_parameters(module: Module, types: Mapping[n.Node, t.Type]) -> None:
    def check_use(use: n.Expr, definition: n.Node, name: str) -> None:
        declared, unifier = types[definition], Unifier()
        if declared != types[use] and not unifier.unify(unifier.instantiate(declared), types[use]):
            reason = f"{name} is used here before its type is known; annotate its parameters"
            raise ProgramError(f"{reason} and result", use.span)

    def visit(node: n.Node, in_scope: tuple[t.TypeParam, ...]) -> None:
        match node:
            case n.Function():
                in_scope += node.type_params
            case n.Var(name):
                for param in _free_params(types[node]):
                    if param not in in_scope:
                        reason = f"%{name} would have the type {types[node]}"
                        raise ProgramError(f"{reason}, but {param} is not in scope here", node.span)
            case n.Local(var):
                check_use(node, var, f"%{var.name}")
            case n.Global(name):
                check_use(node, module.functions[name], f"@{name}")
        for child in children(node):
            visit(child, in_scope)

    for function in module.functions.values():
        visit(function, ())


def _free_params(type_: t.Type) -> Iterator[t.TypeParam]:
    if isinstance(type_, t.TypeParam):
        yield type_
    bound = type_.type_params if isinstance(type_, t.FuncType) else ()
    for part in t.components(type_):
        yield from (param for param in _free_params(part) if param not in bound)

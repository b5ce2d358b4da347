"""List, Option, Tree and their functions, which a program may use without defining them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files

from kit.ir import nodes as n
from kit.ir.equality import structurally_equal
from kit.ir.module import DataDefinition, Module
from kit.ir.names import NameSupply
from kit.ir.parser import parse_module
from kit.ir.traverse import rewrite, walk
from kit.ir.types import DataType, TupleType, Type, walk_type

SOURCE_NAME = "<prelude>"


@cache
def prelude() -> Module:
    text = files("kit.semantics").joinpath("prelude.relay").read_text(encoding="utf-8")
    return parse_module(text, SOURCE_NAME)


def is_prelude_function(name: str, function: n.Function) -> bool:
    """Return whether `function` is the prelude's function of that name, or a copy of it."""
    original = prelude().functions.get(name)
    if original is None or original is function:
        return original is function
    return structurally_equal(Module({name: original}), Module({name: function}))


def link(module: Module) -> Module:
    """Return `module` with the prelude definitions that it uses but does not define.

    If a user function shadows one that another prelude function calls, the prelude's version is
    linked in under a new name, so that both keep their meaning.
    """
    library = prelude()
    names = NameSupply(taken=module.functions)
    aliases = {
        name: names.fresh(f"prelude_{name}")
        for name, function in module.functions.items()
        if name in library.functions and not is_prelude_function(name, function)
    }

    def use_alias(_: n.Node, node: n.Node) -> n.Node:
        if isinstance(node, n.Global) and node.name in aliases:
            return replace(node, name=aliases[node.name])
        return node

    available = {aliases.get(name, name): function for name, function in library.functions.items()}
    added: dict[str, n.Function] = {}
    wanted_types = [name for data in module.data_types.values() for name in _referenced_types(data)]
    pending = list(module.functions.values())
    for function in pending:
        for node in walk(function):
            match node:
                case n.Global(name) if name in available:
                    if name not in module.functions and name not in added:
                        added[name] = rewrite(available[name], use_alias)
                        pending.append(added[name])
                case n.Construct(name) | n.ConstructorFunction(name) | n.ConstructorPattern(name):
                    if name not in module.owners and name in library.owners:
                        wanted_types.append(library.owners[name].name)
                case n.Var(annotation=type_) | n.Function(result_annotation=type_) if type_:
                    wanted_types += _data_names(type_)

    data_types: dict[str, DataDefinition] = {}
    for name in wanted_types:
        if name in library.data_types and name not in {**module.data_types, **data_types}:
            data_types[name] = library.data_types[name]
            wanted_types += _referenced_types(data_types[name])
    return Module({**added, **module.functions}, {**data_types, **module.data_types})


def _referenced_types(data: DataDefinition) -> Iterator[str]:
    for fields in data.constructors.values():
        yield from _data_names(TupleType(fields))


def _data_names(type_: Type) -> Iterator[str]:
    return (part.name for part in walk_type(type_) if isinstance(part, DataType))

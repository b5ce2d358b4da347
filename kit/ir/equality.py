"""Structural equality of modules."""

from dataclasses import fields

from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import CHILD_FIELDS


def structurally_equal(one: Module, other: Module) -> bool:
    """Compare two modules, ignoring spans and variable names. Floats are compared bit for bit."""
    return _structure(one) == _structure(other)


def _structure(module: Module) -> list[object]:
    def key(value: object) -> object:
        match value:
            case n.Var():
                return module.ids.get(value)
            case n.Constant():
                return (value.type, value.data)
            case dict():
                return {name: key(item) for name, item in value.items()}
            case tuple():
                return tuple(map(key, value))
        return repr(value)

    structure: list[object] = [list(module.functions)]
    structure += [(data, list(data.constructors)) for data in module.data_types.values()]
    for node in module.walk():
        structure.append(type(node))
        for field in fields(node):
            value = getattr(node, field.name)
            if field.name in CHILD_FIELDS.get(type(node), ()):
                structure.append(len(value) if isinstance(value, tuple) else 1)
            elif field.name != "span" and not (isinstance(node, n.Var) and field.name == "name"):
                structure.append(key(value))
    return structure

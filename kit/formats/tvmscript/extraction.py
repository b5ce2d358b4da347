"""Extracts a self-contained module from the script around it, without running the script.

The result uses the standard names `I`, `R` and `T`. The script's literal numbers and arrays are
inlined, and the constants are read from its metadata table.
"""

import ast
import builtins
import json
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.common.found import NeedsScript
from kit.formats.common.literals import Literals, NotLiteral
from kit.formats.common.paste import Paste
from kit.formats.common.python import (
    CONSTANT_KEY,
    argument,
    bound_names,
    callee,
    decorator,
    dotted,
    string,
)
from kit.formats.tvmscript import allow_list
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.metadata import constants_of, is_constants_key
from kit.formats.tvmscript.syntax import evaluated_shapes, names_in, nodes_in, unquoted
from kit.ops.tensor import Array

_NAMESPACES = {"ir": "I", "relax": "R", "tir": "T", "tirx": "T"}
_DECORATORS = {"ir_module": "I", "function": "R", "prim_func": "T"}
_IMPORT = re.compile(r"tvm\.script(?:\.parser)?(?: import |\.)(ir|relax|tirx?)(?: as (\w+))?\b")
#: Other names for the functions in `R`.
_SAME_AS = {"tvm.relax.op": "R", "relax.op": "R", "relax.const": "R.const", "rx.op": "R"}
_SYMBOL_MAKERS = ("T.int64", "tir.Var", "tirx.Var", "tvm.tir.Var", "tvm.tirx.Var")
#: The name of the class that wraps functions which have none.
_CLASS_NAME = "Module"
_PREDEFINED = {"I", "R", "T", "metadata", *allow_list.BUILTINS}


@dataclass(frozen=True)
class BareModule:
    source: str
    #: Add this to a line number in `source` to get the line's number in the pasted text.
    line_shift: int
    constants: tuple[Array, ...]


def bare_module(source: str, symbols: Sequence[str], paste: Paste, notes: list[str]) -> BareModule:
    """Extract `source`, a class or bare functions. `symbols` are the TypeVars declared for it."""
    document = Document(source, paste.name)
    document.apply(_standard_namespaces(document, paste))
    free = _free_names(document.tree)
    literals = Literals(paste.tree if free or "metadata" in source else ast.Module([], []))
    symbols = [*symbols, *(name for name in free if _is_symbol(literals.definition(name)))]
    constants = _table(document, paste, literals)
    while document.apply(_inline_values(document, free.keys() - symbols, literals, constants)):
        pass
    if filled := sorted(free.keys() - _free_names(document.tree).keys() - {"np", "numpy", "math"}):
        notes.append(f"Copied the script's values of {', '.join(filled)} into the module.")
    for name, line in _free_names(document.tree).items():
        place = f"{paste.name}:{line}: the module uses {name}"
        if name not in symbols and name in (*literals.bindings, "tvm", "np", "relax", "topi"):
            raise NeedsScript(f"{place}, which the surrounding Python script defines")
        if name not in symbols and not hasattr(builtins, name):
            raise InputError(f"{place}, which nothing in the text defines")
    used = [name for name in dict.fromkeys(symbols) if re.search(rf"\b{name}\b", document.text)]
    declarations = "".join(f'{name} = TypeVar("{name}")\n' for name in used)
    code = document.text.lstrip("\n")
    head, blank_lines = declarations, len(document.text) - len(code)
    # Add the header last, so that the messages above have the pasted text's line numbers.
    if not isinstance(first := document.tree.body[0], ast.ClassDef):
        head += f"@I.ir_module\nclass {_CLASS_NAME}:\n"
        code = textwrap.indent(code, "    ")
    elif not first.decorator_list:
        head += "@I.ir_module\n"
    return BareModule(head + code, blank_lines - head.count("\n"), tuple(constants))


def _standard_namespaces(document: Document, paste: Paste) -> Iterator[Change]:
    """Rename aliases to `I`, `R` and `T`. Imports may be missing, so check decorators too."""
    aliases = {f"tvm.script.{name}": short for name, short in _NAMESPACES.items()} | _SAME_AS
    aliases |= {alias or name: _NAMESPACES[name] for name, alias in _IMPORT.findall(paste.text)}
    aliases |= {name: f"{short}.{name}" for name, short in _DECORATORS.items()}
    aliases |= {f"{prefix}script.ir_module": "I.ir_module" for prefix in ("", "tvm.")}
    for node in ast.walk(document.tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            prefix, _, kind = decorator(node).rpartition(".")
            if prefix and kind in _DECORATORS and decorator(node) not in aliases:
                aliases[prefix] = _DECORATORS[kind]
    own = bound_names(document.tree)
    for node in ast.walk(document.tree):
        path = dotted(node)
        is_other = aliases.get(path, path) != path and path.partition(".")[0] not in own
        if is_other and isinstance(node, ast.Name | ast.Attribute):
            yield document.replace(node, aliases[path])


def _free_names(tree: ast.Module) -> dict[str, int]:
    """Return each name that the module does not define, with the line of its first use."""
    known = bound_names(tree) | _PREDEFINED
    if not isinstance(tree.body[0], ast.ClassDef):
        known.add(_CLASS_NAME)
    for node in filter(string, nodes_in(ast.Constant, *evaluated_shapes(tree))):
        known.update(map(dotted, ast.walk(unquoted(node))))
    uses = sorted((node.lineno, node.id) for node in names_in(tree) if node.id not in known)
    return dict(reversed({name: line for line, name in reversed(uses)}.items()))


def _is_symbol(definition: ast.expr | None) -> bool:
    if not isinstance(definition, ast.Call) or callee(definition) not in _SYMBOL_MAKERS:
        return False
    if callee(definition) == "T.int64":
        return not definition.args
    return string(argument(definition, 1, "dtype")) == "int64"


def _table(document: Document, paste: Paste, literals: Literals) -> list[Array]:
    """Return the metadata table's constants, and make each reference use `CONSTANT_KEY`."""
    subscripts = nodes_in(ast.Subscript, document.tree)
    keys: dict[ast.expr, ast.expr]
    keys = {node: node.slice for node in subscripts if dotted(node.value) == "metadata"}
    uses = [node for node in subscripts if node.value in keys]
    if not uses:
        return []
    first = min(use.lineno for use in uses)
    constants = constants_of(paste, literals, first)
    changes = []
    for use in uses:
        place = f"{paste.name}:{use.lineno}: {document.of(use)}"
        key, index = keys[use.value], literals.get(use.slice)
        if not is_constants_key(string(key)):
            raise InputError(f"{place} is not a tensor. Only tensors can be read from the metadata")
        if not isinstance(index, int) or index not in range(len(constants)):
            raise InputError(f"{place} is not in the metadata table of size {len(constants)}")
        changes.append(document.replace(key, json.dumps(CONSTANT_KEY)))
    document.apply(changes)
    return constants


def _inline_values(
    document: Document, free: set[str], literals: Literals, constants: list[Array]
) -> Iterator[Change]:
    """Replace the outermost expressions that depend only on the script with their values."""
    own = bound_names(document.tree)
    pending: list[ast.AST] = [document.tree]
    while pending:
        node = pending.pop()
        change = None
        if isinstance(node, ast.expr):
            names = {name.id for name in nodes_in(ast.Name, node)}
            if not names & free:
                continue
            text = None if names & own else _as_source(node, literals, constants)
            change = text and document.replace(node, text)
        if change:
            yield change
        else:
            pending += ast.iter_child_nodes(node)


def _as_source(node: ast.expr, literals: Literals, constants: list[Array]) -> str | None:
    definition = literals.definition(dotted(node))
    if callee(definition) in allow_list.TYPES and definition:
        parts = (literals.definition(name.id) for name in names_in(definition))
        is_circular = any(callee(part) in allow_list.TYPES for part in parts)
        return None if is_circular else ast.unparse(definition)
    try:
        value = literals.value(node)
        if isinstance(value, np.ndarray) and callee(definition or node).endswith(".const"):
            constants.append(value)
            return f'metadata["{CONSTANT_KEY}"][{len(constants) - 1}]'
        return _literal(value)
    except NotLiteral:
        return None


def _literal(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case tuple():
            return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
        case str():
            return json.dumps(value)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case bool() | int() | float() | None if not isinstance(value, np.generic):
            return f"({value!r})" if value and value < 0 else repr(value)
    raise NotLiteral

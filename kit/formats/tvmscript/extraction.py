"""A module cut loose from the script around it.

It gets the usual names for TVMScript's namespaces, the numbers and arrays that the script writes
out for it, and the constants of its metadata table. Nothing of the script is run.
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
    calls,
    decorator,
    dotted,
    expression_in,
    string,
)
from kit.formats.tvmscript import allow_list
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.metadata import constants_of
from kit.ops.tensor import Array

_NAMESPACES = {"ir": "I", "relax": "R", "tir": "T", "tirx": "T"}
_DECORATORS = {"ir_module": "I", "function": "R", "prim_func": "T"}
_IMPORT = re.compile(r"tvm\.script(?:\.parser)?(?: import |\.)(ir|relax|tirx?)(?: as (\w+))?\b")
#: The functions that R's are other names for.
_SAME_AS = {"tvm.relax.op": "R", "relax.op": "R", "relax.const": "R.const", "rx.op": "R"}
_SYMBOL_MAKERS = ("T.int64", "tir.Var", "tirx.Var", "tvm.tir.Var", "tvm.tirx.Var")
#: That of the class that is put around loose functions.
_CLASS_NAME = "Module"
_ALWAYS_THERE = {"I", "R", "T", "metadata", *allow_list.BUILTINS}


@dataclass(frozen=True)
class Bare:
    source: str
    #: Added to a line's number in `source`, it gives that line's number in the paste.
    line_shift: int
    constants: tuple[Array, ...]


def bare_module(source: str, symbols: Sequence[str], paste: Paste, notes: list[str]) -> Bare:
    """`source` is a class or loose functions. `symbols` are the TypeVars declared for it."""
    document = Document(source, paste.name)
    document.apply(_usual_namespaces(document, paste))
    free = _free_names(document.tree)
    literals = Literals(paste.tree if free or "metadata" in source else ast.Module([], []))
    symbols = [*symbols, *(name for name in free if _is_symbol(literals.definition(name)))]
    constants = _table(document, paste, literals)
    while document.apply(_written_out(document, free.keys() - symbols, literals, constants)):
        pass
    if filled := sorted(free.keys() - _free_names(document.tree).keys() - {"np", "numpy", "math"}):
        notes.append(f"The script's {', '.join(filled)}: written into the module.")
    for name, line in _free_names(document.tree).items():
        place = f"{paste.name}:{line}: the module uses {name}"
        if name not in symbols and name in (*literals.bindings, "tvm", "np", "relax", "topi"):
            raise NeedsScript(f"{place} from the Python around it")
        if name not in symbols and not hasattr(builtins, name):
            raise InputError(f"{place}, which nothing in the text defines")
    used = [name for name in dict.fromkeys(symbols) if re.search(rf"\b{name}\b", document.text)]
    declarations = "".join(f'{name} = TypeVar("{name}")\n' for name in used)
    code = document.text.lstrip("\n")
    head, blank_lines = declarations, len(document.text) - len(code)
    # The head comes last, so that the messages above have the paste's own line numbers.
    if not isinstance(first := document.tree.body[0], ast.ClassDef):
        head += f"@I.ir_module\nclass {_CLASS_NAME}:\n"
        code = textwrap.indent(code, "    ")
    elif not first.decorator_list:
        head += "@I.ir_module\n"
    return Bare(head + code, blank_lines - head.count("\n"), tuple(constants))


def _usual_namespaces(document: Document, paste: Paste) -> Iterator[Change]:
    """Imports may be missing or commented out, so the decorators are asked too."""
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
    """With the line of each one's first use."""
    known = bound_names(tree) | _ALWAYS_THERE
    if not isinstance(tree.body[0], ast.ClassDef):
        known.add(_CLASS_NAME)
    for call in calls(tree, *allow_list.EVALUATED):
        for node in ast.walk(argument(call, *allow_list.EVALUATED[callee(call)]) or call.func):
            quoted = expression_in(text) if (text := string(node)) else None
            known.update(map(dotted, ast.walk(quoted or ast.Pass())))
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    uses = sorted((node.lineno, node.id) for node in names if node.id not in known)
    return dict(reversed({name: line for line, name in reversed(uses)}.items()))


def _is_symbol(definition: ast.expr | None) -> bool:
    if not isinstance(definition, ast.Call) or callee(definition) not in _SYMBOL_MAKERS:
        return False
    if callee(definition) == "T.int64":
        return not definition.args
    return string(argument(definition, 1, "dtype")) == "int64"


def _table(document: Document, paste: Paste, literals: Literals) -> list[Array]:
    """The constants that the module refers to. It is made to use the one key for them."""
    uses = [
        node
        for node in ast.walk(document.tree)
        if isinstance(node, ast.Subscript)
        and isinstance(node.value, ast.Subscript)
        and dotted(node.value.value) == "metadata"
    ]
    if not uses:
        return []
    first = min(use.lineno for use in uses)
    constants = constants_of(paste, literals, first)
    changes = []
    for use in uses:
        place = f"{paste.name}:{use.lineno}: {document.of(use)}"
        assert isinstance(use.value, ast.Subscript)
        key, index = use.value.slice, literals.get(use.slice)
        if not (string(key) or "").endswith(("Constant", "GenericConst")):
            raise InputError(
                f"{place} is not a tensor, and only tensors are read from the metadata"
            )
        if not isinstance(index, int) or index not in range(len(constants)):
            raise InputError(f"{place} is not in the metadata table, which has {len(constants)}")
        changes.append(document.replace(key, json.dumps(CONSTANT_KEY)))
    document.apply(changes)
    return constants


def _written_out(
    document: Document, free: set[str], literals: Literals, constants: list[Array]
) -> Iterator[Change]:
    """The outermost expressions that depend on the script alone, replaced by their values."""
    own = bound_names(document.tree)
    pending: list[ast.AST] = [document.tree]
    while pending:
        node = pending.pop()
        change = None
        if isinstance(node, ast.expr):
            names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            if not names & free:
                continue
            text = None if names & own else _spelled(node, literals, constants)
            change = text and document.replace(node, text)
        if change:
            yield change
        else:
            pending += ast.iter_child_nodes(node)


def _spelled(node: ast.expr, literals: Literals, constants: list[Array]) -> str | None:
    definition = literals.definition(dotted(node))
    if callee(definition) in allow_list.TYPES and definition:
        is_circular = any(
            callee(literals.definition(each.id)) in allow_list.TYPES
            for each in ast.walk(definition)
            if isinstance(each, ast.Name)
        )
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

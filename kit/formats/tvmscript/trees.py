"""Reading and rebuilding syntax trees, which drafts share and so never change."""

import ast
import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from kit.formats.tvmscript.syntax import Syntax, assigned, head

A = TypeVar("A", bound=ast.AST)
#: An item of a list may become any number of items.
Changes: TypeAlias = Mapping[ast.AST, ast.AST | Sequence[ast.AST]]

#: Calls that state a type or a name, and compute nothing.
_NOTATION = re.compile(
    r"R\.([A-Z]\w*|output|dataflow|func_attr|function|shape|prim_value|str|dtype)|T\.(u?int\d+|Buffer)"
)


def changed(node: A, **fields: Any) -> A:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def rebuilt(node: A, changes: Changes) -> A:
    """With the nodes under it replaced, from the top down. It is the same object if none is."""

    def items(old: Any) -> list[Any]:
        if not isinstance(old, ast.AST):
            return [old]
        if old not in changes:
            return [rebuilt(old, changes)]
        new = changes[old]
        return [
            item for each in (new if isinstance(new, Sequence) else [new]) for item in items(each)
        ]

    fields = {}
    for name, held in ast.iter_fields(node):
        new = (
            [x for each in held for x in items(each)] if isinstance(held, list) else items(held)[0]
        )
        if new is not held and new != held:
            fields[name] = new
    return changed(node, **fields) if fields else node


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def statements_in(body: Iterable[ast.stmt], branches_too: bool = True) -> Iterator[ast.stmt]:
    """In order, through dataflow blocks, and perhaps into branches and local functions."""
    for statement in body:
        if isinstance(statement, ast.With):
            yield from statements_in(statement.body, branches_too)
            continue
        yield statement
        if branches_too and isinstance(statement, ast.If | ast.FunctionDef):
            yield from statements_in([*statement.body, *getattr(statement, "orelse", ())])


def bound_by(statement: ast.stmt) -> list[str]:
    """An `if` binds what its branches bind last."""
    if isinstance(statement, ast.If):
        return bound_by(statement.body[-1])
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    parts = assigned(statement)
    return [each.id for each in ast.walk(parts[0]) if isinstance(each, ast.Name)] if parts else []


def mentioned(*roots: ast.AST) -> set[str]:
    """The names that they read, also as members and in strings, but not in `R.output`."""
    names: set[str] = set()
    pending = list(roots)
    for node in pending:
        match node:
            case ast.Name(name, ast.Load()):
                names.add(name)
            case ast.Attribute(value, name) if head(node).split(".")[0] not in ("R", "T"):
                names.add(name)
                pending.append(value)
            case ast.Constant(str() as text):
                names.update(re.findall(r"\w+", text))
            case _ if not is_output(node):
                pending += ast.iter_child_nodes(node)
    return names


def is_output(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and head(node.value) == "R.output"


def computations(root: ast.AST) -> list[ast.Call]:
    """The calls of operators and functions, outermost first."""
    calls = (node for node in ast.walk(root) if isinstance(node, ast.Call))
    return [call for call in calls if not _NOTATION.fullmatch(head(call))]


def constant_index(node: ast.AST) -> int | None:
    """The `i` of `metadata[...][i]`."""
    match node:
        case ast.Subscript(ast.Subscript(ast.Name("metadata")), ast.Constant(int() as index)):
            return index
    return None


def count_nodes(syntax: Syntax) -> int:
    """As a program's are counted. In a kernel, buffers, loops, stores and arithmetic count."""
    count = 0
    for function in (*syntax.functions.values(), *syntax.kernels.values()):
        nodes = list(ast.walk(function))
        kinds = (ast.FunctionDef, ast.arg, ast.If, ast.For, ast.BinOp)
        count += sum(isinstance(x, kinds) or constant_index(x) is not None for x in nodes)
        if function.name in syntax.functions:
            count += len(computations(function))
        else:
            count += sum(head(x).endswith("alloc_buffer") for x in computations(function))
            count += sum(
                isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store) for x in nodes
            )
    return count

"""Queries on TVMScript statements: which names they bind, and which they use."""

import ast
import re
from collections.abc import Iterable, Iterator

from kit.formats.common.python import callee, dotted, elements
from kit.formats.tvmscript.allow_list import SCALAR_TYPE
from kit.formats.tvmscript.syntax import head, names_in, nodes_in


def assigned(statement: ast.stmt) -> tuple[ast.expr, ast.expr, ast.expr | None] | None:
    """Return the target, value and annotation of a plain assignment."""
    match statement:
        case ast.Assign(targets=[target], value=value):
            return target, value, None
        case ast.AnnAssign(target=target, value=ast.expr() as value, annotation=annotation):
            return target, value, annotation
    return None


def is_no_op(statement: ast.stmt) -> bool:
    """Return whether a statement computes nothing, like a docstring or `R.output`."""
    return isinstance(statement, ast.Expr) and (
        isinstance(statement.value, ast.Constant)
        or head(statement.value) in ("R.output", "R.func_attr", "R.func_name")
    )


def declared_scalars(statement: ast.stmt) -> dict[str, str]:
    """Return the type of each name in a declaration such as `n, m = T.int64(), T.int64()`."""
    names, values = map(elements, (assigned(statement) or (None, None))[:2])
    types = [callee(value) for value in values if isinstance(value, ast.Call) and not value.args]
    if len(names) == len(values) == len(types) and all(map(SCALAR_TYPE.fullmatch, types)):
        return dict(zip(map(dotted, names), types, strict=True))
    return {}


def statements_in(body: Iterable[ast.stmt], nested: bool = True) -> Iterator[ast.stmt]:
    """Yield statements in order, entering dataflow blocks and, if `nested`, ifs and functions."""
    for statement in body:
        if isinstance(statement, ast.With):
            yield from statements_in(statement.body, nested)
            continue
        yield statement
        if nested and isinstance(statement, ast.If | ast.FunctionDef):
            yield from statements_in([*statement.body, *getattr(statement, "orelse", ())])


def bound_by(statement: ast.stmt) -> list[str]:
    """Return the names that a statement binds. An `if` binds what its branches bind last."""
    if isinstance(statement, ast.If):
        return bound_by(statement.body[-1])
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    parts = assigned(statement)
    return [name.id for name in names_in(parts[0])] if parts else []


def mentioned(*roots: ast.AST) -> set[str]:
    """Return the names that are read, even as members or in strings, but not by `R.output`."""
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
    return isinstance(node, ast.Expr) and callee(node.value) == "R.output"


def outputs_of(statements: Iterable[ast.stmt]) -> list[ast.expr]:
    calls = (nodes_in(ast.Call, node)[0] for node in statements if is_output(node))
    return [arg for call in calls for arg in call.args]

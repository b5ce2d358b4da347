"""Python's syntax tree, read as TVMScript."""

import ast
import re
import warnings
from collections.abc import Iterator

from kit import limits
from kit.errors import InputError

#: Array constants are `metadata[CONSTANT_KEY][i]`, whichever TVM printed them.
CONSTANT_KEY = "relax.expr.Constant"

Definition = ast.FunctionDef | ast.ClassDef

_BASE64 = re.compile(r"[A-Za-z0-9+/]{64,}")


def parse(source: str, name: str = "<text>") -> ast.Module:
    most = limits.CODE_CHARACTERS
    if len(source) > most and len(_BASE64.sub("", source)) > most:
        raise InputError(f"{name} has more than {most:,} characters of code")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of odd escapes in a stranger's strings.
            tree = ast.parse(source)
    except SyntaxError as error:
        place = f"{name}:{error.lineno}:{error.offset}" if error.lineno else name
        line = f"\n    {error.text.strip()[:100]}" if error.text and error.text.strip() else ""
        raise InputError(f"{place}: not valid Python: {error.msg}{line}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        reason = error if isinstance(error, ValueError) else "it is nested too deep"
        raise InputError(f"{name}: not valid Python: {reason}") from None
    _check_nesting(tree, name)
    return tree


def _check_nesting(tree: ast.Module, name: str) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(limits.PYTHON_NESTING):
        # Most nodes are these leaves, and TVMScript is parsed many times in a reduction.
        inner = (node for node in level if not isinstance(node, ast.Name | ast.Constant))
        if not (level := [child for node in inner for child in ast.iter_child_nodes(node)]):
            return
    line = next((f":{node.lineno}" for node in level if hasattr(node, "lineno")), "")
    raise InputError(f"{name}{line}: nested more than {limits.PYTHON_NESTING} deep")


def expression_in(text: str) -> ast.expr | None:
    """What a string would be if it were evaluated, as TVM does with those in shapes."""
    try:
        body = parse(text.strip()).body
    except InputError:
        return None
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None


def dotted(node: ast.AST | None) -> str:
    """`R.nn.relu` for that chain of names, and "" for anything else."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *parts[::-1]]) if isinstance(node, ast.Name) else ""


def callee(node: ast.AST | None) -> str:
    return dotted(node.func) if isinstance(node, ast.Call) else ""


def decorator(definition: Definition) -> str:
    """The name of the innermost decorator, with arguments or without."""
    last = definition.decorator_list[-1] if definition.decorator_list else None
    return callee(last) or dotted(last)


def keyword(call: ast.AST, name: str) -> ast.keyword | None:
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return next((each for each in keywords if each.arg == name), None)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg in names), None)


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def elements(node: ast.expr | None) -> list[ast.expr]:
    """The items of a list, a tuple or `R.tuple(...)`. Anything else is its own only item."""
    if isinstance(node, ast.Call) and callee(node) == "R.tuple":
        return node.args
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node] if node else []


def calls(tree: ast.AST, *names: str) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (not names or callee(node) in names):
            yield node


def functions(tree: ast.AST, decorated: str) -> list[ast.FunctionDef]:
    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [function for function in found if decorator(function) == decorated]


def bound_names(tree: ast.AST) -> set[str]:
    """Every name that something in the tree gives a value, whatever its scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case (
                ast.Name(name, ast.Store())
                | ast.arg(name)
                | ast.FunctionDef(name)
                | ast.ClassDef(name)
            ):
                names.add(name)
    return names


def type_variable(statement: ast.stmt) -> str | None:
    """The name that `n = TypeVar("n")` declares, which is a symbolic extent."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("TypeVar"), [declared], [])):
            return name if string(declared) == name else None
    return None


def checks_well_formed(source: str) -> bool:
    """False if a decorator turns the parser's check off, which `from_source` would not notice."""
    return not any(
        isinstance(node, ast.keyword)
        and node.arg == "check_well_formed"
        and ast.unparse(node.value) == "False"
        for node in ast.walk(parse(source))
    )

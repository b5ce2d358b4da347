"""Parsing Python within limits, and helpers for reading its syntax tree as TVMScript."""

import ast
import re
import warnings
from collections.abc import Iterator

from kit import limits
from kit.errors import InputError

#: Array constants are `metadata[CONSTANT_KEY][i]`, whichever TVM release printed them.
CONSTANT_KEY = "relax.expr.Constant"

Definition = ast.FunctionDef | ast.ClassDef

#: For each Python operator: its name in the `operator` module, and the kit's name for what it means
#: in TVMScript. A name is empty if there is none.
OPERATOR_NAMES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("add", "add"),
    ast.Sub: ("sub", "subtract"),
    ast.Mult: ("mul", "multiply"),
    ast.Div: ("truediv", "divide"),
    ast.FloorDiv: ("floordiv", "floor_divide"),
    ast.Mod: ("mod", "floor_mod"),
    ast.Pow: ("pow", "power"),
    ast.LShift: ("lshift", "left_shift"),
    ast.RShift: ("rshift", "right_shift"),
    ast.BitAnd: ("and_", "bitwise_and"),
    ast.BitOr: ("or_", "bitwise_or"),
    ast.BitXor: ("xor", "bitwise_xor"),
    ast.Eq: ("eq", "equal"),
    ast.NotEq: ("ne", "not_equal"),
    ast.Lt: ("lt", "less"),
    ast.LtE: ("le", "less_equal"),
    ast.Gt: ("gt", "greater"),
    ast.GtE: ("ge", "greater_equal"),
    ast.And: ("", "logical_and"),
    ast.Or: ("", "logical_or"),
    ast.USub: ("neg", "negative"),
    ast.Invert: ("invert", "bitwise_not"),
    ast.Not: ("not_", "logical_not"),
    ast.MatMult: ("matmul", ""),
    ast.UAdd: ("pos", ""),
    ast.Is: ("is_", ""),
    ast.IsNot: ("is_not", ""),
}

_BASE64 = re.compile(r"[A-Za-z0-9+/]{64,}")


def parse(source: str, name: str = "<text>") -> ast.Module:
    limit = limits.CODE_CHARACTERS
    if len(source) > limit and len(_BASE64.sub("", source)) > limit:
        raise InputError(f"{name} has more than {limit:,} characters of code")
    try:
        with warnings.catch_warnings(action="ignore"):  # Untrusted strings may have bad escapes.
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
    """Parse a string as an expression, as TVM does with the strings in a shape."""
    try:
        body = parse(text.strip()).body
    except InputError:
        return None
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None


def dotted(node: ast.AST | None) -> str:
    """Return the text of a dotted name such as `R.nn.relu`, or "" for any other node."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *parts[::-1]]) if isinstance(node, ast.Name) else ""


def callee(node: ast.AST | None) -> str:
    return dotted(node.func) if isinstance(node, ast.Call) else ""


def decorator(definition: Definition) -> str:
    """Return the name of the innermost decorator, whether or not it has arguments."""
    last = definition.decorator_list[-1] if definition.decorator_list else None
    return callee(last) or dotted(last)


def keyword(call: ast.AST, name: str) -> ast.keyword | None:
    keywords = call.keywords if isinstance(call, ast.Call) else []
    return next((item for item in keywords if item.arg == name), None)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((item.value for item in call.keywords if item.arg in names), None)


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def elements(node: ast.expr | None) -> list[ast.expr]:
    """Return the items of a list, a tuple or `R.tuple(...)`. Any other node is a single item."""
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
    """Return every name that the tree binds, in any scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
    return names


def type_variable(statement: ast.stmt) -> str | None:
    """Return the name of the symbolic extent that `n = TypeVar("n")` declares."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("TypeVar"), [declared], [])):
            return name if string(declared) == name else None
    return None


def checks_well_formed(source: str) -> bool:
    """Return False if a decorator disables the parser's check, which `from_source` ignores."""
    options = (node for node in ast.walk(parse(source)) if isinstance(node, ast.keyword))
    return all(ast.unparse(option) != "check_well_formed=False" for option in options)

"""The functions of a TVMScript module, and places in it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kit.errors import Ambiguous, InputError
from kit.formats.common.python import callee, dotted, elements, parse
from kit.formats.tvmscript.allow_list import SCALAR_TYPE
from kit.ir.span import Source, Span

_ALIASING = ("data", "access_ptr", "view", "vstore")


@dataclass(frozen=True)
class BindingSite:
    """Where a variable is bound. TVMScript may bind one name many times."""

    #: The innermost function, which may be a local one.
    function: str
    name: str
    line: int

    @property
    def key(self) -> str:
        """That of its vertex in the module's picture."""
        return f"v{self.line}-{self.name}"

    @staticmethod
    def line_of(key: str) -> int | None:
        """None for the key of a vertex that is no variable's."""
        number = key.partition("-")[0].removeprefix("v")
        return int(number) if number.isdigit() else None


class Syntax:
    def __init__(self, source: str, name: str, line_shift: int = 0) -> None:
        #: Messages add this to a line's number, to give the number that it had in the paste.
        self.line_shift = line_shift
        self.source = Source(name, source)
        self.tree = parse(source, name)
        classes = [each for each in self.tree.body if isinstance(each, ast.ClassDef)]
        if len(classes) != 1:
            raise InputError(f"{name} must hold one class, a TVMScript module, not {len(classes)}")
        self.module = classes[0]
        definitions = [each for each in self.module.body if isinstance(each, ast.FunctionDef)]
        self.functions = {each.name: each for each in definitions if _is(each, "function")}
        self.kernels = {each.name: each for each in definitions if _is(each, "prim_func")}
        self._line_starts = [0, *(at + 1 for at, char in enumerate(source) if char == "\n")]

    @cached_property
    def kernels_as_pasted(self) -> dict[str, ast.FunctionDef]:
        """The kernels with the paste's line numbers, for the evaluator's messages."""
        if not self.line_shift:
            return self.kernels
        copy = Syntax(self.source.text, self.source.name)
        ast.increment_lineno(copy.tree, self.line_shift)
        return copy.kernels

    def entry(self, chosen: str | None) -> ast.FunctionDef:
        """`main`, or else the only function that can be called from outside."""
        name = self.source.name
        callable_ = {key: each for key, each in self.functions.items() if not is_private(each)}
        candidates = callable_ or self.kernels
        if chosen is None and len(candidates) > 1 and "main" not in candidates:
            raise Ambiguous(f"{name} has no main. Which function is to run?", list(candidates))
        if not candidates:
            raise InputError(f"{name} has no public Relax function, and no prim_func, to run")
        chosen = chosen or ("main" if "main" in candidates else next(iter(candidates)))
        if found := callable_.get(chosen) or self.kernels.get(chosen):
            return found
        raise InputError(f"{name} has no public function {chosen!r}, but {', '.join(candidates)}")

    @property
    def works_in_place(self) -> bool:
        """Whether a Relax function hands a tensor to something that may write to it."""
        nodes = (node for each in self.functions.values() for node in ast.walk(each))
        names = (head(each) for each in nodes if isinstance(each, ast.Call))
        return any(
            "inplace" in name
            or name == "R.call_packed"
            or (not name.startswith("R.") and name.rpartition(".")[2] in self.kernels)
            for name in names
        )

    @staticmethod
    def written_buffers(kernel: ast.FunctionDef) -> set[str]:
        """Those that it stores to, and those that it gives another name or a pointer to."""
        found = set()
        for node in ast.walk(kernel):
            match node:
                case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                    found.add(name)
                case ast.Attribute(value=ast.Name(id=name), attr=field) if field in _ALIASING:
                    found.add(name)
                case ast.Call(args=[ast.Subscript(value=ast.Name(id=name)), *_]) if head(node) in (
                    "T.match_buffer",
                    "T.address_of",
                    "T.writes",
                ):
                    found.add(name)
        return found

    def span(self, node: ast.stmt | ast.expr | ast.arg) -> Span:
        """To the end of its first line at most."""
        start = self._line_starts[node.lineno - 1] + node.col_offset
        width = (
            (node.end_col_offset or 0) - node.col_offset if node.end_lineno == node.lineno else 1
        )
        return Span(self.source, start, start + width)


def is_private(function: ast.FunctionDef) -> bool:
    calls = (each for each in function.decorator_list if isinstance(each, ast.Call))
    return any(ast.unparse(each) == "private=True" for call in calls for each in call.keywords)


def is_remark(statement: ast.stmt) -> bool:
    """Whether it computes nothing, as a docstring or `R.output` does not."""
    return isinstance(statement, ast.Expr) and (
        isinstance(statement.value, ast.Constant)
        or head(statement.value) in ("R.output", "R.func_attr", "R.func_name")
    )


def declared_scalars(statement: ast.stmt) -> dict[str, str]:
    """The type of each name that a statement such as `n, m = T.int64(), T.int64()` declares."""
    names, values = map(elements, (assigned(statement) or (None, None))[:2])
    types = [callee(value) for value in values if isinstance(value, ast.Call) and not value.args]
    if len(names) == len(values) == len(types) and all(map(SCALAR_TYPE.fullmatch, types)):
        return dict(zip(map(dotted, names), types, strict=True))
    return {}


def head(node: ast.expr) -> str:
    """`R.Tensor`, whether or not it is called or subscripted."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return dotted(inner)
    return dotted(node)


def assigned(statement: ast.stmt) -> tuple[ast.expr, ast.expr, ast.expr | None] | None:
    """The target, value and annotation, if the statement is a plain assignment."""
    match statement:
        case ast.Assign(targets=[target], value=value):
            return target, value, None
        case ast.AnnAssign(target=target, value=ast.expr() as value, annotation=annotation):
            return target, value, annotation
    return None


def names_in(node: ast.AST) -> Iterator[ast.Name]:
    """In the order of the text."""
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return iter(sorted(names, key=lambda each: (each.lineno, each.col_offset)))


def _is(function: ast.FunctionDef, kind: str) -> bool:
    return any(head(each).rpartition(".")[2] == kind for each in function.decorator_list)

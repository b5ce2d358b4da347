"""A parsed TVMScript module, and queries on its expressions."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from kit.errors import Ambiguous, InputError
from kit.formats.common.python import argument, callee, calls, dotted, expression_in, parse, string
from kit.formats.tvmscript.allow_list import EVALUATED
from kit.ir.span import Source, Span

A = TypeVar("A", bound=ast.AST)

_ALIASING_FIELDS = ("data", "access_ptr", "view", "vstore")
_ALIASING_CALLS = ("T.match_buffer", "T.address_of", "T.writes")
#: Calls that state a type or a name, and compute nothing.
_NOTATION = re.compile(
    r"R\.([A-Z]\w*|output|dataflow|func_attr|function|shape|prim_value|str|dtype)|T\.(u?int\d+|Buffer)"
)


@dataclass(frozen=True)
class BindingSite:
    """The place where a variable is bound. TVMScript may bind one name many times."""

    #: The innermost function, which may be a local one.
    function: str
    name: str
    line: int

    @property
    def key(self) -> str:
        """The key of the variable's vertex in the module's graph."""
        return f"v{self.line}-{self.name}"

    @staticmethod
    def line_of(key: str) -> int | None:
        """Return the line in a vertex's key, or None if the vertex is not a variable."""
        number = key.partition("-")[0].removeprefix("v")
        return int(number) if number.isdigit() else None


class Syntax:
    def __init__(self, source: str, name: str, line_shift: int = 0) -> None:
        #: Messages add this to a line number, to get the line's number in the pasted text.
        self.line_shift = line_shift
        self.source = Source(name, source)
        self.tree = parse(source, name)
        classes = [node for node in self.tree.body if isinstance(node, ast.ClassDef)]
        if len(classes) != 1:
            raise InputError(f"{name} must contain one @I.ir_module class, not {len(classes)}")
        self.module = classes[0]
        self.functions = _members(self.module, "function")
        self.kernels = _members(self.module, "prim_func")
        self._line_starts = [0, *(at + 1 for at, char in enumerate(source) if char == "\n")]

    @cached_property
    def kernels_as_pasted(self) -> dict[str, ast.FunctionDef]:
        """The kernels, with the line numbers of the pasted text, for the evaluator's messages."""
        if not self.line_shift:
            return self.kernels
        copy = Syntax(self.source.text, self.source.name)
        ast.increment_lineno(copy.tree, self.line_shift)
        return copy.kernels

    def entry(self, chosen: str | None) -> ast.FunctionDef:
        """Return the chosen function. The default is `main`, or else the only public function."""
        name = self.source.name
        callable_ = {key: node for key, node in self.functions.items() if not is_private(node)}
        candidates = callable_ or self.kernels
        if chosen is None and len(candidates) > 1 and "main" not in candidates:
            raise Ambiguous(f"{name} has no main. Which function should run?", list(candidates))
        if not candidates:
            raise InputError(f"{name} has no public Relax function or prim_func to run")
        chosen = chosen or ("main" if "main" in candidates else next(iter(candidates)))
        if found := callable_.get(chosen) or self.kernels.get(chosen):
            return found
        raise InputError(f"{name} has no public function {chosen!r}. Use {' or '.join(candidates)}")

    @property
    def works_in_place(self) -> bool:
        """Whether a Relax function passes a tensor to a callee that may write to it."""
        names = map(head, nodes_in(ast.Call, *self.functions.values()))
        return any(
            "inplace" in name
            or name == "R.call_packed"
            or (not name.startswith("R.") and name.rpartition(".")[2] in self.kernels)
            for name in names
        )

    @staticmethod
    def written_buffers(kernel: ast.FunctionDef) -> set[str]:
        """Return the buffers that a kernel stores to, aliases, or takes a pointer to."""
        found = set(stored_buffers(kernel))
        for node in ast.walk(kernel):
            match node:
                case ast.Attribute(ast.Name(name), field) if field in _ALIASING_FIELDS:
                    found.add(name)
                case ast.Call(_, [ast.Subscript(buffer), *_]) if head(node) in _ALIASING_CALLS:
                    found.add(dotted(buffer))
        return set(filter(str.isidentifier, found))

    def span(self, node: ast.stmt | ast.expr | ast.arg) -> Span:
        """Return the node's span, or only its first character if it covers several lines."""
        start = self._line_starts[node.lineno - 1] + node.col_offset
        end = (node.end_col_offset or 0) if node.end_lineno == node.lineno else node.col_offset + 1
        return Span(self.source, start, start + end - node.col_offset)


def is_private(function: ast.FunctionDef) -> bool:
    keywords = nodes_in(ast.keyword, *function.decorator_list)
    return "private=True" in map(ast.unparse, keywords)


def head(node: ast.expr) -> str:
    """Return the dotted name that a node calls, subscripts or is, such as `R.Tensor`."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return dotted(inner)
    return dotted(node)


def nodes_in(kind: type[A], *roots: ast.AST) -> list[A]:
    return [node for root in roots for node in ast.walk(root) if isinstance(node, kind)]


def names_in(root: ast.AST) -> list[ast.Name]:
    """Return the names under `root`, in source order."""
    return sorted(nodes_in(ast.Name, root), key=lambda name: (name.lineno, name.col_offset))


def stored_names(root: ast.AST) -> list[str]:
    return [name.id for name in nodes_in(ast.Name, root) if isinstance(name.ctx, ast.Store)]


def stored_buffers(*roots: ast.AST) -> list[str]:
    accesses = nodes_in(ast.Subscript, *roots)
    return [ast.unparse(node.value) for node in accesses if isinstance(node.ctx, ast.Store)]


def global_symbols(root: ast.AST) -> set[str | None]:
    tables = nodes_in(ast.Dict, root)
    entries = (entry for table in tables for entry in zip(table.keys, table.values, strict=True))
    return {string(value) for key, value in entries if string(key) == "global_symbol"}


def evaluated_shapes(root: ast.AST) -> Iterator[ast.expr]:
    """Yield the shape arguments in which TVM evaluates strings as Python."""
    shapes = (argument(call, *EVALUATED[callee(call)]) for call in calls(root, *EVALUATED))
    return filter(None, shapes)


def unquoted(node: ast.expr) -> ast.expr:
    """Return the expression in a quoted extent such as `"n * 2"`, or else the node itself."""
    return (expression_in(text) if (text := string(node)) else None) or node


def _members(module: ast.ClassDef, decorator: str) -> dict[str, ast.FunctionDef]:
    found = (node for node in module.body if isinstance(node, ast.FunctionDef))
    pairs = ((node, head(name)) for node in found for name in node.decorator_list)
    return {node.name: node for node, name in pairs if name.rpartition(".")[2] == decorator}


def computations(*roots: ast.AST) -> list[ast.Call]:
    """Return the calls to operators and functions, outermost first."""
    return [call for call in nodes_in(ast.Call, *roots) if not _NOTATION.fullmatch(head(call))]


def constant_index(node: ast.AST) -> int | None:
    """Return `i` if the node is `metadata[...][i]`."""
    match node:
        case ast.Subscript(ast.Subscript(ast.Name("metadata")), ast.Constant(int() as index)):
            return index
    return None


def count_nodes(syntax: Syntax) -> int:
    """Count nodes as for a Relay program. In kernels, count buffers, loops, stores and BinOps."""
    functions, kernels = syntax.functions.values(), syntax.kernels.values()
    kinds = (ast.FunctionDef, ast.arg, ast.If, ast.For, ast.BinOp)
    nodes = nodes_in(ast.AST, *functions, *kernels)
    count = sum(isinstance(node, kinds) or constant_index(node) is not None for node in nodes)
    count += sum(head(call).endswith("alloc_buffer") for call in nodes_in(ast.Call, *kernels))
    return count + len(computations(*functions)) + len(stored_buffers(*kernels))

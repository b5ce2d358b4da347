"""A shortcut through TVMScript's parser, which otherwise takes 40% of a small build.

The parser compiles every subexpression by itself, converts the syntax tree twice, and reads the
source of every frame on the stack for each function. This skips that work. TVM's own code still
builds, normalises and checks the module, which lacks only the spans of subexpressions.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

#: The parser gives Python's own meaning to these. It has its own rules for operators and slices.
PLAIN = {ast.Call, ast.keyword, ast.Attribute, ast.Subscript, ast.Name, ast.Load, ast.Constant}
PLAIN |= {ast.Tuple, ast.List, ast.Dict, ast.USub}


def parsed_quickly(parse: Callable[[], Any]) -> Any:
    """Any error comes from the parser as it is, and so does the module if its internals differ."""
    with contextlib.suppress(Exception), shortened_parser():
        return parse()
    return parse()


@contextlib.contextmanager
def shortened_parser() -> Iterator[None]:
    from tvm.script.parser.core import doc, parser

    usual_eval, usual_assign = parser.eval_expr, parser.eval_assign
    #: Python's own node for each expression that is plain throughout.
    originals: dict[Any, ast.expr] = {}
    unusual: list[ast.AST] = []

    def converted(node: Any) -> Any:
        if type(node) is list:
            return [converted(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        kind, earlier = getattr(doc, type(node).__name__), len(unusual)
        copy = kind(**{name: converted(getattr(node, name, None)) for name in kind._FIELDS})
        if not is_plain(node):
            unusual.append(node)
        elif len(unusual) == earlier and isinstance(node, ast.expr):
            originals[copy] = node
        return copy

    @functools.cache
    def code_of(node: Any) -> Any:
        return compile(ast.Expression(originals[node]), "<ast>", "eval", dont_inherit=True)

    def eval_expr(owner: Any, node: Any, names: dict[str, Any]) -> Any:
        return eval(code_of(node), names) if node in originals else usual_eval(owner, node, names)

    def eval_assign(owner: Any, target: Any, value: Any) -> Any:
        is_name = isinstance(target, doc.Name)
        return {target.id: value} if is_name else usual_assign(owner, target, value)

    changes = [
        (doc, "parse", functools.cache(lambda source: converted(ast.parse(source)))),
        (parser, "eval_expr", eval_expr),
        (parser, "eval_assign", eval_assign),
        # A decorator reads the stack only when it is applied, and `from_source` applies none.
        (inspect, "stack", list),
    ]
    with contextlib.ExitStack() as undoing:
        for module, name, quick in changes:
            undoing.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, quick)
        yield


def is_plain(node: ast.AST) -> bool:
    return type(node) in PLAIN or (type(node) is ast.UnaryOp and type(node.operand) is ast.Constant)

"""Rules for symbolic extents, which each release declares in its own way.

Quoted in a Relax signature, and declared in a kernel's body beside `T.match_buffer`, they are
understood by all.
"""

import ast
import json
from collections.abc import Callable, Iterator

from kit.formats.common.python import (
    argument,
    bound_names,
    callee,
    calls,
    expression_in,
    functions,
    string,
    type_variable,
)
from kit.formats.tvmscript.allow_list import EVALUATED
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.syntax import declared_scalars
from kit.ir.names import NameSupply
from kit.upstream.releases import Release


def _type_variables(document: Document) -> set[str]:
    return set(filter(None, map(type_variable, document.tree.body)))


def _extents(annotation: ast.expr | None) -> Iterator[ast.expr]:
    for call in calls(annotation, *EVALUATED) if annotation else ():
        shape = argument(call, *EVALUATED[callee(call)])
        if isinstance(shape, ast.Tuple | ast.List):
            yield from shape.elts


def _names(extent: ast.AST) -> list[str]:
    inner = expression_in(string(extent) or "") or extent
    return [each.id for each in ast.walk(inner) if isinstance(each, ast.Name) and each.id != "T"]


def quote_type_variables(document: Document) -> Iterator[Change]:
    declared = _type_variables(document)
    for function in functions(document.tree, "R.function") if declared else ():
        annotations = [*(each.annotation for each in function.args.args), function.returns]
        for extent in (each for annotation in annotations for each in _extents(annotation)):
            if string(extent) is None and declared.intersection(_names(extent)):
                yield document.replace(extent, json.dumps(ast.unparse(extent)))


def drop_type_variables(document: Document) -> Iterator[Change]:
    for statement in document.tree.body:
        if type_variable(statement):
            yield document.remove(statement)


def match_buffers(release: Release) -> Callable[[Document], Iterator[Change]]:
    def rule(document: Document) -> Iterator[Change]:
        type_variables = _type_variables(document)
        for kernel in functions(document.tree, "T.prim_func"):
            quoted = {name for each in kernel.args.args for name in _quoted(each.annotation)}
            outer = type_variables.intersection(_names(kernel)) - bound_names(kernel)
            in_body = {name for statement in kernel.body for name in declared_scalars(statement)}
            # A quoted name is an int32, so its declaration clashes, as 0.26 prints it.
            refused = quoted & in_body if release.has_quoted_buffer_extents else quoted
            if refused or (outer and not release.has_type_variables):
                yield from _with_handles(document, kernel, quoted, type_variables)

    return rule


def _quoted(annotation: ast.expr | None) -> list[str]:
    return [name for extent in _extents(annotation) if string(extent) for name in _names(extent)]


def _with_handles(
    document: Document, kernel: ast.FunctionDef, quoted: set[str], type_variables: set[str]
) -> Iterator[Change]:
    outer = type_variables & (set(_names(kernel)) - bound_names(kernel) | quoted)
    types = dict.fromkeys(sorted(quoted), "T.int32") | dict.fromkeys(sorted(outer), "T.int64")
    for statement in filter(declared_scalars, kernel.body):
        types |= declared_scalars(statement)
        yield document.remove(statement)
    supply = NameSupply(bound_names(kernel))
    matches = []
    for parameter in kernel.args.args:
        if isinstance(buffer := parameter.annotation, ast.Call) and (
            _quoted(buffer) or _names(buffer)
        ):
            handle = supply.fresh(f"var_{parameter.arg}")
            yield document.replace(parameter, f"{handle}: T.handle")
            parts = [*map(document.of, buffer.args), *map(document.of, buffer.keywords)]
            arguments = ", ".join(parts)
            for extent in _extents(buffer):
                if text := string(extent):
                    arguments = arguments.replace(document.of(extent), text, 1)
            matches.append(f"{parameter.arg} = T.match_buffer({handle}, {arguments})")
    parameters = {each.arg for each in kernel.args.args}
    fresh = [f"{name} = {type_}()" for name, type_ in types.items() if name not in parameters]
    yield document.prepend(kernel, [*fresh, *matches])

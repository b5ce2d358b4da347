"""Porting rules for symbolic extents, which each release declares differently.

Every release accepts an extent that is quoted in a Relax signature, or that is declared in a
kernel's body and used in `T.match_buffer`.
"""

import ast
import json
from collections.abc import Iterator

from kit.formats.common.python import bound_names, functions, string, type_variable
from kit.formats.tvmscript.bindings import declared_scalars
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.syntax import evaluated_shapes, nodes_in, unquoted
from kit.ir.names import NameSupply
from kit.upstream.releases import Release


def _type_variables(document: Document) -> set[str]:
    return set(filter(None, map(type_variable, document.tree.body)))


def _extents(annotation: ast.expr | None) -> Iterator[ast.expr]:
    for shape in evaluated_shapes(annotation) if annotation else ():
        if isinstance(shape, ast.Tuple | ast.List):
            yield from shape.elts


def _names(extent: ast.AST) -> list[str]:
    inner = unquoted(extent) if isinstance(extent, ast.expr) else extent
    return [name.id for name in nodes_in(ast.Name, inner) if name.id != "T"]


def quote_type_variables(document: Document) -> Iterator[Change]:
    declared = _type_variables(document)
    for function in functions(document.tree, "R.function") if declared else ():
        annotations = [*(param.annotation for param in function.args.args), function.returns]
        for extent in (node for annotation in annotations for node in _extents(annotation)):
            if string(extent) is None and declared.intersection(_names(extent)):
                yield document.replace(extent, json.dumps(ast.unparse(extent)))


def drop_type_variables(document: Document) -> Iterator[Change]:
    for statement in document.tree.body:
        if type_variable(statement):
            yield document.remove(statement)


def match_buffers(release: Release, document: Document) -> Iterator[Change]:
    type_variables = _type_variables(document)
    for kernel in functions(document.tree, "T.prim_func"):
        quoted = {name for param in kernel.args.args for name in _quoted(param.annotation)}
        outer = type_variables.intersection(_names(kernel)) - bound_names(kernel)
        in_body = {name for statement in kernel.body for name in declared_scalars(statement)}
        # A quoted name is an int32, which clashes with the declaration that 0.26 prints for it.
        refused = quoted & in_body if release.has_quoted_buffer_extents else quoted
        if refused or (outer and not release.has_type_variables):
            yield from _with_handles(document, kernel, quoted, type_variables)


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
        buffer = parameter.annotation
        if isinstance(buffer, ast.Call) and (_quoted(buffer) or _names(buffer)):
            handle = supply.fresh(f"var_{parameter.arg}")
            yield document.replace(parameter, f"{handle}: T.handle")
            parts = [*map(document.of, buffer.args), *map(document.of, buffer.keywords)]
            arguments = ", ".join(parts)
            for extent in _extents(buffer):
                if text := string(extent):
                    arguments = arguments.replace(document.of(extent), text, 1)
            matches.append(f"{parameter.arg} = T.match_buffer({handle}, {arguments})")
    parameters = {param.arg for param in kernel.args.args}
    fresh = [f"{name} = {type_}()" for name, type_ in types.items() if name not in parameters]
    yield document.prepend(kernel, [*fresh, *matches])

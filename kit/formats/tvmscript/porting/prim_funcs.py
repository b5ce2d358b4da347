"""Porting rules for prim_funcs, and for calls to them from Relax."""

import ast
from collections.abc import Iterator

from kit.formats.common.python import (
    argument,
    callee,
    calls,
    dotted,
    elements,
    functions,
    keyword,
    string,
)
from kit.formats.tvmscript.allow_list import SCALAR_TYPE
from kit.formats.tvmscript.editing import Change, Document
from kit.formats.tvmscript.syntax import nodes_in

_KERNEL_CALLS = ("R.call_tir", "R.call_tir_inplace", "R.call_tir_with_grad")
_OF_BLOCKS = ("T.block", "T.sblock", "T.sblock_alloc_buffer")
_ONLY_OLD = ("T.block", "T.allocate", "T.LetStmt")


def _is_marked(kernel: ast.FunctionDef) -> bool:
    return keyword(kernel.decorator_list[-1], "s_tir") is not None


def _old_kernels(document: Document) -> list[ast.FunctionDef]:
    """Return the kernels written before TIRx. A kernel with no sign of its age counts as TIRx."""
    is_old = any(
        dotted(node) in _ONLY_OLD or (string(node) or "").startswith("tir.") or _imports_tir(node)
        for node in ast.walk(document.tree)
    )
    return [
        kernel
        for kernel in functions(document.tree, "T.prim_func")
        if not _is_marked(kernel) and (is_old or any(calls(kernel, *_OF_BLOCKS)))
    ]


def _imports_tir(node: ast.AST) -> bool:
    """Detect an import of `tvm.script.tir`, which later releases replace with `tirx`."""
    is_from_script = isinstance(node, ast.ImportFrom) and node.module == "tvm.script"
    return is_from_script and any(getattr(alias, "name", "") == "tir" for alias in ast.walk(node))


def mark_schedulable(document: Document) -> Iterator[Change]:
    for kernel in _old_kernels(document):
        yield document.add_keyword(kernel.decorator_list[-1], "s_tir=True")


def bindings_to_new(document: Document) -> Iterator[Change]:
    """Port lets, which TIRx would make mutable, and allocations, which blocks would lose."""
    for kernel in _old_kernels(document):
        for node in ast.walk(kernel):
            match node:
                case ast.AnnAssign(_, annotation, value) if value and _is_scalar(annotation):
                    yield document.replace(annotation, f"T.let[{dotted(annotation)}]")
                case ast.Assign(_, ast.Call(function) as value) if callee(value) == "T.Buffer":
                    yield document.replace(function, "T.decl_buffer")
                case ast.Call(function) if callee(node) == "T.alloc_buffer":
                    yield document.replace(function, "T.sblock_alloc_buffer")
                case ast.Call() if callee(node) == "T.allocate":
                    yield from _allocation(document, node, kernel)


def _allocation(document: Document, call: ast.Call, kernel: ast.FunctionDef) -> Iterator[Change]:
    """Replace `T.allocate`, which returned a pointer, with a buffer whose `data` is the pointer."""
    extents, dtype = argument(call, 0, "extents"), argument(call, 1, "dtype")
    scope = argument(call, 2, "scope")
    pointer = next((node for node in nodes_in(ast.Assign, kernel) if node.value is call), None)
    if extents and dtype and pointer:
        scoped = f", scope={document.of(scope)}" if scope else ""
        arguments = f"{document.of(extents)}, {document.of(dtype)}{scoped}"
        yield document.replace(call, f"T.decl_buffer({arguments})")
        for node in ast.walk(kernel):
            if (data := keyword(node, "data")) and dotted(data.value) == dotted(pointer.targets[0]):
                yield document.replace(data.value, f"{dotted(data.value)}.data")


def bindings_to_old(document: Document) -> Iterator[Change]:
    for kernel in functions(document.tree, "T.prim_func"):
        for node in ast.walk(kernel):
            if isinstance(node, ast.Subscript) and dotted(node.value) == "T.let":
                yield document.replace(node, document.of(node.slice))
        for call in calls(kernel, "T.alloc_buffer") if _is_marked(kernel) else ():
            yield document.replace(call.func, "T.decl_buffer")
        for call in calls(kernel, "T.alloc_local", "T.alloc_shared"):
            yield document.replace(call.func, "T.decl_buffer")
            yield document.add_keyword(call, f'scope="{callee(call).removeprefix("T.alloc_")}"')


def variables_to_buffers(document: Document) -> Iterator[Change]:
    """Turn mutable scalars into buffers. Before TIRx, assigning again bound a new variable."""
    for kernel in filter(_is_marked, functions(document.tree, "T.prim_func")):
        blocks = (getattr(node, f, None) for node in ast.walk(kernel) for f in ("body", "orelse"))
        for block in (body for body in blocks if isinstance(body, list)):
            for place, statement in enumerate(block):
                if isinstance(statement, ast.AnnAssign) and _is_scalar(statement.annotation):
                    yield from _as_buffer(document, statement, block[place + 1 :])


def _as_buffer(document: Document, made: ast.AnnAssign, rest: list[ast.stmt]) -> Iterator[Change]:
    name, dtype = dotted(made.target), dotted(made.annotation).removeprefix("T.")
    nodes = nodes_in(ast.AST, *rest)
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    if any(isinstance(node, ast.AnnAssign) and node.target in uses for node in nodes):
        return  # The name is declared again, as it often is in old kernels.
    if made.value is None or any(isinstance(use.ctx, ast.Store) for use in uses):
        declared = f'{name} = T.decl_buffer((1,), "{dtype}", scope="local")'
        if made.value:
            head = f"{declared}; {name}[0] = "
            yield Change(document.start(made), document.start(made.value), head)
        else:
            yield document.replace(made, declared)
        yield from (document.replace(use, f"{name}[0]") for use in uses)


def attributes_to_old(document: Document) -> Iterator[Change]:
    for call in calls(document.tree, "T.attr"):
        match call.args:
            case [ast.Dict([ast.expr() as key], [value]) as table]:
                yield document.replace(table, f"0, {document.of(key)}, {document.of(value)}")


def scalars_to_arguments(document: Document) -> Iterator[Change]:
    """Reorder kernel parameters from (inputs, outputs, scalars) to (inputs, scalars, outputs)."""
    for call, kernel, arguments in _kernel_calls(document):
        given = keyword(call, "tir_vars")
        shape = given.value if given else None
        if isinstance(shape, ast.Call) and callee(shape) in ("R.shape", "R.ShapeExpr"):
            shape = argument(shape, 0)
        if given and ast.unparse(given.value) == "None":
            yield document.drop(call, given)
        elif given and isinstance(shape, ast.List | ast.Tuple):
            inputs, parameters = elements(arguments), kernel.args.args
            first_scalar = len(parameters) - len(shape.elts)
            outputs, scalars = parameters[len(inputs) : first_scalar], parameters[first_scalar:]
            yield from _reordered(document, [*outputs, *scalars], [*scalars, *outputs])
            yield document.replace(arguments, _tuple(document, [*inputs, *shape.elts]))
            yield document.drop(call, given)


def scalars_to_tir_vars(document: Document) -> Iterator[Change]:
    for call, kernel, arguments in _kernel_calls(document):
        inputs, parameters = elements(arguments), kernel.args.args
        bare = [
            (given, parameter)
            for given, parameter in zip(inputs, parameters, strict=False)
            if _is_scalar(parameter.annotation) and callee(given) != "R.prim_value"
            if dotted(given) not in _relax_scalars(document)
        ]
        values, scalars = [given for given, _ in bare], [parameter for _, parameter in bare]
        are_extents = all(dotted(param.annotation) == "T.int64" for param in scalars)
        if bare and are_extents and inputs[-len(bare) :] == values:
            outputs = parameters[len(inputs) :]
            yield from _reordered(document, [*scalars, *outputs], [*outputs, *scalars])
            yield document.replace(arguments, _tuple(document, inputs[: -len(bare)]))
            extents = ", ".join(map(document.of, values))
            yield document.add_keyword(call, f"tir_vars=R.shape([{extents}])")
        else:
            for value in values:
                yield document.replace(value, f"R.prim_value({document.of(value)})")


def _relax_scalars(document: Document) -> set[str]:
    """Return the variables that hold an `R.Prim`, as opposed to a symbolic extent."""
    return {
        node.arg if isinstance(node, ast.arg) else dotted(node.target)
        for node in ast.walk(document.tree)
        if isinstance(node, ast.arg | ast.AnnAssign) and callee(node.annotation) == "R.Prim"
    }


def _kernel_calls(document: Document) -> Iterator[tuple[ast.Call, ast.FunctionDef, ast.expr]]:
    kernels = {kernel.name: kernel for kernel in functions(document.tree, "T.prim_func")}
    for call in calls(document.tree, *_KERNEL_CALLS):
        kernel = kernels.get(dotted(argument(call, 0, "gvar")).rpartition(".")[2])
        if kernel and (arguments := argument(call, 1, "args")):
            yield call, kernel, arguments


def _is_scalar(annotation: ast.expr | None) -> bool:
    return bool(SCALAR_TYPE.fullmatch(dotted(annotation)))


def _reordered(document: Document, old: list[ast.arg], new: list[ast.arg]) -> Iterator[Change]:
    if old != new:
        yield document.replace(old[0], ", ".join(map(document.of, new)), through=old[-1])


def _tuple(document: Document, items: list[ast.expr]) -> str:
    listed = ", ".join(map(document.of, items))
    return f"({listed},)" if len(items) == 1 else f"({listed})" if items else "R.tuple()"

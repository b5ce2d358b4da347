"""Edits of prim_funcs.

The reducer does not check an edited kernel for undefined behaviour, so no edit may add any. An edit
must not make a kernel read a new element, or leave an element unwritten that something reads.
"""

import ast
from collections.abc import Iterator
from typing import cast

from kit.formats.tvmscript.bindings import assigned, mentioned
from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor
from kit.formats.tvmscript.syntax import head, nodes_in, stored_buffers
from kit.formats.tvmscript.translation.annotations import Annotation
from kit.formats.tvmscript.trees import changed, expression
from kit.ir.types import DTYPES, FLOATS, TensorType
from kit.reducer.search import windows
from kit.semantics.inputs import sample_array

_ALLOCATIONS = ("T.alloc_buffer", "T.sblock_alloc_buffer")
#: TVM infers these annotations, or does not need them.
_HINTS = ("T.func_attr", "T.reads", "T.writes", "T.block_attr", "T.sblock_attr")
_LOOP_KINDS = ("T.parallel", "T.vectorized", "T.unroll")
_LOOPS = ("range", "T.grid", "T.serial", *_LOOP_KINDS)
_FUNCTIONS = """max min pow exp log sqrt rsqrt erf sigmoid fabs floor ceil round trunc
    sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"""
_ARITHMETIC = tuple(f"T.{name}" for name in _FUNCTIONS.split())
_PLAIN_CALLS = (*_ALLOCATIONS, *_HINTS, *_LOOPS, *_ARITHMETIC, "T.axis.remap", "T.Cast", "T.init")
_PLAIN_NOTATION = ("T.prim_func", "T.Buffer", "T.block", "T.sblock", "T.bool", "T.int", "T.float")


def drop_hints(editor: ModuleEditor) -> Iterator[EditedModule]:
    kernels = editor.syntax.kernels.values()
    hints = [node for node in nodes_in(ast.Expr, *kernels) if head(node.value) in _HINTS]
    for window in windows(hints):
        yield editor.edited(dict.fromkeys(window, ()))
    for loop in (node.iter for node in nodes_in(ast.For, *kernels)):
        if isinstance(loop, ast.Call) and head(loop) in _LOOP_KINDS:
            yield editor.edited({loop: ast.Call(expression("range"), loop.args, [])})


def drop_nests(editor: ModuleEditor) -> Iterator[EditedModule]:
    """Drop loop nests that write only to buffers which nothing else reads, or which are inputs."""
    for kernel in editor.syntax.kernels.values():
        allocations = _allocations(kernel)
        filled = set(editor.inputs) if kernel is editor.entry and _is_all_floats(kernel) else set()
        for nest in (node for node in kernel.body if isinstance(node, ast.For | ast.With)):
            others = [node for node in kernel.body if node is not nest]
            stored = set(stored_buffers(nest))
            dead = (stored & allocations.keys()) - mentioned(*others)
            if stored and stored <= dead | filled and len(others) > len(dead):
                yield editor.edited(dict.fromkeys([nest, *map(allocations.__getitem__, dead)], ()))


def change_parameters(editor: ModuleEditor) -> Iterator[EditedModule]:
    """Drop the entry kernel's unused parameters, and turn its allocations into parameters."""
    kernel = editor.entry
    if kernel.name not in editor.syntax.kernels:
        return
    used = mentioned(*kernel.body)
    for window in windows([param for param in kernel.args.args if param.arg not in used]):
        yield editor.edited(dict.fromkeys(window, ()))
    for name, statement in _allocations(kernel).items() if _is_all_floats(kernel) else ():
        buffer = changed(cast(ast.Assign, statement).value, func=expression("T.Buffer"))
        if isinstance(type_ := Annotation.of(buffer).type_or_none({}), TensorType):
            param = ast.arg(name, expression(f'T.Buffer({type_.shape}, "{type_.dtype}")'))
            args = changed(kernel.args, args=[*kernel.args.args, param])
            edit = editor.edited({statement: (), kernel.args: args})
            inputs = edit.inputs | {name: sample_array(type_, len(args.args), positive=True)}
            yield EditedModule(edit.tree, inputs, edit.constants)


def replace_by_operand(editor: ModuleEditor) -> Iterator[EditedModule]:
    """Simplify the arithmetic in stored values. Indices and conditions are left unchanged."""
    for kernel in filter(_is_all_floats, editor.syntax.kernels.values()):
        stores = nodes_in(ast.Assign, kernel)
        pending = [store.value for store in stores if isinstance(store.targets[0], ast.Subscript)]
        for node in pending:
            operands = [node.left, node.right] if isinstance(node, ast.BinOp) else []
            if isinstance(node, ast.Call) and head(node) in _ARITHMETIC:
                operands = node.args
            yield from (editor.edited({node: operand}) for operand in operands)
            pending += operands


KINDS = (drop_nests, drop_hints, change_parameters, replace_by_operand)


def can_be_cropped(kernel: ast.FunctionDef) -> bool:
    """Return whether every index is 0 or a loop variable, and stays in bounds as extents shrink."""
    calls = nodes_in(ast.Call, kernel)
    names = map(head, calls)
    if not all(name in _PLAIN_CALLS or name.startswith(_PLAIN_NOTATION) for name in names):
        return False
    targets = [loop.target for loop in nodes_in(ast.For, kernel)]
    bindings = filter(None, map(assigned, nodes_in(ast.stmt, kernel)))
    targets += (target for target, value, _ in bindings if head(value) == "T.axis.remap")
    plain = {name.id for name in nodes_in(ast.Name, *targets)} | {"0", "T.int64(0)"}
    slices = (access.slice for access in nodes_in(ast.Subscript, kernel))
    indices = (i for at in slices for i in (at.elts if isinstance(at, ast.Tuple) else [at]))
    loops = (call for call in calls if head(call) in _LOOPS)
    from_zero = all(head(loop) == "T.grid" or len(loop.args) == 1 for loop in loops)
    return from_zero and all(ast.unparse(index) in plain for index in indices)


def loop_extents(root: ast.AST) -> list[ast.expr]:
    return [arg for call in nodes_in(ast.Call, root) if head(call) in _LOOPS for arg in call.args]


def _allocations(kernel: ast.FunctionDef) -> dict[str, ast.stmt]:
    bindings = ((node, *parts) for node in kernel.body if (parts := assigned(node)))
    return {ast.unparse(to): node for node, to, call, _ in bindings if head(call) in _ALLOCATIONS}


def _is_all_floats(kernel: ast.FunctionDef) -> bool:
    """Return whether all dtypes are floats, so that no stored value is an index or a count."""
    values = (node.value for node in nodes_in(ast.Constant, kernel))
    return not any(value in DTYPES and value not in FLOATS for value in values)

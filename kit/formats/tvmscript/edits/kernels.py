"""Edits of prim_funcs.

Nothing can check that a kernel is defined, so each edit must keep it so by its very form: it reads
no element that it did not read before, and leaves no element unwritten that something reads.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor
from kit.formats.tvmscript.syntax import assigned, head
from kit.formats.tvmscript.translation.annotations import Annotation
from kit.formats.tvmscript.translation.terms import Untranslatable
from kit.formats.tvmscript.trees import changed, expression, mentioned
from kit.ir.types import DTYPES, FLOATS, TensorType
from kit.reducer.search import windows
from kit.semantics.inputs import sample_array

_ALLOCATIONS = ("T.alloc_buffer", "T.sblock_alloc_buffer")
#: TVM works these out, or does without them.
_HINTS = ("T.func_attr", "T.reads", "T.writes", "T.block_attr", "T.sblock_attr")
_LOOP_KINDS = ("T.parallel", "T.vectorized", "T.unroll")
_LOOPS = ("range", "T.grid", "T.serial", *_LOOP_KINDS)
_ARITHMETIC = tuple(
    f"T.{name}"
    for name in [
        "max",
        "min",
        "pow",
        "exp",
        "log",
        "sqrt",
        "rsqrt",
        "erf",
        "sigmoid",
        "fabs",
        "floor",
        "ceil",
        "round",
        "trunc",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "asin",
        "acos",
        "atan",
        "asinh",
        "acosh",
        "atanh",
    ]
)
_PLAIN_CALLS = (*_ALLOCATIONS, *_HINTS, *_LOOPS, *_ARITHMETIC, "T.axis.remap", "T.Cast", "T.init")
_PLAIN_NOTATION = ("T.prim_func", "T.Buffer", "T.block", "T.sblock", "T.bool", "T.int", "T.float")


def drop_hints(editor: ModuleEditor) -> Iterator[EditedModule]:
    statements = (x for x in _nodes(editor) if isinstance(x, ast.Expr) and head(x.value) in _HINTS)
    for window in windows(list(statements)):
        yield editor.edited(dict.fromkeys(window, ()))
    for loop in (x.iter for x in _nodes(editor) if isinstance(x, ast.For)):
        if isinstance(loop, ast.Call) and head(loop) in _LOOP_KINDS:
            yield editor.edited({loop: ast.Call(expression("range"), loop.args, [])})


def drop_nests(editor: ModuleEditor) -> Iterator[EditedModule]:
    """Loops that write only what nothing else reads, or what the caller has filled as an input."""
    for kernel in editor.syntax.kernels.values():
        allocations = _allocations(kernel)
        filled = set(editor.inputs) if kernel is editor.entry and _is_all_floats(kernel) else set()
        for nest in (each for each in kernel.body if isinstance(each, ast.For | ast.With)):
            others = [each for each in kernel.body if each is not nest]
            stored = _stored(nest)
            dead = (stored & allocations.keys()) - mentioned(*others)
            if stored and stored <= dead | filled and len(others) > len(dead):
                yield editor.edited(dict.fromkeys([nest, *map(allocations.__getitem__, dead)], ()))


def change_parameters(editor: ModuleEditor) -> Iterator[EditedModule]:
    """The entry drops those that it does not use, and takes its own buffers as inputs."""
    kernel = editor.entry
    if kernel.name not in editor.syntax.kernels:
        return
    used = mentioned(*kernel.body)
    for window in windows([each for each in kernel.args.args if each.arg not in used]):
        yield editor.edited(dict.fromkeys(window, ()))
    for name, statement in _allocations(kernel).items() if _is_all_floats(kernel) else ():
        if type_ := _allocated(statement):
            param = ast.arg(name, expression(f'T.Buffer({type_.shape}, "{type_.dtype}")'))
            args = changed(kernel.args, args=[*kernel.args.args, param])
            edit = editor.edited({statement: (), kernel.args: args})
            inputs = edit.inputs | {name: sample_array(type_, len(args.args), positive=True)}
            yield EditedModule(edit.tree, inputs, edit.constants)


def replace_by_operand(editor: ModuleEditor) -> Iterator[EditedModule]:
    """In the arithmetic of what is stored. Indices and guards stay as they are."""
    for kernel in filter(_is_all_floats, editor.syntax.kernels.values()):
        stores = (each for each in ast.walk(kernel) if isinstance(each, ast.Assign))
        pending = [each.value for each in stores if isinstance(each.targets[0], ast.Subscript)]
        for node in pending:
            operands = [node.left, node.right] if isinstance(node, ast.BinOp) else []
            operands += (
                node.args if isinstance(node, ast.Call) and head(node) in _ARITHMETIC else []
            )
            yield from (editor.edited({node: each}) for each in operands)
            pending += operands


KINDS = (drop_nests, drop_hints, change_parameters, replace_by_operand)


def can_be_cropped(kernel: ast.FunctionDef) -> bool:
    """Whether each index is 0 or a loop's variable: then it stays in bounds as extents shrink."""
    calls = [each for each in ast.walk(kernel) if isinstance(each, ast.Call)]
    if not all(head(x) in _PLAIN_CALLS or head(x).startswith(_PLAIN_NOTATION) for x in calls):
        return False
    loops = [each for each in ast.walk(kernel) if isinstance(each, ast.For)]
    targets = [each.target for each in loops]
    for target, value, _ in filter(None, map(assigned, _statements(kernel))):
        if head(value) == "T.axis.remap":
            targets.append(target)
    plain = {x.id for each in targets for x in ast.walk(each) if isinstance(x, ast.Name)}
    plain |= {"0", "T.int64(0)"}
    slices = (each.slice for each in ast.walk(kernel) if isinstance(each, ast.Subscript))
    indices = (x for each in slices for x in (each.elts if isinstance(each, ast.Tuple) else [each]))
    from_zero = all(head(x) == "T.grid" or len(x.args) == 1 for x in calls if head(x) in _LOOPS)
    return from_zero and all(ast.unparse(each) in plain for each in indices)


def loop_extents(root: ast.AST) -> list[ast.expr]:
    calls = (each for each in ast.walk(root) if isinstance(each, ast.Call))
    return [extent for call in calls if head(call) in _LOOPS for extent in call.args]


def _nodes(editor: ModuleEditor) -> Iterator[ast.AST]:
    return (node for kernel in editor.syntax.kernels.values() for node in ast.walk(kernel))


def _statements(root: ast.AST) -> Iterator[ast.stmt]:
    return (each for each in ast.walk(root) if isinstance(each, ast.stmt))


def _stored(root: ast.AST) -> set[str]:
    stores = (x for x in ast.walk(root) if isinstance(x, ast.Subscript))
    return {ast.unparse(each.value) for each in stores if isinstance(each.ctx, ast.Store)}


def _allocations(kernel: ast.FunctionDef) -> dict[str, ast.stmt]:
    found = ((statement, assigned(statement)) for statement in kernel.body)
    return {
        ast.unparse(x[0]): statement for statement, x in found if x and head(x[1]) in _ALLOCATIONS
    }


def _allocated(statement: ast.stmt) -> TensorType | None:
    call = ast.unparse(getattr(statement, "value", statement))
    annotation = Annotation.of(expression("T.Buffer" + call[call.index("(") :]))
    with suppress(Untranslatable):
        return cast(TensorType, annotation.type({}))
    return None


def _is_all_floats(kernel: ast.FunctionDef) -> bool:
    """Then nothing that it stores is an index, a count or an integer divisor."""
    words = (x.value for x in ast.walk(kernel) if isinstance(x, ast.Constant))
    return not any(each in DTYPES and each not in FLOATS for each in words)

"""Edits that leave a module's outline alone: fewer words, smaller shapes and plainer values."""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kit.formats.common.python import argument
from kit.formats.tvmscript.edits import kernels
from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor, has_integers
from kit.formats.tvmscript.syntax import assigned, head
from kit.formats.tvmscript.trees import (
    bound_by,
    changed,
    computations,
    constant_index,
    expression,
    mentioned,
)
from kit.ir.types import Shape
from kit.reducer.arrays import SIMPLIFIERS, Crop, Resize, resizes
from kit.reducer.search import windows

Named: TypeAlias = Iterator[tuple[Hashable, EditedModule]]

#: By callee, the position of the argument that is a shape.
_SHAPE_ARGUMENTS = {
    **dict.fromkeys(("R.Tensor", "R.shape", "R.zeros", "R.ones", "R.full"), 0),
    **dict.fromkeys(("T.Buffer", "T.alloc_buffer", "T.sblock_alloc_buffer"), 0),
    **dict.fromkeys(("R.reshape", "R.broadcast_to", "R.collapse_sum_to"), 1),
}
_LONGEST_LITERAL = 32


def drop_annotations(editor: ModuleEditor) -> Named:
    yield None, editor.edited(editor.loosened)


def drop_aliases(editor: ModuleEditor) -> Named:
    for function in editor.syntax.functions.values():
        names = [each for each in ast.walk(function) if isinstance(each, ast.Name)]
        stores = [each.id for each in names if isinstance(each.ctx, ast.Store)]
        for statement in (each for each in ast.walk(function) if isinstance(each, ast.stmt)):
            parts, bound = assigned(statement), bound_by(statement)
            is_alias = parts and isinstance(parts[1], ast.Name) and len(bound) == 1
            if parts and is_alias and stores.count(bound[0]) == 1 and bound[0] != "cls":
                uses = (x for x in names if x.id == bound[0] and isinstance(x.ctx, ast.Load))
                yield (function.name, bound[0]), editor.edited(dict.fromkeys(uses, parts[1]))


def drop_keywords(editor: ModuleEditor) -> Named:
    """Only where there is a reading, to show that the call is still defined."""
    calls = (call for each in editor.syntax.functions.values() for call in computations(each))
    keywords = [(head(call), each) for call in calls for each in call.keywords if editor.recording]
    for window in windows(keywords):
        names = tuple((callee, each.arg) for callee, each in window)
        yield names, editor.edited({**editor.loosened, **{each: () for _, each in window}})


def drop_declarations(editor: ModuleEditor) -> Named:
    """The module's attributes, and symbolic extents that nothing names any more."""
    module, tree = editor.syntax.module, editor.syntax.tree
    used = mentioned(module)
    preamble = [x for x in tree.body if x is module or used.intersection(bound_by(x))]
    yield "extents", replace(editor.edit, tree=changed(tree, body=preamble))
    bare = changed(module, body=editor.edit.functions)
    body = [bare if each is module else each for each in tree.body]
    yield "attributes", replace(editor.edit, tree=changed(tree, body=body))


def write_out_constants(editor: ModuleEditor) -> Named:
    changes: dict[ast.AST, ast.AST] = {}
    for node in ast.walk(editor.syntax.module):
        if (index := constant_index(node)) is not None:
            array = editor.module.constants[index]
            if 0 < array.size <= _LONGEST_LITERAL and np.isfinite(array).all():
                changes[node] = expression(f'R.const({array.tolist()}, "{array.dtype}")')
    yield None, editor.edited(changes)


def shrink_shapes(editor: ModuleEditor) -> Named:
    """A kernel's loops and buffers are tied, so there all extents shrink alike, or none does."""
    own = editor.syntax.kernels.values()
    tensors = (*editor.inputs.values(), *editor.module.constants)
    if all(map(kernels.can_be_cropped, own)) and (editor.recording or not has_integers(tensors)):
        for resize in resizes([each.shape for each in tensors]):
            if not own or (isinstance(resize, Crop) and resize.most == np.inf):
                yield resize, _resized(editor, resize)


def simplify_values(editor: ModuleEditor) -> Named:
    """With no reading, only floats: a kernel may rely on what an integer holds."""
    names = [k for k, v in editor.inputs.items() if editor.recording or v.dtype.kind == "f"]
    for chosen in (tuple(names), *((name,) for name in names)):
        for simplify in SIMPLIFIERS:
            inputs = editor.inputs | {name: simplify(editor.inputs[name]) for name in chosen}
            yield (chosen, simplify), replace(editor.edit, inputs=inputs)


KINDS = (
    drop_annotations,
    drop_aliases,
    drop_keywords,
    drop_declarations,
    shrink_shapes,
    write_out_constants,
    simplify_values,
)


def _resized(editor: ModuleEditor, resize: Resize) -> EditedModule:
    changes: dict[ast.AST, ast.AST] = {}
    for call in (each for each in ast.walk(editor.syntax.module) if isinstance(each, ast.Call)):
        written = argument(call, _SHAPE_ARGUMENTS.get(head(call), len(call.args)), "shape")
        if isinstance(written, ast.Tuple | ast.List):
            changes |= _with_extents(written, written.elts, resize)
    for extent in kernels.loop_extents(editor.syntax.module):
        changes |= _with_extents(None, [extent], resize)
    edit = editor.edited(changes)
    inputs = {name: resize.array(array) for name, array in editor.inputs.items()}
    return EditedModule(edit.tree, inputs, tuple(map(resize.array, edit.constants)))


def _with_extents(
    owner: ast.expr | None, extents: list[ast.expr], resize: Resize
) -> dict[ast.AST, ast.AST]:
    """Extents are numbers, perhaps in `T.int64(...)`, or else symbolic, and then left alone."""
    numbers = [x.args[0] if head(x).startswith("T.int") and _has_args(x) else x for x in extents]  # type: ignore[attr-defined]
    old: Shape = tuple(
        x.value if isinstance(x, ast.Constant) and isinstance(x.value, int) else -1 for x in numbers
    )
    new = resize.shape(old)
    if owner and len(new) < len(old):
        dropped = next(at for at in range(len(old)) if old[:at] + old[at + 1 :] == new)
        return {owner: changed(owner, elts=extents[:dropped] + extents[dropped + 1 :])}
    triples = zip(numbers, old, new, strict=False)
    return {node: ast.Constant(now) for node, before, now in triples if now != before}


def _has_args(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and bool(node.args)

"""Edits that keep a module's structure, and simplify its text, shapes and values."""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from kit.formats.common.python import argument
from kit.formats.tvmscript.bindings import assigned, bound_by, mentioned
from kit.formats.tvmscript.edits import kernels
from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor, has_integers
from kit.formats.tvmscript.syntax import computations, constant_index, head, nodes_in, stored_names
from kit.formats.tvmscript.trees import changed, expression, with_members
from kit.ir.types import Shape
from kit.reducer.arrays import SIMPLIFIERS, Crop, Resize, resizes
from kit.reducer.search import windows

Named: TypeAlias = Iterator[tuple[Hashable, EditedModule]]

#: The position of the shape argument of each function that has one.
_SHAPE_ARGUMENTS = {
    **dict.fromkeys(("R.Tensor", "R.shape", "R.zeros", "R.ones", "R.full"), 0),
    **dict.fromkeys(("T.Buffer", "T.alloc_buffer", "T.sblock_alloc_buffer"), 0),
    **dict.fromkeys(("R.reshape", "R.broadcast_to", "R.collapse_sum_to"), 1),
}
_MAX_LITERAL_SIZE = 32


def drop_annotations(editor: ModuleEditor) -> Named:
    yield None, editor.edited(editor.unannotated)


def drop_aliases(editor: ModuleEditor) -> Named:
    for function in editor.syntax.functions.values():
        loads = [name for name in nodes_in(ast.Name, function) if isinstance(name.ctx, ast.Load)]
        stores = stored_names(function)
        for statement in nodes_in(ast.stmt, function):
            parts, bound = assigned(statement), bound_by(statement)
            is_alias = parts and isinstance(parts[1], ast.Name) and len(bound) == 1
            if parts and is_alias and stores.count(bound[0]) == 1 and bound[0] != "cls":
                uses = (load for load in loads if load.id == bound[0])
                yield (function.name, bound[0]), editor.edited(dict.fromkeys(uses, parts[1]))


def drop_keywords(editor: ModuleEditor) -> Named:
    """Drop keywords, but only if a translation can show that the call is still defined."""
    calls = computations(*editor.syntax.functions.values()) if editor.recording else []
    keywords = [(head(call), option) for call in calls for option in call.keywords]
    for window in windows(keywords):
        names = tuple((callee, option.arg) for callee, option in window)
        yield names, editor.edited({**editor.unannotated, **{option: () for _, option in window}})


def drop_declarations(editor: ModuleEditor) -> Named:
    """Drop the module's attributes, and the symbolic extents that are no longer used."""
    module, tree = editor.syntax.module, editor.syntax.tree
    used = mentioned(module)
    preamble = [node for node in tree.body if node is module or used.intersection(bound_by(node))]
    yield "extents", replace(editor.edit, tree=changed(tree, body=preamble))
    bare = with_members(editor.syntax, editor.edit.functions)
    yield "attributes", replace(editor.edit, tree=bare)


def write_out_constants(editor: ModuleEditor) -> Named:
    changes: dict[ast.AST, ast.AST] = {}
    for node in ast.walk(editor.syntax.module):
        if (index := constant_index(node)) is not None:
            array = editor.module.constants[index]
            if 0 < array.size <= _MAX_LITERAL_SIZE and np.isfinite(array).all():
                changes[node] = expression(f'R.const({array.tolist()}, "{array.dtype}")')
    yield None, editor.edited(changes)


def shrink_shapes(editor: ModuleEditor) -> Named:
    """Shrink extents. With kernels, loops must match buffers, so all extents shrink together."""
    own = editor.syntax.kernels.values()
    tensors = (*editor.inputs.values(), *editor.module.constants)
    if all(map(kernels.can_be_cropped, own)) and (editor.recording or not has_integers(tensors)):
        for resize in resizes([tensor.shape for tensor in tensors]):
            if not own or (isinstance(resize, Crop) and resize.most == np.inf):
                yield resize, _resized(editor, resize)


def simplify_values(editor: ModuleEditor) -> Named:
    """Simplify inputs. Without a translation, skip integers, whose values a kernel may rely on."""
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
    for call in nodes_in(ast.Call, editor.syntax.module):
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
    """Resize the extents that are numbers or `T.int64(number)`, and leave symbolic ones."""
    numbers = list(map(_unwrapped, extents))
    values = (node.value if isinstance(node, ast.Constant) else None for node in numbers)
    old: Shape = tuple(value if isinstance(value, int) else -1 for value in values)
    new = resize.shape(old)
    if owner and len(new) < len(old):
        dropped = next(at for at in range(len(old)) if old[:at] + old[at + 1 :] == new)
        return {owner: changed(owner, elts=extents[:dropped] + extents[dropped + 1 :])}
    triples = zip(numbers, old, new, strict=False)
    return {node: ast.Constant(now) for node, before, now in triples if now != before}


def _unwrapped(node: ast.expr) -> ast.expr:
    is_cast = head(node).startswith("T.int")
    return node.args[0] if is_cast and isinstance(node, ast.Call) and node.args else node

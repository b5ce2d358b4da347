"""Edits that keep a program's structure, but tidy it and simplify its shapes and values."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias, cast

from kit import ops
from kit.formats.relay.edits.editor import Changes, EditedProgram, ProgramEditor, reannotated
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ir.traverse import children, rewrite
from kit.ops.attributes import REQUIRED
from kit.reducer.arrays import SIMPLIFIERS, Resize, Squeeze, resizes
from kit.reducer.search import windows

Named: TypeAlias = Iterator[tuple[Hashable, EditedProgram]]
Kind: TypeAlias = Callable[[ProgramEditor], Named]

_SHAPE_ATTRIBUTES = ("shape", "newshape")
_INPUT_NAMES = "xyzwabcd"


def keep_one_input_set(editor: ProgramEditor) -> Named:
    for index, recording in enumerate(editor.recordings):
        yield index, EditedProgram(editor.module, (recording.inputs,))


def inline_bindings(editor: ProgramEditor) -> Named:
    """Inline aliases of variables, and values that are read once in their own block."""
    uses = editor.all(n.Local)
    counts = Counter(use.var for use in uses)
    values = {var: binding.value for var, binding in editor.bindings.items()}
    inlinable = [var for var, value in values.items() if isinstance(value, n.Local)]
    for block in editor.all(n.Block):
        read = {var for statement in children(block) for var in _always_read(statement)}
        inlinable += (
            binding.var
            for binding in block.bindings
            if counts[binding.var] == 1
            and binding.var in read
            and not isinstance(binding.value, n.Local | n.Block | n.Function)
            and (isinstance(editor.types[binding.var], t.TensorType) or not binding.var.annotation)
        )
    for window in windows(inlinable):
        changes: Changes = {use: values[use.var] for use in uses if use.var in window}
        names = tuple(var.name for var in window)
        yield names, editor.edited(changes, preserved=editor.preserved.difference(window))


def flatten_blocks(editor: ProgramEditor) -> Named:
    def flat(_: n.Node, node: n.Node) -> n.Node:
        if not isinstance(node, n.Block):
            return node
        bindings: list[n.Binding] = []
        for binding in node.bindings:
            if isinstance(binding.value, n.Block):
                bindings += [*binding.value.bindings, replace(binding, value=binding.value.result)]
            else:
                bindings.append(binding)
        return n.block(tuple(bindings), node.result)

    inputs = tuple(recording.inputs for recording in editor.recordings)
    yield None, EditedProgram(_map_functions(editor, partial(rewrite, change=flat)), inputs)


def drop_constructors(editor: ProgramEditor) -> Named:
    kinds = (n.Construct, n.ConstructorFunction, n.ConstructorPattern)
    used = {node.constructor for node in editor.nodes if isinstance(node, kinds)}
    for name, data in editor.module.data_types.items():
        if cases := {case: fields for case, fields in data.constructors.items() if case in used}:
            data_types = {**editor.module.data_types, name: replace(data, constructors=cases)}
            yield name, editor.edited({}, data_types=data_types)


def drop_attributes(editor: ProgramEditor) -> Named:
    optional = [
        (call, name)
        for call in editor.operator_calls
        for name in call.attrs
        if ops.lookup(call.op).attributes[name].default is not REQUIRED
    ]
    for window in windows(optional):
        changes: dict[n.Node, n.Node] = {}
        for call, _ in window:
            kept = {name: value for name, value in call.attrs.items() if (call, name) not in window}
            changes[call] = replace(call, attrs=kept)
        names = tuple((call.span, name) for call, name in window)
        yield names, editor.edited({**editor.dropped_annotations, **changes})


def fix_extent(editor: ProgramEditor) -> Named:
    inputs = editor.recordings[0].inputs
    for name, type_ in editor.program.input_types.items():
        if t.ANY in type_.shape:
            extent = inputs[name].shape[type_.shape.index(t.ANY)]
            fixed = _retyped(editor, lambda old: t.with_extent(old, t.ANY, extent))  # noqa: B023
            yield None, EditedProgram(fixed, (inputs,))
            return


def shrink_shapes(editor: ProgramEditor) -> Named:
    shapes = [constant.type.shape for constant in editor.all(n.Constant)]
    shapes += (array.shape for array in editor.recordings[0].inputs.values())
    for resize in resizes(shapes):
        yield resize, _resized(editor, resize)


def simplify_values(editor: ProgramEditor) -> Named:
    tensors: list[str | n.Constant] = [*editor.program.input_types, *editor.all(n.Constant)]
    for chosen in (tensors, *([tensor] for tensor in tensors)):
        names = tuple(tensor if isinstance(tensor, str) else tensor.span for tensor in chosen)
        for simplify in SIMPLIFIERS:
            changes: dict[n.Node, n.Node] = {
                tensor: n.Constant.of(simplify(tensor.array), span=tensor.span)
                for tensor in chosen
                if isinstance(tensor, n.Constant)
            }
            input_sets = editor.input_sets(simplify, only=chosen)
            yield (names, simplify), replace(editor.edited(changes), input_sets=input_sets)


def rename_inputs(editor: ProgramEditor) -> Named:
    if len(editor.main.params) <= len(_INPUT_NAMES):
        pairs = zip(editor.main.params, _INPUT_NAMES, strict=False)
        yield None, editor.edited({var: replace(var, name=name) for var, name in pairs})


KINDS = (
    keep_one_input_set,
    flatten_blocks,
    inline_bindings,
    drop_constructors,
    drop_attributes,
    fix_extent,
    shrink_shapes,
    simplify_values,
    rename_inputs,
)


def _always_read(node: n.Node) -> Iterator[n.Var]:
    if isinstance(node, n.Local):
        yield node.var
    elif not isinstance(node, n.Function | n.Block):
        for child in children(node)[: 1 if isinstance(node, n.If | n.Match) else None]:
            yield from _always_read(child)


def _map_functions(editor: ProgramEditor, change: Callable[[n.Function], n.Function]) -> Module:
    functions = {name: change(function) for name, function in editor.module.functions.items()}
    return replace(editor.module, functions=functions)


def _resized(editor: ProgramEditor, resize: Resize) -> EditedProgram:
    def new_type(type_: t.Type) -> t.Type:
        if isinstance(type_, t.TensorType):
            return replace(type_, shape=resize.shape(type_.shape))
        return t.map_components(type_, new_type)

    def attribute(call: n.OpCall, name: str, value: n.AttrValue) -> n.AttrValue:
        if name in _SHAPE_ATTRIBUTES and isinstance(value, tuple):
            return resize.shape(cast(t.Shape, value))
        if name == "axis" and isinstance(resize, Squeeze) and call.args:
            operand = editor.types[call.args[0]]
            if new_type(operand) != operand and isinstance(value, int):
                return resize.renumbered(value)
            if new_type(operand) != operand and isinstance(value, tuple):
                return tuple(map(resize.renumbered, cast(t.Shape, value)))
        return value

    def new_node(original: n.Node, node: n.Node) -> n.Node:
        match original, node:
            case _, n.Constant() as constant:
                return n.Constant.of(resize.array(constant.array), span=node.span)
            case n.OpCall(attrs=attrs) as old, n.OpCall() as call:
                return replace(call, attrs={k: attribute(old, k, v) for k, v in attrs.items()})
        return node

    input_sets = editor.input_sets(resize.array, only=editor.program.input_types)
    return EditedProgram(_retyped(editor, new_type, new_node), input_sets)


def _retyped(
    editor: ProgramEditor,
    new_type: Callable[[t.Type], t.Type],
    new_node: Callable[[n.Node, n.Node], n.Node] = lambda original, node: node,
) -> Module:
    """Map every annotation with `new_type`, but drop any that is better inferred again."""

    def annotate(owner: n.Node, type_: t.Type) -> t.Type | None:
        return None if owner in editor.dropped_annotations else new_type(type_)

    data_types = {}
    for name, data in editor.module.data_types.items():
        cases = {case: tuple(map(new_type, fields)) for case, fields in data.constructors.items()}
        data_types[name] = replace(data, constructors=cases)
    module = _map_functions(editor, lambda function: reannotated(function, annotate, new_node))
    return replace(module, data_types=data_types)

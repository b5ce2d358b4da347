"""Edits that leave the code's outline alone: tidier text, smaller shapes and plainer values."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import TypeAlias, cast

from kit import ops
from kit.formats.relay.edits.editor import EditedProgram, ProgramEditor
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ir.traverse import children, rewrite
from kit.ops.attributes import REQUIRED
from kit.reducer.arrays import SIMPLIFIERS, Resize, Squeeze, resizes
from kit.reducer.search import windows

Named: TypeAlias = Iterator[tuple[Hashable, EditedProgram]]

_SHAPE_ATTRIBUTES = ("shape", "newshape")
_INPUT_NAMES = "xyzwabcd"


def keep_one_input_set(editor: ProgramEditor) -> Named:
    for index, recording in enumerate(editor.recordings):
        yield index, EditedProgram(editor.module, (recording.inputs,))


def inline_bindings(editor: ProgramEditor) -> Named:
    """Other names for a variable, and values that the same block reads once."""
    uses = editor.all(n.Local)
    counts = Counter(each.var for each in uses)
    inlinable = [x.var for x in editor.bindings.values() if isinstance(x.value, n.Local)]
    for block in editor.all(n.Block):
        read = {var for statement in children(block) for var in _always_read(statement)}
        inlinable += (
            each.var
            for each in block.bindings
            if counts[each.var] == 1
            and each.var in read
            and not isinstance(each.value, n.Local | n.Block | n.Function)
            and (isinstance(editor.types[each.var], t.TensorType) or not each.var.annotation)
        )
    for window in windows(inlinable):
        changes: dict[n.Node, n.Node] = {
            each: editor.bindings[each.var].value for each in uses if each.var in window
        }
        names = tuple(var.name for var in window)
        yield names, editor.edited(changes, spared=editor.spared.difference(window))


def flatten_blocks(editor: ProgramEditor) -> Named:
    def flat(_: n.Node, node: n.Node) -> n.Node:
        if not isinstance(node, n.Block):
            return node
        bindings: list[n.Binding] = []
        for each in node.bindings:
            if isinstance(each.value, n.Block):
                bindings += [*each.value.bindings, replace(each, value=each.value.result)]
            else:
                bindings.append(each)
        return n.block(tuple(bindings), node.result)

    yield None, _rewritten(editor, flat)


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
        changes: dict[n.Node, n.Node] = {
            call: replace(
                call, attrs={k: v for k, v in call.attrs.items() if (call, k) not in window}
            )
            for call, _ in window
        }
        names = tuple((call.span, name) for call, name in window)
        yield names, editor.edited({**editor.loosened, **changes})


def fix_extent(editor: ProgramEditor) -> Named:
    inputs = editor.recordings[0].inputs
    for name, type_ in editor.program.input_types.items():
        if t.ANY in type_.shape:
            extent = inputs[name].shape[type_.shape.index(t.ANY)]
            fixed = _retyped(editor, lambda each: t.with_extent(each, t.ANY, extent))  # noqa: B023
            yield None, EditedProgram(fixed, (inputs,))
            return


def shrink_shapes(editor: ProgramEditor) -> Named:
    shapes = [each.type.shape for each in editor.all(n.Constant)]
    shapes += (each.shape for each in editor.recordings[0].inputs.values())
    for resize in resizes(shapes):
        yield resize, _resized(editor, resize)


def simplify_values(editor: ProgramEditor) -> Named:
    tensors: list[str | n.Constant] = [*editor.program.input_types, *editor.all(n.Constant)]
    for chosen in (tensors, *([each] for each in tensors)):
        names = tuple(each if isinstance(each, str) else each.span for each in chosen)
        for simplify in SIMPLIFIERS:
            changes: dict[n.Node, n.Node] = {
                each: n.Constant.of(simplify(each.array), span=each.span)
                for each in chosen
                if isinstance(each, n.Constant)
            }
            input_sets = tuple(
                {name: simplify(x) if name in chosen else x for name, x in each.inputs.items()}
                for each in editor.recordings
            )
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


def _rewritten(editor: ProgramEditor, change: Callable[[n.Node, n.Node], n.Node]) -> EditedProgram:
    functions = {name: rewrite(each, change) for name, each in editor.module.functions.items()}
    inputs = tuple(each.inputs for each in editor.recordings)
    return EditedProgram(replace(editor.module, functions=functions), inputs)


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
            if new_type(operand) != operand and isinstance(value, int | tuple):
                axes = tuple(map(resize.renumbered, cast(t.Shape, _as_tuple(value))))
                return axes if isinstance(value, tuple) else axes[0]
        return value

    def new_node(original: n.Node, node: n.Node) -> n.Node:
        match original, node:
            case _, n.Constant() as constant:
                return n.Constant.of(resize.array(constant.array), span=node.span)
            case n.OpCall(attrs=attrs) as old, n.OpCall() as call:
                return replace(call, attrs={k: attribute(old, k, v) for k, v in attrs.items()})
        return node

    input_sets = tuple(
        {name: resize.array(array) for name, array in each.inputs.items()}
        for each in editor.recordings
    )
    return EditedProgram(_retyped(editor, new_type, new_node), input_sets)


def _as_tuple(value: n.AttrValue) -> tuple[n.AttrValue, ...]:
    return value if isinstance(value, tuple) else (value,)


def _retyped(
    editor: ProgramEditor,
    new_type: Callable[[t.Type], t.Type],
    new_node: Callable[[n.Node, n.Node], n.Node] = lambda original, node: node,
) -> Module:
    """With every written type changed, but for those that are better inferred anew."""
    variables: dict[n.Var, n.Var] = {}

    def written(owner: n.Node, type_: t.Type | None) -> t.Type | None:
        return None if type_ is None or owner in editor.loosened else new_type(type_)

    def change(original: n.Node, node: n.Node) -> n.Node:
        match node:
            case n.Var(annotation=annotation):
                variables[node] = replace(node, annotation=written(original, annotation))
                return variables[node]
            case n.Local(var):
                return n.Local(variables[var])
            case n.Function(result_annotation=annotation):
                return replace(node, result_annotation=written(original, annotation))
        return new_node(original, node)

    data_types = {
        name: replace(
            data, constructors={c: tuple(map(new_type, f)) for c, f in data.constructors.items()}
        )
        for name, data in editor.module.data_types.items()
    }
    return replace(_rewritten(editor, change).module, data_types=data_types)

"""Edits that take code out of a program, and leave the rest where it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeAlias, TypeVar

import numpy as np

from kit.formats.relay.edits.editor import EditedProgram, ProgramEditor, copied
from kit.formats.relay.edits.stand_ins import StandIns, where_expressible
from kit.ir import nodes as n
from kit.ir.traverse import children, walk
from kit.ir.types import BOOL
from kit.reducer.search import spread, windows

Edits: TypeAlias = Iterator[EditedProgram | None]
T = TypeVar("T")


def drop_unused(editor: ProgramEditor) -> Edits:
    """Dead bindings, writes to refs, and inputs and functions that nothing names."""
    for window in windows(editor.unused):
        yield editor.edited({}, spared=editor.spared.difference(window))


def replace_by_value(editor: ProgramEditor) -> Edits:
    outermost = set(editor.module.functions.values())
    for expr in spread([each for each in editor.all(n.Expr) if each not in outermost]):
        if not (isinstance(expr, n.Local) and expr.var in editor.main.params):
            yield _with_values(editor, [expr])


def replace_runs_of_operators(editor: ProgramEditor) -> Edits:
    for window in windows(editor.operator_calls):
        if len(window) > 1:
            yield _with_values(editor, window)
            inside = {call: next(_inner_alike(editor, call), None) for call in window}
            yield editor.edited({call: new for call, new in inside.items() if new})


def replace_by_part(editor: ProgramEditor) -> Edits:
    """By an operand, a branch, an arm or anything else inside that has the same type."""
    for expr in spread(editor.all(n.Expr)):
        if not isinstance(expr, n.Function):
            yield from (editor.edited({expr: inner}) for inner in _inner_alike(editor, expr))


def replace_by_parameter(editor: ProgramEditor) -> Edits:
    """Which also merges two inputs, and is all that can be done where the type is generic."""
    for function in editor.all(n.Function):
        for one, other in combinations(function.params, 2):
            if editor.types[one] == editor.types[other]:
                uses = (each for each in editor.all(n.Local) if each.var is other)
                yield editor.edited({each: n.Local(one) for each in uses})
        first_of_type = {editor.types[each]: each for each in reversed(function.params)}
        for expr in spread([each for each in walk(function.body) if isinstance(each, n.Expr)]):
            param = first_of_type.get(editor.types[expr])
            if param and not (isinstance(expr, n.Local) and expr.var in function.params):
                yield editor.edited({expr: n.Local(param)})


def simplify_matches(editor: ProgramEditor) -> Edits:
    for match in spread(editor.all(n.Match)):
        for arm in match.arms:
            yield _only_arm(editor, match, arm)
        for one, other in combinations(match.arms, 2):
            yield _as_if(editor, match, one, other)
        for index, arm in enumerate(match.arms):
            if others := _without(match.arms, index):
                yield editor.edited({match: replace(match, arms=others)})
                yield _with_wildcard(editor, match, others, others[-1], others[-1].pattern)
            for pattern in walk(arm.pattern):
                if isinstance(pattern, n.ConstructorPattern | n.TuplePattern):
                    yield _with_wildcard(editor, match, match.arms, arm, pattern)


def inline(editor: ProgramEditor) -> Edits:
    for call in editor.all(n.Call):
        function = editor.definition(call.callee)
        if isinstance(function, n.Function) and function is not editor.main:
            function = copied(function)
            arguments = tuple(map(n.Binding, function.params, map(copied, call.args)))
            yield editor.edited({call: n.block(arguments, function.body)})
    for projection in editor.all(n.Project):
        if isinstance(held := editor.definition(projection.operand), n.Tuple):
            yield editor.edited({projection: copied(held.fields[projection.index])})
    for read in editor.all(n.RefRead):
        if isinstance(cell := editor.definition(read.ref), n.RefCreate):
            yield editor.edited({read: copied(cell.value)})


def drop_fields(editor: ProgramEditor) -> Edits:
    for literal in editor.all(n.Tuple):
        reads = [x for x in editor.all(n.Project) if editor.definition(x.operand) is literal]
        for index in sorted(set(range(len(literal.fields))) - {each.index for each in reads}):
            changes: dict[n.Node, n.Node] = {
                each: replace(each, index=each.index - 1) for each in reads if each.index > index
            }
            changes[literal] = replace(literal, fields=_without(literal.fields, index))
            yield editor.edited({**editor.loosened, **changes})
    for data in editor.module.data_types.values():
        for name, fields in data.constructors.items():
            calls = [each for each in editor.all(n.Construct) if each.constructor == name]
            patterns = [x for x in editor.all(n.ConstructorPattern) if x.constructor == name]
            for index in range(len(fields)):
                changes = {x: replace(x, fields=_without(x.fields, index)) for x in calls}
                changes |= {x: replace(x, fields=_without(x.fields, index)) for x in patterns}
                cases = {**data.constructors, name: _without(fields, index)}
                changed = {data.name: replace(data, constructors=cases)}
                yield editor.edited(changes, data_types={**editor.module.data_types, **changed})


def drop_parameters(editor: ProgramEditor) -> Edits:
    used = {each.var for each in editor.all(n.Local)}
    for function in editor.all(n.Function):
        calls = [each for each in editor.all(n.Call) if editor.definition(each.callee) is function]
        for index, param in enumerate(function.params):
            if param not in used and function is not editor.main:
                changes: dict[n.Node, n.Node] = {
                    each: replace(each, args=_without(each.args, index)) for each in calls
                }
                changes[function] = replace(function, params=_without(function.params, index))
                yield editor.edited(changes)


KINDS = (
    drop_unused,
    replace_by_value,
    replace_runs_of_operators,
    replace_by_part,
    replace_by_parameter,
    simplify_matches,
    inline,
    drop_fields,
    drop_parameters,
)


@where_expressible
def _with_values(editor: ProgramEditor, exprs: Sequence[n.Expr]) -> EditedProgram:
    stand_ins = editor.stand_ins()
    changes: dict[n.Node, n.Node] = {x: stand_ins.of(x, x in editor.in_main) for x in exprs}
    return editor.edited(changes, stand_ins)


def _inner_alike(editor: ProgramEditor, outer: n.Expr) -> Iterator[n.Expr]:
    """The nearest expressions inside it that have its type. A block's are among its bindings."""
    if isinstance(outer, n.Block):
        alike = (x.var for x in outer.bindings if editor.types[x.var] == editor.types[outer])
        yield from (n.Block(outer.bindings, n.Local(var)) for var in spread(list(alike)))
        return
    pending = children(outer)
    for node in pending:
        if isinstance(node, n.Expr) and editor.types[node] == editor.types[outer]:
            yield node
        elif not isinstance(node, n.Block | n.Function):
            pending += children(node)


def _unpatterned(
    editor: ProgramEditor, stand_ins: StandIns, pattern: n.Pattern, body: n.Expr
) -> n.Expr:
    """An arm's body, with values for the variables of a pattern that is to go."""
    used = {node.var for node in walk(body) if isinstance(node, n.Local)}
    variables = [node for node in walk(pattern) if isinstance(node, n.Var) and node in used]
    values = (stand_ins.of(var, var in editor.in_main) for var in variables)
    return n.block(tuple(map(n.Binding, variables, values)), body)


@where_expressible
def _only_arm(editor: ProgramEditor, match: n.Match, arm: n.Arm) -> EditedProgram:
    stand_ins = editor.stand_ins()
    return editor.edited({match: _unpatterned(editor, stand_ins, arm.pattern, arm.body)}, stand_ins)


@where_expressible
def _as_if(editor: ProgramEditor, match: n.Match, one: n.Arm, other: n.Arm) -> EditedProgram:
    stand_ins = editor.stand_ins()
    taken = [np.array(one.body in each.values) for each in editor.recordings]
    flag = stand_ins.input(BOOL, taken) if match in editor.in_main else n.Constant.of(taken[0])
    bodies = (_unpatterned(editor, stand_ins, arm.pattern, arm.body) for arm in (one, other))
    return editor.edited({match: n.If(flag, *bodies, span=match.span)}, stand_ins)


@where_expressible
def _with_wildcard(
    editor: ProgramEditor, match: n.Match, arms: tuple[n.Arm, ...], arm: n.Arm, pattern: n.Pattern
) -> EditedProgram:
    stand_ins = editor.stand_ins()
    body = _unpatterned(editor, stand_ins, pattern, arm.body)
    changes: dict[n.Node, n.Node] = {
        match: replace(match, arms=arms),
        arm: replace(arm, body=body),
        pattern: n.Wildcard(),
    }
    return editor.edited(changes, stand_ins)


def _without(items: tuple[T, ...], index: int) -> tuple[T, ...]:
    return items[:index] + items[index + 1 :]

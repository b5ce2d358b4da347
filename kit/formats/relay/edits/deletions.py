"""Edits that delete code from a program and leave the rest in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

import numpy as np

from kit.formats.relay.edits.editor import Changes, EditedProgram, Edits, ProgramEditor, copied
from kit.formats.relay.edits.stand_ins import StandIns, where_expressible
from kit.ir import nodes as n
from kit.ir.traverse import children, walk
from kit.ir.types import BOOL
from kit.reducer.search import spread, windows

T = TypeVar("T")


def drop_unused(editor: ProgramEditor) -> Edits:
    """Delete dead bindings, writes to refs, and unused inputs and functions."""
    for window in windows(editor.unused):
        yield editor.edited({}, preserved=editor.preserved.difference(window))


def replace_by_value(editor: ProgramEditor) -> Edits:
    outermost = set(editor.module.functions.values())
    for expr in spread([node for node in editor.all(n.Expr) if node not in outermost]):
        if not (isinstance(expr, n.Local) and expr.var in editor.main.params):
            yield _with_values(editor, [expr])


def replace_runs_of_operators(editor: ProgramEditor) -> Edits:
    for window in windows(editor.operator_calls):
        if len(window) > 1:
            yield _with_values(editor, window)
            inside = {call: next(_same_typed_inside(editor, call), None) for call in window}
            yield editor.edited({call: new for call, new in inside.items() if new})


def replace_by_part(editor: ProgramEditor) -> Edits:
    """Replace an expression by a subexpression of the same type, such as an operand or branch."""
    for expr in spread(editor.all(n.Expr)):
        if not isinstance(expr, n.Function):
            yield from (editor.edited({expr: inner}) for inner in _same_typed_inside(editor, expr))


def replace_by_parameter(editor: ProgramEditor) -> Edits:
    """Replace an expression by a parameter. This merges inputs, and works for generic types."""
    for function in editor.all(n.Function):
        for one, other in combinations(function.params, 2):
            if editor.types[one] == editor.types[other]:
                uses = (use for use in editor.all(n.Local) if use.var is other)
                yield editor.edited({use: n.Local(one) for use in uses})
        first_of_type = {editor.types[param]: param for param in reversed(function.params)}
        for expr in spread([node for node in walk(function.body) if isinstance(node, n.Expr)]):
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
    projections = editor.all(n.Project)
    for literal in editor.all(n.Tuple):
        reads = [read for read in projections if editor.definition(read.operand) is literal]
        for index in sorted(set(range(len(literal.fields))) - {read.index for read in reads}):
            changes: dict[n.Node, n.Node] = {
                read: replace(read, index=read.index - 1) for read in reads if read.index > index
            }
            changes[literal] = replace(literal, fields=_without(literal.fields, index))
            yield editor.edited({**editor.dropped_annotations, **changes})
    for data in editor.module.data_types.values():
        for name, fields in data.constructors.items():
            calls = [call for call in editor.all(n.Construct) if call.constructor == name]
            patterns = [p for p in editor.all(n.ConstructorPattern) if p.constructor == name]
            for index in range(len(fields)):
                changes = {c: replace(c, fields=_without(c.fields, index)) for c in calls}
                changes |= {p: replace(p, fields=_without(p.fields, index)) for p in patterns}
                cases = {**data.constructors, name: _without(fields, index)}
                changed = {data.name: replace(data, constructors=cases)}
                yield editor.edited(changes, data_types={**editor.module.data_types, **changed})


def drop_parameters(editor: ProgramEditor) -> Edits:
    used = {use.var for use in editor.all(n.Local)}
    for function in editor.all(n.Function):
        calls = [call for call in editor.all(n.Call) if editor.definition(call.callee) is function]
        for index, param in enumerate(function.params):
            if param not in used and function is not editor.main:
                changes: dict[n.Node, n.Node] = {
                    call: replace(call, args=_without(call.args, index)) for call in calls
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
    changes: Changes = {expr: stand_ins.of(expr, expr in editor.in_main) for expr in exprs}
    return editor.edited(changes, stand_ins)


def _same_typed_inside(editor: ProgramEditor, outer: n.Expr) -> Iterator[n.Expr]:
    """Yield the nearest subexpressions of the same type. For a block, use its bindings."""
    if isinstance(outer, n.Block):
        bound = (binding.var for binding in outer.bindings)
        same = [var for var in bound if editor.types[var] == editor.types[outer]]
        yield from (n.Block(outer.bindings, n.Local(var)) for var in spread(same))
        return
    pending = children(outer)
    for node in pending:
        if isinstance(node, n.Expr) and editor.types[node] == editor.types[outer]:
            yield node
        elif not isinstance(node, n.Block | n.Function):
            pending += children(node)


def _without_pattern(
    editor: ProgramEditor, stand_ins: StandIns, pattern: n.Pattern, body: n.Expr
) -> n.Expr:
    """Return an arm's body, with values bound to the variables of a deleted pattern."""
    used = {node.var for node in walk(body) if isinstance(node, n.Local)}
    variables = [node for node in walk(pattern) if isinstance(node, n.Var) and node in used]
    values = (stand_ins.of(var, var in editor.in_main) for var in variables)
    return n.block(tuple(map(n.Binding, variables, values)), body)


@where_expressible
def _only_arm(editor: ProgramEditor, match: n.Match, arm: n.Arm) -> EditedProgram:
    stand_ins = editor.stand_ins()
    body = _without_pattern(editor, stand_ins, arm.pattern, arm.body)
    return editor.edited({match: body}, stand_ins)


@where_expressible
def _as_if(editor: ProgramEditor, match: n.Match, one: n.Arm, other: n.Arm) -> EditedProgram:
    stand_ins = editor.stand_ins()
    taken = [np.array(one.body in recording.values) for recording in editor.recordings]
    flag = stand_ins.input(BOOL, taken) if match in editor.in_main else n.Constant.of(taken[0])
    bodies = (_without_pattern(editor, stand_ins, arm.pattern, arm.body) for arm in (one, other))
    return editor.edited({match: n.If(flag, *bodies, span=match.span)}, stand_ins)


@where_expressible
def _with_wildcard(
    editor: ProgramEditor, match: n.Match, arms: tuple[n.Arm, ...], arm: n.Arm, pattern: n.Pattern
) -> EditedProgram:
    stand_ins = editor.stand_ins()
    body = _without_pattern(editor, stand_ins, pattern, arm.body)
    changes: Changes = {match: replace(match, arms=arms), arm: replace(arm, body=body)}
    return editor.edited({**changes, pattern: n.Wildcard()}, stand_ins)


def _without(items: tuple[T, ...], index: int) -> tuple[T, ...]:
    return items[:index] + items[index + 1 :]

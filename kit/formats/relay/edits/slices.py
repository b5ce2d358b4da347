"""Edits that keep one piece of a program as the whole of `main`, with inputs for what it read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kit.formats.relay.edits.editor import EditedProgram, ProgramEditor, copied, is_first_order
from kit.formats.relay.edits.stand_ins import where_expressible
from kit.ir import nodes as n
from kit.ir.traverse import free_variables, walk
from kit.ir.types import TensorType, TupleType
from kit.reducer.search import spread, windows


def of_operators(
    editor: ProgramEditor, calls: Sequence[n.OpCall]
) -> Iterator[EditedProgram | None]:
    """Runs of operator calls as straight-line code, from wherever they stand."""
    return (_straight_line(editor, window) for window in windows(calls))


def of_expressions(editor: ProgramEditor) -> Iterator[EditedProgram | None]:
    """Any one expression: with all that leads to it, or with only what no input can stand for."""
    leaves = (n.Local, n.Constant)
    for expr in spread([each for each in editor.all(n.Expr) if not isinstance(each, leaves)]):
        if is_first_order(editor.types[expr]):
            yield hoisted(editor, expr, keeps_tensors=True)
            yield hoisted(editor, expr, keeps_tensors=False)


@where_expressible
def _straight_line(editor: ProgramEditor, calls: Sequence[n.OpCall]) -> EditedProgram:
    stand_ins = editor.stand_ins()
    bound = {each.value: each for each in editor.bindings.values()}
    chosen = set(calls)
    bindings: dict[n.Node, n.Binding] = {}
    inputs: dict[n.Node, n.Expr] = {}
    read: set[n.Node] = set()

    def operand(expr: n.Expr) -> n.Expr:
        source = editor.definition(expr)
        match source:
            case n.OpCall() if source in chosen:
                read.add(source)
                return n.Local(bind(source))
            case n.Project(held) if editor.definition(held) in chosen:
                return replace(source, operand=operand(held))
            case n.Tuple(fields):
                return replace(source, fields=tuple(map(operand, fields)))
            case n.Constant():
                return replace(source)
        origin = source.var if isinstance(source, n.Local) else source
        if origin not in inputs:
            inputs[origin] = n.Local(origin) if origin in params else stand_ins.of(expr)
        return copied(inputs[origin])

    def bind(call: n.OpCall) -> n.Var:
        if call not in bindings:
            value = replace(call, args=tuple(map(operand, call.args)))
            # Real Relay treats a let and a nested call differently.
            own = bound.get(call)
            var = n.Var(own.var.name if own else "v")
            bindings[call] = n.Binding(var, value, graph=own is None or own.graph)
        return bindings[call].var

    params = set(editor.main.params)
    for call in calls:
        bind(call)
    results = tuple(n.Local(bind(call)) for call in calls if call not in read)
    result = results[0] if len(results) == 1 else n.Tuple(results)
    return editor.returning(n.block(tuple(bindings.values()), result), stand_ins)


@where_expressible
def hoisted(editor: ProgramEditor, expr: n.Expr, keeps_tensors: bool) -> EditedProgram:
    stand_ins = editor.stand_ins()
    kept: dict[n.Var, n.Binding] = {}
    given: dict[n.Var, n.Binding] = {}
    pending = free_variables(expr)
    for var in pending:
        if var in kept or var in given or var in editor.main.params:
            continue
        binding = editor.bindings.get(var)
        is_plain = isinstance(editor.types[var], TensorType | TupleType)
        # A function that calls itself cannot be defined before a piece of its own body.
        if binding and (keeps_tensors or not is_plain) and expr not in walk(binding):
            kept[var] = binding
            pending += free_variables(binding)
        else:
            given[var] = n.Binding(var, stand_ins.of(var))
    in_order = (each for var, each in editor.bindings.items() if var in kept)
    body = n.block((*given.values(), *in_order), expr)
    return editor.returning(body if expr in editor.in_main else copied(body), stand_ins)

"""Edits that make one piece of a program the whole of `main`, with inputs for what it reads."""

from collections.abc import Sequence
from dataclasses import replace

from kit.formats.relay.edits.editor import EditedProgram, Edits, ProgramEditor, copied
from kit.formats.relay.edits.stand_ins import where_expressible
from kit.ir import nodes as n
from kit.ir.traverse import free_variables, walk
from kit.ir.types import TensorType, TupleType, is_first_order
from kit.reducer.search import spread, windows


def of_operators(editor: ProgramEditor, calls: Sequence[n.OpCall]) -> Edits:
    """Extract runs of operator calls as straight-line code, from anywhere in the program."""
    return (_straight_line(editor, window) for window in windows(calls))


def of_expressions(editor: ProgramEditor) -> Edits:
    """Extract one expression, with all its dependencies or only those that cannot be inputs."""
    leaves = (n.Local, n.Constant)
    for expr in spread([node for node in editor.all(n.Expr) if not isinstance(node, leaves)]):
        if is_first_order(editor.types[expr]):
            yield hoisted(editor, expr, keeps_tensors=True)
            yield hoisted(editor, expr, keeps_tensors=False)


@where_expressible
def _straight_line(editor: ProgramEditor, calls: Sequence[n.OpCall]) -> EditedProgram:
    stand_ins = editor.stand_ins()
    bound = {binding.value: binding for binding in editor.bindings.values()}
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
            # TVM's Relay treats a let and a nested call differently.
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
        # A recursive function cannot be defined before a piece of its own body.
        if binding and (keeps_tensors or not is_plain) and expr not in walk(binding):
            kept[var] = binding
            pending += free_variables(binding)
        else:
            given[var] = n.Binding(var, stand_ins.of(var))
    in_order = (binding for var, binding in editor.bindings.items() if var in kept)
    body = n.block((*given.values(), *in_order), expr)
    return editor.returning(body if expr in editor.in_main else copied(body), stand_ins)

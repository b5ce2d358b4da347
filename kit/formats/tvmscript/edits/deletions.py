"""Edits that delete code from a module's Relax functions."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import TypeAlias

from kit.formats.tvmscript.bindings import (
    assigned,
    bound_by,
    declared_scalars,
    is_output,
    mentioned,
    statements_in,
)
from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor
from kit.formats.tvmscript.syntax import BindingSite, computations, constant_index, head, nodes_in
from kit.formats.tvmscript.translation.annotations import Annotation, declared
from kit.formats.tvmscript.trees import Changes, changed, expression, rebuilt, renaming
from kit.ir.names import NameSupply
from kit.reducer.search import spread, windows

Edits: TypeAlias = Iterator[EditedModule]


def drop_unused(editor: ModuleEditor) -> Edits:
    for window in windows(editor.unused):
        yield editor.edited({}, keep=set(editor.unused).difference(window))


def drop_statements(editor: ModuleEditor) -> Edits:
    """Drop assertions, calls that are made for their effects, and function attributes."""
    calls = [node for node in editor.owners if isinstance(node, ast.Expr) and not is_output(node)]
    for window in windows(calls):
        yield editor.edited(dict.fromkeys(window, ()))


def keep_windows(editor: ModuleEditor) -> Edits:
    """Keep a range of the entry's bindings, feed it inputs, and return its unused values."""
    steps = _steps(editor)
    for window in windows(steps):
        changes, inputs = editor.as_inputs(steps[: steps.index(window[0])])
        read = mentioned(*window)
        results = [name for step in window for name in bound_by(step) if name not in read]
        returning = _returning(editor, ", ".join(results or bound_by(window[-1])))
        yield editor.edited({**changes, **returning}, inputs, keep=())


def return_earlier(editor: ModuleEditor) -> Edits:
    for statement in spread(_steps(editor)):
        yield editor.edited(_returning(editor, ", ".join(bound_by(statement))), keep=())


def replace_by_inputs(editor: ModuleEditor) -> Edits:
    bindings = filter(bound_by, statements_in(editor.entry.body))
    for window in windows([node for node in bindings if node in editor.owners]):
        yield editor.edited(*editor.as_inputs(window))
    names = NameSupply(mentioned(editor.entry))
    for node in ast.walk(editor.entry):
        if (index := constant_index(node)) is not None:
            name = names.fresh("constant")
            edit = editor.edited({node: expression(name)}, {name: editor.module.constants[index]})
            yield replace(edit, needs_oracle=False)  # The value does not change.


def replace_by_operand(editor: ModuleEditor) -> Edits:
    for statement in spread([node for node in editor.owners if not is_output(node)]):
        value = getattr(statement, "value", None)
        for call in computations(value) if value else ():
            for operand in _operands(call):
                yield editor.edited({**editor.unannotated, call: operand})


def fold_tuple_indexing(editor: ModuleEditor) -> Edits:
    for function in editor.syntax.functions.values():
        bindings = filter(None, map(assigned, statements_in(function.body)))
        tuples = {ast.unparse(lhs): rhs for lhs, rhs, _ in bindings if isinstance(rhs, ast.Tuple)}
        for node in ast.walk(function):
            match node:
                case ast.Subscript(ast.Name(name), ast.Constant(int() as index)) if name in tuples:
                    for item in tuples[name].elts[index:][:1]:
                        yield editor.edited({node: item})


def merge_inputs(editor: ModuleEditor) -> Edits:
    firsts: dict[str, str] = {}
    for param in editor.entry.args.args if editor.owners else ():
        first = firsts.setdefault(ast.dump(param.annotation or param), param.arg)
        if first != param.arg:
            yield editor.edited(renaming(editor.entry, {param.arg: first}))


def keep_one_branch(editor: ModuleEditor) -> Edits:
    for statement in editor.owners:
        if isinstance(statement, ast.If):
            for branch in (statement.body, statement.orelse):
                yield editor.edited({statement: branch})


def open_dataflow_blocks(editor: ModuleEditor) -> Edits:
    for window in windows(nodes_in(ast.With, *editor.syntax.functions.values())):
        yield editor.edited({block: block.body for block in window})


def drop_items(editor: ModuleEditor) -> Edits:
    """Drop one item from a tuple of tensors, such as a result or the operand of `concat`."""
    for statement in editor.owners:
        value = getattr(statement, "value", None)
        calls = computations(value) if value else ()
        for held in (value, *(call.args[0] for call in calls if call.args)):
            if isinstance(held, ast.Tuple | ast.List) and len(held.elts) > 1:
                for item in held.elts:
                    yield editor.edited({**editor.unannotated, item: ()})


def inline(editor: ModuleEditor) -> Edits:
    """Replace a call with the callee's body, and give the callee's variables fresh names."""
    local = {node.name: node for node in editor.owners if isinstance(node, ast.FunctionDef)}
    functions = {**editor.syntax.functions, **local}
    for statement in editor.owners:
        call = getattr(statement, "value", None)
        if not (isinstance(call, ast.Call) and bound_by(statement)) or head(call).startswith("R."):
            continue
        callee = functions.get(head(call).rpartition(".")[2])
        if callee and callee.name != editor.owners[statement]:
            yield editor.edited({statement: _inlined(editor, statement, call, callee)})


def enter_callee(editor: ModuleEditor) -> Iterator[EditedModule | None]:
    """Make another function the entry, which helps when that function cannot be inlined."""
    for function in editor.syntax.functions.values():
        if function is not editor.entry:
            yield _as_entry(editor, function, function.body)


def isolate_statements(editor: ModuleEditor) -> Iterator[EditedModule | None]:
    """Reduce the entry to a single binding from any function or branch."""
    for function in editor.syntax.functions.values():
        for statement in spread(list(statements_in(function.body))):
            if assigned(statement) and computations(statement):
                result = ast.parse(f"return {', '.join(bound_by(statement))}").body
                aliases = [node for node in function.body if _names_the_module(editor, node)]
                yield _as_entry(editor, function, [*aliases, statement, *result])


KINDS = (
    drop_unused,
    isolate_statements,
    keep_windows,
    return_earlier,
    replace_by_inputs,
    replace_by_operand,
    keep_one_branch,
    inline,
    enter_callee,
    drop_statements,
    drop_items,
    fold_tuple_indexing,
    merge_inputs,
    open_dataflow_blocks,
)


def _as_entry(
    editor: ModuleEditor, function: ast.FunctionDef, body: list[ast.stmt]
) -> EditedModule | None:
    """Make some of a function's statements the entry, with inputs for the variables they read."""
    if editor.entry.name not in editor.syntax.functions:
        return None
    values = {}
    for param in function.args.args:
        header = BindingSite(function.name, param.arg, function.lineno)
        values[param.arg] = editor.value(header, Annotation.of(param.annotation))
    own = set(statements_in(body))
    for statement in statements_in(function.body):
        if statement in own and not _names_the_module(editor, statement):
            break
        if (parts := assigned(statement)) and (site := editor.site(statement)):
            values[site.name] = editor.value(site, declared(parts[1]) or Annotation.of(parts[2]))
    bound = {name for node in own if _names_the_module(editor, node) for name in bound_by(node)}
    read = [name for name in values if name in mentioned(*body) - bound]
    inputs = {name: array for name in read if (array := values[name]) is not None}
    if len(inputs) < len(read):
        return None
    entry = changed(editor.entry, args=changed(function.args, args=[]), body=body, returns=None)
    return editor.edited({editor.entry: entry}, inputs, keep=())


def _names_the_module(editor: ModuleEditor, statement: ast.stmt) -> bool:
    """Return whether the statement is an alias such as `cls = Module`."""
    parts = assigned(statement)
    return parts is not None and ast.unparse(parts[1]) == editor.syntax.module.name


def _steps(editor: ModuleEditor) -> list[ast.stmt]:
    """Return the entry's bindings that compute something, except those inside branches."""
    statements = statements_in(editor.entry.body, nested=False)
    return [
        node
        for node in statements
        if node in editor.owners and bound_by(node) and not isinstance(node, ast.FunctionDef)
        if not declared_scalars(node) and (computations(node) or editor.site(node) in editor.types)
    ]


def _returning(editor: ModuleEditor, results: str) -> Changes:
    last = editor.entry.body[-1]
    body = [*editor.entry.body[:-1], ast.copy_location(ast.Return(expression(results)), last)]
    return {editor.entry: changed(editor.entry, body=body, returns=None)}


def _operands(call: ast.Call) -> Iterator[ast.expr]:
    """Yield the arguments that may be tensors, including the items of a list."""
    for argument in call.args:
        for node in argument.elts if isinstance(argument, ast.Tuple | ast.List) else [argument]:
            is_computed = isinstance(node, ast.Call) and node in computations(node)
            if is_computed or isinstance(node, ast.Name | ast.Subscript):
                yield node


def _inlined(
    editor: ModuleEditor, statement: ast.stmt, call: ast.Call, callee: ast.FunctionDef
) -> Sequence[ast.stmt]:
    # Flatten the callee's dataflow blocks, because they cannot nest and are never required.
    *body, last = filterfalse(is_output, statements_in(callee.body, nested=False))
    computed = filter(computations, filterfalse(declared_scalars, statements_in(body)))
    own = [param.arg for param in callee.args.args]
    own += (name for node in computed for name in bound_by(node))
    supply = NameSupply(mentioned(editor.syntax.module).union(own))
    names = {name: supply.fresh(name) for name in dict.fromkeys(own)}
    pairs = zip(callee.args.args, call.args, strict=False)
    lines = [f"{param.arg} = 0" for param, _ in pairs]
    lines += (ast.unparse(s) for s in body if not isinstance(s, ast.Expr) or computations(s))
    # Copy through text, so that the copy shares no node with the callee, which may remain.
    copy = ast.parse("\n".join([*lines, f"_ = {ast.unparse(getattr(last, 'value', last))}"]))
    *inner, result = rebuilt(copy, renaming(copy, names)).body
    inner[: len(call.args)] = map(editor.with_value, inner, call.args)
    parts = assigned(result)
    assert parts
    return [*inner, editor.with_value(statement, parts[1])]

"""Edits that take code out of a module's Relax functions."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from kit.formats.tvmscript.edits.editor import EditedModule, ModuleEditor
from kit.formats.tvmscript.syntax import BindingSite, assigned, declared_scalars, head
from kit.formats.tvmscript.translation.annotations import Annotation, declared
from kit.formats.tvmscript.trees import (
    Changes,
    bound_by,
    changed,
    computations,
    constant_index,
    expression,
    is_output,
    mentioned,
    statements_in,
)
from kit.ir.names import NameSupply
from kit.reducer.search import spread, windows

Edits: TypeAlias = Iterator[EditedModule]


def drop_unused(editor: ModuleEditor) -> Edits:
    for window in windows(editor.unused):
        yield editor.edited({}, spared=set(editor.unused).difference(window))


def drop_statements(editor: ModuleEditor) -> Edits:
    """Assertions, calls for their effects, and attributes of the functions and of the module."""
    statements = [x for x in editor.owners if isinstance(x, ast.Expr) and not is_output(x)]
    for window in windows(statements):
        yield editor.edited(dict.fromkeys(window, ()))


def keep_runs(editor: ModuleEditor) -> Edits:
    """A run of the entry's bindings, which reads inputs, and whose unread values are the result."""
    steps = _steps(editor)
    for window in windows(steps):
        changes, inputs = editor.as_inputs(steps[: steps.index(window[0])])
        read = mentioned(*window)
        results = [name for each in window for name in bound_by(each) if name not in read]
        returning = _returning(editor, ", ".join(results or bound_by(window[-1])))
        yield editor.edited({**changes, **returning}, inputs, spared=())


def return_earlier(editor: ModuleEditor) -> Edits:
    for statement in spread(_steps(editor)):
        yield editor.edited(_returning(editor, ", ".join(bound_by(statement))), spared=())


def replace_by_inputs(editor: ModuleEditor) -> Edits:
    inside = [x for x in statements_in(editor.entry.body) if x in editor.owners and bound_by(x)]
    for window in windows(inside):
        yield editor.edited(*editor.as_inputs(window))
    names = NameSupply(mentioned(editor.entry))
    for node in ast.walk(editor.entry):
        if (index := constant_index(node)) is not None:
            name = names.fresh("constant")
            edit = editor.edited({node: expression(name)}, {name: editor.module.constants[index]})
            yield replace(edit, needs_reading=False)  # The value is its own.


def replace_by_operand(editor: ModuleEditor) -> Edits:
    for statement in spread([each for each in editor.owners if not is_output(each)]):
        value = getattr(statement, "value", None)
        for call in computations(value) if value else ():
            for operand in _operands(call):
                yield editor.edited({**editor.loosened, call: operand})


def see_through_tuples(editor: ModuleEditor) -> Edits:
    for function in editor.syntax.functions.values():
        bindings = filter(None, map(assigned, statements_in(function.body)))
        tuples = {ast.unparse(x): value for x, value, _ in bindings if isinstance(value, ast.Tuple)}
        for node in ast.walk(function):
            match node:
                case ast.Subscript(ast.Name(name), ast.Constant(int() as index)) if name in tuples:
                    yield from (editor.edited({node: x}) for x in tuples[name].elts[index:][:1])


def merge_inputs(editor: ModuleEditor) -> Edits:
    firsts: dict[str, str] = {}
    for param in editor.entry.args.args if editor.owners else ():
        first = firsts.setdefault(ast.dump(param.annotation or param), param.arg)
        if first != param.arg:
            yield editor.edited(_renaming(editor.entry, param.arg, first))


def keep_one_branch(editor: ModuleEditor) -> Edits:
    for statement in editor.owners:
        if isinstance(statement, ast.If):
            for branch in (statement.body, statement.orelse):
                yield editor.edited({statement: branch})


def open_dataflow_blocks(editor: ModuleEditor) -> Edits:
    functions = editor.syntax.functions.values()
    blocks = [node for each in functions for node in ast.walk(each) if isinstance(node, ast.With)]
    for window in windows(blocks):
        yield editor.edited({block: block.body for block in window})


def drop_items(editor: ModuleEditor) -> Edits:
    """Of a tuple of tensors, as a result or as what `concat` takes."""
    for statement in editor.owners:
        value = getattr(statement, "value", None)
        calls = computations(value) if value else ()
        for held in (value, *(call.args[0] for call in calls if call.args)):
            if isinstance(held, ast.Tuple | ast.List) and len(held.elts) > 1:
                for item in held.elts:
                    yield editor.edited({**editor.loosened, item: ()})


def inline(editor: ModuleEditor) -> Edits:
    """A function's body in the place of a call. Its variables get names of their own."""
    local = {each.name: each for each in editor.owners if isinstance(each, ast.FunctionDef)}
    functions = {**editor.syntax.functions, **local}
    for statement in editor.owners:
        call = getattr(statement, "value", None)
        if not (isinstance(call, ast.Call) and bound_by(statement)) or head(call).startswith("R."):
            continue
        callee = functions.get(head(call).rpartition(".")[2])
        if callee and callee.name != editor.owners[statement]:
            yield editor.edited({statement: _inlined(editor, statement, call, callee)})


def enter_callee(editor: ModuleEditor) -> Iterator[EditedModule | None]:
    """Another function's body as the entry's, for where it cannot be inlined."""
    for function in editor.syntax.functions.values():
        if function is not editor.entry:
            yield _as_entry(editor, function, function.body)


def isolate_statements(editor: ModuleEditor) -> Iterator[EditedModule | None]:
    """One binding, from whatever function or branch, as all that the entry does."""
    for function in editor.syntax.functions.values():
        for statement in spread(list(statements_in(function.body))):
            if assigned(statement) and computations(statement):
                result = ast.parse(f"return {', '.join(bound_by(statement))}").body
                aliases = [each for each in function.body if _names_the_module(editor, each)]
                yield _as_entry(editor, function, [*aliases, statement, *result])


KINDS = (
    drop_unused,
    isolate_statements,
    keep_runs,
    return_earlier,
    replace_by_inputs,
    replace_by_operand,
    keep_one_branch,
    inline,
    enter_callee,
    drop_statements,
    drop_items,
    see_through_tuples,
    merge_inputs,
    open_dataflow_blocks,
)


def _as_entry(
    editor: ModuleEditor, function: ast.FunctionDef, body: list[ast.stmt]
) -> EditedModule | None:
    """Some of a function's statements, with inputs for the variables that they read."""
    if editor.entry.name not in editor.syntax.functions:
        return None
    values = {
        each.arg: editor.value(
            BindingSite(function.name, each.arg, function.lineno), Annotation.of(each.annotation)
        )
        for each in function.args.args
    }
    own = set(statements_in(body))
    for statement in statements_in(function.body):
        if statement in own and not _names_the_module(editor, statement):
            break
        if (parts := assigned(statement)) and (place := editor.place(statement)):
            values[place.name] = editor.value(place, declared(parts[1]) or Annotation.of(parts[2]))
    bound = {name for each in own if _names_the_module(editor, each) for name in bound_by(each)}
    read = [name for name in values if name in mentioned(*body) - bound]
    inputs = {name: array for name in read if (array := values[name]) is not None}
    if len(inputs) < len(read):
        return None
    entry = changed(editor.entry, args=changed(function.args, args=[]), body=body, returns=None)
    return editor.edited({editor.entry: entry}, inputs, spared=())


def _names_the_module(editor: ModuleEditor, statement: ast.stmt) -> bool:
    """As `cls = Module` does."""
    parts = assigned(statement)
    return parts is not None and ast.unparse(parts[1]) == editor.syntax.module.name


def _steps(editor: ModuleEditor) -> list[ast.stmt]:
    """The entry's bindings that compute something, outside of branches."""
    statements = statements_in(editor.entry.body, branches_too=False)
    return [
        each
        for each in statements
        if each in editor.owners and bound_by(each) and not isinstance(each, ast.FunctionDef)
        if not declared_scalars(each) and (computations(each) or editor.place(each) in editor.types)
    ]


def _returning(editor: ModuleEditor, results: str) -> Changes:
    last = editor.entry.body[-1]
    body = [*editor.entry.body[:-1], ast.copy_location(ast.Return(expression(results)), last)]
    return {editor.entry: changed(editor.entry, body=body, returns=None)}


def _operands(call: ast.Call) -> Iterator[ast.expr]:
    """Those that may be tensors, also from a list of them."""
    for argument in call.args:
        for each in argument.elts if isinstance(argument, ast.Tuple | ast.List) else [argument]:
            is_computed = isinstance(each, ast.Call) and each in computations(each)
            if is_computed or isinstance(each, ast.Name | ast.Subscript):
                yield each


def _renaming(root: ast.AST, old: str, new: str) -> Changes:
    names = (each for each in ast.walk(root) if isinstance(each, ast.Name) and each.id == old)
    return {each: changed(each, id=new) for each in names}


def _inlined(
    editor: ModuleEditor, statement: ast.stmt, call: ast.Call, callee: ast.FunctionDef
) -> Sequence[ast.stmt]:
    # In a dataflow block there can be no other, and outside one it can do without.
    *body, last = (x for x in statements_in(callee.body, branches_too=False) if not is_output(x))
    computed = [x for x in statements_in(body) if not declared_scalars(x) and computations(x)]
    own = [each.arg for each in callee.args.args]
    own += (name for each in computed for name in bound_by(each))
    supply = NameSupply(mentioned(editor.syntax.module).union(own))
    names = {name: supply.fresh(name) for name in dict.fromkeys(own)}
    pairs = zip(callee.args.args, call.args, strict=False)
    lines = [f"{param.arg} = 0" for param, _ in pairs]
    lines += (ast.unparse(x) for x in body if not isinstance(x, ast.Expr) or computations(x))
    # Through text, so that the copy shares no node with the function, which may stay.
    copy = ast.parse("\n".join([*lines, f"_ = {ast.unparse(getattr(last, 'value', last))}"]))
    for node in ast.walk(copy):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    *inner, result = copy.body
    inner[: len(call.args)] = map(editor.with_value, inner, call.args)
    parts = assigned(result)
    assert parts
    return [*inner, editor.with_value(statement, parts[1])]

"""Reading a module's entry into the kit's IR, for one set of inputs.

Shapes and symbolic extents become numbers, so a function is read once for each way in which it is
called. What cannot be read is noted and passed over, to learn the types of whatever follows.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from kit.errors import InputError
from kit.formats.common.python import bound_names, dotted
from kit.formats.relay.program import Program
from kit.formats.tvmscript.syntax import (
    BindingSite,
    Syntax,
    assigned,
    declared_scalars,
    head,
    is_remark,
)
from kit.formats.tvmscript.translation.annotations import Annotation, declared, match_all
from kit.formats.tvmscript.translation.expressions import (
    MODULE,
    UNKNOWN,
    Callee,
    RelaxScope,
    is_run_time,
)
from kit.formats.tvmscript.translation.kernels import KernelCall, call_in_relax, call_of_entry
from kit.formats.tvmscript.translation.parameters import Parameters
from kit.formats.tvmscript.translation.terms import (
    Extents,
    Invalid,
    RuleFailed,
    Term,
    Untranslatable,
    as_term,
    as_tree,
    check_size,
    constant,
    fields_of,
    opaque,
    use_of,
)
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.names import NameSupply, identifier
from kit.ir.types import BOOL, FuncType, TensorType, Type
from kit.ops.tensor import Array, Tensor
from kit.semantics.inputs import Inputs

_MOST_FUNCTIONS = 256


@dataclass
class Translation:
    program: Program | None = None
    #: The bodies of the program's functions that stand for calls of prim_funcs.
    kernel_calls: dict[n.Expr, KernelCall] = field(default_factory=dict)
    #: Whether the kernels have been evaluated on some inputs.
    has_run: bool = False
    #: The first thing that could not be read, with its place.
    unread: str = ""
    #: The first thing that is wrong. An annotation that does not fit still leaves a program.
    why_invalid: str | None = None
    #: The first exception from a rule.
    failure: RuleFailed | None = None
    places: dict[n.Var, BindingSite] = field(default_factory=dict)
    types: dict[BindingSite, Type] = field(default_factory=dict)
    #: Whether some shape came from an input's elements, and not only from its type.
    used_elements: bool = False


def read(
    syntax: Syntax, entry: ast.FunctionDef, constants: Sequence[Array], inputs: Inputs
) -> Translation:
    reader = _Translator(syntax, constants)
    reading = reader.reading
    try:
        reader.entry(entry, inputs)
        if not reading.unread:
            module = Module({"main": reader.functions.pop("main"), **reader.functions})
            reading.program = Program.from_module(module, name=syntax.source.name)
    except (Untranslatable, InputError, RecursionError) as reason:
        reader.note(reason, entry, certain=True)
    return reading


class _Translator:
    def __init__(self, syntax: Syntax, constants: Sequence[Array]) -> None:
        self.syntax = syntax
        self.constants = constants
        self.reading = Translation()
        self.functions: dict[str, n.Function] = {}
        self._names = NameSupply(["main"])
        #: For each way of calling a function, the name that it got and the type that it gives.
        self._instances: dict[Hashable, tuple[str, Type | None]] = {}

    def note(self, reason: Exception, node: ast.stmt, certain: bool) -> None:
        """What is wrong in code that may never run is no flaw."""
        message = (
            f"line {node.lineno + self.syntax.line_shift}: {str(reason).partition(chr(10))[0]}"
        )
        self.reading.unread = self.reading.unread or message
        if isinstance(reason, RuleFailed):
            self.reading.failure = self.reading.failure or reason
        if certain and isinstance(reason, Invalid):
            self.reading.why_invalid = self.reading.why_invalid or message

    def entry(self, function: ast.FunctionDef, inputs: Inputs) -> None:
        parameters, body = Parameters(function), self._body(function, certain=True)
        variables = []
        leaves = []
        for name, array in inputs.items():
            type_ = TensorType(array.shape, array.dtype.name)
            variables.append(var := body.variable(name, type_, function, annotated=True))
            term = use_of(var, type_, partial(self._elements, array))
            leaves.append(parameters.value(name, array, term))
        if function.name in self.syntax.kernels:
            result = self._stand_in(*call_of_entry(function, leaves, self.syntax))
        else:
            body.take(function, parameters.grouped(iter(leaves)))
            result = _returned(body.result(function))
        self.functions["main"] = n.Function(tuple(variables), body.closed(result))

    def call(self, name: str, args: list[Any], certain: bool) -> Term:
        function = self.syntax.functions.get(name)
        if function is None:
            is_kernel = name in self.syntax.kernels
            raise Untranslatable(
                f"{name} is called without R.call_tir" if is_kernel else f"no {name}"
            )
        args = [as_term(each) if is_run_time(each) else _static(each) for each in args]
        key = (name, *(each.type if isinstance(each, Term) else each for each in args))
        if key not in self._instances:
            self._instantiate(key, function, args, certain)
        own_name, result = self._instances[key]
        if result is None:
            raise Untranslatable(f"{name} does not say what it gives")
        parts = tuple(each for each in args if isinstance(each, Term))
        return Term(result, lambda *nodes: n.Call(n.Global(own_name), nodes), parts)

    def call_kernel(self, call: ast.Call, scope: RelaxScope) -> Term:
        return self._stand_in(*call_in_relax(call, self.syntax, scope))

    def _stand_in(self, call: KernelCall, args: list[Term]) -> Term:
        """The IR has no kernels, so this calls a function that has the type and only recurs."""
        name = self._names.fresh(identifier(call.kernel.name))
        params = tuple(n.Var("buffer", arg.type) for arg in args)
        body = n.Call(n.Global(name), tuple(map(n.Local, params)))
        self.functions[name] = n.Function(params, body, call.result)
        self.reading.kernel_calls[body] = replace(
            call, kernel=self.syntax.kernels_as_pasted[call.kernel.name]
        )
        return Term(call.result, lambda *nodes: n.Call(n.Global(name), nodes), tuple(args))

    def _instantiate(
        self, key: Hashable, function: ast.FunctionDef, args: list[Any], certain: bool
    ) -> None:
        if len(self._instances) > _MOST_FUNCTIONS:
            raise Untranslatable(f"{function.name} is called in too many ways")
        body, name = self._body(function, certain), self._names.fresh(identifier(function.name))
        variables = body.parameters(function, args)
        self._instances[key] = name, body.declared_result(function)
        result = as_term(body.result(function))
        self._instances[key] = name, result.type
        self.functions[name] = n.Function(variables, body.closed(result), result.type)

    def _body(self, function: ast.FunctionDef, certain: bool) -> _Body:
        scope = RelaxScope(self.constants, partial(self.call, certain=certain), self.call_kernel)
        scope.names[self.syntax.module.name] = MODULE
        return _Body(self, function.name, scope, certain)

    def _elements(self, array: Array) -> Tensor:
        self.reading.used_elements = True
        return Tensor(array)


@dataclass
class _Body:
    """The statements of a function or a branch."""

    reader: _Translator
    function: str
    scope: RelaxScope
    #: Whether they run whenever the entry does.
    certain: bool
    bindings: list[n.Binding] = field(default_factory=list)

    def variable(self, name: str, type_: Type, at: ast.stmt, *, annotated: bool = False) -> n.Var:
        var = n.Var(identifier(name), type_ if annotated else None)
        place = self.reader.reading.places[var] = BindingSite(self.function, name, at.lineno)
        self.reader.reading.types[place] = type_
        return var

    def parameters(self, function: ast.FunctionDef, args: list[Any]) -> tuple[n.Var, ...]:
        """Takes the arguments, with a variable in the place of each term."""
        if len(args) != len(function.args.args):
            raise Invalid(f"{function.name} takes {len(function.args.args)} arguments")
        variables, values = [], []
        for param, arg in zip(function.args.args, args, strict=True):
            if isinstance(arg, Term):
                variables.append(self.variable(param.arg, arg.type, function, annotated=True))
            values.append(use_of(variables[-1], arg.type) if isinstance(arg, Term) else arg)
        self.take(function, values)
        return tuple(variables)

    def take(self, function: ast.FunctionDef, values: list[Any]) -> None:
        pairs = list(zip(function.args.args, values, strict=True))
        match_all([(Annotation.of(param.annotation), x) for param, x in pairs], self.scope.extents)
        for param, value in pairs:
            self._name(param.arg, value)

    def declared_result(self, function: ast.FunctionDef) -> Type | None:
        with suppress(Untranslatable):
            return Annotation.of(function.returns).type(self.scope.extents)
        return None

    def result(self, function: ast.FunctionDef) -> Any:
        *statements, last = function.body
        self._run(statements)
        if not (isinstance(last, ast.Return) and last.value):
            raise Untranslatable(f"{function.name} does not end in a return")
        return self._value(last.value, function.returns, last)

    def closed(self, result: Term) -> n.Expr:
        node = as_tree(result, self.bindings)
        return n.block(tuple(self.bindings), node)

    def _run(self, statements: Sequence[ast.stmt], in_dataflow: bool = False) -> None:
        for statement in statements:
            try:
                self._statement(statement, in_dataflow)
            except Untranslatable as reason:
                self.reader.note(reason, statement, self.certain)
                stored = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
                names = [each.id for each in stored if isinstance(each.ctx, ast.Store)]
                self.scope.names |= dict.fromkeys(names, UNKNOWN)

    def _statement(self, statement: ast.stmt, in_dataflow: bool) -> None:
        if is_remark(statement):
            return
        if declared_scalars(statement):
            for name in (each.id for each in ast.walk(statement) if isinstance(each, ast.Name)):
                self.scope.names.pop(name, None)
        elif parts := assigned(statement):
            target, value, annotation = parts
            self._assign(target, self._value(value, annotation, statement), statement)
        elif isinstance(statement, ast.With) and not in_dataflow:
            self._dataflow(statement)
        elif isinstance(statement, ast.If) and not in_dataflow:
            self._if(statement)
        elif isinstance(statement, ast.FunctionDef):
            self._local_function(statement)
        else:
            if isinstance(statement, ast.Expr):
                self.scope.value(statement.value)
            raise Untranslatable(f"the kit does not follow `{ast.unparse(statement)[:40]}`")

    def _value(self, node: ast.expr, annotation: ast.expr | None, at: ast.stmt) -> Any:
        try:
            value = self.scope.value(node)
        except Untranslatable as reason:
            self.reader.note(reason, at, self.certain)
            return opaque((declared(node) or Annotation.of(annotation)).type(self.scope.extents))
        try:
            Annotation.of(annotation).match(value, dict(self.scope.extents))
        except Invalid as misfit:
            line = at.lineno + self.reader.syntax.line_shift
            self.reader.reading.why_invalid = (
                self.reader.reading.why_invalid or f"line {line}: {misfit}"
            )
        except Untranslatable:
            pass
        return value

    def _assign(self, target: ast.expr, value: Any, at: ast.stmt) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value, at)
            return
        if isinstance(value, Term):
            value = fields_of(self._bind("fields", value, at, named=False))
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else None
        if targets is None or not isinstance(value, tuple | list) or len(targets) != len(value):
            raise Untranslatable(f"an assignment to {ast.unparse(target)}")
        for each, part in zip(targets, value, strict=True):
            self._assign(each, part, at)

    def _bind(self, name: str, value: Any, at: ast.stmt, named: bool = True) -> Any:
        check_size(value, lambda each: each if isinstance(each, tuple) else ())
        if is_run_time(value):
            term = as_term(value)
            var = self.variable(name, term.type, at) if named else n.Var(name)
            node = as_tree(term, self.bindings, self.reader.syntax.span(at))
            self.bindings.append(n.Binding(var, node))
            value = use_of(var, term.type, lambda: term.value)
        if named:
            self._name(name, value)
        return value

    def _name(self, name: str, value: Any) -> None:
        self.scope.names[name] = value
        if isinstance(value, int):
            self.scope.extents[name] = value

    def _dataflow(self, block: ast.With) -> None:
        if [head(item.context_expr) for item in block.items] != ["R.dataflow"]:
            raise Untranslatable("a `with` that is not R.dataflow")
        stored = bound_names(block)
        before = {name: self.scope.names[name] for name in stored if name in self.scope.names}
        self._run(block.body, in_dataflow=True)
        calls = (each.value for each in block.body if isinstance(each, ast.Expr))
        listed = [each.args for each in calls if isinstance(each, ast.Call) and _is_output(each)]
        outputs = {dotted(arg) for args in listed for arg in args}
        for name in stored - outputs:
            value = self.scope.names.get(name)
            if isinstance(value, Term) and value is not before.get(name):
                gone = Invalid(f"{name} is used outside its dataflow block, but is not an output")
                self.scope.names[name] = before.get(name, gone)

    def _if(self, statement: ast.If) -> None:
        """Each branch gives what it binds last, and both must call that the same."""
        condition, name = self.scope.value(statement.test), _last_bound(statement.body)
        if name is None or name != _last_bound(statement.orelse):
            raise Untranslatable("branches that do not end by binding one name")
        if isinstance(condition, int):
            self._run(statement.body if condition else statement.orelse)
            return
        if as_term(condition).type != BOOL:
            raise Untranslatable(f"a condition of {as_term(condition).type}")
        results = []
        for statements in (statement.body, statement.orelse):
            branch = self._inner(self.function)
            branch._run(statements)
            result = as_term(branch.scope.value(ast.Name(name)))
            results.append((result.type, branch.closed(result)))
        (type_, then), (other_type, otherwise) = results
        if type_ != other_type:
            raise Untranslatable(f"branches that give {type_} and {other_type}")
        term = Term(type_, lambda test: n.If(test, then, otherwise), (condition,))
        self._bind(name, term, statement)

    def _local_function(self, function: ast.FunctionDef) -> None:
        self.scope.names[function.name] = UNKNOWN
        body, extents = self._inner(function.name), self.scope.extents
        types = tuple(Annotation.of(each.annotation).type(extents) for each in function.args.args)
        var = n.Var(identifier(function.name))
        if declared_type := body.declared_result(function):
            body.scope.names[function.name] = use_of(var, FuncType(types, declared_type))
        variables = body.parameters(function, list(map(opaque, types)))
        result = as_term(body.result(function))
        self.bindings.append(
            n.Binding(var, n.Function(variables, body.closed(result), result.type))
        )
        self.scope.names[function.name] = use_of(var, FuncType(types, result.type))

    def _inner(self, function: str) -> _Body:
        scope, call = self.scope, partial(self.reader.call, certain=False)
        inner = replace(scope, call=call, names=dict(scope.names), extents=dict(scope.extents))
        return _Body(self.reader, function, inner, certain=False)


def _static(value: Any) -> Hashable:
    if isinstance(value, Extents | int | float | str) or value == Callee(
        getattr(value, "name", "")
    ):
        return value  # type: ignore[no-any-return]
    raise Untranslatable("a closure, or a tuple with a shape, that is passed to a function")


def _returned(value: Any) -> Term:
    """As the script flattens it."""
    if isinstance(value, Extents) or type(value) is int:
        return constant(value, "int64")
    return as_term(tuple(map(_returned, value)) if isinstance(value, tuple) else value)


def _is_output(call: ast.Call) -> bool:
    return dotted(call.func) == "R.output"


def _last_bound(statements: Sequence[ast.stmt]) -> str | None:
    if statements and isinstance(statements[-1], ast.If):
        return _last_bound(statements[-1].body)
    parts = assigned(statements[-1]) if statements else None
    return parts[0].id if parts and isinstance(parts[0], ast.Name) else None

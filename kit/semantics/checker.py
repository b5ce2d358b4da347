"""The type checker.

Types are inferred by unification, so annotations are needed only on `main`'s parameters and where
nothing else determines a type. A function is polymorphic only in the type parameters that it
declares. An operator call or projection is deferred until its operands' types are known.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager

from kit import limits, ops
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.module import Module
from kit.ir.printer import pattern_text
from kit.ir.span import ProgramError, Span
from kit.semantics import dynamic
from kit.semantics.coverage import missing_case
from kit.semantics.polymorphism import check_type_parameters
from kit.semantics.unify import TypeTooLarge, Unifier, has_unknowns, is_unknown

Observer = Callable[[n.Node, t.Type], None]


def check(module: Module, observe: Observer | None = None) -> dict[n.Node, t.Type]:
    """Return the type of every expression and pattern. Raise ProgramError at the first error.

    `observe` is called as each node gets its type, which may still contain unknowns, and again
    whenever one of those is solved.
    """
    checker = _Checker(module, observe)
    try:
        return checker.run()
    except TypeTooLarge as problem:
        raise ProgramError(f"the type of this expression {problem}", checker.current.span) from None
    except RecursionError:
        reason = "the chain of polymorphic calls is too long to infer; annotate their result types"
        raise ProgramError(reason, checker.current.span) from None


class _Checker:
    def __init__(self, module: Module, observe: Observer | None) -> None:
        self.module = module
        self.observe = observe
        self.unifier = Unifier()
        self.types: dict[n.Node, t.Type] = {}
        self.in_scope: dict[n.Var, None] = {}
        self.started: set[str] = set()
        # Deferred expressions and their operand types. Each is retried when its unknown is solved.
        self.deferred: dict[n.OpCall | n.Project, list[t.Type]] = {}
        self.blocked: defaultdict[t.Type, list[n.OpCall | n.Project]] = defaultdict(list)
        #: The types that the observer last saw with unknowns in them.
        self.unsettled: dict[n.Node, t.Type] = {}
        #: The node being checked, which locates errors that have no span of their own.
        self.current = n.Node()

    def run(self) -> dict[n.Node, t.Type]:
        self.check_data_types()
        functions = self.module.functions
        for function in functions.values():
            self.declare_function(function)
        for name in functions:
            self.check_global(name)
        if self.deferred:
            reason = "an operand's type cannot be inferred here; annotate the function's parameters"
            raise ProgramError(reason, next(iter(self.deferred)).span)
        self.check_main()
        types = {node: self.final(node) for node in self.types}
        if any(isinstance(node, n.Function) and node.type_params for node in types):
            check_type_parameters(self.module, types)
        return types

    def notify(self, *nodes: n.Node) -> None:
        if not self.observe:
            return
        # Retry early, so that the observer sees each consequence together with its cause.
        self.retry_deferred()
        for node in (*(other for other in self.unsettled if other not in nodes), *nodes):
            type_ = self.unifier.resolve(self.types[node])
            if self.unsettled.pop(node, None) != type_ or node in nodes:
                self.observe(node, type_)
            if has_unknowns(type_):
                self.unsettled[node] = type_

    def check_global(self, name: str) -> None:
        if name not in self.started:
            self.started.add(name)
            outer, self.in_scope = self.in_scope, {}
            self.check_body(self.module.functions[name])
            self.in_scope = outer
            self.retry_deferred()

    def final(self, node: n.Node) -> t.Type:
        self.current = node
        return self.unifier.final(self.types[node])

    def check_main(self) -> None:
        if "main" not in self.module.functions:
            defined = ", ".join(f"@{name}" for name in self.module.functions) or "no function"
            raise ProgramError(f"the program has no @main; it defines {defined}")
        inputs: dict[str, n.Var] = {}
        for param in self.module.functions["main"].params:
            if inputs.setdefault(param.name, param) is not param:
                raise ProgramError(f"two inputs of @main have the name {param.name}", param.span)
            if not isinstance(self.unifier.resolve(self.types[param]), t.TensorType):
                reason = f"%{param.name} is an input of @main, so it needs a tensor type"
                raise ProgramError(reason, param.span)

    def check_data_types(self) -> None:
        for data in self.module.data_types.values():
            for name, fields in data.constructors.items():
                if (owner := self.module.owners[name]) is not data:
                    reason = f"the constructor {name} is already defined by the type {data.name}"
                    raise ProgramError(reason, owner.span)
                for field in fields:
                    self.annotated_type(field, data.span)

    def annotated_type(self, annotation: t.Type | None, span: Span | None) -> t.Type:
        """Validate and return an annotation, or return a fresh unknown if there is none."""
        if annotation is None:
            return self.unifier.unknown()
        for part in t.walk_type(annotation):
            _check_tensor(part, span)
            if not isinstance(part, t.DataType):
                continue
            if part.name not in self.module.data_types:
                raise ProgramError(f"there is no type {part.name}", span)
            wanted = len(self.module.data_types[part.name].params)
            if len(part.args) != wanted:
                raise _arity_error(part.name, wanted, "type argument", part.args, span)
        return annotation

    def require(self, actual: t.Type, wanted: t.Type, what: str, node: n.Node) -> None:
        self.current = node
        if not self.unifier.unify(actual, wanted):
            actual, wanted = self.unifier.resolve(actual), self.unifier.resolve(wanted)
            blamed = node.result if isinstance(node, n.Block) else node
            raise ProgramError(f"{what} must have type {wanted}, not {actual}", blamed.span)

    def expect(self, expr: n.Expr, wanted: t.Type, what: str) -> None:
        self.require(self.infer(expr), wanted, what, expr)

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = len(self.in_scope)
        yield
        while len(self.in_scope) > outer:
            self.in_scope.popitem()

    def declare(self, var: n.Var) -> t.Type:
        if var in self.types:
            raise ProgramError(f"%{var.name} is bound twice", var.span)
        self.types[var] = self.annotated_type(var.annotation, var.span)
        return self.types[var]

    def declare_function(self, function: n.Function) -> t.Type:
        params = tuple(map(self.declare, function.params))
        result = self.annotated_type(function.result_annotation, function.span)
        self.types[function] = t.FuncType(params, result, function.type_params)
        return self.types[function]

    def check_body(self, function: n.Function) -> None:
        signature = self.types[function]
        assert isinstance(signature, t.FuncType)
        with self.scope():
            self.in_scope.update(dict.fromkeys(function.params))
            self.notify(*function.params)
            self.expect(function.body, signature.result, "the function's result")
        self.notify(function)

    def infer(self, expr: n.Expr) -> t.Type:
        self.current = expr
        if isinstance(expr, n.Function):
            self.declare_function(expr)
            self.check_body(expr)
            return self.unifier.instantiate(self.types[expr])
        self.types[expr] = type_ = self.infer_by_kind(expr)
        self.notify(expr)
        return type_

    def infer_by_kind(self, expr: n.Expr) -> t.Type:
        match expr:
            case n.Local(var):
                if var not in self.in_scope:
                    raise ProgramError(f"%{var.name} is not in scope here", expr.span)
                return self.unifier.instantiate(self.types[var])
            case n.OpCall(_, args):
                return self.infer_or_defer(expr, [self.infer(arg) for arg in args])
            case n.Project(operand):
                return self.infer_or_defer(expr, [self.infer(operand)])
            case n.Constant():
                _check_tensor(expr.type, expr.span)
                return expr.type
            case n.Global(name):
                if name not in self.module.functions:
                    raise ProgramError(f"there is no function @{name}", expr.span)
                function = self.module.functions[name]
                if function.type_params and has_unknowns(self.types[function]):
                    # The function's type must be fully inferred before it is instantiated.
                    self.check_global(name)
                return self.unifier.instantiate(self.types[function])
            case n.Tuple(fields):
                return t.TupleType(tuple(map(self.infer, fields)))
            case n.Block(bindings, result):
                with self.scope():
                    for binding in bindings:
                        self.check_binding(binding)
                    return self.infer(result)
            case n.If(condition, then, otherwise):
                self.expect(condition, t.BOOL, "the condition")
                type_ = self.infer(then)
                self.expect(otherwise, type_, "the else branch, like the then branch,")
                return type_
            case n.Call(callee, args):
                return self.infer_call(expr, callee, args)
            case n.Construct(name, fields):
                return self.apply(self.constructor(name, expr), name, "field", fields, expr)
            case n.ConstructorFunction(name):
                return self.constructor(name, expr)
            case n.Match():
                return self.infer_match(expr)
            case n.RefCreate(value):
                return t.RefType(self.infer(value))
            case n.RefRead(ref):
                return self.referent_type(ref)
            case n.RefWrite(ref, value):
                self.expect(value, self.referent_type(ref), "the value written to this ref")
                return t.UNIT
        raise TypeError(f"not an expression: {expr!r}")

    def referent_type(self, ref: n.Expr) -> t.Type:
        referent = self.unifier.unknown()
        self.expect(ref, t.RefType(referent), "the operand of ref_read or ref_write")
        return referent

    def check_binding(self, binding: n.Binding) -> None:
        var, value = binding.var, binding.value
        declared, what = self.declare(var), f"the value of %{var.name}"
        if isinstance(value, n.Function):
            self.require(self.declare_function(value), declared, what, value)
            self.in_scope[var] = None
            self.check_body(value)
        else:
            self.expect(value, declared, what)
            self.in_scope[var] = None

    def infer_call(self, call: n.Call, callee: n.Expr, args: Sequence[n.Expr]) -> t.Type:
        signature = self.unifier.resolve(self.infer(callee))
        if is_unknown(signature):
            shape = t.FuncType(tuple(self.unifier.unknown() for _ in args), self.unifier.unknown())
            self.unifier.unify(signature, shape)
            signature = shape
        if not isinstance(signature, t.FuncType):
            reason = f"only a function can be called, but this has type {signature}"
            raise ProgramError(reason, callee.span)
        match callee:
            case n.Global(name):
                label = f"@{name}"
            case n.Local(var):
                label = f"%{var.name}"
            case _:
                label = "this function"
        return self.apply(signature, label, "argument", args, call)

    def apply(
        self, signature: t.FuncType, label: str, noun: str, args: Sequence[n.Expr], at: n.Node
    ) -> t.Type:
        if len(args) != len(signature.params):
            raise _arity_error(label, len(signature.params), noun, args, at.span)
        for number, (arg, param) in enumerate(zip(args, signature.params, strict=True), 1):
            self.expect(arg, param, f"{noun} {number} of {label}")
        return signature.result

    def constructor(self, name: str, at: n.Node) -> t.FuncType:
        if name not in self.module.owners:
            raise ProgramError(f"there is no constructor {name}", at.span)
        data = self.module.owners[name]
        instance = t.DataType(data.name, tuple(self.unifier.unknown() for _ in data.params))
        return t.FuncType(data.field_types(name, instance), instance)

    def infer_match(self, match: n.Match) -> t.Type:
        subject, result = self.infer(match.subject), self.unifier.unknown()
        for arm in match.arms:
            with self.scope():
                self.check_pattern(arm.pattern, subject)
                self.expect(arm.body, result, "this arm, like the arms before it,")
        if not match.partial and (missing := missing_case(match, self.module)):
            reason = f"this match has no arm for {pattern_text(missing)}"
            raise ProgramError(f"{reason}; add one, or use a partial match (match?)", match.span)
        return result

    def check_pattern(self, pattern: n.Pattern, subject: t.Type) -> None:
        pattern_type: t.Type = subject
        fields: Sequence[n.Pattern] = ()
        field_types: tuple[t.Type, ...] = ()
        match pattern:
            case n.Var():
                pattern_type = self.declare(pattern)
                self.in_scope[pattern] = None
            case n.TuplePattern(fields):
                field_types = tuple(self.unifier.unknown() for _ in fields)
                pattern_type = t.TupleType(field_types)
            case n.ConstructorPattern(name, fields):
                signature = self.constructor(name, pattern)
                pattern_type, field_types = signature.result, signature.params
                if len(fields) != len(field_types):
                    raise _arity_error(name, len(field_types), "field", fields, pattern.span)
        self.require(pattern_type, subject, "this pattern, like the matched value,", pattern)
        self.types[pattern] = subject
        self.notify(pattern)
        for field, field_type in zip(fields, field_types, strict=True):
            self.check_pattern(field, field_type)

    def infer_or_defer(self, expr: n.OpCall | n.Project, operands: list[t.Type]) -> t.Type:
        if type_ := self.try_infer(expr, operands):
            return type_
        self.deferred[expr] = operands
        return self.unifier.unknown()

    def try_infer(self, expr: n.OpCall | n.Project, operands: list[t.Type]) -> t.Type | None:
        self.current = expr
        operands = [self.unifier.resolve(operand) for operand in operands]
        if isinstance(expr, n.Project):
            if not is_unknown(operands[0]):
                return _field_type(operands[0], expr)
            self.blocked[operands[0]].append(expr)
            return None
        try:
            operator = ops.lookup(expr.op)
            if unknown := next(filter(None, map(self.unifier.unknown_in, operands)), None):
                self.blocked[unknown].append(expr)
                return None
            result = dynamic.result_type(operator, operands, expr.attrs)
        except ops.Mistyped as error:
            raise ProgramError(str(error), expr.span) from error
        for part in t.walk_type(result):
            _check_tensor(part, expr.span)
        return result

    def retry_deferred(self) -> None:
        while solved := self.unifier.take_solved():
            for expr in (user for unknown in solved for user in self.blocked.pop(unknown, ())):
                if type_ := self.try_infer(expr, self.deferred[expr]):
                    del self.deferred[expr]
                    self.require(type_, self.types[expr], "given its use, this result", expr)


def _check_tensor(type_: t.Type, span: Span | None) -> None:
    if not isinstance(type_, t.TensorType):
        return
    if type_.rank > limits.RANK:
        raise ProgramError(f"a tensor may have at most {limits.RANK} axes, not {type_.rank}", span)
    if abs(math.prod(filter(None, type_.shape))) > limits.TYPED_ELEMENTS:
        raise ProgramError(f"{type_} has more elements than fit in an int64", span)


def _field_type(type_: t.Type, expr: n.Project) -> t.Type:
    if not isinstance(type_, t.TupleType):
        raise ProgramError(f"only a tuple has fields, but this has type {type_}", expr.span)
    if expr.index >= len(type_.fields):
        raise ProgramError(f"{type_} has no field {expr.index}; the first is 0", expr.span)
    return type_.fields[expr.index]


def _arity_error(name: str, wanted: int, noun: str, got: Sized, span: Span | None) -> ProgramError:
    plural = "" if wanted == 1 else "s"
    return ProgramError(f"{name} takes {wanted} {noun}{plural}, not {len(got)}", span)

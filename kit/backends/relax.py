"""Lowering a whole program to Relax, as TVMScript.

    Relay                 Relax
    tensor, tuple         the same, with its static type
    ADT                   (tag, fields), made by one function for each constructor
    match                 `if` on tags, and a cast of the fields
    function value        `R.make_closure` of a lifted function, whose last parameters are captures
    ref                   a list of one element
    type parameter        erased, with a cast wherever the value's type is known again

Every expression is bound to a variable in Relay's order of evaluation, so effects keep theirs.
All functions are public, since TVM's passes for private ones mishandle closures' bodies.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import cast

from kit.backends.dialect import Dialect
from kit.backends.gaps import check_operators
from kit.backends.operator_rewrites import OperatorRewrite
from kit.backends.patterns import FieldPath, Patterns, tag_text
from kit.backends.writer import Variable, Writer, safe_name, tuple_text
from kit.ir import nodes as n
from kit.ir.types import FuncType, TensorType, TupleType, Type
from kit.ops import Operand, lookup
from kit.ops.emit import relax_constant
from kit.semantics.typed import TypedProgram

# In comments, as TVM prints them: `from_source` supplies these names, and refuses imports.
IMPORTS = "# from tvm.script import ir as I\n# from tvm.script import relax as R\n\n"

_HINTS: dict[type[n.Expr], str] = {
    n.Constant: "constant",
    n.Function: "closure",
    n.If: "chosen",
    n.Match: "matched",
    n.Project: "field",
    n.RefCreate: "cell",
    n.RefRead: "content",
    n.RefWrite: "written",
    n.Tuple: "fields",
}


def relax_module(
    program: TypedProgram,
    dialect: Dialect | None = None,
    operator_rewrites: Sequence[OperatorRewrite] = (),
) -> str:
    """A bare TVMScript module, which `tvm.script.from_source` accepts. Raises `Unsupported`."""
    check_operators(program)
    return IMPORTS + Lowering(program, Writer(dialect or Dialect()), operator_rewrites).module()


class Lowering:
    def __init__(
        self, program: TypedProgram, writer: Writer, operator_rewrites: Sequence[OperatorRewrite]
    ) -> None:
        self.operator_rewrites = (*operator_rewrites, *writer.dialect.operator_rewrites)
        self.program = program
        self.types = program.types
        self.writer = writer
        self.patterns = Patterns(program, writer)
        self.scope: dict[n.Var, Variable] = {}
        # `main` chooses first, so that no other name can be made into its own.
        names = sorted(program.module.functions, key=lambda name: name != "main")
        self.globals = {name: writer.function_name(name) for name in names}
        self.constructors: dict[str, str] = {}

    def module(self) -> str:
        for name, emitted in self.globals.items():
            function = self.program.module.functions[name]
            pure = self.program.is_pure(function)
            with self.writer.function(emitted, self.result_of(function), pure=pure):
                self.parameters(function)
                self.body(function)
        for constructor, emitted in self.constructors.items():
            self.constructor_function(constructor, emitted)
        return self.writer.text()

    def result_of(self, function: n.Function) -> Type:
        return cast(FuncType, self.types[function]).result

    def parameters(self, function: n.Function) -> None:
        for param in function.params:
            self.scope[param] = self.writer.parameter(param.name, self.types[param])

    def body(self, function: n.Function) -> None:
        self.writer.line(f"return {self.atom(function.body, 'result')}")

    def constructor_function(self, constructor: str, emitted: str) -> None:
        field_types = self.program.module.owners[constructor].constructors[constructor]
        with self.writer.function(emitted, None, pure=True):
            fields = [self.writer.parameter("field", each).name for each in field_types]
            payload = tuple_text(fields) if fields else "R.tuple()"
            self.writer.line(f"return ({tag_text(self.program, constructor)}, {payload})")

    def constructor(self, name: str) -> str:
        if name not in self.constructors:
            self.constructors[name] = self.writer.function_name(name)
        return f"Module.{self.constructors[name]}"

    def atom(self, expr: n.Expr, hint: str | None = None) -> str:
        """Write what computes `expr`. Gives text that may be repeated: a name or a scalar."""
        expr = self.enter(expr)
        if isinstance(expr, n.Constant) and expr.type.rank == 0:
            return relax_constant(expr.array)
        return self.writer.use(self.variable(expr, hint))

    def atoms(self, exprs: Sequence[n.Expr]) -> list[str]:
        return [self.atom(each) for each in exprs]

    def variable(self, expr: n.Expr, hint: str | None = None) -> Variable:
        expr = self.enter(expr)
        if isinstance(expr, n.Local):
            return self.scope[expr.var]
        naming = (hint or _hint(expr), self.types[expr])
        if isinstance(expr, n.If | n.Match | n.Function):
            self.assign(target := self.writer.variable(*naming), expr)
        else:
            # Its operands are named first, so that numbered names count up down the page.
            text = self.expression(expr)
            self.writer.bind_erased(target := self.writer.variable(*naming), text, self.known(expr))
        return target

    def enter(self, expr: n.Expr) -> n.Expr:
        """Write a block's bindings, and give its result."""
        while isinstance(expr, n.Block):
            for binding in expr.bindings:
                target = self.writer.variable(binding.var.name, self.types[binding.var])
                self.scope[binding.var] = target
                if _is_checked_alias(binding):
                    self.writer.bind_erased(target, self.atom(binding.value))
                else:
                    self.assign(target, binding.value)
            expr = expr.result
        return expr

    def assign(self, target: Variable, expr: n.Expr) -> None:
        """Write what computes `expr`, ending with the binding of `target`."""
        writer = self.writer
        match expr := self.enter(expr):
            case n.If(condition=condition, then=then, otherwise=otherwise):
                with writer.branch(f"if {self.atom(condition, 'condition')}:", target):
                    self.assign(target, then)
                with writer.branch("else:", target):
                    self.assign(target, otherwise)
            case n.Match():
                self.match(target, expr)
            case n.Function():
                self.closure(target, expr)
            case _:
                writer.bind_erased(target, self.expression(expr), self.known(expr))

    def known(self, expr: n.Expr) -> Type | None:
        """As much of the type of `expression(expr)` as Relax can infer."""
        match expr:
            case n.Call(callee=n.Global(name=name)):
                return self.result_of(self.program.module.functions[name])
            case n.Call() | n.RefRead():
                return None
        return self.types[expr]

    def expression(self, expr: n.Expr) -> str:
        """For the constructs that are one expression in Relax too."""
        writer = self.writer
        match expr:
            case n.Local(var=var):
                return writer.use(self.scope[var])
            case n.Constant():
                return relax_constant(expr.array)
            case n.Tuple(fields=fields):
                return tuple_text(self.atoms(fields)) if fields else writer.helper("unit")
            case n.Project(operand=operand, index=index):
                return f"{self.atom(operand)}[{index}]"
            case n.OpCall():
                return self.operator_call(expr)
            case n.Global(name=name):
                return f"R.make_closure(Module.{self.globals[name]}, ())"
            case n.ConstructorFunction(constructor=constructor):
                return f"R.make_closure({self.constructor(constructor)}, ())"
            case n.Construct(constructor=constructor, fields=fields):
                return f"{self.constructor(constructor)}({', '.join(self.atoms(fields))})"
            case n.Call():
                return self.call(expr)
            case n.RefRead(ref=ref):
                return writer.helper("ref_read", self.atom(ref))
            case n.RefCreate(value=value):
                return writer.helper("ref_create", self.atom(value))
            case n.RefWrite(ref=ref, value=value):
                return writer.helper("ref_write", *self.atoms((ref, value)))
        raise TypeError(f"No lowering for {type(expr).__name__}")

    def operator_call(self, call: n.OpCall) -> str:
        operands = [self.operand(each) for each in call.args]
        for rewrite in self.operator_rewrites:
            if rewrite.covers(call, self.program):
                return rewrite.spell(call, operands)
        return lookup(call.op).to_relax(operands, call.attrs)

    def operand(self, expr: n.Expr) -> Operand | tuple[Operand, ...]:
        type_ = self.types[expr]
        if isinstance(type_, TensorType):
            return Operand(self.atom(expr), type_)
        field_types = cast(tuple[TensorType, ...], cast(TupleType, type_).fields)
        if isinstance(expr, n.Tuple):
            texts = self.atoms(expr.fields)
        else:
            whole = self.atom(expr)
            texts = [f"{whole}[{index}]" for index in range(len(field_types))]
        return tuple(map(Operand, texts, field_types))

    def call(self, call: n.Call) -> str:
        if isinstance(call.callee, n.Global):
            return f"Module.{self.globals[call.callee.name]}({', '.join(self.atoms(call.args))})"
        callee, *args = self.atoms((call.callee, *call.args))
        invoke = "R.invoke_pure_closure" if self.program.is_pure(call) else "R.invoke_closure"
        return f"{invoke}({callee}, {tuple_text(args)}, {self.writer.dialect.giving_any})"

    def closure(self, target: Variable, function: n.Function) -> None:
        writer = self.writer
        name, pure = writer.inner_name(target.name), self.program.is_pure(function)
        with writer.function(name, self.result_of(function), pure=pure) as lifted:
            self.parameters(function)
            self.body(function)
        is_recursive = lifted.captured.pop(target.name, None)
        captured = tuple_text(map(writer.use, lifted.captured.values()))
        making = f"R.make_closure(Module.{name}, {captured})"
        if is_recursive:
            # A closure cannot hold itself, so its body makes another like it.
            lifted.lines.insert(0, f"{target.name} = {making}")
        writer.bind(target, making)

    def match(self, target: Variable, match: n.Match) -> None:
        """Each arm stands in the `else` of the one before."""
        writer = self.writer
        subject = FieldPath(self.variable(match.subject))
        with ExitStack() as elses:
            for arm in match.arms:
                is_last_case = arm is match.arms[-1] and not match.partial
                if is_last_case or not self.patterns.can_fail(arm.pattern):
                    self.arm(target, arm, subject)
                    return
                condition = self.patterns.test(arm.pattern, subject)
                with writer.branch(f"if {condition}:{_remark(arm.pattern)}", target):
                    self.arm(target, arm, subject)
                elses.enter_context(writer.branch("else:", target))
            writer.bind_erased(target, writer.helper("no_arm_fits"))

    def arm(self, target: Variable, arm: n.Arm, subject: FieldPath) -> None:
        self.patterns.bind(arm.pattern, subject, self.scope)
        self.assign(target, arm.body)


def _is_checked_alias(binding: n.Binding) -> bool:
    """`let %b: T = %a` only asserts a type, which in Relax is a `match_cast`."""
    return isinstance(binding.value, n.Local) and isinstance(binding.var.annotation, TensorType)


def _hint(expr: n.Expr) -> str:
    """A name for a value that the program left unnamed."""
    match expr:
        case n.OpCall(op=op):
            return op.rpartition(".")[2]
        case n.Construct(constructor=name) | n.ConstructorFunction(constructor=name):
            return name.lower()
        case n.Global(name=name):
            return name
        case n.Call(callee=n.Global(name=name) | n.Local(var=n.Var(name=name))):
            return f"from_{name}"
    return _HINTS.get(type(expr), "value")


def _remark(pattern: n.Pattern) -> str:
    if isinstance(pattern, n.ConstructorPattern):
        return f"  # {safe_name(pattern.constructor)}"
    return ""

"""Changes to a program that keep its meaning. The catalogue names them to step around faults."""

from collections.abc import Callable, Iterable
from functools import reduce

from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite, walk
from kit.ir.types import TensorType, TupleType, Type
from kit.semantics.typed import TypedProgram


def rewritten(program: TypedProgram, names: Iterable[str]) -> TypedProgram:
    """The same object, if none of the rewrites finds anything to change."""
    for name in names:
        module = program.module
        functions = {key: _REWRITES[name](program, each) for key, each in module.functions.items()}
        if functions != module.functions:
            program = TypedProgram.from_module(Module(functions, module.data_types))
    return program


def _box_arms(_: TypedProgram, function: n.Function) -> n.Function:
    """Each arm gives a new tuple that holds its value."""

    def change(_: n.Node, node: n.Node) -> n.Node:
        if not isinstance(node, n.Match) or len(node.arms) == 1:
            return node
        arms = tuple(n.Arm(arm.pattern, n.Tuple((arm.body,))) for arm in node.arms)
        return n.Project(n.Match(node.subject, arms, node.partial), 0)

    return rewrite(function, change)


def _unnest_patterns(_: TypedProgram, function: n.Function) -> n.Function:
    """Where an arm can fail at more than one constructor, a chain of ifs chooses the arm."""

    def change(_: n.Node, node: n.Node) -> n.Node:
        if not isinstance(node, n.Match) or all(_tests(arm.pattern) < 2 for arm in node.arms[:-1]):
            return node
        # A second name for a pattern's variable would meet another fault of the VM.
        named = node.subject.var if isinstance(node.subject, n.Local) else None
        subject = named or n.Var("subject")
        *earlier, last = node.arms
        chain: n.Expr = n.Match(n.Local(subject), (last,), partial=True)
        for arm in reversed(earlier):
            taken = n.Match(n.Local(subject), (arm,), partial=True)
            chain = n.If(_fits(subject, arm.pattern), taken, chain)
        return chain if named else n.block((n.Binding(subject, node.subject),), chain)

    return rewrite(function, change)


def _tests(pattern: n.Pattern) -> int:
    return sum(isinstance(part, n.ConstructorPattern) for part in walk(pattern))


def _fits(value: n.Var, pattern: n.Pattern) -> n.Expr:
    """Whether the value fits the pattern, asked one constructor at a time."""
    if not isinstance(pattern, n.ConstructorPattern | n.TuplePattern) or not _tests(pattern):
        return n.Constant.of(True)
    fields = tuple(n.Var("field") for _ in pattern.fields)
    inner = [
        _fits(var, part) for var, part in zip(fields, pattern.fields, strict=True) if _tests(part)
    ]
    all_fit = reduce(_both, inner) if inner else n.Constant.of(True)
    if isinstance(pattern, n.TuplePattern):
        return n.Match(n.Local(value), (n.Arm(n.TuplePattern(fields), all_fit),))
    found = n.Arm(n.ConstructorPattern(pattern.constructor, fields), all_fit)
    return n.Match(n.Local(value), (found, n.Arm(n.Wildcard(), n.Constant.of(False))))


def _both(one: n.Expr, other: n.Expr) -> n.Expr:
    return n.If(one, other, n.Constant.of(False))


def _copy_fields(program: TypedProgram, function: n.Function) -> n.Function:
    """An arm starts by copying each tensor that its pattern binds, and uses only the copies."""

    def change(_: n.Node, node: n.Node) -> n.Node:
        if not isinstance(node, n.Arm):
            return node
        bound = (part for part in walk(node.pattern) if isinstance(part, n.Var))
        tensors = [var for var in bound if isinstance(program.types[var], TensorType)]
        fields: dict[n.Node, n.Var] = {var: n.Var("field") for var in tensors}
        copies = (n.Binding(var, n.OpCall("copy", (n.Local(fields[var]),))) for var in tensors)
        pattern = rewrite(node.pattern, lambda _, part: fields.get(part, part))
        return n.Arm(pattern, n.block(tuple(copies), node.body)) if tensors else node

    return rewrite(function, change)


def _copy_outputs(program: TypedProgram, function: n.Function) -> n.Function:
    """Each tensor that `main` returns is a copy of its own."""
    if function is not program.main:
        return function
    result = n.Var("result")

    def copied(type_: Type, path: tuple[int, ...]) -> n.Expr:
        if isinstance(type_, TupleType):
            fields = enumerate(type_.fields)
            return n.Tuple(tuple(copied(field, (*path, index)) for index, field in fields))
        whole: n.Expr = n.Local(result)
        return n.OpCall("copy", (reduce(n.Project, path, whole),))

    copies = copied(program.signature.result, ())
    return n.Function(function.params, n.block((n.Binding(result, function.body),), copies))


_REWRITES: dict[str, Callable[[TypedProgram, n.Function], n.Function]] = {
    "box_arms": _box_arms,
    "copy_fields": _copy_fields,
    "copy_outputs": _copy_outputs,
    "unnest_patterns": _unnest_patterns,
}

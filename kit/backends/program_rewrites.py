"""Semantics-preserving rewrites of a program, which the fault catalogue uses as workarounds."""

from collections.abc import Iterable
from functools import partial, reduce

from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.traverse import rewrite, walk
from kit.ir.types import TensorType, TupleType, Type
from kit.semantics.typed import TypedProgram


def rewritten(program: TypedProgram, names: Iterable[str]) -> TypedProgram:
    """Apply the named rewrites in order. Return the same object if none of them changes it."""
    for name in names:
        module, change = program.module, partial(_REWRITES[name], program)
        functions = {key: rewrite(function, change) for key, function in module.functions.items()}
        if functions != module.functions:
            program = TypedProgram.from_module(Module(functions, module.data_types))
    return program


def _box_arms(program: TypedProgram, original: n.Node, node: n.Node) -> n.Node:
    """Make each match arm return its value in a new one-element tuple."""
    if not isinstance(node, n.Match) or len(node.arms) == 1:
        return node
    arms = tuple(n.Arm(arm.pattern, n.Tuple((arm.body,))) for arm in node.arms)
    return n.Project(n.Match(node.subject, arms, node.partial), 0)


def _unnest_patterns(program: TypedProgram, original: n.Node, node: n.Node) -> n.Node:
    """If an arm tests more than one constructor, select the arm with a chain of ifs."""
    if not isinstance(node, n.Match) or all(_tests(arm.pattern) < 2 for arm in node.arms[:-1]):
        return node
    # An alias of a pattern variable would trigger another fault in the VM.
    named = node.subject.var if isinstance(node.subject, n.Local) else None
    subject = named or n.Var("subject")
    *earlier, last = node.arms
    chain: n.Expr = n.Match(n.Local(subject), (last,), partial=True)
    for arm in reversed(earlier):
        taken = n.Match(n.Local(subject), (arm,), partial=True)
        chain = n.If(_matches(subject, arm.pattern), taken, chain)
    return chain if named else n.block((n.Binding(subject, node.subject),), chain)


def _tests(pattern: n.Pattern) -> int:
    return sum(isinstance(part, n.ConstructorPattern) for part in walk(pattern))


def _matches(value: n.Var, pattern: n.Pattern) -> n.Expr:
    """Build a test of whether the value matches, which checks one constructor at a time."""
    if not isinstance(pattern, n.ConstructorPattern | n.TuplePattern) or not _tests(pattern):
        return n.Constant.of(True)
    fields = tuple(n.Var("field") for _ in pattern.fields)
    parts = zip(fields, pattern.fields, strict=True)
    inner = [_matches(var, part) for var, part in parts if _tests(part)]
    all_match = reduce(_both, inner) if inner else n.Constant.of(True)
    if isinstance(pattern, n.TuplePattern):
        return n.Match(n.Local(value), (n.Arm(n.TuplePattern(fields), all_match),))
    found = n.Arm(n.ConstructorPattern(pattern.constructor, fields), all_match)
    return n.Match(n.Local(value), (found, n.Arm(n.Wildcard(), n.Constant.of(False))))


def _both(one: n.Expr, other: n.Expr) -> n.Expr:
    return n.If(one, other, n.Constant.of(False))


def _copy_fields(program: TypedProgram, original: n.Node, node: n.Node) -> n.Node:
    """Make each match arm copy the tensors that its pattern binds, and use only the copies."""
    if not isinstance(node, n.Arm):
        return node
    bound = (part for part in walk(node.pattern) if isinstance(part, n.Var))
    tensors = [var for var in bound if isinstance(program.types[var], TensorType)]
    fields: dict[n.Node, n.Var] = {var: n.Var("field") for var in tensors}
    copies = (n.Binding(var, n.OpCall("copy", (n.Local(fields[var]),))) for var in tensors)
    pattern = rewrite(node.pattern, lambda _, part: fields.get(part, part))
    return n.Arm(pattern, n.block(tuple(copies), node.body)) if tensors else node


def is_checked_alias(binding: n.Binding) -> bool:
    """Whether this is `let %b: T = %a`, which only asserts a type. In Relax it is a cast."""
    return isinstance(binding.value, n.Local) and isinstance(binding.var.annotation, TensorType)


def _copy_checked_aliases(program: TypedProgram, original: n.Node, node: n.Node) -> n.Node:
    if isinstance(node, n.Binding) and is_checked_alias(node):
        return n.Binding(node.var, n.OpCall("copy", (node.value,)))
    return node


def _copy_outputs(program: TypedProgram, original: n.Node, node: n.Node) -> n.Node:
    """Make `main` return a separate copy of each output tensor."""
    if original is not program.main:
        return node
    result = n.Var("result")

    def copied(type_: Type, path: tuple[int, ...]) -> n.Expr:
        if isinstance(type_, TupleType):
            fields = enumerate(type_.fields)
            return n.Tuple(tuple(copied(field, (*path, index)) for index, field in fields))
        whole: n.Expr = n.Local(result)
        return n.OpCall("copy", (reduce(n.Project, path, whole),))

    copies = copied(program.signature.result, ())
    return n.Function(original.params, n.block((n.Binding(result, original.body),), copies))


_REWRITES = {
    "box_arms": _box_arms,
    "copy_checked_aliases": _copy_checked_aliases,
    "copy_fields": _copy_fields,
    "copy_outputs": _copy_outputs,
    "unnest_patterns": _unnest_patterns,
}

"""Bodies of functions, branches and arms, which use every value that they are given.

A value that never reaches the result could be miscompiled unseen. So a body takes each one
apart, whatever its type, down to tensors that it works into its result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

from kit.generator import glue
from kit.generator.batch import row_of
from kit.generator.builder import BudgetSplitter, Builder, hint_for
from kit.generator.choices import Hole
from kit.generator.patterns import ValueSet, covering_cases, pattern_for
from kit.generator.scope import Scope
from kit.generator.types import tensor_type
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.traverse import walk


def body(b: Builder, scope: Scope, given: Sequence[n.Var], build: Callable[[], n.Var]) -> n.Expr:
    """The block in which `build` makes a result, with the variables `given` in scope."""
    with b.inside(scope):
        for var in given:
            scope.show(var, b.types[var])
        scope.unused += given
        result = build()
        result = absorb(b, result, scope.unused)
        if scope.place == "arm" and all(each.var is not result for each in scope.bindings):
            result = _unaliased(b, result)
    if scope.place == "branch":
        b.steps.add(result)
    return n.block(tuple(scope.bindings), n.Local(result))


def fill(b: Builder, hole: Hole) -> n.Var:
    """Build a body's result. Only a tensor can absorb leftovers, so others gather them first."""
    unused = b.scope.unused
    strays = [var for var in unused if b.types[var] != hole.type]
    if not isinstance(hole.type, t.TensorType) and len(strays) > 1:
        unused[:] = [var for var in unused if var not in strays]
        if gathered := digest(b, strays[0], tensor_type(b)):
            unused.append(absorb(b, gathered, strays[1:]))
    return b.build(hole)


def function(b: Builder, scope: Scope, type_: t.FuncType, budget: int) -> n.Function:
    params = parameters(b, type_.params)
    hole = Hole(type_.result, budget)
    return n.Function(params, body(b, scope, params, lambda: fill(b, hole)), type_.result)


def parameters(b: Builder, types: Sequence[t.Type]) -> tuple[n.Var, ...]:
    return tuple(
        b.variable(letter if isinstance(each, t.TensorType) else hint_for(each), each, True)
        for letter, each in zip(cycle("abcdeg"), types)
    )


def absorb(b: Builder, result: n.Var, extras: Sequence[n.Var]) -> n.Var:
    """`result`, made to depend on `extras` too if it is a tensor."""
    type_ = b.types[result]
    if isinstance(type_, t.TensorType):
        with b.without_unused():
            for extra in extras:
                if extra is not result and (tensor := digest(b, extra, type_)):
                    result = glue.combine(b, result, tensor)
    return result


def digest(b: Builder, var: n.Var, like: t.TensorType) -> n.Var | None:
    """A tensor that depends on `var`, unless it holds none; of type `like`, if that is free."""
    match type_ := b.types[var]:
        case t.TensorType():
            return var
        case t.TupleType(fields):
            parts = [
                b.bind(hint_for(field), n.Project(n.Local(var), index), field)
                for index, field in enumerate(fields)
            ]
            for number, part in enumerate(parts, 1):
                if tensor := digest(b, part, like):
                    return absorb(b, tensor, parts[number:])
        case t.RefType(held):
            return digest(b, b.bind(hint_for(held), n.RefRead(n.Local(var)), held), like)
        case t.FuncType(params, result):
            args = b.build_each([Hole(param) for param in params], 0)
            return digest(b, b.call(var, args, result), like)
        case t.DataType():
            cases, like = covering_cases(b, type_), row_of(like)
            if b.room and not (b.settings.recursion and _recurs(cases, type_)):
                return match_on(b, var, cases, cases, Hole(like))
            return fold(b, var, cases, Hole(like))
    return None


def match_on(
    b: Builder,
    subject: n.Var,
    cases: Sequence[ValueSet],
    reached: Sequence[ValueSet],
    hole: Hole,
    recur: str | None = None,
) -> n.Var:
    """A match with an arm for each case. The budget goes to those that may be `reached`.

    Each part of the subject's own type is passed to the global function `recur`, if there is one.
    """
    if isinstance(b.types[subject], t.DataType):
        b.features_built.add("adt")
    folded = b.types[subject] if recur else None
    budgets, waiting = BudgetSplitter(b, hole.budget), len(reached)
    arms: list[n.Arm] = []

    def names_field(case: ValueSet) -> bool:
        # A match without a budget is there only to read its subject, so it skips nothing.
        return case in reached and (hole.budget <= 0 or b.flip("bind the field"))

    for case in cases:
        pattern = pattern_for(b, case, partial(names_field, case), folded)
        names = [node for node in walk(pattern) if isinstance(node, n.Var)]
        if case is cases[-1] and arms and not names and b.flip("last arm is a wildcard"):
            pattern = n.Wildcard()
        budget = budgets.share(waiting) if case in reached else 0
        waiting -= case in reached
        scope = b.nested("arm")
        with b.inside(scope):
            given = [
                b.call(recur, [var], hole.type)
                if recur and b.types[var] == folded
                else _unaliased(b, var)
                for var in names
            ]
        arm_hole = Hole(hole.type, budget, constant_allowed=not budget)
        arms.append(n.Arm(pattern, body(b, scope, given, partial(fill, b, arm_hole))))
    return b.bind(hint_for(hole.type), n.Match(n.Local(subject), tuple(arms)), hole.type)


def fold(b: Builder, subject: n.Var, cases: Sequence[ValueSet], hole: Hole) -> n.Var:
    """Match in a new global function, which recurs over the value where the settings allow."""
    type_ = b.types[subject]
    recursive = bool(b.settings.recursion) and _recurs(cases, type_)
    name = b.names.fresh(f"{'fold' if recursive else 'read'}_{hint_for(type_)}")
    (param,) = parameters(b, [type_])
    recur = name if recursive else None
    result = body(b, Scope(), [], lambda: match_on(b, param, cases, cases, hole, recur))
    b.functions[name] = n.Function((param,), result, hole.type)
    return b.call(name, [subject], hole.type)


def _unaliased(b: Builder, var: n.Var) -> n.Var:
    is_copied = b.avoids("aliases_in_arms") and isinstance(b.types[var], t.TensorType)
    return b.operator("copy", var) if is_copied else var


def _recurs(cases: Sequence[ValueSet], type_: t.Type) -> bool:
    return any(
        case.type == type_ if case.fields is None else _recurs(case.fields, type_) for case in cases
    )

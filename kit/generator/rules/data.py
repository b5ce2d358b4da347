"""Rules that construct ADT values and match on them."""

from collections.abc import Sequence
from dataclasses import replace

from kit.generator import bodies
from kit.generator.builder import (
    RISKY_BUDGET,
    BudgetSplitter,
    Builder,
    Rule,
    hint_for,
    is_unbatched,
)
from kit.generator.choices import Hole
from kit.generator.patterns import ValueSet, covering_cases
from kit.generator.rules.control import build_if, condition
from kit.generator.types import data_type, tensor_type, type_nesting
from kit.ir import nodes as n
from kit.ir import types as t


def constructed(b: Builder, type_: t.DataType, name: str, fields: Sequence[n.Var]) -> n.Var:
    value = n.Construct(name, tuple(map(n.Local, fields)))
    # An annotation is the only way to state the type arguments in Relay text.
    return b.bind(hint_for(type_), value, type_, annotated=bool(type_.args))


def constructor(b: Builder, hole: Hole) -> n.Var:
    type_ = hole.type
    assert isinstance(type_, t.DataType)
    cases = b.constructors(type_)
    names = [name for name, fields in cases.items() if hole.unfoldings > 0 or type_ not in fields]
    # A constructor with no fields would waste the budget, and give a fold nothing to do.
    with_fields = [name for name in names if cases[name]]
    name = b.pick("constructor", with_fields if with_fields and hole.unfoldings > 0 else names)
    holes = [Hole(field, unfoldings=hole.unfoldings - 1) for field in cases[name]]
    return constructed(b, type_, name, b.build_each(holes, min(hole.budget, RISKY_BUDGET)))


def matching(b: Builder, case: ValueSet, budget: int) -> n.Var:
    """Build a value that matches `case`."""
    if case.fields is None:
        return b.build(Hole(case.type, budget, unfoldings=1))
    budgets = BudgetSplitter(b, budget)
    count = len(case.fields)
    fields = [matching(b, field, budgets.share(count - at)) for at, field in enumerate(case.fields)]
    if case.constructor and isinstance(case.type, t.DataType):
        return constructed(b, case.type, case.constructor, fields)
    return b.tuple_of(*fields)


def match(b: Builder, hole: Hole) -> n.Var:
    budgets = BudgetSplitter(b, hole.budget)
    type_: t.Type = data_type(b, hole.type, type_nesting(hole, 1))
    # If the spine goes on below this match, the arm that holds it must be sure to run.
    goes_on = hole.depth > 1
    if b.settings.arity > 1 and not goes_on and b.flip("match a pair"):
        type_ = t.TupleType((type_, tensor_type(b, hole.type)))
    cases = covering_cases(b, type_)
    with_fields = [case for case in cases if case.fields] or cases
    reached = [b.pick("case", with_fields)]
    if not goes_on and b.pick("subject", ("fitting", "any")) == "any":
        # It is not known which arms will run, so give them a small budget.
        subject, reached = b.build(Hole(type_, min(budgets.left, 2))), cases
        budgets = BudgetSplitter(b, min(budgets.left, len(cases) + 1))
    elif not goes_on and "branches" in b.features and len(cases) > 1:
        reached.append(b.pick("case", [case for case in cases if case not in reached]))
        subject = build_if(
            b,
            condition(b, 0, hole.type),
            lambda: matching(b, reached[0], budgets.share(4)),
            lambda: matching(b, reached[1], budgets.share(3)),
            type_,
        )
    else:
        subject = matching(b, reached[0], budgets.share(max(2, 2 * hole.depth)))
    return bodies.match_on(b, subject, cases, reached, replace(hole, budget=budgets.left))


def fold(b: Builder, hole: Hole) -> n.Var:
    """Build a value of a recursive ADT, and a global function that recurses over it."""
    budgets = BudgetSplitter(b, hole.budget)
    type_ = data_type(b, hole.type, recursive=True)
    subject = b.build(Hole(type_, budgets.share(2), unfoldings=3))
    return bodies.fold(b, subject, covering_cases(b, type_), replace(hole, budget=budgets.left))


def _may_fold(b: Builder, hole: Hole) -> bool:
    return b.settings.recursion > 0 and is_unbatched(b, hole)


RULES = (
    Rule("constructor", lambda b, hole: isinstance(hole.type, t.DataType), constructor),
    Rule("match", lambda b, hole: b.room > 0, match, "adt", cost=3, nests=True),
    Rule("fold", _may_fold, fold, "adt", cost=4),
)

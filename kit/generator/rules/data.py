"""Building values of ADTs, and matching on them."""

from collections.abc import Sequence
from dataclasses import replace

from kit.generator import bodies
from kit.generator.builder import (
    RISKED,
    BudgetSplitter,
    Builder,
    Rule,
    hint_for,
    is_unbatched,
    uses,
)
from kit.generator.choices import Hole
from kit.generator.patterns import ValueSet, covering_cases
from kit.generator.rules.control import choose, condition
from kit.generator.types import data_type, tensor_type
from kit.ir import nodes as n
from kit.ir import types as t


def constructed(b: Builder, type_: t.DataType, name: str, fields: Sequence[n.Var]) -> n.Var:
    # The annotation pins the type arguments, for which Relay's text has no other spelling.
    value = n.Construct(name, uses(fields))
    return b.bind(hint_for(type_), value, type_, annotated=bool(type_.args))


def constructor(b: Builder, hole: Hole) -> n.Var:
    type_ = hole.type
    assert isinstance(type_, t.DataType)
    cases = b.constructors(type_)
    names = [name for name, fields in cases.items() if hole.unfoldings > 0 or type_ not in fields]
    # An empty value would waste the budget, and leave what folds over it with nothing to do.
    filled = [name for name in names if cases[name]]
    name = b.pick("constructor", filled if filled and hole.unfoldings > 0 else names)
    holes = [Hole(field, unfoldings=hole.unfoldings - 1) for field in cases[name]]
    return constructed(b, type_, name, b.build_each(holes, min(hole.budget, RISKED)))


def fitting(b: Builder, case: ValueSet, budget: int) -> n.Var:
    """A value that falls under the case."""
    if case.fields is None:
        return b.build(Hole(case.type, budget, unfoldings=1))
    budgets = BudgetSplitter(b, budget)
    count = len(case.fields)
    fields = [fitting(b, field, budgets.share(count - at)) for at, field in enumerate(case.fields)]
    if case.constructor and isinstance(case.type, t.DataType):
        return constructed(b, case.type, case.constructor, fields)
    return b.bind("parts", n.Tuple(uses(fields)), case.type)


def match(b: Builder, hole: Hole) -> n.Var:
    budgets = BudgetSplitter(b, hole.budget)
    type_: t.Type = data_type(b, hole.type)
    if b.settings.arity > 1 and b.flip("match a pair"):
        type_ = t.TupleType((type_, tensor_type(b, hole.type)))
    cases = covering_cases(b, type_)
    fuller = [case for case in cases if case.fields] or cases
    reached = [b.pick("case", fuller)]
    if b.pick("subject", ("fitting", "any")) == "any":
        # Which arms it reaches is unknown, so they get little.
        subject, reached = b.build(Hole(type_, min(budgets.left, 2))), cases
        budgets = BudgetSplitter(b, min(budgets.left, len(cases) + 1))
    elif "branches" in b.features and len(cases) > 1:
        reached.append(b.pick("case", [case for case in cases if case not in reached]))
        subject = choose(
            b,
            condition(b, 0, hole.type),
            lambda: fitting(b, reached[0], budgets.share(4)),
            lambda: fitting(b, reached[1], budgets.share(3)),
            type_,
        )
    else:
        subject = fitting(b, reached[0], budgets.share(2))
    return bodies.match_on(b, subject, cases, reached, replace(hole, budget=budgets.left))


def fold(b: Builder, hole: Hole) -> n.Var:
    """A global function that recurs over a value of a recursive ADT."""
    budgets = BudgetSplitter(b, hole.budget)
    type_ = data_type(b, hole.type, recursive=True)
    subject = b.build(Hole(type_, budgets.share(2), unfoldings=3))
    return bodies.fold(b, subject, covering_cases(b, type_), replace(hole, budget=budgets.left))


RULES = (
    Rule("constructor", lambda b, hole: isinstance(hole.type, t.DataType), constructor),
    Rule("match", lambda b, hole: b.room > 0, match, "adt", cost=3),
    Rule(
        "fold",
        lambda b, hole: b.settings.recursion > 0 and is_unbatched(b, hole),
        fold,
        "adt",
        cost=4,
    ),
)

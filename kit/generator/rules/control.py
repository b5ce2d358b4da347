"""Rules for variables, lets, tuples and branches."""

from dataclasses import replace

from kit.generator import glue
from kit.generator.bodies import absorb, body, fill
from kit.generator.builder import BudgetSplitter, Builder, Rule, Thunk, hint_for, is_unbatched
from kit.generator.choices import Hole
from kit.generator.types import any_type, tensor_type, tuple_type
from kit.ir import nodes as n
from kit.ir import types as t


def variable(b: Builder, hole: Hole) -> n.Var:
    options = b.scope.of_type(hole.type)
    var = b.pick("variable", [option for option in options if option in b.scope.unused] or options)
    if var in b.scope.unused:
        b.scope.unused.remove(var)
    return var


def let(b: Builder, hole: Hole) -> n.Var:
    """Bind a value of any type, which the rest of the block must then use."""
    budgets = BudgetSplitter(b, hole.budget)
    var = b.build(Hole(any_type(b, hole.type), budgets.share(2)))
    b.scope.unused.append(var)
    return b.build(replace(hole, budget=budgets.left))


def tuple_(b: Builder, hole: Hole) -> n.Var:
    holes = [Hole(field, unfoldings=hole.unfoldings) for field in t.components(hole.type)]
    return b.tuple_of(*b.build_each(holes, hole.budget))


def projection(b: Builder, hole: Hole) -> n.Var:
    type_, index = tuple_type(b, hole.type)
    whole = b.build(Hole(type_, hole.budget - len(type_.fields) + 1))
    if not isinstance(hole.type, t.TensorType):
        return b.project(whole, index)
    parts = [b.project(whole, position) for position in range(len(type_.fields))]
    return absorb(b, parts[index], parts)


def condition(b: Builder, budget: int, like: t.Type | None = None) -> n.Var:
    """Compare a tensor with a threshold, which fitting later moves to split the input sets."""
    type_ = tensor_type(b, like)
    type_ = replace(type_, dtype="int32") if type_.dtype == "bool" else type_
    return glue.convert(b, b.build(Hole(type_, budget)), t.BOOL)


def build_if(b: Builder, test: n.Var, then: Thunk, otherwise: Thunk, type_: t.Type) -> n.Var:
    branches = [body(b, b.nested("branch"), [], build) for build in (then, otherwise)]
    return b.bind(hint_for(type_), n.If(n.Local(test), *branches), type_)


def if_(b: Builder, hole: Hole) -> n.Var:
    b.features_built.add("branches")
    budgets = BudgetSplitter(b, hole.budget + 1)
    test = condition(b, budgets.share(8), hole.type)
    if hole.depth > 1:
        leads_down = b.spine_conditions[test] = b.flip("the spine is in the first branch")
        branches = (
            lambda: b.build(Hole(hole.type, budgets.share(4 * hole.depth))),
            lambda: fill(b, hole.inner(budgets.left)),
        )
        return build_if(b, test, branches[leads_down], branches[not leads_down], hole.type)
    return build_if(
        b,
        test,
        lambda: b.build(Hole(hole.type, max(1, budgets.share(2)), unfoldings=hole.unfoldings)),
        lambda: b.build(Hole(hole.type, budgets.left, unfoldings=hole.unfoldings)),
        hole.type,
    )


def _may_reuse(b: Builder, hole: Hole) -> bool:
    is_small = hole.budget <= 1 and not isinstance(hole.type, t.TensorType)
    return is_small and bool(b.scope.of_type(hole.type))


RULES = (
    Rule("variable", _may_reuse, variable),
    Rule("tuple", lambda b, hole: isinstance(hole.type, t.TupleType), tuple_),
    Rule("let", lambda b, hole: isinstance(hole.type, t.TensorType), let, cost=3),
    Rule("projection", is_unbatched, projection, cost=3),
    Rule("if", lambda b, hole: b.room > 0, if_, "branches", cost=4, nests=True),
)

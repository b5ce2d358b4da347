"""Rules for function literals, global functions and calls."""

from kit.generator import bodies
from kit.generator.builder import BudgetSplitter, Builder, Rule, is_unbatched
from kit.generator.choices import Hole
from kit.generator.rules.control import build_if, condition
from kit.generator.scope import Scope
from kit.generator.types import function_type, tensor_type, type_nesting
from kit.ir import nodes as n
from kit.ir import types as t


def literal(b: Builder, type_: t.FuncType, body: Hole) -> n.Var:
    b.features_built.add("closures")
    scope = b.nested("function")
    if b.scope.unused and b.flip("capture"):
        scope.unused.append(b.scope.unused.pop())
    return b.bind("f", bodies.function(b, scope, type_, body), type_)


def global_function(b: Builder, type_: t.FuncType, budget: int) -> str:
    name = b.names.fresh("helper")
    b.functions[name] = bodies.function(b, Scope(), type_, Hole(type_.result, budget))
    return name


def function_value(b: Builder, hole: Hole) -> n.Var:
    type_ = hole.type
    assert isinstance(type_, t.FuncType)
    constructors = b.constructors(type_.result) if isinstance(type_.result, t.DataType) else {}
    matching = [name for name, fields in constructors.items() if fields and fields == type_.params]
    match b.pick(
        "callee", ["local"] * (b.room > 0) + ["global"] + ["constructor"] * bool(matching)
    ):
        case "local":
            return literal(b, type_, Hole(type_.result, hole.budget))
        case "constructor":
            return b.bind("f", n.ConstructorFunction(matching[0]), type_, annotated=True)
    return b.bind("f", n.Global(global_function(b, type_, hole.budget)), type_)


def call(b: Builder, hole: Hole) -> n.Var:
    """Define a function, and call it."""
    budgets = BudgetSplitter(b, hole.budget + 1)
    may_be_global = _may_be_global(b, hole) and not hole.depth
    local = b.pick("callee", ["local"] + ["global"] * may_be_global) == "local"
    type_ = function_type(b, hole.type, type_nesting(hole, 2), minimum=0 if local else 1)
    share = budgets.left - budgets.left // (3 * hole.depth) if hole.depth else 2 * budgets.left // 3
    budget = max(1, min(hole.budget, share) - len(type_.params) // 2)
    callee = literal(b, type_, hole.inner(budget)) if local else global_function(b, type_, budget)
    return b.build_call(callee, type_, min(hole.budget, budgets.left))


def call_value(b: Builder, hole: Hole) -> n.Var:
    """Call a function that comes out of a branch, a tuple, a ref or another call."""
    budgets = BudgetSplitter(b, hole.budget)
    type_ = function_type(b, hole.type, nesting=1)
    callee = b.build(Hole(type_, 3 * budgets.left // 4))
    return b.build_call(callee, type_, budgets.left)


def _callable_for(b: Builder, hole: Hole) -> list[n.Var]:
    return b.scope.where(lambda type_: isinstance(type_, t.FuncType) and type_.result == hole.type)


def call_again(b: Builder, hole: Hole) -> n.Var:
    callee = b.pick("variable", _callable_for(b, hole))
    if callee in b.scope.unused:
        b.scope.unused.remove(callee)
    type_ = b.types[callee]
    assert isinstance(type_, t.FuncType)
    return b.build_call(callee, type_, hole.budget)


def polymorphic_call(b: Builder, hole: Hole) -> n.Var:
    """Define a function that chooses between two values of any type, and call it."""
    param, selector = t.TypeParam("A"), tensor_type(b, hole.type)
    params = bodies.parameters(b, (selector, param, param))
    budgets = BudgetSplitter(b, hole.budget)

    def chosen() -> n.Var:
        test = condition(b, budgets.share(4), selector)
        return build_if(b, test, lambda: params[1], lambda: params[2], param)

    name = b.names.fresh("choose")
    body = bodies.body(b, Scope(), params[:1], chosen)
    b.functions[name] = n.Function(params, body, param, (param,))
    instance = t.FuncType((selector, hole.type, hole.type), hole.type)
    return b.build_call(name, instance, budgets.left)


def _may_be_global(b: Builder, hole: Hole) -> bool:
    """Whether a rule that may build no closure is allowed: only once the program has one."""
    return "closures" in b.features_built and is_unbatched(b, hole)


def _may_choose(b: Builder, hole: Hole) -> bool:
    fits = not (b.avoids("function_type_arguments") and isinstance(hole.type, t.FuncType))
    return fits and _may_be_global(b, hole) and "branches" in b.features and b.settings.arity >= 3


RULES = (
    Rule("function", lambda b, hole: isinstance(hole.type, t.FuncType), function_value),
    Rule("call", lambda b, hole: b.room > 0, call, "closures", cost=3, nests=True),
    Rule("call a function value", _may_be_global, call_value, "closures", cost=4),
    Rule("polymorphic call", _may_choose, polymorphic_call, "closures", cost=6),
    Rule("call again", lambda b, hole: bool(_callable_for(b, hole)), call_again, cost=1),
)

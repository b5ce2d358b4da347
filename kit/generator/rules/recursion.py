"""Rules for local, global and mutual recursion. Each function counts down, so it terminates."""

from kit.generator import bodies, glue
from kit.generator.builder import BudgetSplitter, Builder, Rule, is_unbatched
from kit.generator.choices import Hole
from kit.generator.rules.control import build_if
from kit.generator.scope import Scope
from kit.generator.types import tensor_type
from kit.ir import nodes as n
from kit.ir import types as t

# Loops nest, so the counts multiply.
_COUNTS = (2, 3)


def count(b: Builder) -> n.Var:
    if not b.flip("count depends on data"):
        return b.scalar(b.pick("count", _COUNTS))
    data = glue.convert(b, b.build(Hole(tensor_type(b))), t.INT32)
    bounded = b.operator("clip", data, a_min=float(_COUNTS[0]), a_max=float(_COUNTS[-1]))
    b.counts.add(bounded)
    return bounded


def is_done(b: Builder, counter: n.Var) -> n.Var:
    test = b.operator("less_equal", counter, b.scalar(0))
    b.scope.hide(test)
    return test


def _counting_down(b: Builder, scope: Scope, callee: n.Var | str, hole: Hole) -> n.Function:
    """Build a function that counts down by calling `callee`. It carries a value if arity allows."""
    counter = b.variable("n", t.INT32, annotated=True)
    carried = [b.variable("acc", hole.type, annotated=True)][: b.settings.arity - 1]
    budgets = BudgetSplitter(b, hole.budget)

    def from_values(values: list[n.Var], budget: int) -> n.Var:
        b.scope.unused += values
        result = bodies.fill(b, Hole(hole.type, budget))
        leftovers, b.scope.unused = b.scope.unused, []
        return bodies.absorb(b, result, leftovers)

    def step() -> n.Var:
        args = [from_values([var], max(1, budgets.share(2))) for var in carried]
        b.steps.update(args)
        lower = b.operator("subtract", counter, b.scalar(1))
        result = b.call(callee, [lower, *args], hole.type)
        return from_values([result], budgets.left) if budgets.left or not carried else result

    def branch() -> n.Var:
        for var in (counter, *carried):
            scope.declare(var, b.types[var])
        return build_if(b, is_done(b, counter), lambda: from_values(carried, 0), step, hole.type)

    return n.Function((counter, *carried), bodies.body(b, scope, [], branch), hole.type)


def loop(b: Builder, hole: Hole) -> n.Var:
    b.features_built.add("recursion")
    budgets = BudgetSplitter(b, hole.budget)
    may_be_local = b.room >= 2 and "closures" in b.features
    kind = b.pick("recursion kind", ["global", "mutual"] + ["local"] * may_be_local)
    params = (t.INT32, hole.type)[: b.settings.arity]
    inner = Hole(hole.type, 2 * budgets.left // 3)
    callee: n.Var | str
    if kind == "local":
        # Keep it out of scope, since only the calls built here are known to count down.
        callee = b.variable("loop", t.FuncType(params, hole.type))
        function = _counting_down(b, b.nested("function"), callee, inner)
        b.scope.bindings.append(n.Binding(callee, function))
    else:
        names = list(map(b.names.fresh, ("ping", "pong") if kind == "mutual" else ("loop",)))
        for name, partner in zip(names, reversed(names), strict=True):
            share = Hole(hole.type, inner.budget // len(names))
            b.functions[name] = _counting_down(b, Scope(), partner, share)
        callee = names[0]
    start = b.build_each([Hole(param) for param in params[1:]], budgets.left)
    return b.call(callee, [count(b), *start], hole.type)


RULES = (Rule("loop", is_unbatched, loop, "recursion", cost=4),)

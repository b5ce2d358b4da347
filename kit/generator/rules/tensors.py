"""Leaves and operator calls."""

from contextlib import nullcontext
from dataclasses import replace

from kit import ops
from kit.generator import glue
from kit.generator.batch import BATCH, is_batched, suits_any_batch
from kit.generator.bodies import digest
from kit.generator.builder import BudgetSplitter, Builder, Rule, uses
from kit.generator.candidates import operators_giving
from kit.generator.choices import Hole
from kit.ir import nodes as n
from kit.ir import types as t

_INPUT_NAMES = "xyzwuk"
_ATTEMPTS = 8
_FUSSY_ATTEMPTS = 4


def leaf(b: Builder, hole: Hole) -> n.Var:
    wanted = hole.type
    assert isinstance(wanted, t.TensorType)
    unused = b.scope.unused
    if exact := next((var for var in unused if b.types[var] == wanted), None):
        unused.remove(exact)
        return exact
    while unused and not hole.constant_allowed:
        if tensor := digest(b, unused.pop(0), wanted):
            return glue.convert(b, tensor, wanted)

    same = [var for var in b.scope.of_type(wanted) if var not in hole.unlike]
    others = [] if same else b.scope.where(lambda each: isinstance(each, t.TensorType))
    may_add = _may_add_input(b)
    if is_batched(wanted):
        hole = replace(hole, constant_allowed=False)
        others = [var for var in others if is_batched(b.types[var])] or b.inputs[:1] * (not same)
    kinds = ["variable"] * bool(same) + ["input"] * may_add
    kinds += ["conversion"] * bool(
        others and not may_add and hole.constant_allowed and not hole.within
    )
    kinds += ["constant"] * (hole.constant_allowed and bool(b.inputs))
    kinds = kinds or ["conversion" if others else "constant"]
    match b.pick("leaf", kinds):
        case "variable":
            return b.pick("variable", same)
        case "input":
            return new_input(b, wanted)
        case "conversion":
            return glue.convert(b, b.pick("variable", others), wanted)
    return glue.constant(b, wanted, hole.within)


def new_input(b: Builder, type_: t.TensorType) -> n.Var:
    var = b.variable(_INPUT_NAMES[len(b.inputs)], type_, annotated=True)
    b.inputs.append(var)
    b.main_scope.show(var, type_)
    return var


def operator_call(b: Builder, hole: Hole) -> n.Var:
    wanted = hole.type
    assert isinstance(wanted, t.TensorType)
    families = operators_giving(wanted, b.settings)
    for attempt in range(_ATTEMPTS if families else 0):
        operator = ops.lookup(b.pick("operator", families[b.pick("family", list(families))]))
        plan = _plan(b, operator, wanted)
        # A call that reads no values wastes a budget, and one with no operands is a constant.
        ignores_data = all(each.type_only for each in operator.inputs)
        is_cheap = hole.constant_allowed or (operator.inputs and hole.budget <= 0)
        if not plan or (ignores_data and not is_cheap):
            continue
        # With little budget left, an operand that is not at hand would have to be converted.
        if hole.budget > 2 or attempt >= _FUSSY_ATTEMPTS or _starts_at_hand(b, plan):
            return _call(b, operator, plan, hole)
    return leaf(b, hole)


def _plan(b: Builder, operator: ops.Operator, wanted: t.TensorType) -> ops.Plan | None:
    if not is_batched(wanted):
        return operator.plan(wanted, b.space)
    most = b.space.max_size
    plan = operator.plan(wanted, replace(b.space, max_size=most * BATCH))
    return plan if plan and suits_any_batch(operator, plan, wanted, most) else None


def _may_add_input(b: Builder) -> bool:
    return b.scope.outermost is b.main_scope and len(b.inputs) < b.settings.arity


def _starts_at_hand(b: Builder, plan: ops.Plan) -> bool:
    tensors = (part for arg in plan.args for part in t.walk_type(arg))
    first = next((part for part in tensors if isinstance(part, t.TensorType)), None)
    return first is None or _may_add_input(b) or bool(b.scope.of_type(first))


def _is_familiar(b: Builder, operand: Hole, call: Hole) -> bool:
    return call.budget > 8 or operand.type == call.type or bool(b.scope.of_type(operand.type))


def _call(b: Builder, operator: ops.Operator, plan: ops.Plan, hole: Hole) -> n.Var:
    holes: list[Hole] = []
    # Work spent on an operand of a strange type would mostly go into converting to that type.
    worth_it = []
    for position, (input_, arg) in enumerate(zip(operator.inputs, plan.args, strict=True)):
        for type_ in t.components(arg) or (arg,):
            each = Hole(type_, constant_allowed=bool(holes), within=plan.ranges.get(position))
            if not input_.type_only and (not holes or _is_familiar(b, each, hole)):
                worth_it.append(len(holes))
            holes.append(each)
    budgets = BudgetSplitter(b, hole.budget)
    operands: list[n.Var] = []
    for number, each in enumerate(holes):
        waiting = [at for at in worth_it if at >= number]
        with nullcontext() if number in waiting else b.without_unused():
            budget = budgets.share(len(waiting)) if number in waiting else 0
            operands.append(b.build(replace(each, budget=budget, unlike=tuple(operands))))
    built = iter(operands)
    args = [
        b.bind("parts", n.Tuple(uses([next(built) for _ in arg.fields])), arg)
        if isinstance(arg, t.TupleType)
        else next(built)
        for arg in plan.args
    ]
    call = b.operator(operator.name, *args, **plan.attrs)
    b.safe_ranges[call] = plan.ranges
    if plan.index is None:
        return call
    return b.bind("part", n.Project(n.Local(call), plan.index), hole.type)


def _is_tensor(b: Builder, hole: Hole) -> bool:
    return isinstance(hole.type, t.TensorType)


RULES = (
    Rule("leaf", lambda b, hole: _is_tensor(b, hole) and hole.budget <= 0, leaf),
    Rule("operator", _is_tensor, operator_call, cost=1),
)

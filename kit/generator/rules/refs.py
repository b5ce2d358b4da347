"""Rules that create, write and read refs."""

from dataclasses import replace

from kit.generator.bodies import absorb, body
from kit.generator.builder import RISKY_BUDGET, BudgetSplitter, Builder, Rule, hint_for
from kit.generator.choices import Hole
from kit.generator.scope import Scope
from kit.generator.types import any_type
from kit.ir import nodes as n
from kit.ir import types as t


def new_ref(b: Builder, hole: Hole) -> n.Var:
    assert isinstance(hole.type, t.RefType)
    value = b.build(replace(hole, type=hole.type.value))
    return b.bind("cell", n.RefCreate(n.Local(value)), hole.type)


def _held(b: Builder, cell: n.Var) -> t.Type:
    (held,) = t.components(b.types[cell])
    return held


def _read(b: Builder, cell: n.Var) -> n.Var:
    return b.bind(hint_for(_held(b, cell)), n.RefRead(n.Local(cell)), _held(b, cell))


def _update(b: Builder, cell: n.Var, budget: int) -> None:
    held = _held(b, cell)
    if b.holds_function(held):
        # A stored function that could reach its own ref might never return.
        scope = Scope(b.scope, b.scope.depth, b.scope.place)
        scope.admits = lambda type_: not b.holds_function(type_)
        value = b.bind("new", body(b, scope, [], lambda: b.build(Hole(held, budget))), held)
    else:
        old = _read(b, cell)
        b.awaiting_write.add(cell)
        with b.without_unused():
            b.scope.unused.append(old)
            # With a budget below 2, the new value could be just the old one.
            new = b.build(Hole(held, min(max(budget, 2), RISKY_BUDGET)))
            value = absorb(b, new, b.scope.unused)
        b.awaiting_write.remove(cell)
        b.steps.add(value)
    b.bind("done", n.RefWrite(n.Local(cell), n.Local(value)), t.UNIT)
    b.written.add(cell)


def ref(b: Builder, hole: Hole) -> n.Var:
    """Create a ref, write it at least once, and read it after the last write."""
    b.features_built.add("refs")
    budgets = BudgetSplitter(b, hole.budget)
    interleave = isinstance(hole.type, t.TensorType) and hole.budget > 2
    held = any_type(b, hole.type, 1) if interleave else hole.type
    cell = new_ref(b, Hole(t.RefType(held), budgets.share(4)))
    # Build other code while the ref is in scope, so that branches and closures may write it.
    other = b.build(Hole(hole.type, budgets.share(2))) if interleave else None
    b.scope.hide(cell)
    if cell not in b.written:
        _update(b, cell, budgets.left)
    last = _read(b, cell)
    return absorb(b, other, [last]) if other else last


def _writable(b: Builder) -> list[n.Var]:
    def is_writable(type_: t.Type) -> bool:
        return isinstance(type_, t.RefType) and not b.holds_function(type_)

    return [cell for cell in b.scope.where(is_writable) if cell not in b.awaiting_write]


def write(b: Builder, hole: Hole) -> n.Var:
    budgets = BudgetSplitter(b, hole.budget)
    _update(b, b.pick("variable", _writable(b)), budgets.share(2))
    return b.build(replace(hole, budget=budgets.left))


RULES = (
    Rule("new ref", lambda b, hole: isinstance(hole.type, t.RefType), new_ref),
    Rule("ref", lambda b, hole: True, ref, "refs", cost=3),
    Rule("write", lambda b, hole: bool(_writable(b)), write, "refs", cost=2),
)

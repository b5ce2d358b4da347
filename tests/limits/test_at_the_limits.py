"""Whatever is accepted can be printed, drawn, lowered and run, however close to a limit it is."""

import pytest

import kit
from kit import limits
from kit.semantics.interpreter import evaluate
from kit.semantics.values import describe
from tests.limits.oversized import chained, main_of, relax_chain, relax_of

DEEP = limits.NESTING - 2


def nested(form, depth=DEEP, innermost="%x"):
    before, _, after = form.partition("$")
    return before * depth + innermost + after * depth


def shared(form, depth):
    return "%0 = abs(%x);" + "".join(
        f"%{i + 1} = {form.replace('$', f'%{i}')};" for i in range(depth)
    )


DEEPEST_TUPLE = chained("($,)", DEEP).rpartition("\n")[0]
DEEPEST_PATTERN = nested("Some($)", innermost="%y")
RELAY = {
    "calls": nested("abs($)"),
    "tuples": nested("($,)"),
    "constructors": nested("Some($)"),
    "branches": nested("if (True) { $ } else { 0 }"),
    "arms": nested("match (Some(%x)) { None => 0, Some(%y) => $ }"),
    "functions": nested("fn () { $ }"),
    "blocks": nested("(let %y = $; %y)"),
    "patterns": f"match ({nested('Some($)')}) {{ {DEEPEST_PATTERN} => %y, _ => 0 }}",
    "a deep type in a deep place": DEEPEST_TUPLE
    + nested("if (True) { $ } else { %v98 }", 97, "%v98"),
    "graph bindings": shared("if (True) { $ } else { 0 }", 48) + "%48",
    "a wide match": f"match (({'%x, ' * 1200})) {{ ({'_, ' * 1200}) => 1 }}",
}
TVMSCRIPT = {
    "sums": relax_of("return x" + " + x" * 140),
    "calls": relax_of("return " + nested("R.abs($)", 140, "x")),
    "tuples": relax_of("return " + nested("($,)", 140, "x")),
    "annotations": relax_of(f"y: {nested('R.Tuple($)', 140, 'R.Tensor')} = x", "return y"),
    "nested by name": relax_chain("($,)", 300),
}


@pytest.mark.parametrize("name", RELAY)
def test_relay(name):
    program = kit.parse(main_of(RELAY[name]))
    assert kit.parse(program.typed_text()).same_as(program)
    assert program.ast() and program.relax() and "<svg" in program.svg()
    assert evaluate(program, program.inputs()[0]).undefined is None


@pytest.mark.parametrize("name", TVMSCRIPT)
def test_tvmscript(name):
    module = kit.parse(TVMSCRIPT[name])
    assert module.respelled("0.19").text and "<svg" in module.svg()
    assert module.reading or module.unread


def test_walking_a_value_with_shared_subtrees_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 5000)
    wide = "type T { Leaf, Node(T, T, T, T, T, T, T, T, T, T) }"
    program = kit.parse(main_of(chained(f"Node({'$, ' * 10})", 40, "Leaf"), wide))
    seen = []
    run = evaluate(program, {"x": 1}, lambda _, value: seen.append(value))
    assert "more than 5,000 parts" in run.undefined
    assert len(describe(seen[-1])) < 1000


def test_freed_memory_does_not_count(monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 100_000)
    churn = 'def @f() { sum(reshape(ones(shape=[60000], dtype="int8"), newshape=[2, -1])) }'
    assert evaluate(kit.parse(main_of("@f(); " * 9 + "1", churn, "")), {}).undefined is None


def test_the_reference_gives_up_when_its_time_is_spent(monkeypatch):
    monkeypatch.setattr(limits, "CPU_SECONDS", 0)
    endless = kit.parse("def @main() -> int32 { @main() }")
    assert "did not finish in 0 seconds" in evaluate(endless, {}).undefined

"""Programs have the depth and the arity that were asked for, or `shortfalls` says why not."""

import statistics

import pytest

import kit
from kit.generator.reach import shortfalls
from kit.generator.settings import CONSTRUCTS, NESTING
from kit.ir import nodes as n
from kit.ir.traverse import children
from kit.semantics.interpreter import evaluate
from kit.ui.programs.controls import PRESETS

STRAIGHT = dict.fromkeys(CONSTRUCTS, 0)


def levels(node, level=0):
    yield node, level
    for number, child in enumerate(children(node)):
        opens = isinstance(node, n.Function | n.Arm) or (isinstance(node, n.If) and number > 0)
        yield from levels(child, level + opens)


def nodes_that_run(program):
    ran = set()
    for inputs in program.input_sets:
        evaluate(program, inputs, lambda node, _: ran.add(node))
    return ran


@pytest.mark.parametrize(
    ("body", "depth", "arity"),
    [
        ("%x", 0, 1),
        ("(%x, (%x, %x, %x))", 0, 3),
        ("fn (%a: int8, %b: int8) { if (%a < %b) { %a } else { %b } }(%x, %x)", 2, 2),
        ("match (Cons(%x, Nil)) { Nil => %x, _ => @foldl(@first, %x, Cons(%x, Nil)) }", 1, 2),
    ],
)
def test_the_summary_counts_what_is_in_the_text(body, depth, arity):
    first = "def @first(%a: int8, %b: int8) { %a }" * ("@first" in body)
    summary = kit.parse(f"{first} def @main(%x: int8) {{ {body} }}").summary
    assert str(summary).endswith(f"depth {depth} · arity {arity}")


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_follows_both_sliders(preset):
    for depth in range(1, 9):
        arity = 1 + (depth + len(preset)) % 6
        settings = PRESETS[preset] | {"depth": depth, "arity": arity, "input_sets": 1}
        summary = kit.generate(depth, **settings).summary
        shortfall = shortfalls(kit.Settings(**settings)).get("depth")
        assert (summary.depth, summary.arity) == (shortfall.reached if shortfall else depth, arity)


@pytest.mark.parametrize("construct", NESTING)
@pytest.mark.parametrize("input_sets", [1, 4])
def test_one_unlikely_construct_reaches_the_depth_and_the_deepest_level_runs(construct, input_sets):
    for seed in range(5):
        settings = STRAIGHT | {construct: 0.05, "depth": 8, "input_sets": input_sets}
        program = kit.generate(seed, **settings)
        ran = nodes_that_run(program)
        assert max(level for node, level in levels(program.main.body) if node in ran) == 8


def test_the_outermost_if_of_a_spine_usually_takes_both_branches():
    def outcomes(program):
        outer = next(node for node, _ in levels(program.main.body) if isinstance(node, n.If))
        values = []
        for inputs in program.input_sets:
            evaluate(program, inputs, lambda node, value: values.append((node, value)))
        return {bool(value.data) for node, value in values if node is outer.condition}

    # A repair may replace the compared value by a constant, which no threshold can split.
    programs = (kit.generate(seed, **STRAIGHT | {"branches": 1}) for seed in range(20))
    assert sum(outcomes(program) == {False, True} for program in programs) >= 16


def test_size_starts_near_40_nodes_and_grows_gently():
    def median_nodes(**settings):
        programs = (kit.generate(seed, input_sets=1, **settings) for seed in range(21))
        return statistics.median(program.summary.nodes for program in programs)

    assert 32 <= median_nodes() <= 48
    assert median_nodes(depth=8) < 100


def test_without_exact_the_settings_are_upper_limits():
    depths = {kit.generate(seed, exact=False, input_sets=1).summary.depth for seed in range(20)}
    assert {0, 1} <= depths <= {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("settings", "target", "reached", "words"),
    [
        (STRAIGHT, "llvm", 0, "nothing here nests"),
        (STRAIGHT | {"refs": 1}, "llvm", 0, "Raise ADT usage, closures or branches"),
        (STRAIGHT | {"recursion": 0.05}, "llvm", 1, "loops do not nest"),
        ({}, "relay-graph", 0, "target supports no matches, closures or branches"),
    ],
)
def test_a_depth_that_cannot_be_reached_is_explained(settings, target, reached, words):
    (shortfall,) = shortfalls(kit.Settings(**settings), kit.target(target).lacks).values()
    assert shortfall.reached == reached
    assert words in shortfall.reason
    assert kit.generate(for_targets=target, **settings).summary.depth == reached


def test_a_depth_that_can_be_reached_needs_no_explanation():
    assert not shortfalls(kit.Settings(), kit.target("relay-vm").lacks)
    assert not shortfalls(kit.Settings(**STRAIGHT | {"recursion": 0.5, "depth": 1}))

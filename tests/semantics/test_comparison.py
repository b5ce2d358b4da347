import numpy as np
import pytest

import kit
from kit.semantics.approximate import approximate, perturbed
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import evaluate
from kit.semantics.reasons import ReasonKind


def floats(*values):
    return np.array(values, "float32")


def verdict(body, x, got, reported):
    program = kit.parse(f"def @main(%x: Tensor[(1), float32]) {{ {body} }}")
    return compare_outputs(evaluate(program, {"x": floats(x)}), [floats(got)], reported).verdict


@pytest.mark.parametrize(
    ("body", "x", "got", "generated", "reported"),
    [
        ("%x + 16777216f - 16777216f", 0.5, 0.5, "inconclusive", "inconclusive"),
        ("%x * %x - %x * %x", 0.3, 1e-9, "ok", "ok"),
        ("max(%x, keepdims=True)", -np.inf, -3.4e38, "inconclusive", "mismatch"),
        ('cast(cast(%x, dtype="int8"), dtype="float32")', 300, 0, "inconclusive", "inconclusive"),
        ("round(%x)", 2.5, 3, "ok", "inconclusive"),
        ("maximum(%x, 1f)", np.nan, np.nan, "inconclusive", "ok"),
        ("maximum(%x, 1f)", np.nan, 1, "inconclusive", "inconclusive"),
    ],
)
def test_borderline_results(body, x, got, generated, reported):
    assert verdict(body, x, got, False) == generated
    assert verdict(body, x, got, True) == reported


def approximated(function, x):
    around = [[function(inputs["x"])] for inputs in perturbed({"x": x}, "float32")]
    return approximate([function(x)], around, "float32")


def test_another_implementation_allows_rounding_and_no_more():
    x = np.random.default_rng(0).normal(size=(8, 500)).astype("float32")
    expected = approximated(lambda array: array.sum(axis=1), x)
    assert compare_outputs(expected, [x.cumsum(axis=1)[:, -1]]).verdict == "ok"
    assert compare_outputs(expected, [x.sum(axis=1) * np.float32(1.002)]).verdict == "mismatch"


@pytest.mark.parametrize("function", [np.floor, lambda x: x >= 2])
def test_a_result_at_a_discontinuity_is_uncertain(function):
    expected = approximated(function, floats(2))
    assert compare_outputs(expected, [function(floats(2))], reported=True).verdict == "ok"
    assert (
        compare_outputs(expected, [function(floats(1.9999999))], reported=True).verdict
        == "inconclusive"
    )
    assert (
        compare_outputs(approximated(function, floats(2.5)), [function(floats(1))]).verdict
        == "mismatch"
    )


@pytest.mark.parametrize("reported", [False, True])
@pytest.mark.parametrize(
    ("body", "x", "right"),
    [
        ("maximum(%x, 1f)", np.nan, [np.nan, 2]),
        ("%x * %x", 1e30, [np.inf, 4]),
        ("floor(%x * 0.1f * 10f + 0.25f)", 0.75, [1, 2]),
        ('cast(cast(%x, dtype="int8"), dtype="float32")', 300, [0, 2]),
        ("nn.softmax(%x + 1f)", -np.inf, [0, 1]),
    ],
)
def test_an_uncertain_element_does_not_hide_a_wrong_neighbour(body, x, right, reported):
    program = kit.parse(f"def @main(%x: Tensor[(2), float32]) {{ {body} }}")
    expected = evaluate(program, {"x": floats(x, 2)})
    assert compare_outputs(expected, [floats(*right)], reported).verdict != "mismatch"
    wrong = compare_outputs(expected, [floats(right[0], 7)], reported)
    assert (wrong.verdict, wrong.mismatch.index, wrong.mismatch.count) == ("mismatch", (1,), 1)


def test_a_discontinuity_makes_only_its_own_element_uncertain():
    expected = approximated(np.floor, floats(2, 2.5))
    assert compare_outputs(expected, [floats(1, 2)]).verdict == "inconclusive"
    assert compare_outputs(expected, [floats(2, 1)]).verdict == "mismatch"


def test_running_out_of_memory_is_a_limit():
    program = kit.parse("def @main(%x: Tensor[(1), float32]) { %x + %x }")

    def greedy(node, value):
        np.empty(2**60, np.uint8)

    comparison = compare_outputs(evaluate(program, {"x": floats(1)}, greedy), [floats(2)])
    assert (comparison.verdict, comparison.reason.kind) == ("inconclusive", ReasonKind.LIMIT)

import numpy as np
import pytest

import kit
from kit import limits
from kit.ops import Tensor
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import Evaluation, evaluate
from tests.semantics.prelude_cases import CASES, text_for


def run(body, before="", x=1):
    program = kit.parse(f"{before}\ndef @main(%x: int32) {{ {body} }}")
    return evaluate(program, {"x": np.asarray(x, "int32")})


def values(evaluation):
    return [output.data.tolist() for output in evaluation.outputs]


@pytest.mark.parametrize("name", CASES)
def test_prelude(name):
    program = kit.parse(text_for(name))
    assert values(evaluate(program, {"x": np.asarray(1, "int32")})) == CASES[name][1]


@pytest.mark.parametrize("other", ["", "def @prelude_rev[A](%a: List[A]) -> List[A] { %a }"])
def test_shadowing_a_prelude_function_leaves_its_callers_alone(other):
    own = "def @rev(%a: int32) -> int32 { -%a }" + other
    down = "fn (%n: int32) { if (%n == 0) { None } else { Some((%n - 1, %n)) } }"
    assert values(run(f"(@rev(%x), @hd(@unfoldl({down}, 3)))", own)) == [-1, 1]


def test_each_closure_keeps_its_own_captures():
    body = "let %adder = fn (%a: int32) { fn (%b: int32) { %a + %b } };"
    assert values(run(body + "let %f = %adder(10); let %g = %adder(20); (%f(%x), %g(%x))")) == [
        11,
        21,
    ]


def test_operands_are_evaluated_left_to_right():
    body = "let %r = ref(0); let %next = fn () { ref_write(%r, ref_read(%r) + 1); ref_read(%r) };"
    assert values(run(body + "(%next(), %next() - %next())")) == [1, -1]


def test_mutual_recursion_goes_deeper_than_pythons_stack():
    parity = """def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } }
        def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }"""
    evaluation = run("@even(%x)", parity, x=5001)
    assert (values(evaluation), evaluation.call_depth) == ([False], 5002)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("1 / (%x - 1)", "zero"),
        ("@hd(@tl(Cons(%x, Nil))) + 1", "no match arm covers the value Nil"),
        ("if (2147483647 + %x > 0) { 1 } else { 2 }", "branch condition is uncertain"),
        ("let %f = fn (%a: int32) -> int32 { %f(%a) }; %f(%x)", "did not finish"),
        ('ones(shape=[1000000000, 1000000000], dtype="int8")', "too large for the reference"),
    ],
)
def test_undefined_runs_say_why(body, reason, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 1000)
    assert reason in run(body).undefined


def test_an_uncertain_value_matters_only_if_it_is_used():
    assert run("let %unused = 2147483647 + %x; %x").uncertainty is None
    assert "overflow" in run("2147483647 + %x").uncertainty


def verdict(expected, actual):
    return compare_outputs(Evaluation(tuple(expected)), [np.asarray(output) for output in actual])


class TestComparison:
    def test_the_error_bound_decides(self):
        expected = [Tensor(np.float32([1, 2]), np.array([1e-6, 1e-6]))]
        assert verdict(expected, [np.float32([1, 2.000001])]).verdict == "ok"
        wrong = verdict(expected, [np.float32([1, 2.002])])
        assert wrong.verdict == "mismatch"
        assert str(wrong.mismatch) == (
            "output 0 at index [1]: expected 2.0 ± 2e-06, got 2.002 (1 of 2 elements differ)"
        )

    def test_the_largest_of_several_errors_is_reported(self):
        wrong = verdict([Tensor(np.int8([1, 2, 3]))], [np.int8([2, 9, 3])])
        assert str(wrong.mismatch).endswith(
            "[1]: expected 2, got 9 (2 of 3 elements differ; this is the largest error)"
        )

    @pytest.mark.parametrize(
        ("expected", "actual"),
        [
            (np.float32([1]), np.float64([1])),
            (np.float32([1]), np.float32([[1]])),
            (np.float32([1]), np.float32(["nan"])),
            (np.float32(["inf"]), np.float32(["-inf"])),
            (np.int64(2**62), np.int64(2**62 + 1)),
            (np.int64(-(2**63)), np.int64(2**63 - 1)),
            (np.int8(-1), np.int8(1)),
            (np.bool_(True), np.bool_(False)),
        ],
    )
    def test_mismatches(self, expected, actual):
        assert verdict([Tensor(np.asarray(expected))], [actual]).verdict == "mismatch"
        assert verdict([Tensor(np.asarray(actual))], [actual]).verdict == "ok"

    def test_an_uncertain_output_does_not_hide_a_wrong_one(self):
        expected = [Tensor(np.asarray(1), uncertainty="a tie"), Tensor(np.asarray(2))]
        assert verdict(expected, [0, 2]).verdict == "inconclusive"
        assert verdict(expected, [1, 3]).verdict == "mismatch"

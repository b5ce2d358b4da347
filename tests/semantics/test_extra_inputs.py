"""The extra seeded input sets: the bugs that they expose, and the limits on their cost."""

import numpy as np
import pytest

import kit
from kit.ir.types import DTYPES
from kit.runner.case import Case, worst
from kit.semantics.interpreter import evaluate

pytestmark = pytest.mark.filterwarnings("error")


def relay(body, **types):
    parameters = ", ".join(f"%{name}: Tensor[{type_}]" for name, type_ in types.items())
    return kit.parse(f"def @main({parameters}) {{ {body} }}")


def verdict(program, compiled, release="0.27"):
    """Return the verdict for a compiler whose code behaves like the NumPy function `compiled`."""
    case = Case.of(program, None, lambda: None).on_release(release, lambda: None)
    with np.errstate(all="ignore"):
        outcomes = [run.judged([np.asarray(compiled(**run.inputs))]) for run in case.runs]
    return worst(outcomes).verdict


def softmax(x, shift):
    powers = np.exp(x - shift)
    return powers / powers.sum(-1, keepdims=True)


def test_a_float64_sum_in_float32():
    program = relay("sum(%x)", x="(2, 3), float64")
    assert verdict(program, lambda x: x.sum()) == "ok"
    assert verdict(program, lambda x: x.sum(dtype="float32").astype("float64")) == "mismatch"


@pytest.mark.parametrize("factors", range(2, 17))
def test_an_int64_product_in_int32(factors):
    program = relay("prod(%x)", x=f"({factors}), int64")
    assert verdict(program, lambda x: x.prod()) == "ok"
    assert verdict(program, lambda x: x.prod().astype("int32").astype("int64")) == "mismatch"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", ["4", "2, 200"])
def test_a_softmax_that_overflows(shape, dtype):
    program = relay("nn.softmax(%x)", x=f"({shape}), {dtype}")
    assert verdict(program, lambda x: softmax(x, x.max(-1, keepdims=True))) == "ok"
    assert verdict(program, lambda x: softmax(x, 0)) == "mismatch"


def test_a_wrong_tie():
    program = relay("argmax(%x)", x="(8), float32")
    assert verdict(program, lambda x: np.int32(x.argmax())) == "ok"
    assert verdict(program, lambda x: np.int32(7 - x[::-1].argmax())) == "mismatch"


@pytest.mark.parametrize(("release", "away"), [("0.19", "ok"), ("0.25", "mismatch")])
def test_a_tie_in_round_is_checked_where_the_release_documents_it(release, away):
    program = relay("round(%x)", x="(8), float64")

    def half_away(x):
        return np.where(np.abs(x % 1) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))

    assert verdict(program, lambda x: np.rint(x), release) == "ok"
    assert verdict(program, half_away, release) == away


def test_uncertain_elements_do_not_make_the_row_inconclusive():
    program = relay("maximum(%x, 1f)", x="(8), float32")
    assert any(np.isnan(inputs["x"]).any() for inputs in program.inputs())
    assert verdict(program, lambda x: np.fmax(x, 1)) == "ok"


@pytest.mark.parametrize(
    "program",
    [
        relay("%x / %y", x="(9), int32", y="(9), int32"),
        relay("gather(%x, %i, axis=1)", x="(2, 3), float32", i="(2, 5), int64"),
        relay("gather(%x, %i, axis=1)", x="(2, 1), float32", i="(2, 5), int64"),
    ],
    ids=["divisors", "indices", "only one index"],
)
def test_sets_on_which_the_program_is_undefined_are_dropped(program):
    runs = [evaluate(program, inputs) for inputs in program.inputs()]
    assert len(runs) > 4
    assert not runs[0].uncertainty
    assert all(not run.undefined and not run.outputs[0].uncertain().all() for run in runs)


def test_a_count_does_not_grow_until_the_run_is_long():
    program = kit.parse("""
        def @fib(%n: int32) -> int32 { if (%n < 2) { %n } else { @fib(%n - 1) + @fib(%n - 2) } }
        def @main(%n: int32) { @fib(%n) }
    """)
    assert max(inputs["n"] for inputs in program.inputs()) < 20


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", ["", "0", "2, 3"])
def test_every_set_passes_input_validation(shape, dtype):
    program = relay("(%x, %y)", x=f"({shape}), {dtype}", y="(300), float32")
    sets = program.inputs()
    assert len(sets) > 4
    for made, checked in zip(sets, program.inputs(sets), strict=True):
        assert isinstance(made["x"], np.ndarray)
        assert made["x"].tobytes() == checked["x"].tobytes()


def test_a_large_program_gets_fewer_sets():
    counts = [len(relay("-%x", x=f"({size}), float32").inputs()) for size in (64, 2**18, 2**21)]
    assert counts[0] > counts[1] > counts[2] == 1


def test_given_and_stored_inputs_get_no_extra_sets():
    assert len(relay("-%x", x="(1), float32").inputs({"x": [1]})) == 1
    assert len(kit.parse(kit.generate(3, input_sets=2).astext()).inputs()) == 2

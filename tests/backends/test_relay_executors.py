import json

import numpy as np
import pytest

from kit.semantics.arrays import array_from_json
from tests.semantics.prelude_cases import CASES, text_for

pytestmark = [pytest.mark.other_tvm, pytest.mark.usefixtures("real_relay")]

TARGETS = ("relay-interpreter", "relay-vm", "relay-graph", "relay-aot")


def test_sample_on_the_interpreter(run_text, sample):
    text = (sample / "program.relay").read_text()
    rows = run_text(text, "relay-interpreter", inputs=sample / "inputs.json")
    assert rows[-1].verdict == "ok"
    assert rows[0].known in (None, "third-party-build-dbg-declare")
    expected = map(array_from_json, json.loads((sample / "expected.json").read_text()))
    for actual, wanted in zip(rows[-1].outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_awkward_input_names_and_timing(run_text, target):
    """Relay calls its constants p0, p1..., and `%unused` is left out of the graph."""
    text = """def @main(%unused: int32, %p0: Tensor[(2), float32], %output: float32) {
      let %weights = cumsum(ones(shape=[2], dtype="float32"), axis=0, exclusive=True);
      (%p0 * %weights + %output, (%p0, ()))
    }"""
    (row,) = run_text(text, target, timed=True)
    assert (row.verdict, row.tvm) == ("ok", "0.19.0")
    assert row.compile_ms > row.run_ms > 0


@pytest.mark.parametrize("opt_level", range(5))
@pytest.mark.parametrize("target", TARGETS)
def test_opt_levels(run_text, target, opt_level):
    text = "def @main(%x: Tensor[(2), float32]) { negative(%x + %x) }"
    rows = run_text(text, target, opt_level=opt_level)
    faulty = (target, opt_level) == ("relay-vm", 0)
    assert [row.verdict for row in rows] == ["error"] * faulty + ["ok"]


def test_passes_run_first_and_a_failing_one_is_named(run_text):
    text = """def @main(%x: Tensor[(1, 2), float32]) { nn.l2_normalize(%x, eps=1f, axis=[1]) }"""
    (row,) = run_text(text, "relay-interpreter", passes=["SimplifyInference", "FuseOps"])
    assert row.verdict == "ok"
    (row,) = run_text(text, "relay-interpreter", passes=["FuseOps"])
    assert (row.verdict, row.stage) == ("error", "FuseOps")
    assert "TOpPattern" in row.message.splitlines()[0]


def test_ref_types_wherever_they_can_be_written(run_text):
    text = """type Cell { Cell(ref(int32)) }
    def @ignore(%r: ref(ref(float32))) -> int32 { 1 }
    def @main(%x: int32) {
      let %r: ref(int32) = ref(%x);
      let %u = (match (Cell(%r)) { Cell(%inner) => ref_write(%inner, @ignore(ref(ref(0f)))) });
      ref_read(%r) + %x
    }"""
    assert [row.verdict for row in run_text(text, "relay-interpreter")] == ["ok"]


@pytest.mark.parametrize("target", TARGETS[:2])
def test_deep_recursion(run_text, target):
    text = """def @count(%n: int32) -> int32 { if (%n == 0) { 0 } else { @count(%n - 1) + 1 } }
    def @main(%n: int32) { @count(%n) }"""
    (row,) = run_text(text, target, inputs={"n": np.int32(20_000)})
    assert row.verdict == "ok"


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("name", CASES)
def test_prelude_function(run_text, name, target):
    rows = run_text(text_for(name), target, inputs={"x": np.int32(1)})
    assert rows[-1].verdict == "ok"
    assert list(map(int, rows[-1].outputs)) == CASES[name][1]


def test_one_call_that_triggers_two_faults(run_text):
    text = """
    def @main(%x: Tensor[(1, 1, 3, 3, 4), float32], %w: Tensor[(1, 1, 1, 2, 3), float32]) {
      nn.conv3d_transpose(%x, %w, padding=[1])
    }"""
    *_, workaround = run_text(text, "relay-graph")
    assert workaround.verdict == "ok"
    assert set(workaround.known.split(", ")) == {
        "relay-conv-single-padding",
        "relay-conv-without-channels",
    }

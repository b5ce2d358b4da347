"""Naming the known fault at which a model first goes wrong."""

from dataclasses import replace

import pytest

import kit
from kit.runner.case import Case
from kit.runner.faults.records import known_faults
from kit.runner.runner import Runner


def row_of(graph, inputs, runner=None):
    model = kit.parse(f'<ir_version: 10, opset_import: ["" : 20]> main {graph}')
    case = Case.of(model, inputs, lambda: None)
    return (runner or Runner()).rows(case, kit.target("llvm"))[0]


def test_a_fault_is_found_in_the_middle_of_a_model():
    graph = """(float[2] x) => (float[2] y) {
      negated = Neg (x)
      infinite = IsInf <detect_negative = 0> (negated)
      flipped = Not (infinite)
      y = Cast <to = 1> (flipped)
    }"""
    row = row_of(graph, {"x": ["inf", 1]})
    assert (row.verdict, row.known) == ("mismatch", "onnx-inf-signs-ignored")
    assert row.failing_call.operator == "IsInf"


def test_a_trigger_is_not_named_if_its_call_is_right():
    graph = """(float[1] x, float[3,1] column, int64[2] shape) => (bool[1] y, float[3,2] z) {
      y = IsInf <detect_negative = 0> (x)
      z = Expand (column, shape)
    }"""
    others = tuple(fault for fault in known_faults() if fault.name != "onnx-expand-one-way")
    inputs = {"x": [1], "column": [[1], [2], [3]], "shape": [1, 2]}
    row = row_of(graph, inputs, replace(Runner(), catalogue=others))
    assert (row.verdict, row.known, row.failing_call.operator) == ("mismatch", None, "Expand")


def test_a_fault_of_relax_is_named_through_the_imported_module():
    row = row_of("(uint8[2] x) => (uint8[2] y) { y = Sign (x) }", {"x": [0, 2]})
    assert (row.verdict, row.known) == ("error", "unsigned-sign")


def test_an_error_is_named_in_a_model_that_is_too_large_to_search():
    nodes = "\n".join(f"x{at + 1} = Abs (x{at})" for at in range(120))
    row = row_of(f"(float16[1] x0) => (float16[1] y) {{ {nodes} y = Elu (x120) }}", {"x0": [1]})
    assert (row.known, row.failing_call) == ("onnx-constants-are-float32", None)


@pytest.mark.slow
def test_an_error_is_traced_to_the_wrong_dtype_that_causes_it(torch):
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.where(x > 0, x @ x, x)

    table = kit.run(kit.from_torch(Model(), torch.ones(2, 2).double()), "llvm", timed=False)
    assert (table.verdict[0], table.known[0]) == ("error", "torch-products-are-float32")


def test_an_output_that_nothing_reads_is_not_blamed():
    graph = """(float[1] x) => (bool[1] y) {
      kept, mask = Dropout (x)
      y = IsInf <detect_positive = 0> (kept)
    }"""
    assert row_of(graph, {"x": ["inf"]}).known == "onnx-inf-signs-ignored"


def test_an_earlier_wrong_value_does_not_explain_an_error():
    graph = """(float[1] x, float16[1] half) => (bool[1] y, float16[1] z) {
      y = IsInf <detect_positive = 0> (x)
      z = Elu (half)
    }"""
    assert row_of(graph, {"x": ["inf"], "half": [1]}).known == "onnx-constants-are-float32"


def test_an_earlier_failure_in_a_pass_does_not_explain_the_importers():
    graph = """(uint8[1] x, float16[1] half) => (uint8[1] y, float16[1] z) {
      y = Sign (x)
      z = Elu (half)
    }"""
    assert row_of(graph, {"x": [1], "half": [1]}).known == "onnx-constants-are-float32"


def test_a_model_with_a_sequence_still_gets_its_verdict():
    graph = """(float16[1] x) => (float16[1] y) <int64 zero = {0}> {
      both = SequenceConstruct (x, x)
      first = SequenceAt (both, zero)
      y = Elu (first)
    }"""
    assert row_of(graph, {"x": [1]}).verdict == "error"

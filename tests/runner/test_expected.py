"""Expected outputs that the user supplies."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import kit
from kit.cli import app

THIRD = "def @main(%x: Tensor[(2), float32]) { divide(%x, 3f) }"
INPUTS = {"x": [1, 6]}


def verdict(expected, inputs=INPUTS):
    rows = kit.run(kit.parse(THIRD), "llvm-quick", inputs, expected=expected, timed=False)
    assert rows.judge[0] == "expected outputs"
    return rows.verdict[0]


@pytest.mark.parametrize(
    ("expected", "right"),
    [
        ({"y": [1 / 3, 2]}, "ok"),
        ([{"dtype": "float32", "shape": [2], "values": [1 / 3, 2]}], "ok"),
        (np.float32([1 / 3, 2]), "ok"),
        ({"y": [0.333, 2]}, "inconclusive"),
        ({"y": [0.335, 2]}, "mismatch"),
        ({"y": [0, 2]}, "mismatch"),
    ],
)
def test_expected_outputs_replace_the_reference(expected, right):
    assert verdict(expected) == right


def test_each_input_set_has_its_own_expected_outputs():
    inputs = [{"x": [3, 6]}, {"x": [9, 0]}]
    assert verdict([{"y": [1, 2]}, {"y": [3, 0]}], inputs) == "ok"
    assert verdict([{"y": [1, 2]}, {"y": [1, 2]}], inputs) == "mismatch"


@pytest.mark.parametrize(
    ("expected", "inputs", "problem"),
    [
        ({"y": [1, 2]}, None, "need inputs"),
        ({"y": [1, 2, 3]}, INPUTS, "must be Tensor"),
        ({"y": [1, 2], "z": 1}, INPUTS, "has 2 outputs"),
        ([{"y": [1, 2]}] * 2, INPUTS, "for 2 input sets"),
        ([1, 2], INPUTS, "list of tensors"),
    ],
)
def test_expected_outputs_that_do_not_fit_are_refused(expected, inputs, problem):
    with pytest.raises(kit.InputError, match=problem):
        verdict(expected, inputs)


def test_the_command_runs_and_reduces_with_expected_outputs(tmp_path):
    files = {"p.relay": THIRD, "in.json": json.dumps(INPUTS), "out.json": '{"y": [5, 2]}'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    program, inputs, expected = (str(tmp_path / name) for name in files)
    arguments = [program, "--inputs", inputs, "--expected", expected]
    ran = CliRunner().invoke(app, ["run", *arguments], catch_exceptions=False)
    assert (ran.exit_code, "expected 5.0" in ran.stdout) == (1, True)
    assert "TVM's outputs match the kit's own" in ran.stdout
    out = ["--out", str(tmp_path / "repro"), "--max-builds", "20"]
    reduced = CliRunner().invoke(app, ["reduce", *arguments, *out], catch_exceptions=False)
    assert "repro.py is confirmed" in reduced.stdout
    assert "5.0" in (tmp_path / "repro" / "repro.py").read_text()


def test_the_samples_own_files(sample):
    program, inputs = kit.load(sample / "program.relay"), sample / "inputs.json"
    rows = kit.run(program, "reference", inputs, expected=sample / "expected.json")
    assert rows.verdict[0] == "ok"

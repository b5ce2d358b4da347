"""Public reports, restated in `public/`, and programs as TVM 0.19 prints them, in `printed/`.

The command is given each program, its inputs and its options, and never the expected value.
"""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import kit
from kit.cli import app
from kit.runner.session import stream
from kit.semantics.arrays import array_from_json, array_from_values
from tests.marks import marks_for
from tests.paths import REPORTS

CASES = {
    folder.name: json.loads((folder / "case.json").read_text())
    for folder in sorted((REPORTS / "public").iterdir())
}
VERDICTS = {"ok": "ok", "wrong-value": "mismatch", "error": "error", "crash": "crash"}
UNCLAIMED = {"relay-vm-refs-unsupported"}
QUICK = {("expand-matmul-drops-out-dtype", "0.27"), ("parallel-matmul-vector", "0.27")}


def files_in(folder):
    return next(folder.glob("program.*")), folder / "inputs.json"


def command_rows(folder, *options):
    program, inputs = files_in(folder)
    arguments = ["run", str(program), "--inputs", str(inputs), "--json", *options]
    arguments += ["--repeats", "3", "--no-localise"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    rows = list(map(json.loads, result.stdout.splitlines()))
    verdicts = {row["verdict"] for row in rows}
    is_fault = verdicts & {"mismatch", "error", "crash"}
    assert result.exit_code == (1 if is_fault else 4 if "inconclusive" in verdicts else 0)
    return rows


def options_of(case):
    options = ["--passes", ",".join(case["passes"])] if case["passes"] else []
    if "executor" in case:
        options += ["--target", f"relay-{case['executor']}", "--opt-level", str(case["opt_level"])]
    return options


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param(name, version, marks=marks_for(version, (name, version) not in QUICK))
        for version in ("0.27", "0.26", "0.25", "0.19")
        for name, case in CASES.items()
        if version in case["observed"]
    ],
)
def test_report(name, version, need_tvm):
    case = CASES[name]
    tvm = [] if version == "0.27" else ["--tvm", need_tvm(version).name]
    row = command_rows(REPORTS / "public" / name, *tvm, *options_of(case))[0]
    may_abstain = "contested" in case or version in case.get("not_applicable", ())
    if row["verdict"] in ("inconclusive", "unsupported") and (may_abstain or name in UNCLAIMED):
        return
    assert row["verdict"] == VERDICTS[case["observed"][version].partition(":")[0]], row["message"]
    assert row["judge"] == "reference"
    if (stage := case["failing_stage"][version]) == "build":
        assert row["stage"] not in (None, "parse", "run")
    else:
        assert row["stage"] == (stage and stage.removeprefix("pass "))
    if row["verdict"] == "ok":
        (output,) = map(array_from_json, row["outputs"])
        expected = array_from_values(case["expected"], case["expected_dtype"])
        np.testing.assert_allclose(output.ravel(), expected.ravel(), rtol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=marks_for("0.19" if "executor" in case else None, slow=True))
        for name, case in CASES.items()
        if "control" in case
    ],
)
def test_a_reports_own_passing_variant_is_not_a_fault(name, need_tvm):
    case = CASES[name] | CASES[name]["control"]
    program, inputs = files_in(REPORTS / "public" / name)
    options = {"passes": case["passes"], "opt_level": case.get("opt_level"), "timed": False}
    if "executor" in case:
        need_tvm("0.19")
    target = f"relay-{case['executor']}" if "executor" in case else "llvm"
    (row,) = stream([kit.load(program)], target, inputs=case.get("inputs", inputs), **options)
    assert row.verdict == ("unsupported" if case["expected"] == "compiles" else "ok")


@pytest.mark.parametrize(
    "folder", sorted((REPORTS / "printed").iterdir()), ids=lambda path: path.name
)
def test_printed_by_an_old_tvm(folder):
    (row,) = command_rows(folder)
    assert (row["verdict"], row["judge"]) == ("ok", "reference")
    assert row["outputs"] == json.loads((folder / "expected.json").read_text())

"""Reducing and exporting, on real TVM."""

import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import kit
from kit.cli import app
from kit.reproduce.confirmation import confirm
from kit.reproduce.documents import oracle_name
from kit.reproduce.trials import first_trial
from kit.semantics.verdict import Verdict
from kit.workers.pool import Pool
from kit.workers.symptoms import Raised

UNSIGNED = """
def @twice(%f: fn (Tensor[(2, 3), uint8]) -> Tensor[(2, 3), uint8], %v: Tensor[(2, 3), uint8]) {
  %f(%f(%v))
}
def @main(%a: Tensor[(2, 3), uint8], %b: Tensor[(2, 3), float32]) {
  let %c = @twice(fn (%v: Tensor[(2, 3), uint8]) { sign(maximum(%v, %a)) }, %a);
  (sum(%c), exp(add(%b, cast(%c, dtype="float32"))))
}"""
KILLED_CONSTANT = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        with R.dataflow():
            c = R.add(R.const([1, 2], "float32"), R.const([3, 4], "float32"))
            e = R.exp(x)
            s = R.multiply(e, c)
            out = R.negative(s)
            R.output(out)
        return out
"""


def run_script(text, folder):
    (folder / "repro.py").write_text(text)
    return subprocess.run([sys.executable, "repro.py"], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def steps():
    return []


@pytest.fixture(scope="module")
def reduction(steps):
    program = kit.parse(UNSIGNED, "/home/someone/<b>secret</b>.relay")
    with closing(Pool(1)) as pool:  # A second worker would add builds that are not needed.
        return kit.reduce(program, "llvm-fused", progress=steps.append, pool=pool)


def test_program_shapes_and_passes_all_shrink(reduction, steps):
    assert "(%x: uint8) {\n  sign(%x)\n}" in reduction.program.astext()
    assert (reduction.target.code, reduction.row.known) == ("kit.target('llvm')", "unsigned-sign")
    assert (reduction.confirmed, reduction.stopped) == (True, False)
    sizes = [step.nodes for step in steps]
    assert sizes == sorted(sizes, reverse=True)
    assert (sizes[0], sizes[-1]) == (reduction.original_nodes, 3)
    assert reduction.builds <= 22
    assert reduction.confirmation.test_fails
    assert "def test_sign_raises_no_error_with_legalize_ops():" in reduction.test


def test_the_files_load_again_and_are_not_overwritten(reduction, tmp_path):
    names = [path.name for path in reduction.save(tmp_path / "out")]
    assert names == ["program.relay", "inputs.json", "repro.py", "test_repro.py", "report.md"]
    program = kit.load(tmp_path / "out/program.relay")
    assert program.same_as(reduction.program)
    assert list(program.inputs(tmp_path / "out/inputs.json")) == reduction.inputs
    assert "R.sign" in kit.load(tmp_path / "out/report.md").astext()
    (tmp_path / "out/report.md").write_text("mine")
    with pytest.raises(kit.InputError, match="exists"):
        reduction.save(tmp_path / "out")
    with pytest.raises(kit.InputError, match="not a writable folder"):
        reduction.save(tmp_path / "out/report.md/below")
    assert (tmp_path / "out/report.md").read_text() == "mine"


def test_the_report_has_what_the_tracker_asks_for_and_nothing_private(reduction):
    report = reduction.report
    for part in ("Expected behavior", "cannot make uint", "TVM 0.27", "NumPy 2", reduction.script):
        assert part in report
    assert "secret" not in report
    assert report.startswith("# [Bug] Error in LegalizeOps with R.sign: ")
    assert (report.count("Relay Lab"), "the kit" in report) == (1, False)
    assert "import kit" not in reduction.script


def test_a_hostile_message_stays_text(reduction):
    symptom = Raised("Error", f"<script> @all\n```\n{Path.home()}/build/lib0.c")
    hostile = replace(
        reduction, trial=replace(reduction.trial, row=replace(reduction.row, symptom=symptom))
    )
    assert "````\nError: <script> @all\n```\n~/build/lib0.c\n````" in hostile.report
    assert hostile.report.startswith("# [Bug] `")
    assert "<script>" not in hostile._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    "markup", ["![x](x.png)", "*bold*", "_slant_", "#12", "www.x.test", "&lt;"]
)
def test_markup_in_a_title_is_set_as_code(reduction, markup):
    row = replace(reduction.row, verdict=Verdict.ERROR, symptom=Raised("Error", markup))
    title = replace(reduction, trial=replace(reduction.trial, row=row)).report.partition("\n")[0]
    assert title.startswith("# [Bug] `") and title.endswith(f"{markup}`")


@pytest.mark.parametrize(
    "way", ["stop", *(pytest.param(x, marks=pytest.mark.slow) for x in ("interrupt", "max_builds"))]
)
def test_ending_early_keeps_the_best_so_far(way):
    stop = threading.Event()

    def progress(step):
        if step.nodes < step.original_nodes and way == "stop":
            stop.set()
        if step.nodes < step.original_nodes and way == "interrupt":
            raise KeyboardInterrupt

    most = 4 if way == "max_builds" else None
    result = kit.reduce(
        kit.parse(UNSIGNED), "llvm-quick", progress=progress, stop=stop, max_builds=most
    )
    assert result.stopped
    assert result.nodes < result.original_nodes
    assert "cannot make uint" in result.row.message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "reference"}, "does not fail on reference. The verdict is ok"),
        ({"target": ["llvm", "llvm-quick"]}, "one target"),
        ({"max_builds": 0}, "max_builds must be"),
        ({"program": "bug.relay"}, "Give one program"),
    ],
)
def test_bad_calls_are_refused(arguments, message):
    with pytest.raises(kit.InputError, match=message):
        kit.reduce(**{"program": kit.parse(UNSIGNED)} | arguments)


@pytest.mark.slow
def test_more_workers_give_the_same_result(reduction):
    pool = Pool(3)
    try:
        other = kit.reduce(reduction.original, "llvm-fused", pool=pool)
    finally:
        pool.close()
    assert other.script == reduction.script


@pytest.mark.slow
def test_a_script_that_fails_in_another_way_is_not_confirmed(reduction):
    result = confirm(["raise ValueError('something else')"], reduction.trial, reduction.limits)
    assert (result.confirmed, result.attempts, result.status) == (False, 3, 1)
    assert "**Not confirmed:**" in replace(reduction, prior=result).report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "verdict"),
    [({"time_limit": 0.01}, Verdict.TIMEOUT), ({"memory_limit_mb": 1}, Verdict.OUT_OF_MEMORY)],
)
def test_a_script_keeps_the_limit_that_was_broken(limit, verdict):
    repro = kit.export(kit.generate(1, ops=30, branches=0, adt=0, recursion=0), **limit)
    assert (repro.row.verdict, repro.confirmed) == (verdict, True)


@pytest.mark.slow
def test_the_command_reduces_tvmscript_as_given(tmp_path):
    (tmp_path / "bug.py").write_text(KILLED_CONSTANT)
    passes = "CanonicalizeBindings,KillAfterLastUse,FoldConstant,DeadCodeElimination"
    line = ["reduce", str(tmp_path / "bug.py"), "--passes", passes, "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    assert done.exit_code == 0
    assert "passes=KillAfterLastUse,FoldConstant on TVM" in done.stdout
    source = (tmp_path / "out/program.py").read_text()
    assert "R.dataflow" in source
    assert "R.exp" not in source
    assert (
        "The pass at fault appears to be `KillAfterLastUse`"
        in (tmp_path / "out/report.md").read_text()
    )
    assert "killed_object" in run_script((tmp_path / "out/repro.py").read_text(), tmp_path).stderr


def test_ctrl_c_in_the_search_for_the_guilty_pass_keeps_the_files(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("kit.reproduce.export.guilty_pass", interrupted)
    (tmp_path / "bug.py").write_text(KILLED_CONSTANT)
    line = ["reduce", str(tmp_path / "bug.py"), "--as-is", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, [*line, "--passes", "KillAfterLastUse,FoldConstant"])
    assert done.exit_code == 0
    assert (tmp_path / "out/repro.py").exists()


def test_a_baseline_on_the_users_own_build_does_not_reveal_their_home():
    _, trial = first_trial(
        kit.parse("def @main(%x: Tensor[(2), int32]) { mean(%x) }"), "llvm", None
    )
    oracle = f"control: TVM {Path.home()}/tvm/bin/python unoptimised"
    trial = replace(trial, judged=replace(trial.judged, oracle=oracle))
    assert oracle_name(trial) == "an unoptimised build on TVM ~/tvm/bin/python"


@pytest.mark.slow
def test_an_onnx_model_reduces():
    pytest.importorskip("onnxruntime")
    model = kit.parse("""<ir_version: 8, opset_import: ["" : 17]>
    g (float[2] x) => (float[2] y) {
      a = Relu(x)  h = Cast<to=10>(a)  t = Atan(h)  y = Cast<to=1>(t)
    }
    """)
    result = kit.reduce(model)
    assert [node.op_type for node in result.program.proto.graph.node] == ["Atan"]
    assert result.confirmed
    assert "program.onnx" in result.files()


@pytest.mark.other_tvm
def test_relay_with_an_operator_that_the_kit_lacks_reduces(need_tvm):
    need_tvm("0.19")
    program = kit.parse("""def @main(%x: Tensor[(1, 1, 2, 2), float32]) {
      %0 = nn.lrn(exp(%x), size=3);
      %1 = sign(cast(abs(%0), dtype="uint8"));
      (add(%1, %1), %0)
    }""")
    result = kit.reduce(program, "relay-graph", {"x": np.ones((1, 1, 2, 2), "float32")})
    assert "sign(%x)" in result.program.astext()
    assert result.confirmed

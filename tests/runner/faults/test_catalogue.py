import re
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import kit
from docs import list_faults
from kit.backends.build import Build
from kit.backends.devices import GPU_LANGUAGES
from kit.cli import app
from kit.formats.relay.program import Program
from kit.runner.case import Case
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.patterns import PATTERNS
from kit.runner.faults.records import FaultKind, find_fault, known_faults
from kit.runner.rows import Row
from kit.runner.session import stream
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Raised
from tests.marks import marks_for

RELAY_EXECUTORS = {"interpreter", "vm", "graph", "aot"}


def hangs(fault):
    return fault.signature.verdicts[0] == "timeout"


def limit_for(fault):
    return {"time_limit": 10} if hangs(fault) else {}


def parameter(fault):
    """A fault that the kit's own TVM lacks needs another to be installed."""
    is_slow = hangs(fault) or fault.importer == "torch"
    return pytest.param(fault, id=fault.name, marks=marks_for(max(fault.versions), is_slow))


each_fault = pytest.mark.parametrize("fault", [*map(parameter, known_faults())])


@pytest.fixture
def target(fault, need_tvm, request):
    if fault.importer == "torch":
        request.getfixturevalue("torch")
    if fault.target == "cuda" and re.fullmatch(fault.signature.stage, "run"):
        request.getfixturevalue("gpu")
    return kit.target(fault.target, tvm=need_tvm(max(fault.versions)), **fault.options)


@pytest.mark.sweep(every=3)
@each_fault
def test_minimal_program_shows_the_fault_and_passes_with_its_workaround(fault, target):
    asked, *worked_around = stream([fault.program()], [target], timed=False, **limit_for(fault))
    assert asked.verdict.is_fault
    assert (asked.verdict == "mismatch") == (fault.signature.verdicts[0] == "mismatch")
    assert (asked.known, asked.stepped_around) == (fault.name, False)
    is_only_built = fault.target in GPU_LANGUAGES and not any(row.outputs for row in worked_around)
    passed = "compiled" if is_only_built else "ok"
    wanted = [(passed, fault.name, True)] if fault.workaround else []
    assert [(row.verdict, row.known, row.stepped_around) for row in worked_around] == wanted


@pytest.mark.slow
@pytest.mark.sweep(every=8)
@each_fault
def test_fault_shows_without_the_kit(fault, target):
    """Its exported script, run by itself in a fresh process, fails in the same way."""
    confirmation = kit.export(fault.program(), target, **limit_for(fault)).confirmation
    assert confirmation.confirmed, confirmation.output


def test_a_fault_is_confirmed_by_a_workaround_or_by_a_conclusive_message():
    for fault in known_faults():
        is_wrong_result = fault.importer and "mismatch" in fault.signature.verdicts
        assert fault.workaround or fault.signature.conclusive or is_wrong_result, fault.name
        assert fault.signature.message or not fault.signature.conclusive, fault.name


def test_a_fault_that_gives_wrong_results_has_sites():
    for fault in known_faults():
        if "mismatch" in fault.signature.verdicts:
            trigger = fault.trigger
            assert trigger.calls or trigger.pattern or trigger.hazard, fault.name
    assert {fault.trigger.pattern for fault in known_faults()} == {None, *PATTERNS}


@pytest.mark.parametrize(
    ("former", "present"),
    [
        ("fuse-opaque-fields", "fuse-only-projections"),
        ("inplace-overwrites-cast-source", "inplace-overwrites-argument"),
    ],
)
def test_a_merged_entry_is_found_by_its_former_name(former, present):
    assert find_fault(former) is find_fault(present)
    assert CliRunner().invoke(app, ["faults", former]).stdout.startswith(f"{present} (")


def test_the_command_marks_missing_features_apart_from_bugs():
    lines = CliRunner().invoke(app, ["faults", "c-has-no-fabs", "unsigned-sign"]).stdout.split("\n")
    assert "[missing feature]" in lines[0]
    assert "[bug]" in lines[1]
    missing = [fault for fault in known_faults() if fault.kind is FaultKind.MISSING_FEATURE]
    assert not any("mismatch" in fault.signature.verdicts for fault in missing)


def test_relay_and_relax_keep_to_their_own_faults():
    """Only the third-party build's fault, which is in code generation, applies to both."""
    for fault in known_faults():
        executors = set(fault.signature.executors)
        if fault.name.startswith("relay-"):
            assert executors <= RELAY_EXECUTORS, fault.name
        elif not fault.name.startswith("third-party-build-"):
            assert executors == {"relax"}, fault.name


@pytest.mark.parametrize(
    ("executor", "suspects"), [("relax", ["unsigned-sign"]), ("vm", ["relay-unsigned-sign"])]
)
def test_one_failure_has_other_suspects_on_relay(executor, suspects):
    program = Program.from_text("def @main(%x: uint8) { sign(%x) }")
    symptom = Raised("TVMError", "cannot make uint from negative value -1")
    row = Row("p", "t", None, Verdict.ERROR, "LegalizeOps", symptom=symptom)
    build = Build({"kind": "llvm"}, executor=executor)
    found = FaultEvidence(row, Case.of(program, None, lambda: None), build)
    assert [fault.name for fault in known_faults() if fault.may_explain(found)] == suspects


def test_manual_lists_every_fault():
    assert list_faults.PAGE.read_text(encoding="utf-8") == list_faults.page()


@pytest.mark.slow
def test_the_command_exports_a_faults_script(tmp_path):
    line = [sys.executable, "-m", "kit.cli", "faults", "integer-mean-widens", "--out", tmp_path]
    assert subprocess.run(line, capture_output=True, text=True).stdout.endswith(": confirmed\n")
    script = tmp_path / "integer-mean-widens" / "repro.py"
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_one_fault_behind_another_and_a_cleared_suspect(run_text):
    """The crash hides the wrong dtype. The `argmax` is right."""
    text = """def @main(%flag: bool, %x: Tensor[(2), int32]) {
      let %y = if (%flag) { negative(negative(%x)) } else { abs(abs(%x)) };
      (mean(%y), argmax(%x))
    }"""
    asked, worked_around = run_text(text, "llvm", inputs={"flag": np.False_, "x": np.int32([2, 4])})
    assert (asked.verdict, worked_around.verdict) == ("crash", "ok")
    assert asked.known == worked_around.known == "if-branch-storage, integer-mean-widens"


@pytest.mark.parametrize(
    ("options", "stage"),
    [({}, "codegen"), ({"checks": ["well-formed"]}, "WellFormed after ConvertToDataflow")],
)
def test_an_escaped_variable_has_one_name_wherever_it_shows(run_text, options, stage):
    """No branch is needed: the ref ends the first dataflow block."""
    text = """def @main(%x: Tensor[(1), float32]) {
      let %single = (negative(%x),);
      let %read = ref_read(ref(%x));
      subtract(%single.0, abs(sum(%read)))
    }"""
    asked, worked_around = run_text(text, "llvm-fused", **options)
    assert (asked.stage, asked.known, worked_around.verdict) == (
        stage,
        "dataflow-variable-escapes",
        "ok",
    )


@pytest.mark.parametrize(
    ("target", "values", "body", "known"),
    [
        ("llvm", np.uint8([0, 0]), "negative(%x)", "unsigned-sign"),
        ("llvm", np.int8([127, 127]), "argmin(%x, select_last_index=True)", "argmax-of-extremes"),
        ("llvm", np.uint64([0]), f"full_like(%x, {2**63}u64)", "full-constant-loses-dtype"),
        ("c", np.float32([-np.inf, np.nan, -1]), "(isinf(%x), isfinite(%x))", "c-has-no-fabs"),
    ],
)
def test_other_operators_of_a_fault(run_text, target, values, body, known):
    text = f"def @main(%x: Tensor[({values.size}), {values.dtype}]) {{ {body} }}"
    *_, worked_around = run_text(text, target, inputs={"x": values})
    assert (worked_around.verdict, worked_around.known) == ("ok", known)

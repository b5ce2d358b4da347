import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kit.backends.script import script_for
from kit.runner.faults import known_faults
from kit.runner.session import stream
from kit.runner.targets import find_targets
from kit.semantics.inputs import input_sets_for
from kit.semantics.typed import TypedProgram

each_fault = pytest.mark.parametrize("fault", known_faults(), ids=lambda fault: fault.name)


def program_of(fault):
    return TypedProgram.from_text(fault.program_path.read_text(), fault.name)


@each_fault
def test_minimal_program_shows_the_fault_and_passes_stepped_around(fault):
    asked, stepped = stream([program_of(fault)], [fault.target], timed=False)
    assert asked.verdict.is_fault
    assert (asked.known, asked.stepped_around) == (fault.name, False)
    assert (stepped.verdict, stepped.known, stepped.stepped_around) == ("ok", fault.name, True)
    assert ".".join(asked.tvm.split(".")[:2]) in fault.versions


@pytest.mark.slow
@each_fault
def test_fault_shows_without_the_kit(fault, tmp_path):
    """The script alone fails, or prints other values than it does with the step-around."""
    program = program_of(fault)
    (target,) = find_targets([fault.target])

    def run_alone(build):
        (tmp_path / "script.py").write_text(script_for(program, build, input_sets_for(program)))
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
        return done.returncode, done.stdout

    stepped = run_alone(fault.step_around.applied_to(target.build))
    assert stepped[0] == 0
    assert run_alone(target.build) != stepped


def test_manual_lists_every_fault():
    manual = (Path(__file__).parents[2] / "docs" / "verdicts.md").read_text()
    assert [fault.name for fault in known_faults() if f"`{fault.name}`" not in manual] == []


def test_one_fault_behind_another_and_an_innocent_suspect(run_text):
    """The crash hides the wrong dtype. The `argmax` is suspected of that too, and is right."""
    text = """def @main(%flag: bool, %x: Tensor[(2), int32]) {
      let %y = if (%flag) { negative(negative(%x)) } else { abs(abs(%x)) };
      (mean(%y), argmax(%x))
    }"""
    asked, stepped = run_text(text, "llvm", inputs={"flag": np.False_, "x": np.int32([2, 4])})
    assert (asked.verdict, stepped.verdict) == ("crash", "ok")
    assert asked.known == stepped.known == "if-branch-storage, integer-mean-widens"


@pytest.mark.parametrize(
    ("target", "values", "body", "known"),
    [
        ("llvm", np.uint8([0, 0]), "negative(%x)", "unsigned-sign"),
        ("llvm", np.int8([127, 127]), "argmin(%x, select_last_index=True)", "argmax-of-extremes"),
        ("c", np.float32([-np.inf, np.nan, -1]), "(isinf(%x), isfinite(%x))", "c-has-no-fabs"),
    ],
)
def test_other_operators_of_a_fault(run_text, target, values, body, known):
    text = f"def @main(%x: Tensor[({values.size}), {values.dtype}]) {{ {body} }}"
    *_, stepped = run_text(text, target, inputs={"x": values})
    assert (stepped.verdict, stepped.known) == ("ok", known)

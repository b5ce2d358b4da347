import subprocess
import sys

import pytest

from kit.backends.script import relax_script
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
        (tmp_path / "script.py").write_text(relax_script(program, build, input_sets_for(program)))
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
        return done.returncode, done.stdout

    stepped = run_alone(fault.step_around.applied_to(target.build))
    assert stepped[0] == 0
    assert run_alone(target.build) != stepped

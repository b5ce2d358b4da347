"""Under `ulimit -v`, the stack that the kit asks for must not become a verdict on TVM."""

import json
import subprocess
import sys

import pytest

import kit

COUNT_DOWN = """
def @count(%n: int32) -> int32 { if (%n > 0) { @count(%n - 1) + 1 } else { 0 } }
def @main(%n: int32) { @count(%n) }
"""


def limited(megabytes, *arguments):
    line = ["sh", "-c", f'ulimit -v {megabytes * 1024} && exec "$@"', "sh", sys.executable]
    variables = kit.target("llvm").environment.variables
    return subprocess.run([*line, *arguments], capture_output=True, text=True, env=variables)


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "verdict"), [(2_500, "ok"), (40_000, "inconclusive")])
def test_a_run_has_a_smaller_stack_and_its_overflow_is_no_fault(tmp_path, depth, verdict):
    (file := tmp_path / "count.relay").write_text(COUNT_DOWN)
    (inputs := tmp_path / "inputs.json").write_text(json.dumps({"n": depth}))
    done = limited(1500, "-m", "kit.cli", "run", file, "--inputs", inputs, "--json")
    assert [json.loads(line)["verdict"] for line in done.stdout.splitlines()] == [verdict]


@pytest.mark.slow
def test_a_script_that_was_written_without_the_limit_runs_under_it(tmp_path):
    program, target = kit.parse(COUNT_DOWN), kit.target("llvm")
    (file := tmp_path / "count.py").write_text(
        program.script(target.build, program.inputs({"n": 2_500}))
    )
    assert "2500" in limited(1500, file).stdout


def test_a_script_takes_a_smaller_stack_if_python_refuses_a_large_one():
    """Python on Windows does so from 256 MB."""
    refusing = """
import threading
def stack_size(size, usual=threading.stack_size):
    if size >= 256 << 20:
        raise ValueError("size not valid")
    print(size >> 20)
    usual(size)
threading.stack_size = stack_size
"""
    program = kit.parse("def @main(%x: int32) { negative(%x) }")
    script = program.script(kit.target("llvm").build, program.inputs()[:1])
    done = subprocess.run([sys.executable, "-c", refusing + script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0]) == (0, "128")

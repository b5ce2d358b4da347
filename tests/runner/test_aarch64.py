"""Code for Arm, really run under QEMU."""

import contextlib
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest

from kit.backends.script import script_for
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ir.types import DTYPES
from kit.runner.faults.records import known_faults
from kit.runner.targets import find_targets, target
from kit.semantics.arrays import array_from_json
from kit.semantics.inputs import input_sets_for
from kit.workers.tvms import add_environment

pytestmark = pytest.mark.qemu
on_both = pytest.mark.parametrize("name", ["aarch64", "aarch64-sve"])

DOUBLE = "def @main(%x: Tensor[(1000), float32]) { add(%x, %x) }"
COUNT_DOWN = """
def @count(%n: int32) -> int32 { if (equal(%n, 0)) { 0 } else { add(@count(subtract(%n, 1)), 1) } }
def @main(%n: int32) { @count(%n) }"""


@pytest.fixture(autouse=True)
def runtime(need_tvm):
    need_tvm("aarch64")


def write_script(folder, text, name="aarch64"):
    program = Program.from_text(text)
    path = folder / "script.py"
    path.write_text(script_for(program, target(name).build, input_sets_for(program)))
    return path


def branch_fault():
    (fault,) = (fault for fault in known_faults() if fault.name == "if-branch-storage")
    return fault.program_path.read_text()


def emulators():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if "qemu" in child.name()]


@on_both
def test_sample(run_text, sample, name):
    rows = run_text((sample / "program.relay").read_text(), name, inputs=sample / "inputs.json")
    assert rows[-1].verdict == "ok", rows
    expected = map(array_from_json, json.loads((sample / "expected.json").read_text()))
    for actual, wanted in zip(rows[-1].outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)


@on_both
def test_every_dtype_and_shape_goes_both_ways(run_text, name):
    # 10 is a newline, which must not be taken for the end of a header.
    inputs = {f"x_{dtype}": np.array([[10, 0, 32], [13, 1, 10]]).astype(dtype) for dtype in DTYPES}
    inputs |= {"scalar": np.array(10, "uint8"), "empty": np.zeros((0, 2), "float32")}
    params = [f"%x_{dtype}: Tensor[(2, 3), {dtype}]" for dtype in DTYPES]
    params += ["%scalar: uint8", "%empty: Tensor[(0, 2), float32]"]
    results = ", ".join(f"transpose(%x_{dtype}, axes=None)" for dtype in DTYPES)
    text = f"def @main({', '.join(params)}) {{ (({results}), (), (%scalar, (%empty,))) }}"
    (row,) = run_text(text, name, inputs=inputs)
    assert row.verdict == "ok"
    assert [output.dtype for output in row.outputs] == [array.dtype for array in inputs.values()]


def test_each_input_set_is_run(run_text):
    """Arm divides by zero without a trap, where x86 dies."""
    inputs = [{"x": np.int32(x)} for x in (3, 0, 4)]
    (row,) = run_text("def @main(%x: int32) { divide(12, %x) }", "aarch64", inputs=inputs)
    assert (row.verdict, row.outputs[0]) == ("inconclusive", 4)
    assert row.message.startswith("Input set 2 of 3")
    assert "SIGFPE" not in row.message


def test_program_without_kernels(run_text):
    """The library holds no LLVM module from which TVM could learn the architecture."""
    (row,) = run_text("def @main(%x: float32) { (%x, 2f) }", "aarch64")
    assert row.verdict == "ok"


def test_sorting_finds_its_library(run_text):
    (row,) = run_text("def @main(%x: Tensor[(5), float32]) { sort(%x) }", "aarch64")
    assert row.verdict == "ok"


def test_times_are_marked_as_emulated(run_text):
    (row,) = run_text(DOUBLE, "aarch64", timed=True)
    assert (row.verdict, row.timing) == ("ok", "emulated")
    assert row.run_ms > 0


def test_deep_recursion(run_text):
    (row,) = run_text(COUNT_DOWN, "aarch64", inputs={"n": np.int32(10_000)})
    assert (row.verdict, row.outputs[0]) == ("ok", 10_000)


def test_segfault_in_the_guest_is_a_crash(run_text):
    asked, worked_around = run_text(branch_fault(), "aarch64")
    assert (asked.verdict, asked.stage, asked.known) == ("crash", "run", "if-branch-storage")
    assert "SIGSEGV" in asked.message
    assert worked_around.verdict == "ok"


def test_error_in_the_guest_reads_as_on_the_host(run_text):
    """TVM's integer mean is wider than its type says, which the VM finds on reading the ref."""
    text = "def @main(%x: Tensor[(2), int32]) { let %r = ref(mean(%x)); add(ref_read(%r), 1) }"
    host, guest = (run_text(text, name)[0] for name in ("llvm", "aarch64"))
    assert (guest.verdict, guest.stage, guest.message) == ("error", "run", host.message)


def test_timeout_leaves_no_emulator(run_text):
    text = """def @main(%x: float32) {
      let %big = broadcast_to(%x, shape=[2048, 2048]);
      max(nn.dense(%big, %big, units=None))
    }"""
    seen = set()
    with ThreadPoolExecutor(1) as thread:
        rows = thread.submit(run_text, text, "aarch64", inputs={"x": np.float32(1)}, time_limit=8)
        while not wait([rows], 0.2).done:
            with contextlib.suppress(psutil.NoSuchProcess):
                seen.update(emulators())
    assert [(row.verdict, row.stage) for row in rows.result()] == [("timeout", "run")]
    assert seen
    _, left = psutil.wait_procs(seen, timeout=2)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_json_and_options_are_emulated_too(run_text):
    spec = {"kind": "llvm", "mtriple": "aarch64-unknown-linux-gnu", "mcpu": "cortex-a53"}
    for variant in (spec, target("aarch64", cpu="neoverse-v1", vm_mode="compiled")):
        (row,) = run_text(DOUBLE, variant)
        assert row.verdict == "ok"


@pytest.mark.parametrize(("name", "register"), [("aarch64", "v"), ("aarch64-sve", "z")])
def test_vector_instructions(tmp_path, name, register):
    script = write_script(tmp_path, DOUBLE, name)
    code = "s = runpy.run_path(sys.argv[1]); library = s['build'](s['parse']()).mod.imports[0]"
    code = f"import runpy, sys; {code}; print(library.inspect_source('asm'))"
    assembly = subprocess.check_output([sys.executable, "-c", code, script], text=True)
    assert register in re.findall(r"fadd\s+([vz])\d", assembly)
    assert ("fadd\tz" in assembly) == (register == "z")


def test_script_crashes_alone_and_leaves_no_core_file(tmp_path):
    write_script(tmp_path, branch_fault())
    command = ["sh", "-c", 'ulimit -c "$(ulimit -Hc)"; exec "$0" script.py', sys.executable]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == -11
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_stopped_install_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path))
    stop = threading.Event()
    with pytest.raises(InputError, match="stopped"):
        add_environment("aarch64", lambda line: "Building" in line and stop.set(), stop)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []
    assert target("aarch64").install == "aarch64"
    with pytest.raises(InputError, match="relay-lab tvm add aarch64"):
        find_targets("aarch64")

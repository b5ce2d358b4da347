"""Tests of the GPU targets. Those that ask for the fixture `gpu` are skipped without one."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

import kit
from kit.backends.script import script_for
from kit.runner.targets import target
from kit.semantics.typed import TypedProgram
from kit.workers.pool import Pool

DOUBLE = "def @main(%x: Tensor[(100), float32]) { add(%x, %x) }"
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="There is no nvcc")


@pytest.fixture
def run_with(run_text, monkeypatch):
    """Run on `cuda` in a worker that has these environment variables."""

    def run(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        with closing(Pool(1)) as pool:
            return run_text(DOUBLE, "cuda", pool=pool)[0]

    return run


@pytest.mark.parametrize(
    ("kind", "language"), [("opencl", "OpenCL"), ("metal", "Metal"), ("webgpu", "WGSL")]
)
def test_built_as_far_as_source(run_text, kind, language):
    for given in (kind, {"kind": kind, "max_num_threads": 64}):
        (row,) = run_text(DOUBLE, given, timed=True)
        assert (row.verdict, row.run_ms, row.outputs) == ("compiled", None, None)
        assert f"{language} source" in row.message


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cuda", "opencl", "metal", "webgpu"])
@pytest.mark.sweep(every=3)
def test_sample(run_text, sample, kind):
    text = (sample / "program.relay").read_text()
    # Metal's first matrix product can outlast the usual limit on a busy machine.
    row = run_text(text, kind, inputs=sample / "inputs.json", time_limit=600)[-1]
    if row.verdict == "unsupported":
        assert any(f"has no {dtype}," in row.message for dtype in target(kind).lacks)
    else:
        assert row.verdict == "compiled" or (kind, row.verdict) == ("cuda", "ok")


@pytest.mark.parametrize(("kind", "dtype"), [("metal", "float64"), ("webgpu", "int8")])
def test_dtype_that_a_kind_lacks(run_text, kind, dtype):
    assert dtype in target(kind).lacks & target({"kind": kind}).lacks
    (row,) = run_text(DOUBLE.replace("float32", dtype), kind)
    assert row.verdict == "unsupported"
    assert dtype in row.message


def test_operator_that_needs_a_dtype_that_a_kind_lacks(run_text):
    (row,) = run_text("def @main(%x: Tensor[(3), float32]) { argmax(%x) }", "webgpu")
    assert row.verdict == "unsupported"
    assert "no int64, which argmax" in row.message


@needs_nvcc
@pytest.mark.slow
def test_cuda_is_built_to_a_cubin(run_with):
    row = run_with(CUDA_VISIBLE_DEVICES="")
    assert row.verdict == "compiled"
    assert row.message.startswith("Built to a cubin for sm_80. Not run: ")


@needs_nvcc
@pytest.mark.slow
def test_a_runtime_that_does_not_load_is_named_and_the_gpu_is_not_blamed(run_with, tmp_path):
    (tmp_path / "libcudart.so.13").touch()  # It hides the real one, which CUDA 12 lacks.
    row = run_with(LD_LIBRARY_PATH=tmp_path)
    assert row.verdict == "compiled"
    assert "TVM's CUDA runtime does not load. It needs CUDA 13. " in row.message
    assert "GPU" not in row.message.replace(str(tmp_path), "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "reason"), [(None, "no nvcc"), ("echo no host compiler; exit 1", "no host compiler")]
)
def test_missing_or_broken_nvcc_is_no_fault(run_with, tmp_path, script, reason):
    if script:
        (tmp_path / "nvcc").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvcc").chmod(0o755)
    row = run_with(PATH=tmp_path)
    assert row.verdict == "compiled"
    assert "as far as CUDA source" in row.message
    assert reason in row.message


@needs_nvcc
@pytest.mark.slow
def test_nvcc_refusing_tvms_source_is_an_error(run_text):
    original, workaround = run_text("def @main(%x: float16) { cosh(%x) }", "cuda")
    assert (original.verdict, original.known) == ("error", "gpu-float16-intrinsics")
    assert original.message.startswith("RuntimeError: tvm_kernels.cu(")
    assert not workaround.verdict.is_fault


@pytest.mark.slow
def test_script_reports_the_stage_it_reached(tmp_path):
    script = script_for(TypedProgram.from_text(DOUBLE), target("cuda").build, [])
    (tmp_path / "script.py").write_text(script)
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    said = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=hidden, text=True)
    assert said.startswith("Built ")


@pytest.mark.slow
def test_cuda_runs_and_is_timed(gpu, run_text):
    (row,) = run_text(DOUBLE, "cuda", timed=True)
    assert (row.verdict, row.timing) == ("ok", "native")
    assert 0 < row.run_ms < 1


@pytest.mark.slow
def test_cuda_says_why_it_does_not_start(gpu, run_with):
    row = run_with(CUDA_VISIBLE_DEVICES="")
    assert row.message.endswith("CUDA does not start: no CUDA-capable device is detected")


@needs_nvcc
@pytest.mark.slow
def test_a_report_names_the_cuda_that_it_was_made_with():
    repro = kit.export(kit.parse("def @main(%x: float16) { round(%x) }"), "cuda")
    assert repro.confirmed
    assert re.search(r"(?m)^- .*nvcc \d+\.\d+", repro.files()["report.md"].decode())

"""Which pairs of a target and a TVM become `unsupported` rows, and which refuse the whole run."""

import json
import subprocess
import sys

import pytest

import kit
from kit.errors import InputError

DOUBLING = "def @main(%x: Tensor[(4), float32]) { %x + %x }"


def test_a_target_that_cannot_run_is_a_row_unless_it_is_alone(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    table = kit.run(kit.parse(DOUBLING), ["c", "reference"])
    assert list(table.verdict) == ["unsupported", "ok"]
    assert "needs a C++ compiler" in table.message[0]
    with pytest.raises(InputError, match="'c' cannot run here"):
        kit.run(kit.parse(DOUBLING), ["c"])


def test_a_hunt_needs_all_of_its_targets(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match="'c' cannot run here"):
        kit.hunt(store=tmp_path / "hunt.db", count=1, targets=["llvm", "c"])


def test_a_misspelling_or_a_missing_tvm_refuses_the_whole_run(monkeypatch, tmp_path):
    with pytest.raises(InputError, match="did you mean FoldConstant"):
        kit.run(kit.parse(DOUBLING), ["llvm", kit.target("llvm", passes=["FoldConstnt"])])
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="relay-lab tvm add 0\\.25"):
        kit.run(kit.parse(DOUBLING), ["llvm"], tvm=["0.27", "0.25"])


@pytest.mark.other_tvm
def test_the_command_runs_the_other_pairs(need_tvm, tmp_path):
    need_tvm("0.26")
    (path := tmp_path / "doubling.relay").write_text(DOUBLING)
    command = [sys.executable, "-m", "kit.cli", "run", path, "--json", "--tvm", "0.26"]
    command += ["--target", "aarch64"]
    assert subprocess.run(command, capture_output=True).returncode == 2
    printed = subprocess.check_output([*command, "--target", "llvm"], text=True)
    arm, llvm = map(json.loads, printed.splitlines())
    assert (arm["verdict"], llvm["verdict"]) == ("unsupported", "ok")
    assert "works only with TVM" in arm["message"]

import subprocess
import sys

import pytest

import kit


def test_run_gives_a_row_for_each_program_and_target():
    programs = [kit.parse("def @main(%x: int32) { %x * 2 }", "double"), kit.generate(1)]
    table = kit.run(programs[:1], ["reference", "llvm"], inputs={"x": 21})
    assert table[["program", "target", "verdict"]].to_numpy().tolist() == [
        ["double", "reference", "ok"],
        ["double", "llvm", "ok"],
    ]
    assert table.outputs[1][0] == 42
    assert list(kit.run(programs, "reference").program) == ["double", "seed-1"]


def test_a_sweep_labels_its_rows():
    table = kit.sweep("depth", [1, 2], seeds=2, targets="reference", adt=0)
    assert table[["depth", "seed"]].to_numpy().tolist() == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert list(kit.run_seeds([5, 9], "reference").seed) == [5, 9]


def test_run_refuses_what_is_not_a_program():
    with pytest.raises(kit.InputError, match="takes programs"):
        kit.run("def @main() { 1 }")


def test_a_program_shows_itself_as_a_graph():
    assert "<svg" in kit.generate(1)._repr_mimebundle_()["image/svg+xml"]


def test_the_users_process_never_imports_tvm():
    script = "import kit, sys; kit.run(kit.generate(1)); sys.exit('tvm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0

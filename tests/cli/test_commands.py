import json
import subprocess
import sys
from dataclasses import fields
from inspect import signature
from pathlib import Path

import pytest

import kit
from kit.cli.programs import generate
from tests.cli.command import CONVNET, command
from tests.intake.samples import IMPORTS, MODULE


def test_generate_prints_what_the_function_gives():
    done = command("generate", "--seed", 7, "--depth", 3, "--adt", 1, "--dtypes", "int8, float32")
    assert done.stdout == kit.generate(7, depth=3, adt=1, dtypes=["float32", "int8"]).astext()


def test_every_setting_is_an_option_of_generate():
    assert {field.name for field in fields(kit.Settings)} <= set(signature(generate).parameters)


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "kit.cli", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pandas", "rich", "lark", "jinja2", "tvm"})


def test_an_example_is_printed_with_its_comments():
    text = command("examples", "tree").stdout
    assert "// An expression tree" in text
    assert kit.parse(text).same_as(kit.example("tree"))


def test_generate_writes_a_file_a_seed_and_keeps_edits(tmp_path):
    assert command("generate", "--seed", 4, "--count", 2, "--out", tmp_path).returncode == 0
    assert kit.load(tmp_path / "seed-5.relay").same_as(kit.generate(5))
    (tmp_path / "seed-5.relay").write_text("mine")
    assert command("generate", "--seed", 4, "--count", 2, "--out", tmp_path).returncode == 2
    assert (tmp_path / "seed-5.relay").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("a.relay", b"def @main"),
        ("a.types.relay", b"/* ty=Tensor[(1, 2, 4, 4), float32] */"),
        ("a.txt", b"OpCall nn.conv2d"),
        ("a.py", b"R.nn.conv2d"),
        ("a.dot", b"digraph"),
        ("a.svg", b"<svg"),
        ("a.png", b"\x89PNG"),
    ],
)
def test_a_program_is_saved_in_the_form_that_its_name_asks_for(name, mark, tmp_path):
    assert mark in kit.load(CONVNET / "program.relay").save(tmp_path / name).read_bytes()


def test_show_reads_a_file_as_windows_saves_it(tmp_path):
    clean = kit.generate(1)
    (tmp_path / "a.relay").write_text(clean.astext(), "utf-8-sig", newline="\r\n")
    assert command("show", tmp_path / "a.relay", "--as", "types").stdout == clean.typed_text()


def test_run_prints_a_json_row_for_each_target():
    targets = ["--target", "reference", "--target", "llvm"]
    done = command(
        "run", CONVNET / "program.relay", "--inputs", CONVNET / "inputs.json", *targets, "--json"
    )
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    expected = json.loads((CONVNET / "expected.json").read_text())
    assert [(row["verdict"], row["outputs"]) for row in rows] == [("ok", expected)] * 2
    assert done.returncode == 0


def test_a_fault_shows_in_the_table_and_the_exit_status():
    done = command(
        "run", Path(kit.__file__).parent / "runner/catalogue/if-branch-storage/program.relay"
    )
    assert done.returncode == 1
    assert "crash" in done.stdout
    assert "ok, with workaround" in done.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["show", "bad.relay"], "bad.relay:1:15: unknown operator ad"),
        (["show", "missing.relay"], "cannot read missing.relay"),
        (["show", CONVNET / "program.relay", "--out", "a.pdf"], "a.pdf: unknown suffix"),
        (["generate", "--depth", 99], "depth must be"),
        (["--port", 9000, "serve"], "put options after the command"),
        (["generate", "--count", 2], "--count needs --out"),
        (["run", CONVNET / "program.relay", "--target", "lvm"], "lvm"),
        (["run", CONVNET / "program.relay", "--inputs", "bad.relay"], "bad.relay:1:1: not JSON"),
    ],
)
def test_bad_input_gets_one_message(args, message, tmp_path):
    (tmp_path / "bad.relay").write_text("def @main() { ad(1, 2) }")
    done = command(*args, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_the_scripts_inputs_are_mentioned_only_if_they_are_used(tmp_path):
    call = 'vm = relax.VirtualMachine(tvm.compile(Module, "llvm"), tvm.cpu())\n'
    call += 'vm["main"](tvm.runtime.tensor(np.ones(2, "float32")))\n'
    (tmp_path / "report.py").write_text(f"{IMPORTS}{MODULE}{call}")
    (tmp_path / "mine.json").write_text('{"x": [3, 4]}')
    run = ("run", "report.py", "--target", "reference")
    assert "taken from the script" in command(*run, cwd=tmp_path).stderr
    given = command(*run, "--inputs", "mine.json", cwd=tmp_path)
    assert (given.returncode, given.stderr) == (0, "")

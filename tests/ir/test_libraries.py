"""Syntax from TVM's own libraries: matches on tuples, extern types, and no main."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import kit
from kit.cli import app

SWAP = "def @swap[A, B](%pair: (A, B)) { match (%pair) { (%a, %b) => (%b, %a) } }\n"
TWICE = "def @twice(%x: int32) { %x + %x }\n"
TWO_FUNCTIONS = """@I.ir_module
class Module:
    @R.function
    def first(x: R.Tensor((2,), "float32")):
        return x
    @R.function
    def second(x: R.Tensor((2,), "float32")):
        return x
"""


def show(tmp_path, text, *options):
    (file := tmp_path / "library.txt").write_text(text)
    return CliRunner().invoke(app, ["show", str(file), *options])


@pytest.mark.parametrize("subject", ["(%x, %y)", "((%x, %y))", "%pair"])
def test_a_match_takes_a_tuple_with_or_without_brackets_of_its_own(subject):
    program = kit.parse(f"""def @main(%x: float32, %y: float32) {{
      let %pair = (%x, %y);
      match {subject} {{ (%a, %b) => subtract(%a, %b) }}
    }}""")
    (row,) = kit.run(program, "llvm", inputs={"x": 5, "y": 3}, timed=False).itertuples()
    assert (row.verdict, row.outputs[0]) == ("ok", 2)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (SWAP + TWICE, ["def @swap[A, B]", "def @twice"]),
        (SWAP, ["def @swap[A, B]"]),
        ("type Colour { Red, Green }\n", ["type Colour"]),
        ('#[version = "0.0.5"]\nextern type Storage\n', ["type Storage"]),
        (TWO_FUNCTIONS, ["def first", "def second"]),
    ],
)
def test_show_needs_no_main(tmp_path, text, shown):
    done = show(tmp_path, text)
    assert done.exit_code == 0
    assert [part for part in [*shown, "main"] if part in done.stdout] == shown


def test_show_still_checks_a_library(tmp_path):
    done = show(tmp_path, SWAP + "def @bad(%x: int32) -> bool { %x }\n")
    assert "library.txt:2:" in done.stderr + str(done.exception)


@pytest.mark.other_tvm
def test_the_prelude_of_real_relay_is_shown_with_its_types(tmp_path, need_tvm):
    folder = Path(need_tvm("0.19").python).parents[1]
    (prelude,) = folder.glob("lib/*/site-packages/tvm/relay/std/prelude.rly")
    done = show(tmp_path, prelude.read_text(), "--as", "types")
    assert done.stdout.count("def @") == prelude.read_text().count("def @")
    assert "ty=fn [A, B](List[A], List[B]) -> List[(A, B)]" in done.stdout

import json
import re
import textwrap

import numpy as np
import pytest

import kit
from kit import intake
from kit.formats.tvmscript.module import TvmScriptModule
from tests.intake.samples import IMPORTS, MODULE, PASTED, RELAY, issue

OTHER = MODULE.replace("Module", "Other").replace("add", "multiply")


def lines_of(text):
    return [line.rstrip() for line in text.strip().splitlines()]


@pytest.mark.parametrize("way", PASTED)
def test_a_paste_gives_what_the_clean_text_gives(way):
    relay, script = (intake.read(PASTED[way](text)) for text in (RELAY, MODULE))
    assert relay.subject.same_as(kit.parse(RELAY))
    assert lines_of(script.subject.source) == lines_of(MODULE)
    assert relay.suggestion.options() == script.suggestion.options() == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(("text", "comment"), [(RELAY, "//"), (IMPORTS + MODULE, "#")])
def test_files_as_windows_saves_them(tmp_path, encoding, text, comment):
    saved = f"{comment} José\u2019s case\n{text}".replace("\n", "\r\n")
    (tmp_path / "case.TXT").write_bytes(saved.encode(encoding))
    assert kit.load(tmp_path / "case.TXT").astext() == kit.parse(text).astext()


def test_a_notebook_is_read_by_its_cells():
    cells = [{"source": text.splitlines(keepends=True)} for text in ("!pip install x", MODULE)]
    assert kit.parse(json.dumps({"cells": cells}).encode(), "a.ipynb").source == MODULE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04...", "is an archive"),
        (b"\x80\x04\x95\x10\x00\x00\x00", "is not text"),
        ("It crashes on my model.", "holds no program"),
        ("", "holds no program"),
        (issue(RELAY.replace("%x, %x", "%x, %y")), r"^report:26:11: .*%y"),
        (issue(MODULE.replace("(x, x)", "(x, x")), r"^report:29:\d+: not valid Python"),
        (issue(MODULE.replace("(x, x)", "(x, w)")), r"^report:29: .*uses w, which nothing"),
        (RELAY.replace("def @main", "dfe @main"), r"^report:6:1: unexpected 'dfe'"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_place(content, cause):
    with pytest.raises(kit.InputError, match=cause):
        kit.parse(content, "report")


@pytest.mark.parametrize(
    "text",
    [
        "fn (%x: int32) {\n  %x + 1\n}",
        "free_var %x: int32;\n\nadd(%x,\n 1)",
        "v0.0.4\ndef @main(%x: int32) { %x + 1 }\n// meta data omitted.",
        "mod = relay.fromtext('def @main(%x: int32) { %x + 1 }')",
    ],
)
def test_relay_is_found_in_each_form_that_tvm_prints(text):
    found = kit.parse(f"With this:\n\n{text}\n\nI get a crash.")
    assert found.same_as(kit.parse("def @main(%x: int32) { add(%x, 1) }"))


def test_a_saved_program_keeps_its_inputs_and_constants_inside_an_issue():
    program = kit.generate(3)
    found = kit.parse(issue(program.astext()))
    assert found.astext() == program.astext()


def test_several_programs_are_asked_about_by_name():
    text = f"{issue(MODULE)}\n```\n{OTHER}```\n```\n{RELAY}```"
    with pytest.raises(kit.Ambiguous) as asked:
        kit.parse(text)
    assert list(asked.value.names) == intake.candidates(text) == ["Module", "Other", "relay"]
    assert kit.parse(text, choose="Other").source == OTHER
    assert kit.parse(text, choose="relay").same_as(kit.parse(RELAY))
    with pytest.raises(kit.Ambiguous, match="nothing called 'Third'"):
        kit.parse(text, choose="Third")


def test_programs_with_one_name_are_told_apart_by_their_lines():
    before, after = "def @main(%x: int32) { %x }\n", "def @main(%x: int32) { -%x }\n"
    assert intake.candidates(before + after) == ["relay:1", "relay:2"]
    assert kit.parse(before + after, choose="relay:2").same_as(kit.parse(after))


def test_with_no_main_the_function_is_asked_about():
    relay = RELAY.replace("@main", "@outer")
    script = MODULE.replace("main", "first") + MODULE.split("\n", 2)[2].replace("main", "second")
    assert intake.candidates(relay) == ["twice", "outer"]
    assert kit.parse(relay, choose="@outer").same_as(kit.parse(RELAY))
    assert intake.candidates(script + OTHER) == ["Module.first", "Module.second", "Other"]
    with pytest.raises(kit.Ambiguous, match=r"no main.*first, second"):
        kit.parse(script)
    assert kit.parse(script + OTHER, choose="Module.second").entry == "second"
    assert kit.parse(script + OTHER, choose="second").entry == "second"


def test_the_only_public_function_is_called_with_a_note():
    report = intake.read(MODULE.replace("main", "forward"))
    assert report.subject.entry == "forward"
    assert "forward is called" in report.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "# from tvm.script import ir as I\n# from tvm.script import relax as R\n" + MODULE,
        MODULE.replace("@I.", "@tvm.script."),
        MODULE.removeprefix("@I.ir_module\n"),
        "from tvm.script import ir_module\n" + MODULE.replace("@I.", "@"),
        MODULE.replace("R.", "relax."),
        "import tvm.script.relax as Rx\n" + MODULE.replace("R.", "Rx."),
        MODULE.replace("R.add", "relax.op.add"),
        textwrap.dedent(MODULE.split("\n", 2)[2]),
        "def test_it():\n" + textwrap.indent(MODULE + "build(Module)\n", "    "),
        'n, dtype = 1, "float32"\nshape = (2 * n,)\n'
        + MODULE.replace('(2,), "float32"', "shape, dtype"),
        'Vector = R.Tensor((2,), "float32")\n'
        + MODULE.replace('R.Tensor((2,), "float32")', "Vector"),
    ],
)
def test_a_module_is_extracted_from_its_script(text):
    assert kit.parse(text).source.replace("'", '"') == MODULE


def test_a_value_that_the_script_changes_is_not_guessed():
    for setting in ("n = 2\nn = 3", "n = 2\nn += 1", "n = 2\nfor n in range(3): pass", "n = f()"):
        with pytest.raises(kit.NeedsTrust, match="uses n, which the surrounding Python"):
            kit.parse(f"{setting}\n{MODULE.replace('(2,)', '(n,)')}")


@pytest.mark.parametrize(
    "value", ["9**9**9", "[0] * 10**12", "np.ones((10**6, 10**6))", "1 << 2**40"]
)
def test_a_huge_value_is_not_evaluated(value):
    with pytest.raises(kit.NeedsTrust):
        kit.parse(f"n = {value}\n{MODULE.replace('(2,)', '(n,)')}")


@pytest.mark.parametrize(
    "text",
    [
        'n = TypeVar("n")\n' + MODULE.replace("(2,)", "(n,)"),
        MODULE.replace("(2,)", "(n,)").replace("main(", "main[n]("),
        "n = T.int64()\n" + MODULE.replace("(2,)", "(n,)"),
    ],
)
def test_symbolic_extents_are_kept(text):
    assert kit.parse(text).source == 'n = TypeVar("n")\n' + MODULE.replace("(2,)", "(n,)")


def with_constant(expression):
    return MODULE.replace("(x, x)", f"(x, {expression})")


def test_arrays_that_are_written_out_become_constants(tmp_path):
    text = 'w = np.arange(2).astype("float32") + 0.5\n' + with_constant("R.const(w)")
    module = kit.parse(text)
    assert isinstance(module, TvmScriptModule)
    assert [(constant.tolist(), constant.dtype) for constant in module.constants] == [
        ([0.5, 1.5], np.float32)
    ]
    again = kit.load(module.save(tmp_path / "saved.py"))
    assert again.source == module.source
    assert np.array_equal(again.constants, module.constants)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "metadata table is missing.*show_meta=True"),
        ('metadata = tvm.ir.load_json("""{\n  "root": 1,\n```\n```\n', "table is cut short"),
        ('metadata = tvm.ir.load_json("""{"root": 1}""")\n', "table cannot be read"),
        ('metadata = {"relax.expr.Constant": []}\n', "is not in the metadata table"),
    ],
)
def test_a_missing_table_is_named_as_the_cause(table, cause):
    with pytest.raises(kit.InputError, match=cause):
        kit.parse(table + with_constant('metadata["relax.expr.Constant"][0]'))


def test_relays_missing_table_is_named_too():
    with pytest.raises(kit.InputError, match=re.escape("#[metadata]")):
        kit.parse(issue("def @main() { meta[relay.Constant][0] }\n"))

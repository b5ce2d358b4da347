import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

import kit
from kit.runner.faults.records import known_faults
from kit.ui.reproducer import widget
from tests.ui.messages import ask, finish

TWO_FUNCTIONS = """
@I.ir_module
class Module:
    @R.function
    def cube(x: R.Tensor((2,), "int32")):
        y = R.power(x, R.const(3, "int32"))
        return y

    @R.function
    def twice(x: R.Tensor((2,), "int32")):
        return R.add(x, x)
"""
DOUBLING = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        return R.add(x, x)

vm = relax.VirtualMachine(tvm.compile(relax.transform.FoldConstant()(Module), "llvm"), tvm.cpu())
vm["main"](tvm.runtime.tensor(np.array([1, 2], "float32")))
"""
OTHER = "def @main(%x: Tensor[(2), float32]) { abs(%x) }"
SCRIPT = """
import pathlib
from tvm import relax

pathlib.Path({mark!r}).touch()
builder = relax.BlockBuilder()
x = relax.Var("x", relax.TensorType((2,), "float32"))
with builder.function("main", [x]):
    builder.emit_func_output(builder.emit(relax.op.abs(x)))
mod = builder.get()
"""


@pytest.fixture
def reproducer(tmp_path, monkeypatch):
    """Return a reproducer on a machine where no other TVM has been added."""
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return kit.reproducer()


def do(reproducer, action, panel="report_panel", **options):
    ask(getattr(reproducer, panel), action, **options)
    reproducer.wait()
    assert reproducer.banner.problem == {}
    return reproducer.report_panel.reading


def upload(reproducer, name, data):
    if isinstance(data, np.ndarray):
        np.save(file := io.BytesIO(), data)
        data = file.getvalue()
    message = {"action": "upload", "options": {"name": name, "first": True, "last": True}}
    reproducer.report_panel._handle_custom_msg(message, [memoryview(data)])
    reproducer.wait()
    return reproducer.report_panel.reading


def enter_everything(reproducer):
    do(reproducer, "paste", text=DOUBLING)
    do(reproducer, "type_inputs", text='{"x": [5, 6]}')
    do(reproducer, "type_expected", text='{"y": [10, 12]}')
    do(reproducer, "set_options", passes="FuseOps")
    return entered(reproducer)


def entered(reproducer):
    panel = reproducer.report_panel
    inputs = panel.latest.inputs and panel.latest.inputs[0]["x"].tolist()
    return inputs, panel.typed_inputs, panel.typed_expected, panel.form["passes"]


def test_another_report_starts_clean_and_the_last_one_comes_back_whole(reproducer):
    panel, mine = reproducer.report_panel, enter_everything(reproducer)
    do(reproducer, "paste", text=OTHER)
    assert (entered(reproducer), panel.latest.expected) == ((None, "", "", ""), None)
    do(reproducer, "reopen", number=panel.kept["left"]["number"])
    assert (panel.text, entered(reproducer)) == (DOUBLING, mine)
    [(number, label)] = panel.kept["earlier"]
    assert label.startswith("def @main")
    do(reproducer, "reopen", number=number)
    do(reproducer, "paste", text=DOUBLING)
    assert entered(reproducer) == mine


def test_the_last_reports_entries_can_be_taken_over(reproducer):
    mine = enter_everything(reproducer)
    do(reproducer, "paste", text=OTHER)
    do(reproducer, "adopt")
    assert (reproducer.report_panel.text, entered(reproducer)) == (OTHER, mine)


@pytest.mark.parametrize("way", ["pasted", "cleared first", "uploaded"])
def test_a_report_that_differs_in_one_word_starts_clean(reproducer, way):
    mine, similar = enter_everything(reproducer), DOUBLING.replace("R.add", "R.multiply")
    if way == "cleared first":
        do(reproducer, "paste", text="")
    if way == "uploaded":
        upload(reproducer, "issue.md", similar.encode())
    else:
        do(reproducer, "paste", text=similar)
    assert entered(reproducer) == (None, "", "", "FoldConstant")
    do(reproducer, "adopt")
    assert "R.multiply" in reproducer.program.astext()
    assert entered(reproducer) == mine


def test_an_edit_and_its_undoing_keep_what_was_entered(reproducer):
    mine, edited = enter_everything(reproducer), DOUBLING.replace("R.add", "R.multiply")
    do(reproducer, "paste", text=edited, in_place=True)
    assert entered(reproducer) == mine
    do(reproducer, "paste", text=DOUBLING, in_place=True, undone=True)
    assert (entered(reproducer), reproducer.report_panel.text) == (mine, DOUBLING)
    do(reproducer, "paste", text=OTHER, in_place=True, undone=True)
    assert entered(reproducer) == (None, "", "", "")


@pytest.fixture
def notebook(reproducer, monkeypatch):
    monkeypatch.setattr(widget, "get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr(widget, "_open", {})


def test_running_the_cell_again_gives_its_inputs_to_no_other_report(notebook, tmp_path):
    (inputs := tmp_path / "inputs.json").write_text('{"x": [5, 6]}')
    first = kit.reproducer(inputs=inputs)
    do(first, "paste", text=DOUBLING)
    assert entered(first)[0] == [5, 6]
    do(first, "paste", text=OTHER)
    assert kit.reproducer(inputs=inputs) is first
    first.wait()
    assert entered(first)[0] is None
    inputs.write_text('{"x": [7, 8]}')
    do(second := kit.reproducer(inputs=inputs), "paste", text=OTHER)
    assert entered(second)[0] == [7, 8]


def test_a_file_that_has_changed_is_read_again_and_is_not_trusted(notebook, tmp_path):
    mark, path = tmp_path / "ran", tmp_path / "report.py"
    path.write_text(script := SCRIPT.format(mark=str(mark)))
    (first := kit.reproducer(path)).wait()
    do(first, "trust", asked=first.report_panel.reading["asked"])
    mark.unlink()
    assert kit.reproducer(path).program is not None
    path.write_text(script.replace("abs", "exp"))
    assert kit.reproducer(path) is first
    first.wait()
    assert "trust" in first.report_panel.reading
    assert (first.program, mark.exists()) == (None, False)


def test_the_notes_say_whose_inputs_and_options_are_used(reproducer):
    assert do(reproducer, "paste", text=DOUBLING)["notes"] == [
        "Inputs: the report's own.",
        "Build: the report's own, unless you change the options below.",
    ]
    enter_everything(reproducer)
    assert reproducer.report_panel.reading["notes"] == [
        "Inputs: those that you typed, and not the report's own.",
        "Build: your options below, and not the report's own.",
        "Results are checked against your expected outputs.",
    ]
    assert "the report's own," in do(reproducer, "set_options", passes="FoldConstant")["notes"][1]


def test_npy_files_are_inputs_and_join_the_typed_ones(reproducer):
    text = "def @main(%a: int32, %b: int32, %c: Tensor[(2), float32]) { (%a, %b, %c) }"
    do(reproducer, "paste", text=text)
    problem = upload(reproducer, "data.npy", np.ones(2, "float32"))["problem"]
    assert "data.npy is for c. The program also needs a (int32), b (int32)" in problem
    problem = upload(reproducer, "seven.npy", np.array(7, "int32"))["problem"]
    assert problem.endswith("Name the file after it: a.npy or b.npy.")
    do(reproducer, "remove", name="seven.npy")
    upload(reproducer, "b.npy", np.array(7, "int32"))
    notes = do(reproducer, "type_inputs", text='{"a": 3}')["notes"]
    assert notes[0] == "Inputs: those that you typed, b from b.npy, c from data.npy."
    [inputs] = reproducer.report_panel.latest.inputs
    assert [array.tolist() for array in inputs.values()] == [3, 7, [1, 1]]
    assert reproducer.report_panel.text == text


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("x.npy", np.ones(3, "int8"), "x"),
        ("x.npy", np.array([None]), "Object arrays cannot be loaded"),
        ("x.npy", b"", "not a .npy file"),
        ("x.json", b"{", "not JSON"),
        ("shot.png", b"\x89PNG\0\0", "is not text"),
        ("all.zip", b"PK\x03\x04", "is an archive"),
        ("table.csv", b"a,b\n1,2", "holds no program"),
    ],
)
def test_a_bad_upload_is_explained_and_changes_no_text(reproducer, name, data, said):
    do(reproducer, "paste", text=DOUBLING)
    do(reproducer, "type_inputs", text='{"x": [5, 6]}')
    reading, panel = upload(reproducer, name, data), reproducer.report_panel
    assert said in (reading.get("problem") or reproducer.banner.problem["message"])
    assert (panel.text, panel.typed_inputs) == (DOUBLING, '{"x": [5, 6]}')


def test_an_uploaded_report_leaves_the_pasted_one_in_the_menu(reproducer):
    mine = enter_everything(reproducer)
    assert upload(reproducer, "other.relay", OTHER.encode())["ready"]
    [(number, _)] = reproducer.report_panel.kept["earlier"]
    do(reproducer, "reopen", number=number)
    assert (reproducer.report_panel.text, entered(reproducer)) == (DOUBLING, mine)


def test_a_typo_is_corrected_and_not_offered_trust(reproducer):
    reading = do(reproducer, "paste", text=DOUBLING.replace("R.add", "R.addd"))
    assert reading["problem"] == "The report:6: TVMScript has no R.addd; did you mean R.add?"
    assert (reading["line"], "trust" in reading) == (6, False)


@pytest.mark.slow
def test_each_cell_keeps_its_reduction_through_clicks_and_edits(reproducer):
    text = "def @main(%x: Tensor[(3), uint8]) { add(sign(multiply(%x, %x)), %x) }"
    do(reproducer, "paste", text=text)
    do(reproducer, "reproduce", form={"target": "llvm-quick"})
    survey, repro = reproducer.survey_panel, reproducer.repro_panel
    first, other = ({"line": line, "version": "0.27"} for line in ("as reported", "llvm"))
    with reproducer.banner.handling():  # The reduction cannot end before the click.
        ask(repro, "reduce")
        ask(survey, "choose", **other)
        assert (repro.phase, reproducer.report_panel.running) == ("ready", True)
        assert survey.table["lines"][0]["cells"][0]["mark"] == "reducing"
    reproducer.wait()
    assert (reproducer.repro, repro.status) == (None, "")
    assert not reproducer.viewer.summary.startswith("Reduced")
    do(reproducer, "choose", "survey_panel", **first)
    reduced = reproducer.repro
    assert reduced.program.node_count < reproducer.program.node_count
    assert "✓ confirmed" in repro.status
    assert reproducer.viewer.summary.startswith("Reduced")
    reproducer.viewer.tab = "repro.py"
    assert ("keyword", "import") in reproducer.sheet_panel.pane["text"]

    do(reproducer, "paste", text=text + " ", in_place=True)
    assert (reproducer.survey, reproducer.repro) == (None, None)
    do(reproducer, "reopen", number=reproducer.report_panel.kept["left"]["number"])
    assert reproducer.repro is reduced
    assert survey.table["lines"][0]["cells"][0]["mark"] == "reduced"


def test_it_asks_which_program_and_keeps_the_answer_through_an_edit(reproducer):
    reading = do(reproducer, "paste", text=TWO_FUNCTIONS)
    assert (list(reading["names"]), reproducer.program) == (["cube", "twice"], None)
    do(reproducer, "choose", name="twice")
    assert do(reproducer, "paste", text=TWO_FUNCTIONS + "\n", in_place=True)["ready"]
    assert reproducer.program.entry == "twice"
    assert "def twice" in reproducer.viewer.picture["svg"]
    assert do(reproducer, "paste", text="def @main() { 1 }")["ready"]


def test_pasted_code_runs_only_on_the_button_and_only_that_exact_text(reproducer, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    stale = do(reproducer, "paste", text=SCRIPT.format(mark=str(first)))
    question = do(reproducer, "paste", text=SCRIPT.format(mark=str(second)))
    assert reproducer.viewer.tab == "Script"
    assert ("keyword", "import") in reproducer.sheet_panel.pane["text"]
    do(reproducer, "trust", asked=stale["asked"])
    assert not second.exists()
    assert do(reproducer, "trust", asked=question["asked"])["ready"]
    second.unlink()
    assert do(reproducer, "type_inputs", text='{"x": [1, 2]}')["ready"]
    assert not second.exists()
    assert "trust" in do(reproducer, "paste", text=SCRIPT.format(mark=str(first)))
    assert not first.exists()


def test_bad_inputs_are_named_and_block_the_run(reproducer):
    do(reproducer, "paste", text="def @main(%x: Tensor[(2), int32]) { %x }")
    message = {"action": "upload", "options": {"name": "mine.json", "first": True, "last": False}}
    reproducer.report_panel._handle_custom_msg(message, [memoryview(b'{"x": [1,')])
    message["options"] |= {"first": False, "last": True}
    reproducer.report_panel._handle_custom_msg(message, [memoryview(b" 2, 3]}")])
    reproducer.wait()
    assert reproducer.report_panel.reading["problem"].startswith("mine.json: %x must be")
    with pytest.raises(kit.InputError, match="no program to run"):
        reproducer.reproduce()
    assert do(reproducer, "type_inputs", text='{"x": [1, 2]}')["ready"]


def test_the_reports_own_passes_fill_the_form_and_leave_with_it(reproducer):
    report = reproducer.report_panel
    do(reproducer, "set_options", opt_level=1)
    do(reproducer, "example")
    assert "ExpandMatmulOfSum" in report.form["passes"]
    assert report.form["opt_level"] == 1
    do(reproducer, "paste", text="def @main() { 1 }")
    assert (report.form["passes"], report.form["opt_level"]) == ("", None)
    assert any("needs TVM 0.19" in note for note in report.reading["notes"])


def test_a_failing_pass_opens_the_diff_tab_and_a_new_paste_clears_all(reproducer):
    do(reproducer, "paste", text=TWO_FUNCTIONS)
    do(reproducer, "choose", name="cube")
    do(reproducer, "reproduce", form={"target": "llvm-quick"})
    assert reproducer.survey_panel.finding["pass"][0] == "LegalizeOps fails."
    assert reproducer.viewer.tab == "Diff"
    assert ("function", "R.power") in reproducer.sheet_panel.pane["text"]
    assert reproducer.repro_panel.phase == "ready"
    do(reproducer, "paste", text="")
    assert (reproducer.survey, reproducer.sheet_panel.pane) == (None, {})
    assert reproducer.repro_panel.phase == "idle"


def test_stop_ends_the_survey_and_leaves_the_widget_usable(reproducer):
    do(reproducer, "example")
    ask(reproducer.report_panel, "reproduce")
    do(reproducer, "stop")
    assert not reproducer.report_panel.running
    assert not reproducer.survey.lines[-1].rows


@pytest.mark.slow
def test_the_explorer_reduces_a_failing_row_and_gives_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [fault] = (known for known in known_faults() if known.name == "unsigned-sign")
    program = kit.parse("def @main(%x: Tensor[(3), uint8]) { add(sign(multiply(%x, %x)), %x) }")
    explorer = kit.explorer(program, targets=["llvm-quick"])
    assert finish(explorer, "run").known[0] == fault.name
    ask(explorer.results_panel, "reduce", index=0)
    explorer.wait()
    assert explorer.banner.problem == {}
    assert explorer.program is explorer.repro.program
    assert explorer.program.summary.nodes < program.summary.nodes
    sent = []
    monkeypatch.setattr(explorer.repro_panel, "send", lambda *message: sent.append(message))
    ask(explorer.repro_panel, "download", name="repro.zip")
    ask(explorer.repro_panel, "save")
    ask(explorer.repro_panel, "save")
    archive = zipfile.ZipFile(io.BytesIO(sent[0][1][0]))
    for folder in ("repro", "repro (2)"):
        saved = {path.name: path.read_bytes() for path in (tmp_path / "saved" / folder).iterdir()}
        assert saved == {name: archive.read(name) for name in archive.namelist()}

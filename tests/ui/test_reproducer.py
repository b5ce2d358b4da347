import io
import zipfile

import pytest

import kit
from kit.runner.faults.records import known_faults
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


def test_it_asks_which_program_and_keeps_the_answer_through_an_edit(reproducer):
    reading = do(reproducer, "paste", text=TWO_FUNCTIONS)
    assert (list(reading["names"]), reproducer.program) == (["cube", "twice"], None)
    do(reproducer, "choose", name="twice")
    assert do(reproducer, "paste", text=TWO_FUNCTIONS + "\n")["ready"]
    assert reproducer.program.entry == "twice"
    assert "def twice" in reproducer.viewer.picture["svg"]
    assert do(reproducer, "paste", text="def @main() { 1 }")["ready"]


def test_pasted_code_runs_only_on_the_button_and_only_that_exact_text(reproducer, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    stale = do(reproducer, "paste", text=SCRIPT.format(mark=str(first)))["trust"]
    question = do(reproducer, "paste", text=SCRIPT.format(mark=str(second)))["trust"]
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
    report.form = report.form | {"opt_level": 1}
    do(reproducer, "example")
    assert "ExpandMatmulOfSum" in report.form["passes"]
    do(reproducer, "paste", text="def @main() { 1 }")
    assert (report.form["passes"], report.form["opt_level"]) == ("", 1)
    assert any("needs TVM 0.19" in note for note in report.reading["notes"])


def test_a_failing_pass_opens_the_diff_tab_and_a_new_paste_clears_all(reproducer):
    do(reproducer, "paste", text=TWO_FUNCTIONS)
    do(reproducer, "choose", name="cube")
    do(reproducer, "reproduce", form={"target": "llvm-quick"})
    assert reproducer.survey_panel.finding["pass"][0] == "LegalizeOps fails."
    assert reproducer.viewer.tab == "Diff"
    assert "R.power" in reproducer.sheet_panel.pane["text"]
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

"""Editing in the explorer, driven by the messages that the editor's view sends."""

import threading

import numpy as np
import pytest

import kit
from kit import limits
from kit.errors import InputError
from kit.formats.relay.gallery import find_example, list_examples
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.types import TensorType
from kit.semantics.budget import Budget
from kit.ui.programs.editor_text import EditorText
from tests.ui.editing import covered, listed, pick, text_of, type_text
from tests.ui.messages import ask, finish, move

GOOD = "// Mine.\ndef @main(%x: int32) {\n  let %y = %x * 2;\n  negative(%y)\n}\n"
BAD = GOOD.replace("%x * 2", "%x * 2f")
WEIGHTS, INPUT = np.array([1, 2], "float32"), np.array([10, 20], "float32")


@pytest.fixture
def explorer():
    return kit.explorer(depth=1, ops=2, targets=["reference"])


@pytest.fixture
def weighted():
    """An explorer of a program that, like a generated one, has no text of its own."""
    x = n.Var("x", TensorType((2,), "float32"))
    main = n.Function((x,), n.OpCall("add", (n.Local(x), n.Constant.of(WEIGHTS))))
    program = Program.from_module(Module({"main": main}), [{"x": INPUT}], "weighted")
    return kit.explorer(program, targets=["reference"])


def choose(explorer, name):
    ask(explorer.settings_panel, "choose_preset", name=name)


def save(explorer, folder, monkeypatch):
    monkeypatch.chdir(folder)
    ask(explorer.exports_panel, "save_program")
    return max((folder / "saved").iterdir(), key=lambda file: file.stat().st_mtime_ns)


def test_the_graph_the_types_and_the_relax_follow_the_text(explorer):
    viewer = explorer.viewer
    type_text(explorer, GOOD)
    assert "negative" in viewer.picture["svg"]
    viewer.set_state({"beside": "Types"})
    type_text(explorer, GOOD.replace("negative(%y)", "%y > 0"))
    assert listed(viewer).split("\n") == [
        "",
        "@main: fn (int32) -> bool;  %x: int32",
        "%y: int32",
        "bool",
        "",
        "",
    ]
    viewer.set_state({"beside": "Relax"})
    type_text(explorer, GOOD.replace("negative", "abs"))
    assert listed(viewer) == explorer.program.relax()
    assert ("function", "R.abs") in viewer.runs


@pytest.mark.parametrize(
    ("text", "line", "marked", "reason"),
    [
        (BAD, 3, "%x * 2f", "multiply"),
        (GOOD.replace("%y)", "%z)"), 4, "%z", "%z is not defined"),
        (GOOD.replace("2;", "2 $"), 3, "$", "unexpected character"),
        (GOOD[:-2], 4, "", "ends too early"),
        ("", 1, "", "ends too early"),
        ("\ufeff// é😀\r\ndef @main() {\r\n\t/* 😀 */ %no\r\n}", 3, "%no", "not defined"),
        ("def @other() { 1 }", None, None, "no @main"),
    ],
)
def test_an_error_is_marked_in_place_and_the_picture_stays(explorer, text, line, marked, reason):
    viewer = explorer.viewer
    type_text(explorer, GOOD)
    picture = viewer.picture["svg"]
    type_text(explorer, text)
    assert reason in viewer.error["reason"]
    assert viewer.error.get("line") == line
    assert marked is None or covered(viewer, viewer.error) == marked
    assert (viewer.picture["svg"], explorer.banner.problem) == (picture, {})
    type_text(explorer, GOOD)
    assert viewer.error == {}


def test_run_runs_the_text_and_nothing_uses_an_older_program(explorer, tmp_path, monkeypatch):
    type_text(explorer, GOOD)
    assert list(finish(explorer, "run")["verdict"]) == ["ok"]
    ran = explorer.results_panel.batch
    assert ran.base.program.same_as(kit.parse(GOOD))

    ask(explorer.exports_panel, "report_copy", code=explorer.cell, is_copied=True)
    type_text(explorer, BAD)
    assert explorer.banner.messages == []
    uses = [(explorer.run_panel, "run"), (explorer.viewer, "run"), (explorer.exports_panel, "copy")]
    for panel, action in [*uses, (explorer.exports_panel, "save_picture")]:
        ask(panel, action)
        assert "has an error on line 3" in explorer.banner.problem["message"]
    assert explorer.results_panel.batch is ran
    with pytest.raises(InputError, match="line 3"):
        _ = explorer.program
    assert save(explorer, tmp_path, monkeypatch).read_text().startswith(BAD)
    explorer.viewer.set_state({"tab": "Passes"})
    assert (explorer.pass_viewer.busy, explorer.pass_viewer.trace) == (False, None)
    assert "has an error" in explorer._repr_mimebundle_()["text/plain"]


def test_the_caret_selects_a_node_and_a_click_marks_its_text(explorer):
    viewer = explorer.viewer
    type_text(explorer, "\ufeff/* 😀😀😀😀😀😀 */\t" + GOOD.replace("%x * 2", "3 * 2"))
    assert [fact for _, fact in pick(explorer, "negative")["facts"]] == ["int32", "-6"]
    assert pick(explorer, "}")["title"] == "def @main"
    product = pick(explorer, "  let")
    assert product["title"] == pick(explorer, "y)")["title"] == "multiply"
    assert (viewer.picture["focus"], viewer.marked["scroll"]) == (product["key"], False)
    ask(viewer, "select", key=product["key"])
    assert (covered(viewer, viewer.marked), viewer.marked["scroll"]) == ("3 * 2", True)


def test_an_edit_keeps_the_constants_and_the_inputs_while_they_fit(weighted, tmp_path, monkeypatch):
    text = text_of(weighted).replace("add", "subtract") + "// Mine.\n"
    assert "metadata" not in text and "inputs" not in text
    type_text(weighted, text)
    assert pick(weighted, "subtract")["facts"][1][1] == "[9., 18.]"

    type_text(weighted, text.replace("(2,)", "(3, 2)").replace("(2)", "(3, 2)"))
    assert "%x must be" in weighted.viewer.misfit
    assert list(finish(weighted, "run")["verdict"]) == ["ok"]
    type_text(weighted, text)
    assert weighted.viewer.misfit == ""

    file = save(weighted, tmp_path, monkeypatch)
    assert (file.name, file.read_text()[: len(text)]) == ("weighted-edited.relay", text)
    for program in (kit.load(file), eval(weighted.code).program):
        assert program.same_as(weighted.program)
        np.testing.assert_array_equal(program.input_sets[0]["x"], INPUT)
    assert "// Mine." in text_of(kit.explorer(kit.load(file)))


def test_inputs_in_the_text_can_be_edited_and_are_not_saved_once_they_misfit(explorer):
    choose(explorer, "option")
    text = text_of(explorer).replace('"values": 0', '"values": 7')
    type_text(explorer, text)
    assert pick(explorer, "match (")["facts"][1][1] == "6"
    type_text(explorer, text.replace("@main(", "@main(%new: bool, "))
    assert "no value for %new" in explorer.viewer.misfit
    assert eval(explorer.code).program.inputs()[0].keys() == {"new", "top", "bottom"}


def test_a_lone_expression_is_saved_so_that_it_loads(explorer):
    type_text(explorer, "1 + 2")
    assert eval(explorer.code).program.same_as(explorer.program)


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_program_means_the_same_after_a_comment_is_typed(seed):
    explorer = kit.explorer(seed=seed)
    before = explorer.program
    type_text(explorer, "// Mine.\n" + text_of(explorer))
    assert explorer.program is not before
    assert explorer.program.astext() == before.astext()
    assert EditorText.of(before).saved() == before.astext()
    reopened = EditorText.of(kit.parse(before.astext()))
    assert "// inputs" not in reopened.text or len(before.astext()) < 5000
    assert kit.parse(reopened.saved()).astext() == before.astext()


def test_each_example_opens_and_is_saved_as_it_was_written():
    for example in list_examples():
        document = EditorText.of(example.program)
        assert document.text == document.saved() == example.text


@pytest.mark.parametrize("text", [GOOD, BAD], ids=["good", "bad"])
@pytest.mark.parametrize(
    "leave",
    [
        lambda explorer: move(explorer, depth=2),
        lambda explorer: choose(explorer, "Small"),
        lambda explorer: choose(explorer, "tree"),
        lambda explorer: ask(explorer.results_panel, "show_program", index=0),
        lambda explorer: explorer._show_reduced(kit.example("tree")),
    ],
    ids=["slider", "preset", "example", "row", "reduction"],
)
def test_an_edit_is_kept_when_another_program_is_shown(explorer, text, leave):
    finish(explorer, "run")
    type_text(explorer, text)
    leave(explorer)
    assert text_of(explorer) != text
    assert (explorer.viewer.way_back, explorer.viewer.error) == ("seed-0 edited", {})
    ask(explorer.viewer, "go_back")
    assert (text_of(explorer), explorer.viewer.way_back) == (text, "")
    assert bool(explorer.viewer.error) == (text == BAD)
    assert explorer.settings_panel.chosen == "seed-0 edited"


def test_a_tick_box_does_not_replace_an_edit_that_has_never_parsed():
    explorer = kit.explorer(dtypes=["float16", "float32"], targets=["reference"])
    type_text(explorer, BAD)
    explorer.targets_panel.set_state({"ticked": ["c"]})
    assert text_of(explorer) == BAD
    assert not explorer.run_panel.has_seeds


def test_no_edit_overwrites_another(explorer):
    texts = [f"{GOOD}// {number}" for number in range(3)]
    for entry, text in zip(["tree", "option", "tree"], texts, strict=True):
        choose(explorer, entry)
        assert text_of(explorer) == find_example(entry).text
        type_text(explorer, text)
    label, entries = explorer.settings_panel.menu[0]
    names = [name for name, _, _ in entries]
    assert (label, names) == ("Yours", ["tree edited", "option edited", "tree edited 2"])
    for name, text in zip(names, texts, strict=True):
        choose(explorer, name)
        assert text_of(explorer) == text


def test_a_row_opens_the_text_that_was_run_and_keeps_the_later_one(explorer):
    type_text(explorer, GOOD)
    finish(explorer, "run")
    type_text(explorer, BAD)
    for _ in range(2):
        ask(explorer.results_panel, "show_program", index=0)
        assert (text_of(explorer), explorer.settings_panel.chosen) == (GOOD, "seed-0 edited 2")
    choose(explorer, "seed-0 edited")
    assert text_of(explorer) == BAD


@pytest.mark.parametrize("moves", [1, 12])
def test_text_that_arrives_after_a_slider_has_moved_is_kept(explorer, moves):
    text_of(explorer)
    earlier = explorer.viewer.document["id"]
    for seed in range(moves):
        move(explorer, seed=seed + 1)
    type_text(explorer, GOOD, document=earlier)
    assert explorer.viewer.document["id"] == earlier
    assert explorer.program.same_as(kit.parse(GOOD))


def test_the_browsers_copy_restores_an_edit_in_a_new_kernel(weighted, explorer):
    text = text_of(weighted).replace("add", "subtract")
    type_text(weighted, text)
    copy = {"origin": "weighted", "text": text, "hidden": weighted.viewer.backup}
    for widget in (weighted, explorer, explorer):
        ask(widget.viewer, "recover", copies=[copy])
        assert [name for name, _, _ in widget.settings_panel.menu[0][1]][-1] == "weighted edited"
    ask(explorer.viewer, "go_back")
    assert explorer.program.astext() == weighted.program.astext()


def test_typing_never_waits_for_the_reference(explorer, monkeypatch):
    running, check_time = threading.Event(), Budget.check_time
    monkeypatch.setattr(Budget, "check_time", lambda budget: (running.set(), check_time(budget)))
    monkeypatch.setattr(limits, "CLICK_SECONDS", 10**6)
    monkeypatch.setattr(limits, "STEPS", 10**12)
    endless = "def @main(%x: int32) -> int32 { @main(%x) }"
    type_text(explorer, endless, endless.rindex("@main"))
    assert "still computing" in explorer.viewer.inspection["facts"][1][1]
    assert running.wait(60)
    task = explorer.viewer.tasks.current
    type_text(explorer, GOOD)
    assert task.done.wait(60)


def test_the_reproducer_shows_the_text_but_takes_no_edit():
    reproducer = kit.reproducer(GOOD)
    reproducer.wait()
    assert text_of(reproducer) == GOOD
    assert pick(reproducer, "negative")["title"] == "negative"
    assert not reproducer.viewer.editable and "edit" not in reproducer.viewer.actions

"""The explorer's Python side, driven by the messages that its views send."""

import pytest

import kit
from kit.errors import InputError
from kit.formats.relay.gallery import find_example
from kit.runner.faults.records import known_faults
from kit.runner.rows import duration
from kit.ui import plots
from kit.ui.controls import PRESETS, SLIDERS
from kit.ui.exports import save_new
from tests.ui.messages import ask, finish, move

BRANCHING = """
def @main(%x: int32) {
  let %double = fn (%n: int32) { %n * 2 };
  let %six = %double(3);
  if (%six > 5) { %double(%six) } else { negative(%x) }
}
"""


def pick(explorer, text):
    explorer.viewer.tab = "Relay"
    ask(explorer.viewer, "select_in_text", offset="".join(explorer.viewer.text).index(text))
    return explorer.viewer.inspection


def test_the_code_reproduces_the_state():
    explorer = kit.explorer(targets=["c"])
    move(explorer, seed=7, depth=3, adt=1, ops=10, dtypes=["int8", "float32"])
    again = eval(explorer.code)
    assert again.program.astext() == explorer.program.astext() != kit.generate().astext()
    assert again.settings_panel.values == explorer.settings_panel.values
    assert again.targets_panel.ticked == ["c"]


def test_a_given_program_can_be_copied_left_and_returned_to():
    program = kit.parse(BRANCHING)
    explorer = kit.explorer(program)
    assert eval(explorer.code).program.same_as(program)
    ask(explorer.run_panel, "run_seeds", count=2)
    assert "not generated" in explorer.banner.problem["message"]
    move(explorer, depth=2)
    assert explorer.program.same_as(kit.generate(depth=2))
    ask(explorer.settings_panel, "choose_preset", name="Your program")
    assert explorer.program is program


def test_an_example_comes_with_its_notice_its_comments_and_its_name():
    explorer, tree = kit.explorer(kit.parse(BRANCHING)), find_example("tree")
    given = explorer.program
    ask(explorer.settings_panel, "choose_preset", name="tree")
    explorer.targets_panel.ticked = [
        "c"
    ]  # It lacks float16, which must not bring on a new program.
    explorer.viewer.tab = "Example"
    assert (explorer.viewer.notice, explorer.viewer.text[0]) == (tree.notice, tree.text)
    assert explorer.code == "kit.explorer(kit.example('tree'), targets=['c'])"
    assert eval(explorer.code).settings_panel.presets["chosen"] == "tree"
    ask(explorer.settings_panel, "choose_preset", name="Your program")
    assert (explorer.program, explorer.viewer.tab, explorer.viewer.notice) == (given, "Graph", "")


def test_every_preset_and_both_ends_of_every_slider_give_a_picture():
    explorer = kit.explorer()
    for name in PRESETS:
        ask(explorer.settings_panel, "choose_preset", name=name)
        assert explorer.settings_panel.presets["chosen"] == name
    for slider in SLIDERS.values():
        ask(explorer.settings_panel, "choose_preset", name="Small")
        for position in (slider.low, slider.high):
            move(explorer, **{slider.name: position})
            assert explorer.banner.problem == {}
            assert explorer.viewer.picture["svg"] == explorer.program.svg()


def test_bad_settings_are_a_message_and_keep_the_program():
    explorer = kit.explorer()
    program = explorer.program
    move(explorer, dtypes=[])
    assert explorer.banner.problem.keys() == {"message"}
    assert "dtype" in explorer.banner.problem["message"]
    assert explorer.program is program
    move(explorer, dtypes=["float32"])
    assert explorer.banner.problem == {}


def test_any_other_exception_is_shown_as_the_kits_bug():
    explorer = kit.explorer()
    explorer.viewer.actions["select"] = lambda: 1 / 0
    ask(explorer.viewer, "select")
    assert "bug in Relay Lab" in explorer.banner.problem["message"]
    assert "ZeroDivisionError" in explorer.banner.problem["trace"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": ["tpu"]}, "no target 'tpu'"),
        ({"program": "a.relay"}, "kit.load"),
        ({"step_around": {"llvm": ["unsigned-sign"]}}, "must name a kit.target"),
        ({"step_around": {"llvm": ["unheard-of"]}}, "no known fault 'unheard-of'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        kit.explorer(**arguments)


def test_inspection_gives_type_value_and_line():
    explorer = kit.explorer(kit.parse(BRANCHING))
    product = pick(explorer, "multiply")
    assert product["facts"] == [
        ("type", "int32"),
        ("value on input set 1 (first of 2)", "6"),
    ]
    line = explorer.program.astext().splitlines()[product["line"]["number"] - 1]
    assert line.strip() == "".join(product["line"]["parts"]) == "multiply(%n, 2)"
    assert pick(explorer, "%six, 5")["title"] == "call %double"
    skipped = pick(explorer, "negative")
    assert skipped["facts"][1][1] == "did not run"
    explorer.viewer.set_state({"tab": "Graph", "dim": True})
    assert skipped["key"] in explorer.viewer.idle
    assert product["key"] not in explorer.viewer.idle


def test_hidden_tabs_are_filled_only_when_shown():
    explorer = kit.explorer()
    assert not any(explorer.viewer.text)
    explorer.viewer.tab = "AST"
    move(explorer, seed=1)
    assert explorer.viewer.text[0] == kit.generate(1).ast()
    explorer.viewer.tab = "Graph"
    assert explorer.viewer.picture["svg"] == kit.generate(1).svg()


def test_a_known_fault_and_its_retry_with_a_workaround_are_explained():
    fault = next(known for known in known_faults() if known.name == "if-branch-storage")
    explorer = kit.explorer(kit.load(fault.program_path), targets=[fault.target, "reference"])
    assert list(finish(explorer, "run")["stepped_around"]) == [False, True, False]
    failed, retried, _ = explorer.results_panel.table["rows"]
    assert failed["cells"]["verdict"].startswith("✗")
    assert fault.name in failed["cells"]["note"]
    assert fault.description.strip() in failed["details"]
    assert retried["cells"]["verdict"] == "✓ ok"
    assert fault.workaround.description.strip() in retried["details"]
    assert explorer.results_panel.progress["done"] == 2


def test_a_sweep_labels_its_rows_and_each_leads_back_to_its_program():
    explorer = kit.explorer(seed=3, ops=2, targets=["llvm-quick"])
    table = finish(explorer, "sweep", setting="adt", count=2)
    pairs = [(adt, seed) for adt in (0, 0.25, 0.5, 0.75, 1) for seed in (3, 4)]
    asked = table[~table["stepped_around"]]
    assert list(zip(asked["adt"], asked["seed"], strict=True)) == pairs
    assert "currentColor" in explorer.results_panel.plot
    assert plots.plot(table).axes[0].get_xlabel() == "adt"
    ask(explorer.results_panel, "show_program", index=9)
    assert explorer.program.same_as(kit.generate(4, ops=2, adt=1))
    assert explorer.settings_panel.values["adt"] == 1


def test_plots_show_the_times_of_right_answers_only():
    explorer = kit.explorer(targets=["llvm-quick"], **PRESETS["Tensors only"], ops=3)
    table = finish(explorer, "run_seeds", count=3)
    table = table[table["verdict"] == "ok"].reset_index(drop=True)
    table.loc[0, "verdict"] = "mismatch"
    assert list(plots.plot(table).axes[0].lines[0].get_xdata()) == list(table["run_ms"][1:])
    with pytest.raises(InputError, match="nothing to plot"):
        plots.plot(table[:1])


def test_saving_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = kit.explorer(seed=5)
    for action in ("save_program", "save_program", "save_picture", "save_table"):
        ask(explorer.exports_panel, action)
    assert "no table" in explorer.banner.problem["message"]
    programs = list(tmp_path.glob("saved/*.relay"))
    assert [kit.load(path).same_as(explorer.program) for path in programs] == [True, True]
    assert [path.read_text() for path in tmp_path.glob("saved/*.svg")] == [explorer.program.svg()]
    assert save_new(tmp_path, "../<text>.relay", "").parent == tmp_path


def test_a_saved_notebook_gets_the_picture():
    explorer = kit.explorer(seed=2)
    assert explorer._repr_mimebundle_()["image/svg+xml"] == kit.generate(2).svg()


def test_durations():
    assert [duration(0.01234, 0.00051), duration(250.4), duration(1500)] == [
        "12.3 ± 0.51 µs",
        "250 ms",
        "1.5 s",
    ]

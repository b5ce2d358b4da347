"""Targets, versions, variants and comparisons in the explorer, driven by its views' messages."""

import time
from dataclasses import replace

import pytest

import kit
from kit.draw.labels import short_type
from kit.errors import InputError
from kit.ir.types import ANY, TensorType
from kit.runner.rows import Row, to_frame
from kit.runner.targets import list_targets
from kit.semantics.verdict import Verdict
from kit.ui.batch import Batch
from kit.ui.source import ProgramSource
from tests.ui.messages import ask, finish, move

DOUBLING = "def @main(%x: Tensor[(4), float32]) { %x + %x }"


def timed_row(target, run_ms, tvm="0.27.0", timing="native", **more):
    times = {"compile_ms": 100.0, "run_ms": run_ms, "run_spread_ms": 0.01, "repeats": 20}
    return Row("p", target, tvm, Verdict.OK, timing=timing, **times, **more)


def test_every_target_is_listed_with_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path))
    panel = kit.explorer(kit.parse(DOUBLING)).targets_panel
    groups = {group["name"]: group for group in panel.groups}
    listed = [target["name"] for group in panel.groups for target in group["targets"]]
    assert sorted(listed) == sorted(target.name for target in list_targets())
    assert groups["Real Relay"]["unavailable"] == "it needs TVM 0.19"
    assert "third party" in groups["Real Relay"]["install"]["help"]
    assert not groups["This CPU"]["install"]
    assert [version["missing"] for version in panel.versions] == [False, True, True, True]


def test_the_code_reproduces_variants_the_switch_and_the_baseline():
    explorer = kit.explorer(depth=1, avoid=["sign"])
    panel = explorer.targets_panel
    ask(panel, "add_variant", base="llvm", opt_level=0, passes="FoldConstant, FuseOps", label=None)
    ask(panel, "add_variant", base='{"kind": "llvm"}', fast_math=True, label="it's <b>mine</b>")
    panel.set_state({"ticked": panel.ticked[1:], "for_targets": False})
    explorer.results_panel.set_state({"baseline": "it's <b>mine</b>"})
    move(explorer, scale=16, motifs=1)
    assert explorer.banner.problem == {}

    again = eval(explorer.code)
    assert again.code == explorer.code
    assert again._selection.targets == explorer._selection.targets
    assert len(again.targets_panel.ticked) == 3
    assert not again.targets_panel.for_targets
    assert again.results_panel.baseline == "it's <b>mine</b>"
    settings = {"depth": 1, "avoid": ["sign"], "scale": 16, "motifs": 1}
    assert again.program.same_as(kit.generate(**settings))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "llvm"}, "at least one option"),
        ({"base": "llvm", "opt_level": 1, "label": "c"}, "a name of its own"),
        ({"base": "c", "cpu": "native"}, "does not take the option cpu"),
        ({"base": '{"kind"'}, "not JSON"),
    ],
)
def test_a_bad_variant_is_a_message(options, message):
    explorer = kit.explorer(kit.parse(DOUBLING))
    ask(explorer.targets_panel, "add_variant", **options)
    assert explorer.banner.problem.keys() == {"message"}
    assert message in explorer.banner.problem["message"]
    assert explorer.targets_panel.ticked == ["llvm", "llvm-fused"]


def test_the_switch_restricts_the_generator_to_the_targets_and_says_so():
    settings = {"depth": 1, "dtypes": ["float16", "float32"]}
    explorer = kit.explorer(**settings)
    panel = explorer.targets_panel
    panel.set_state({"ticked": ["c"]})
    assert explorer.program.same_as(kit.generate(for_targets=["c"], **settings))
    assert (panel.overrides, explorer.settings_panel.held) == (
        "only float32",
        {"dtypes": ["float32"]},
    )
    assert eval(explorer.code).program.same_as(explorer.program)
    panel.set_state({"for_targets": False})
    assert explorer.program.same_as(kit.generate(**settings))
    assert (panel.overrides, explorer.settings_panel.held) == ("", {})


def test_a_row_leads_back_to_its_program_after_the_targets_have_changed():
    explorer = kit.explorer(depth=1, ops=2, dtypes=["float16", "float32"], targets=["reference"])
    ran = explorer.program
    finish(explorer, "run")
    explorer.targets_panel.set_state({"ticked": ["c"]})
    assert explorer.results_panel.stale
    ask(explorer.results_panel, "show_program", index=0)
    assert explorer.program is ran
    assert eval(explorer.code).program.same_as(ran)


def test_a_slider_that_the_targets_override_is_not_swept():
    source = ProgramSource.generate(0, {"depth": 1}, frozenset({"refs"}))
    with pytest.raises(InputError, match="lacks refs"):
        Batch.sweep(source, [kit.target("llvm")], "refs", 1)


def test_the_table_compares_with_the_chosen_baseline():
    explorer = kit.explorer(kit.parse(DOUBLING))
    panel = explorer.results_panel
    names = ["llvm", "llvm-fused", "llvm-native", "llvm-quick"]
    batch = Batch("doubling", ProgramSource(explorer.program), list(map(kit.target, names)))
    rows = [*map(timed_row, names[:3], [2, 1, 2.02]), timed_row(names[3], 9, timing="emulated")]
    batch.rows = [replace(row, target_position=position) for position, row in enumerate(rows)]

    def cells(name):
        return [row["cells"][name] for row in panel.table["rows"]]

    panel.begin(batch)
    assert cells("speedup") == ["baseline", "2×", "≈ 0.99×", ""]
    assert cells("note") == ["", "", "within noise", "emulated time"]
    assert cells("repeats") == ["20"] * 4
    panel.set_state({"baseline": "llvm-fused"})
    assert cells("speedup") == ["0.5×", "baseline", "0.5×", ""]
    assert explorer.results.speedup[0] == 0.5


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match="not among the targets"):
        kit.explorer(baseline="c")


def test_plots_keep_versions_variants_and_emulation_apart():
    rows = [
        timed_row("llvm", 1),
        timed_row("llvm", 2, tvm="0.25.0"),
        timed_row("llvm", 3, options="opt_level=0"),
        timed_row("aarch64", 40, timing="emulated"),
    ]
    axes = kit.plot(kit.compare(to_frame(rows), "llvm")).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "llvm @0.27",
        "llvm @0.25",
        "llvm opt_level=0 @0.27",
        "aarch64 (emulated)",
    ]
    with pytest.raises(InputError, match="all its columns"):
        kit.plot(to_frame(rows)[["target", "run_ms"]])


def test_a_size_sweep_is_plotted_on_log_axes():
    table = kit.size_sweep([2, 64], targets=["llvm-quick"], depth=1, ops=2)
    axes = kit.plot(table).axes[0]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert list(axes.lines[0].get_xdata()) == [2, 64]


def test_the_ast_tab_shows_relax_and_the_passes_tab_follows_the_sliders():
    explorer = kit.explorer(depth=1, ops=2, targets=["llvm-quick"])
    explorer.viewer.set_state({"tab": "AST", "language": "Relax"})
    move(explorer, seed=1)
    deadline = time.monotonic() + 60
    while explorer.viewer.text[0] == "Asking TVM…" and time.monotonic() < deadline:
        time.sleep(0.05)
    assert explorer.viewer.text[0] == kit.relax_ast(explorer.program)
    assert explorer.pass_viewer.trace is None
    explorer.viewer.set_state({"tab": "Passes"})
    move(explorer, seed=2)
    explorer.pass_viewer.wait()
    assert explorer.pass_viewer.trace.program is explorer.program


def test_the_relay_tab_holds_no_inputs_and_no_advice_for_code():
    explorer = kit.explorer(scale=4096, input_sets=1)
    explorer.viewer.tab = "Relay"
    text = "".join(explorer.viewer.text)
    assert "// inputs" not in text
    assert "show_meta_data" not in text


def test_an_unknown_extent_is_drawn_as_a_question_mark():
    assert short_type(TensorType((ANY, 3), "float32")) == "f32[?×3]"


@pytest.mark.other_tvm
def test_versions_go_side_by_side(need_tvm):
    need_tvm("0.19")
    need_tvm("0.26")
    explorer = kit.explorer(kit.parse(DOUBLING), targets=["llvm", "relay-vm"])
    explorer.targets_panel.set_state({"tvm": ["0.27", "0.26"]})
    explorer.results_panel.set_state({"baseline": "llvm @0.26"})
    assert set(finish(explorer, "run").verdict) == {"ok"}
    cells = [row["cells"] for row in explorer.results_panel.table["rows"]]
    assert [(cell["target"], cell["tvm"], cell["speedup"] == "baseline") for cell in cells] == [
        ("llvm", "0.27", False),
        ("llvm", "0.26", True),
        ("relay-vm", "0.19", False),
    ]
    assert eval(explorer.code)._selection.targets == explorer._selection.targets

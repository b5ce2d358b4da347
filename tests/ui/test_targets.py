"""Targets, versions, variants and comparisons in the explorer, driven by its views' messages."""

import pytest

import kit
from kit.errors import InputError
from kit.runner.targets import list_targets
from kit.ui.batch import Batch
from kit.ui.source import ProgramSource
from tests.ui.messages import ask, finish

DOUBLING = "def @main(%x: Tensor[(4), float32]) { %x + %x }"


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


def test_a_slider_that_the_targets_override_is_not_swept():
    source = ProgramSource.generate(0, {"depth": 1}, frozenset({"refs"}))
    with pytest.raises(InputError, match="lacks refs"):
        Batch.sweep(source, [kit.target("llvm")], "refs", 1)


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

from dataclasses import replace

import pytest

import kit
from kit.errors import InputError
from kit.runner.faults.records import known_faults
from kit.runner.rows import duration
from kit.ui import plots
from kit.ui.batch import Batch
from kit.ui.source import ProgramSource
from tests.ui.messages import ask, finish
from tests.ui.rows import timed_row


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


def test_durations():
    assert [duration(0.01234, 0.00051), duration(250.4), duration(1500)] == [
        "12.3 ± 0.51 µs",
        "250 ms",
        "1.5 s",
    ]


def test_the_table_compares_with_the_chosen_baseline():
    explorer = kit.explorer(kit.parse("def @main(%x: Tensor[(4), float32]) { %x + %x }"))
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

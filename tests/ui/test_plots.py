import pytest

import kit
from kit.errors import InputError
from kit.runner.rows import to_frame
from kit.ui import plots
from kit.ui.controls import PRESETS
from tests.ui.messages import finish
from tests.ui.rows import timed_row


def test_plots_show_the_times_of_right_answers_only():
    explorer = kit.explorer(targets=["llvm-quick"], **PRESETS["Tensors only"], ops=3)
    table = finish(explorer, "run_seeds", count=3)
    table = table[table["verdict"] == "ok"].reset_index(drop=True)
    table.loc[0, "verdict"] = "mismatch"
    assert list(plots.plot(table).axes[0].lines[0].get_xdata()) == list(table["run_ms"][1:])
    with pytest.raises(InputError, match="nothing to plot"):
        plots.plot(table[:1])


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

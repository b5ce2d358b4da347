from dataclasses import replace

import pytest
from matplotlib.text import Text

import kit
from kit.api import labelled_frame
from kit.errors import InputError
from kit.runner.rows import to_frame
from kit.ui import plots
from tests.ui.rows import timed_row, untimed_row

NARROW = (370 / 96, 170 / 96)


def table_of(*programs, **columns):
    """Each program is a list of rows. `columns` give its labels."""
    rows = [
        replace(row, program=f"p{position}", position=position)
        for position, rows in enumerate(programs)
        for row in rows
    ]
    labels = [{name: values[at] for name, values in columns.items()} for at in range(len(programs))]
    return labelled_frame(rows, labels)


def caption(figure):
    return " ".join(figure.get_supxlabel().split())


def beside(axes):
    (child,) = axes.child_axes
    return [text.get_text() for text in (*child.get_xticklabels(), *child.get_yticklabels())]


def test_only_programs_that_every_target_ran_are_compared():
    pair = [timed_row("llvm", 3, run_spread_ms=2), timed_row("relay-graph", 2, run_spread_ms=2)]
    slow = [timed_row("llvm", 12), untimed_row("relay-graph", "unsupported")]
    figure = kit.plot(table_of(slow, pair, slow))
    run, _, speedup = figure.axes
    assert [list(marks.lines[0].get_xdata()) for marks in run.containers] == [[3], [2]]
    assert beside(speedup) == ["baseline", "1.5× (noise)"]
    assert caption(figure).startswith(
        "1 of 3 programs, timed on every target shown. Left out: 2 unsupported on relay-graph."
    )


def test_the_speedup_is_the_median_of_each_programs_ratio():
    times = [(1, 1), (6, 1), (100, 100)]  # The ratio of the medians is 6.
    table = table_of(*([timed_row("llvm", own), timed_row("c", other)] for own, other in times))
    assert beside(kit.plot(table).axes[-1]) == ["baseline", "1× (noise)"]
    assert beside(kit.plot(kit.compare(table, "c")).axes[-1]) == ["1× (noise)", "baseline"]


def test_the_caption_accounts_for_workarounds_load_and_untimed_targets():
    cuda = untimed_row("cuda", "compiled")
    mended = [untimed_row("llvm", "crash"), timed_row("llvm", 4, stepped_around=True)]
    table = table_of(
        [*mended, timed_row("c", 2), cuda],
        [timed_row("llvm", 4), timed_row("c", 2), cuda],
        [timed_row("llvm", 40, busy=True), timed_row("c", 2), cuda],
        [timed_row("llvm", 4)],
    )
    figure = kit.plot(table[::-1])
    assert sorted(label.get_text() for label in figure.axes[0].get_yticklabels()) == ["c", "llvm"]
    assert caption(figure) == (
        "2 of 4 programs, timed on every target shown. Not shown: cuda (not timed)."
        " Left out: 1 timed on a busy machine, 1 not timed on c."
        " Timed with a workaround: 1 on llvm. Bars are medians."
    )


@pytest.mark.parametrize("labels", [{}, {"depth": [1, 2], "seed": [0, 0]}])
def test_a_plot_says_so_if_no_program_can_be_compared(labels):
    first = [timed_row("llvm", 1), untimed_row("c", "error")]
    second = [untimed_row("llvm", "crash"), timed_row("c", 1)]
    figure = kit.plot(table_of(first, second, **labels))
    assert not figure.axes
    assert "nothing to compare. Left out: 1 failed on c, 1 failed on llvm." in caption(figure)


def test_a_single_targets_disturbed_times_are_shown_with_a_warning():
    figure = kit.plot(table_of([timed_row("llvm", 1)], [timed_row("llvm", 9, busy=True)]))
    assert list(figure.axes[0].lines[0].get_xdata()) == [1, 9]
    assert "Unreliable: 1 timed on a busy machine." in caption(figure)


@pytest.mark.parametrize("values", [[1, 2, 3], ["a", "b", "c"]])
def test_each_point_of_a_sweep_has_its_own_programs_and_count(values):
    both = [timed_row("llvm", 2), timed_row("c", 1)]
    one = [timed_row("llvm", 50), untimed_row("c", "unsupported")]
    setting = [value for value in values for _ in range(2)]
    table = table_of(both, both, both, one, one, one, depth=setting, seed=[0, 1] * 3)
    run = kit.plot(table.assign(version="1.0")).axes[0]
    assert list(run.lines[0].get_ydata()) == pytest.approx([2, 2, float("nan")], nan_ok=True)
    assert (run.get_xlabel(), beside(run)) == ("depth", ["2", "1", "0"])


@pytest.mark.parametrize("labels", [{}, {"depth": [1, 2], "seed": [0, 0]}])
def test_text_is_legible_and_inside_a_narrow_figure(labels):
    rows = [timed_row(name, 2, stepped_around=True) for name in ("llvm", "relay-interpreter", "c")]
    figure = kit.plot(table_of(rows, rows, **labels), NARROW)
    figure.draw_without_rendering()
    texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert min(text.get_fontsize() for text in texts) * 96 / 72 >= 11
    assert not any("*" in text.get_text() for text in texts)
    drawn = figure.get_tightbbox()
    assert figure.bbox_inches.contains(*drawn.min) and figure.bbox_inches.contains(*drawn.max)


def test_plots_show_the_times_of_right_answers_only():
    table = table_of(*([timed_row("llvm", ms)] for ms in (1, 2, 3)))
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

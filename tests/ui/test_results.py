import json
import threading
from dataclasses import replace

import pytest

import kit
from kit.errors import InputError
from kit.runner.faults.records import find_fault
from kit.runner.rows import duration
from kit.semantics.verdict import Verdict
from kit.ui import plots
from kit.ui.base.panel import Banner
from kit.ui.explorer import run_panel
from kit.ui.programs.controls import PRESETS
from kit.ui.programs.source import ProgramSource
from kit.ui.results.batch import Batch
from kit.ui.results.results_panel import ResultsPanel
from tests.ui.editing import type_text
from tests.ui.messages import ask, finish
from tests.ui.rows import timed_row

DOUBLING = "def @main(%x: Tensor[(4), float32]) { %x + %x }"
TARGETS = ["llvm", "llvm-fused", "llvm-native"]
OK = timed_row("", 1)
NEW = replace(OK, verdict=Verdict.MISMATCH)
KNOWN = replace(NEW, faults=("if-branch-storage",))
RETRIED = replace(OK, faults=KNOWN.faults, stepped_around=True)


@pytest.fixture
def explorer():
    return kit.explorer(kit.parse(DOUBLING), targets=["llvm-quick"])


def fill(batch, cells):
    """Give the batch a list of rows for each of its first cells."""
    for cell, rows in enumerate(cells):
        position, place = divmod(cell, len(batch.targets))
        where = {"position": position, "target_position": place, "target": TARGETS[place]}
        batch.rows += [replace(row, **where) for row in rows]
    return batch


def seeds(count, cells):
    return fill(Batch.seeds(ProgramSource.generate(0, {"ops": 1}), TARGETS, count), cells)


def counted(panel):
    return [count["text"] for count in panel.tally["counts"]]


def test_a_known_fault_and_its_workaround_are_one_line_but_two_rows():
    fault = find_fault("if-branch-storage")
    explorer = kit.explorer(kit.load(fault.program_path), targets=[fault.target, "reference"])
    table = finish(explorer, "run")
    assert list(table["stepped_around"]) == [False, True, False]
    line, reference = explorer.results_panel.lines
    assert line["verdict"] == f"known {table.verdict[0]}"
    assert line["note"].startswith("TVM has a known fault here. The times are with its workaround")
    assert line["run"] == duration(table.run_ms[1], table.run_spread_ms[1])
    (about,) = line["faults"]
    assert (about["description"], about["report"]) == (fault.description.strip(), fault.report)
    assert [build["message"] for build in line["builds"]] == list(table.message[:2])
    assert (line["reducible"], reference["reducible"]) == (True, False)
    assert counted(explorer.results_panel) == [
        "1 ok",
        "1 known TVM fault (right with a workaround)",
    ]


def test_a_sweep_labels_its_rows_and_each_leads_back_to_its_program():
    explorer = kit.explorer(seed=3, depth=1, ops=2, targets=["llvm-quick"])
    panel = explorer.results_panel
    table = finish(explorer, "sweep", setting="adt", count=2)
    pairs = [(adt, seed) for adt in (0, 0.25, 0.5, 0.75, 1) for seed in (3, 4)]
    asked = table[~table["stepped_around"]]
    assert list(zip(asked["adt"], asked["seed"], strict=True)) == pairs
    assert panel.grid["groups"][1] == {
        "caption": "adt 0.25",
        "programs": [[2, "adt 0.25, seed 3"], [3, "adt 0.25, seed 4"]],
    }
    assert panel.plot == {}
    panel.set_state({"plot_width": 800})
    assert "currentColor" in panel.plot["svg"]
    assert plots.plot(table).axes[0].get_xlabel() == "adt"
    ask(panel, "show_program", index=9)
    assert explorer.program.same_as(kit.generate(4, depth=1, ops=2, adt=1))
    assert explorer.settings_panel.values["adt"] == 1
    assert panel.plot_width == 0


def test_durations():
    assert [duration(0.01234, 0.00051), duration(250.4), duration(1500)] == [
        "12.3 ± 0.51 µs",
        "250 ms",
        "1.5 s",
    ]


def test_the_table_compares_with_the_chosen_baseline(explorer):
    panel = explorer.results_panel
    batch = Batch("doubling", ProgramSource(explorer.program), TARGETS)
    panel.finish(fill(batch, [[KNOWN, replace(RETRIED, run_ms=2)], [OK], [timed_row("", 2.02)]]))
    speedups = [line["speedup"] for line in panel.lines]
    assert speedups == ["baseline", "2.00× faster", "0.99×, within noise"]
    assert panel.lines[1]["note"] == "The baseline's time is with a workaround."
    panel.set_state({"baseline": "llvm-fused"})
    assert [line["speedup"] for line in panel.lines[:2]] == ["2.00× slower", "baseline"]
    assert explorer.results.speedup[1] == 0.5


def test_no_speedup_is_claimed_when_the_machine_was_busy(explorer):
    panel = explorer.results_panel
    panel.finish(seeds(1, [[timed_row("", 2, busy=True)], [OK], [OK]]))
    assert panel.cells["texts"] == ["~2 ms", "1 ms", "1 ms"]
    assert "The machine was busy for 1 run" in panel.cells["hint"]
    panel.set_state({"opened": 1})
    (line,) = panel.lines
    assert "×" not in line["speedup"]
    assert line["note"] == "The machine was busy, so no speed-up is claimed."


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match="not among the targets"):
        kit.explorer(baseline="c")


def test_the_tally_counts_the_cells_that_are_shown(explorer):
    panel, known = explorer.results_panel, "known TVM faults (right with a workaround)"
    cells = [*[[OK]] * 3, *[[KNOWN, RETRIED]] * 3, [OK], [NEW], [OK], [OK]]
    panel.update(batch := seeds(5, cells))
    assert (panel.cells["signs"], panel.tally["scope"]) == ("✓✓✓◇◇◇✓✗✓✓     ", "10 of 15")
    panel.finish(batch)
    assert (panel.cells["signs"], panel.tally["scope"]) == ("✓✓✓◇◇◇✓✗✓✓  ", "stopped at 10 of 15")
    assert counted(panel) == ["1 new fault", "6 ok", f"3 {known}"]
    panel.set_state({"filter": "with a fault"})
    assert (panel.cells["signs"], counted(panel)) == (
        "◇◇◇✓✗✓",
        ["1 new fault", "2 ok", f"3 {known}"],
    )
    panel.set_state({"filter": "with a new fault"})
    assert (panel.cells["signs"], counted(panel)) == ("✓✗✓", ["1 new fault", "2 ok"])
    assert panel.tally["scope"].endswith("showing 1 of 4 programs")
    assert len(explorer.results) == 13


def test_a_failure_behind_a_known_fault_is_reduced_with_that_workaround():
    asked = []
    panel = ResultsPanel(Banner(), print, lambda *arguments: asked.append(arguments), None)
    crashed = replace(RETRIED, verdict=Verdict.CRASH)
    panel.finish(seeds(1, [[replace(KNOWN, hidden_failure=crashed)]]))
    ask(panel, "reduce", index=0)
    ((_, target, row),) = asked
    assert (target.workarounds, row.verdict) == (KNOWN.faults, Verdict.CRASH)


def test_an_update_of_a_thousand_programs_sends_little_more_than_a_sign_a_cell(
    explorer, monkeypatch
):
    panel, sent = explorer.results_panel, []
    batch = seeds(1000, [[KNOWN, RETRIED], [OK], [OK]] * 1000)
    last = batch.rows.pop()
    panel.update(batch)
    monkeypatch.setattr(panel, "_send", lambda message, buffers=None: sent.append(message))
    batch.rows.append(last)
    panel.update(batch)
    assert 3000 < len(json.dumps(sent, ensure_ascii=False)) < 4000
    panel.set_state({"opened": 2997})
    (line,) = panel.lines
    assert (line["program"], line["target"], line["verdict"]) == (
        "seed 999",
        "llvm",
        "known mismatch",
    )


def test_a_second_press_of_run_is_ignored_unless_the_program_has_changed(explorer, monkeypatch):
    real, started, pressed_twice = run_panel.stream, [], threading.Event()

    def held_stream(*arguments, **options):
        started.append(arguments)
        pressed_twice.wait()
        return real(*arguments, **options)

    monkeypatch.setattr(run_panel, "stream", held_stream)
    ask(explorer.run_panel, "run")
    ask(explorer.run_panel, "run")
    problem = explorer.banner.problem
    type_text(explorer, "def @main() { 1 }")
    ask(explorer.viewer, "run")
    refusal = explorer.banner.problem
    pressed_twice.set()
    explorer.wait()
    assert (problem, len(started), list(explorer.results.verdict)) == ({}, 1, ["ok"])
    assert refusal["message"].startswith("A run is in progress")
    assert explorer.banner.problem == {}


def test_a_refused_run_leaves_the_previous_table():
    explorer = kit.explorer(depth=1, ops=1, max_rank=0, targets=["reference"])
    panel = explorer.results_panel

    def sweep_what_cannot_be_generated():
        ask(explorer.run_panel, "sweep", setting="scale", count=1)
        explorer.wait()
        assert "max_rank" in explorer.banner.problem["message"]

    sweep_what_cannot_be_generated()
    assert panel.heading == {}
    table, state = finish(explorer, "run"), panel.get_state()
    shown = []
    panel.observe(shown.append, ["heading", "lines", "tally"])
    sweep_what_cannot_be_generated()
    assert (shown, panel.get_state()) == ([], state)
    assert explorer.results.drop(columns="outputs").equals(table.drop(columns="outputs"))


def test_a_sweep_of_a_presets_own_setting_is_named_after_the_preset():
    source = ProgramSource.generate(0, PRESETS["Small"])
    assert Batch.sweep(source, ["reference"], "depth", 1).title.endswith("preset “Small”")

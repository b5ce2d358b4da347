import re

import pytest
from playwright.sync_api import expect

import kit
from tests.ui.views.lab import expect_picture_of, press


def test_run_fills_the_table_and_the_rows_stay_with_their_program(explorer, lab):
    explorer.get_by_label("preset").select_option("Small")
    press(explorer, "Run")
    expect(explorer.locator(".rl-plot svg")).to_be_visible()
    rows = [row.locator("td").all_inner_texts() for row in explorer.locator("tbody tr").all()]
    # Where a known fault strikes, the target's last row is the one that steps around it.
    last_rows = {target.removeprefix("↳ "): cells for target, *cells in rows}
    assert list(last_rows) == ["llvm", "llvm-fused"]
    for verdict, max_error, compile_time, run_time, repeats, speedup, _ in last_rows.values():
        assert verdict == "✓ ok"
        assert float(max_error) >= 0
        assert re.fullmatch(r"[\d.]+ m?s", compile_time)
        assert re.fullmatch(r"[\d.]+ ± [\d.]+ [µm]s", run_time)
        assert int(repeats) > 1
        assert re.fullmatch(r"baseline|(≈ )?[\d.]+×", speedup)
    expect(explorer).to_be_in_viewport(ratio=1)

    ran = explorer.locator(".rl-canvas text").all_text_contents()
    press(explorer, "reroll")
    press(explorer, "Show the program for these results")
    expect(explorer.get_by_role("spinbutton", name="seed", exact=True)).to_have_value("0")
    expect(explorer.locator(".rl-canvas text")).to_have_text(ran)

    press(explorer, "Save table")
    expect(explorer.locator(".rl-notice")).to_contain_text("results.csv")
    assert "llvm-fused" in (lab.folder / "saved" / "results.csv").read_text()


@pytest.mark.slow
def test_stop_ends_a_long_run_and_keeps_its_rows(explorer):
    explorer.get_by_label("How many seeds to run").fill("1000")
    press(explorer, "Run seeds")
    expect(explorer.locator(".rl-tally")).to_contain_text(re.compile(r"[1-9]\d* of 2000"))
    explorer.get_by_role("slider", name="depth").fill("3")
    expect_picture_of(explorer, kit.generate(depth=3))
    press(explorer, "Stop")
    expect(explorer.locator(".rl-tally")).to_contain_text("stopped at")
    expect(explorer.get_by_role("button", name="Run", exact=True)).to_be_enabled()
    assert 0 < explorer.locator("tbody tr").count() < 2000

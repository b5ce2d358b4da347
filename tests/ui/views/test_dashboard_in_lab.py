from pathlib import Path

import pytest
from playwright.sync_api import expect

import kit
from kit.hunter.records import Occurrence, SeedResult
from kit.hunter.sources import Sources
from kit.hunter.store import Store
from tests.hunter.hunts import SMALL
from tests.ui.views.lab import open_dashboard, press

pytestmark = pytest.mark.slow

MARKUP = '<img src="x" onerror="document.title = 1"> & </pre>'
HUNT_PATIENCE_MS = 600_000


@pytest.fixture(scope="module")
def lab(base_lab):
    return base_lab


def test_from_a_hunt_to_its_finding_in_the_explorer(page, lab):
    path = lab.folder / "tiny.db"
    dashboard = open_dashboard(
        page, path.name, count=10_000, workers=1, examine_known=True, **SMALL
    )
    status = dashboard.locator(".rl-hunt").get_by_role("status")
    rows = dashboard.get_by_role("table", name="findings").locator("tbody tr:visible")
    expect(dashboard).to_contain_text("No findings yet.")
    assert not path.exists()

    press(dashboard, "Start")
    known = rows.filter(has_text="unsigned-sign")
    expect(known).to_contain_text("confirmed", timeout=HUNT_PATIENCE_MS)
    expect(status).to_contain_text("Hunting")
    press(dashboard, "stop hunting")
    expect(status).to_contain_text("Stopped")
    expect(dashboard.get_by_role("button", name="Resume")).to_be_enabled()
    programs = kit.Hunt(path).tally().programs
    expect(dashboard.locator(".rl-totals b").first).to_have_text(f"{programs:,}")

    spec = kit.Hunt(path).findings()[0].spec
    occurrence = Occurrence(MARKUP, spec, "error", MARKUP, MARKUP)
    Store(path).record([SeedResult(programs, {}, MARKUP, 1, occurrences=[occurrence])], 1000)
    rows.filter(has_text=MARKUP).click()
    for region in ("program", "message"):
        expect(dashboard.get_by_role("region", name=region)).to_contain_text(MARKUP)
    expect(dashboard.locator("img")).to_have_count(0)

    dashboard.get_by_label("search").fill("UINT Unsigned-Sign")
    expect(rows).to_have_count(1)
    known.click()
    expect(dashboard.get_by_role("region", name="program")).to_contain_text("@main")
    with page.expect_download() as arriving:
        press(dashboard, "download repro.py")
    assert Path(arriving.value.path()).read_text() == kit.Hunt(path).findings()[0].files["repro.py"]

    press(dashboard, "Open in explorer")
    explorer = page.locator(".rl-dashboard + .rl-explorer")
    press(explorer, "Run")
    expect(explorer.locator(".rl-results")).to_contain_text("Known fault unsigned-sign")
    press(dashboard, "← Findings")
    dashboard.get_by_role("tab", name="Coverage").click()
    expect(plot := dashboard.locator(".rl-covered img")).to_be_visible()
    expect(plot).to_have_css("filter", "none")
    plot.evaluate("() => document.body.dataset.jpThemeLight = 'false'")
    expect(plot).not_to_have_css("filter", "none")
    plot.evaluate("() => document.body.dataset.jpThemeLight = 'true'")


def test_from_a_source_to_its_table_of_support_and_a_model_in_the_reproducer(page, lab):
    seed = Sources.of("onnx").operators["onnx"].index("IsInf") - 3
    dashboard = open_dashboard(page, "models.db", count=12, workers=1, seed=seed)
    dashboard.get_by_label("generated").uncheck()
    press(dashboard, "Start")
    expect(dashboard).to_contain_text("Tick at least one source")
    dashboard.get_by_label("ONNX").check()
    press(dashboard, "Start")
    status = dashboard.locator(".rl-hunt").get_by_role("status")
    expect(status).to_contain_text("Done", timeout=HUNT_PATIENCE_MS)
    expect(dashboard.get_by_label("PyTorch")).to_be_disabled()

    dashboard.get_by_role("tab", name="Support").click()
    support = dashboard.get_by_role("table", name="operators that each TVM imports")
    expect(support.get_by_role("row").filter(has_text="LSTM")).to_contain_text("unsupported")

    dashboard.get_by_role("tab", name="Findings").click()
    dashboard.get_by_role("row").filter(has_text="onnx-inf-signs-ignored").click()
    expect(dashboard).to_contain_text("Seen in samples of IsInf.")
    press(dashboard, "Open in reproducer")
    reproducer = page.locator(".rl-dashboard + .rl-reproducer")
    press(reproducer, "Reproduce")
    expect(reproducer).to_contain_text("ONNX importer changes", timeout=HUNT_PATIENCE_MS)

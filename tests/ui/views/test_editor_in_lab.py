import pytest
from playwright.sync_api import expect

import kit
from kit.formats.relay.gallery import find_example
from kit.ui.base.highlight import RELAY, highlight
from kit.ui.programs.editor_text import EditorText
from tests.ui.views.lab import press, run_cell

pytestmark = pytest.mark.slow

TEXT = "def @main(%x: int32) {\n  let %y = %x * 2;\n  negative(%y)\n}"
_EXECUTE = """code => {
  jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
}"""
_PASTE = "text => navigator.clipboard.writeText(text)"
_RUNS = (
    "layer => [...layer.childNodes].map(run => [run.className?.slice(6) ?? '', run.textContent])"
)


@pytest.fixture
def area(explorer):
    explorer.get_by_role("tab", name="Relay").click()
    area = explorer.get_by_label("Relay source")
    expect(explorer.locator(".rl-coloured")).to_contain_text("#[version")
    expect(area).to_have_value(EditorText.of(kit.generate()).text)
    return area


def expect_node(explorer, title):
    expect(explorer.locator(".rl-canvas")).to_contain_text(title)


def test_the_keys_edit_the_text_and_not_the_notebook(explorer, area, page):
    cells = page.locator(".jp-Cell").count()
    area.press("Control+a")
    page.keyboard.type("def @main(%x: int32) {\nlet %y = %x * 2;")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("negative(%y)\n}")
    expect(area).to_have_value(TEXT)
    expect_node(explorer, "negative")

    for key in ("ArrowUp", "Control+/", "Control+]"):
        page.keyboard.press(key)
    expect(area).to_have_value(TEXT.replace("negative", "  // negative"))
    expect(explorer.locator(".rl-callout")).to_contain_text("Line 4")
    page.keyboard.press("Control+Enter")
    expect(explorer.get_by_role("alert")).to_contain_text("nothing was run")
    for _ in range(2):
        page.keyboard.press("Control+z")
    expect(area).to_have_value(TEXT)
    page.keyboard.press("Control+Enter")
    expect(explorer.locator(".rl-tally")).to_contain_text("2 ok")
    assert page.locator(".jp-Cell").count() == cells
    page.keyboard.press("Tab")
    expect(area).not_to_be_focused()


def test_pasted_text_is_coloured_and_marked_on_the_right_characters(explorer, area, page):
    text = "\ufeff// naïve 😀 漢字\r\ndef @main(%x: int32) {\r\n\t/* 😀\r\n*/ abs(%oops)\r\n}"
    page.evaluate(_PASTE, text)
    area.press("Control+a")
    area.press("Control+v")
    expect(explorer.locator(".rl-underlined mark")).to_have_text("%oops")
    expect(explorer.locator(".rl-numbers .rl-wrong")).to_have_text("4")
    expect(explorer.locator(".rl-graph")).to_have_css("opacity", "0.4")
    runs = explorer.locator(".rl-coloured").evaluate(_RUNS)
    assert [tuple(run) for run in runs] == highlight(text.replace("\r", ""), RELAY)

    press(explorer, "Line 4")
    for _ in "%oops":
        page.keyboard.press("Delete")
    page.keyboard.type("%x")
    expect(explorer.locator(".rl-callout")).to_be_hidden()
    expect(explorer.locator(".rl-inspector b")).to_have_text("%x")
    explorer.locator(".node.kind-operator").click()
    expect(explorer.locator(".rl-selected mark")).to_have_text("abs(%x)")

    explorer.get_by_label("preset").select_option("tree")
    expect(area).to_have_value(find_example("tree").text)


def test_a_busy_kernel_loses_no_key_and_reads_only_the_newest_text(explorer, area, page, lab):
    area.fill(TEXT)
    expect_node(explorer, "negative")
    started, released = lab.folder / "started", lab.folder / "released"
    run_cell(
        page,
        "import os, time\n"
        "texts = []\n"
        "explorer.viewer.observe(lambda change: texts.append(change.new), 'document')",
    )
    page.evaluate(
        _EXECUTE,
        f"open({str(started)!r}, 'w')\n"
        f"while not os.path.exists({str(released)!r}): time.sleep(0.05)",
    )
    while not started.exists():
        page.wait_for_timeout(20)
    area.focus()
    area.evaluate("(area, at) => area.setSelectionRange(at, at)", TEXT.index("%y)"))
    page.keyboard.type("%x + 12345 - ")
    expect(explorer.locator(".rl-coloured")).to_contain_text("negative(%x + 12345 - %y)")
    released.touch()
    expect_node(explorer, "subtract")
    run_cell(page, "print('read', len(texts) <= 2)")
    expect(page.get_by_text("read True")).to_be_attached()
    area.focus()
    page.keyboard.type("7 * ")
    expect(area).to_have_value(TEXT.replace("(%y", "(%x + 12345 - 7 * %y"))


def test_a_broken_edit_outlives_a_slider_a_reload_and_its_explorer(explorer, area, page):
    broken = area.input_value() + "oops"
    area.fill(broken)
    explorer.get_by_role("slider", name="depth").fill("1")
    expect(area).not_to_have_value(broken)
    press(explorer, "Go back to it")
    expect(area).to_have_value(broken)

    page.on("dialog", lambda leaving: leaving.accept())
    page.reload()
    expect(area).to_have_value(broken)
    expect(explorer.locator(".rl-callout")).to_contain_text("oops")

    run_cell(page, "kit.explorer(seed=5)")
    second = page.locator(".rl-explorer").nth(1)
    press(second, "Go back to it")
    expect(second.get_by_label("Relay source")).to_have_value(broken)
    second.get_by_label("Relay source").fill(broken.removesuffix("oops"))
    expect(second.locator(".rl-summary")).to_have_text(str(kit.generate().summary))

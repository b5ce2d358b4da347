import re

import pytest
from playwright.sync_api import expect

import kit
from kit.ui.programs.controls import PRESETS
from tests.ui.views.lab import WINDOW, expect_picture_of, press, run_cell, set_theme

pytestmark = pytest.mark.slow

TYPE = "Tensor[(10, 10, 10), float32]"
STEPS = "\n".join(f"    let %s{i + 1} = abs(%s{i});" for i in range(70))
LONG = f"""def @main(%x: {TYPE}) {{
  let %f = fn (%s0: {TYPE}) {{
{STEPS}
    sign(%s70)
  }};
  (%f(%x), {", ".join(["log(exp(cos(sin(tanh(%x)))))"] * 5)})
}}
"""
IS_IN_VIEW = """shape => {
  const [a, b] = [shape, shape.closest(".rl-canvas")].map((part) => part.getBoundingClientRect());
  return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
}"""
COVERED_BY_MAP = """map => ["bottom right", map.dataset.corner ?? "bottom right"].map((corner) => {
  map.dataset.corner = corner;
  const a = map.getBoundingClientRect();
  const nodes = [...map.parentNode.querySelectorAll(".node")].map((n) => n.getBoundingClientRect());
  const level = nodes.filter((b) => a.top < b.bottom && b.top < a.bottom);
  return level.filter((b) => a.left < b.right && b.left < a.right).length;
})"""


@pytest.fixture
def long(page):
    """An explorer whose program has one closure, too long for the canvas and so folded."""
    known = page.locator(".rl-explorer").count()
    run_cell(page, f"kit.explorer(kit.parse({LONG!r}))")
    expect(page.locator(".rl-explorer")).to_have_count(known + 1)
    explorer = page.locator(".rl-explorer").nth(1)
    explorer.locator(".folded").wait_for()
    explorer.evaluate("element => element.scrollIntoView({block: 'center'})")
    yield explorer
    page.set_viewport_size(WINDOW)
    page.evaluate("jupyterapp.shell.currentWidget.content.model.sharedModel.deleteCell(1)")
    expect(page.locator(".rl-explorer")).to_have_count(known)


def settle(page):
    """Wait until the view has reported a change of size, and has drawn the kernel's answer."""
    page.evaluate("""async () => {
      const pause = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done, 150)));
      await pause();
      await jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestKernelInfo();
      await pause();
    }""")


def node(explorer, text):
    return explorer.locator(".node").filter(has=explorer.page.get_by_text(text, exact=True))


def expect_in_view(shape):
    shape.page.wait_for_function(IS_IN_VIEW, arg=shape.element_handle())


def offset(explorer, shape):
    """Return where a shape is in the canvas."""
    inner, outer = shape.bounding_box(), explorer.locator(".rl-canvas").bounding_box()
    return inner["x"] - outer["x"], inner["y"] - outer["y"]


def test_keys_pick_nodes_and_leave_the_notebook_alone(explorer, page):
    expect_picture_of(explorer, kit.generate())
    cells = "jupyterapp.shell.currentWidget.content.widgets.length"
    before = page.evaluate(cells)
    for key in "xxbn":  # To the notebook, X is "cut this cell" and B is "add one below".
        explorer.locator(".rl-canvas").press(key)
    expect(explorer.locator(".rl-inspector")).to_contain_text("def @main")
    assert page.evaluate(cells) == before
    explorer.locator(".rl-canvas").press("Escape")
    expect(explorer.locator(".rl-inspector")).to_be_hidden()


def test_pan_zoom_and_fit(explorer, page):
    expect_picture_of(explorer, kit.generate())
    shape = explorer.locator(".node > path").first
    press(explorer, "Fit")
    fitted = shape.bounding_box()
    press(explorer, "zoom in")
    zoomed = shape.bounding_box()
    assert zoomed["width"] > 1.2 * fitted["width"]
    canvas = explorer.locator(".rl-canvas")
    canvas.drag_to(canvas, source_position={"x": 20, "y": 20}, target_position={"x": 70, "y": 20})
    assert shape.bounding_box()["x"] == pytest.approx(zoomed["x"] + 50, abs=1)
    page.keyboard.press("0")
    assert shape.bounding_box() == pytest.approx(fitted, abs=1)


def test_the_legend_takes_no_room_from_the_graph(explorer):
    whole = explorer.locator(".rl-graph").bounding_box()
    for check in ("to_be_visible", "to_be_hidden"):
        press(explorer, "Key")
        getattr(expect(explorer.locator(".rl-legend")), check)()
        assert explorer.locator(".rl-canvas").bounding_box() == whole


def test_types_go_before_titles_as_the_graph_shrinks(long):
    shape = node(long, "%x")
    expect(shape.locator(".type")).to_be_visible()
    for _ in range(2):
        press(long, "zoom out")
    expect(shape.locator(".type")).to_be_hidden()
    expect(long.locator(".title:visible")).to_have_count(long.locator(".node").count())
    press(long, "Fit")
    expect(shape.locator(".type")).to_be_visible()


def test_the_map_takes_an_emptier_corner(explorer, page):
    counts = []
    explorer.get_by_label("preset").select_option("Everything")
    for seed in range(1, 7):
        explorer.get_by_role("spinbutton", name="seed", exact=True).fill(str(seed))
        expect_picture_of(explorer, kit.generate(seed, **PRESETS["Everything"]))
        counts.append(explorer.locator(".rl-map").evaluate(COVERED_BY_MAP))
    at_bottom_right, where_it_is = map(sum, zip(*counts, strict=True))
    assert where_it_is < at_bottom_right


def test_the_map_and_the_wheel_move_the_view_and_a_resize_undoes_nothing(long, page):
    overview, last = long.locator(".rl-map"), node(long, "sign")
    expect(overview).to_be_hidden()
    long.locator(".folded").click()
    expect_in_view(node(long, "%s0"))
    assert not last.evaluate(IS_IN_VIEW)
    size = overview.bounding_box()
    top, bottom = ({"x": 4, "y": y} for y in (4, size["height"] - 4))
    overview.drag_to(overview, source_position=top, target_position=bottom)
    expect_in_view(last)

    watched = node(long, "%s66 = abs")
    before = offset(long, watched)
    page.set_viewport_size(WINDOW | {"width": 1000})
    settle(page)
    assert offset(long, watched) == pytest.approx(before, abs=2)
    overview.click(position=top)
    expect_in_view(first := node(long, "%s0"))
    x, y = offset(long, first)
    page.mouse.wheel(0, 200)
    settle(page)
    assert offset(long, first) == pytest.approx((x, y - 200), abs=2)


def test_a_larger_window_opens_boxes_and_a_click_folds_none(long, page):
    page.set_viewport_size({"width": 2100, "height": 1100})
    expect(long.locator(".folded")).to_have_count(0)
    picture = long.locator(".rl-canvas svg").element_handle()
    node(long, "%s0").click()
    expect(long.locator(".rl-inspector")).to_be_visible()
    settle(page)
    assert picture.evaluate("svg => svg.isConnected")


def test_the_caret_brings_its_node_into_view_and_typing_leaves_it_there(long, page):
    long.get_by_role("tab", name="Relay").click()
    text = long.locator(".rl-viewer textarea")
    expect(text).to_have_value(re.compile("sign"))
    text.focus()
    text.evaluate("text => text.setSelectionRange(...Array(2).fill(text.value.indexOf('sign')))")
    page.keyboard.press("ArrowRight")
    expect_in_view(node(long, "sign"))
    settle(page)
    watched = node(long, "%s66 = abs")
    before = offset(long, watched)
    text.evaluate("""text => {
      const at = text.value.indexOf("sign");
      text.setSelectionRange(at, at + 4);
    }""")
    page.keyboard.insert_text("negative")
    expect_in_view(node(long, "negative"))
    assert offset(long, watched) == pytest.approx(before, abs=2)


def test_the_graph_follows_the_theme(explorer, page):
    label = explorer.locator(".node text").first
    expect(label).to_have_css("fill", re.compile(r"\(0, 0, 0"))
    set_theme(page, "JupyterLab Dark")
    expect(label).to_have_css("fill", re.compile(r"\(255, 255, 255"))

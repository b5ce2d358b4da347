import re

import pytest
from playwright.sync_api import expect

import kit
from tests.ui.views.lab import expect_picture_of, press, set_theme


@pytest.mark.slow
def test_keys_pick_nodes_and_leave_the_notebook_alone(explorer, page):
    expect_picture_of(explorer, kit.generate())
    cells = "jupyterapp.shell.currentWidget.content.widgets.length"
    before = page.evaluate(cells)
    for key in "xxbn":  # To the notebook, X is "cut this cell" and B is "add one below".
        explorer.locator(".rl-canvas").press(key)
    expect(explorer.locator(".rl-inspector")).to_contain_text("def @")
    assert page.evaluate(cells) == before


@pytest.mark.slow
def test_pan_zoom_and_fit(explorer, page):
    expect_picture_of(explorer, kit.generate())
    shape = explorer.locator(".node").first
    fitted = shape.bounding_box()
    press(explorer, "zoom in")
    zoomed = shape.bounding_box()
    assert zoomed["width"] > 1.2 * fitted["width"]
    canvas = explorer.locator(".rl-canvas")
    canvas.drag_to(canvas, source_position={"x": 20, "y": 20}, target_position={"x": 70, "y": 20})
    assert shape.bounding_box()["x"] == pytest.approx(zoomed["x"] + 50, abs=1)
    page.keyboard.press("0")
    assert shape.bounding_box() == pytest.approx(fitted, abs=1)


@pytest.mark.slow
def test_the_graph_follows_the_theme(explorer, page):
    label = explorer.locator(".node text").first
    expect(label).to_have_css("fill", re.compile(r"\(0, 0, 0"))
    set_theme(page, "JupyterLab Dark")
    expect(label).to_have_css("fill", re.compile(r"\(255, 255, 255"))

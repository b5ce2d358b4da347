import nbformat
import pytest
from playwright.sync_api import expect

from tests.ui.views.lessons import open_notebook

pytestmark = pytest.mark.slow

WIDGETS = [
    "kit.lessons.inference()",
    "kit.explorer()",
    "kit.reproducer()",
    "kit.dashboard('hunt.db')",
    "kit.trace(kit.parse('def @main(%x: float32) { exp(%x) }'), 'llvm-quick')",
]

_SAVE_AND_CLOSE = """async () => {
  const panel = jupyterapp.shell.currentWidget;
  await panel.context.save();
  await panel.sessionContext.shutdown();
  panel.dispose();
}"""


def test_a_reopened_notebook_shows_pictures_in_place_of_its_dead_widgets(page, lab):
    cell = nbformat.v4.new_code_cell(f"import kit\ndisplay({', '.join(WIDGETS)})")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), lab.folder / "a.ipynb")
    notebook = open_notebook(page, "a.ipynb")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(notebook.locator(".rl-explorer:visible")).to_have_count(len(WIDGETS))
    expect(notebook.locator(".rl-still:visible")).to_have_count(0)
    page.evaluate(_SAVE_AND_CLOSE)

    notebook = open_notebook(page, "a.ipynb")
    errors = notebook.get_by_text("model not found")
    expect(errors).to_have_count(len(WIDGETS))
    expect(errors.filter(visible=True)).to_have_count(0)
    expect(notebook.locator(".rl-still:visible")).to_have_count(len(WIDGETS))
    assert notebook.locator(".rl-still img").first.evaluate("image => image.naturalWidth") > 100
    page.evaluate(_SAVE_AND_CLOSE)

    # Someone else's notebook is not trusted, and shows each widget's own picture, once.
    theirs = nbformat.read(lab.folder / "a.ipynb", 4)
    theirs.cells[0].source += "  # Changed."
    nbformat.write(theirs, lab.folder / "b.ipynb")
    notebook = open_notebook(page, "b.ipynb")
    expect(notebook.locator(".jp-RenderedImage img").first).to_be_visible()
    expect(notebook.locator(".rl-still")).to_have_count(len(WIDGETS))
    expect(notebook.locator(".rl-still:visible")).to_have_count(0)

"""Retake the explorer's screenshots, and the picture that is stored in the first notebook.

Run it as `python -m docs.images.refresh`.
"""

import tempfile
from pathlib import Path

import nbclient
import nbformat

from kit.ui.launch import FIRST_NOTEBOOK, notebook_folder
from tests.browser.lab import new_page, open_explorer, running_lab, set_theme


def store_picture():
    """Without the widget's own output, which is dead in any other kernel."""
    path = notebook_folder() / FIRST_NOTEBOOK
    notebook = nbformat.read(path, 4)
    opening = nbformat.v4.new_notebook(cells=notebook.cells[:1])
    (output,) = nbclient.execute(opening, record_timing=False).cells[0].outputs
    del output.data["application/vnd.jupyter.widget-view+json"]
    notebook.cells[0] = opening.cells[0]
    nbformat.write(notebook, path)


def run_and_photograph(explorer, button, name):
    explorer.get_by_role("button", name=button, exact=True).click()
    explorer.get_by_role("progressbar").wait_for()
    explorer.locator(".rl-plot svg").wait_for()
    explorer.get_by_role("button", name=button, exact=True).click(trial=True)
    explorer.screenshot(path=Path(__file__).with_name(name))


def take_screenshots():
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        new_page() as page,
    ):
        explorer = open_explorer(page, lab)
        explorer.locator(".node.kind-match").first.click()
        run_and_photograph(explorer, "Run", "explorer-light.png")

        set_theme(page, "JupyterLab Dark")
        explorer.get_by_role("button", name="close").click()
        explorer.get_by_text("dim what did not run").click()
        explorer.get_by_label("How many seeds to run").fill("12")
        run_and_photograph(explorer, "Run seeds", "explorer-dark.png")


if __name__ == "__main__":
    store_picture()
    take_screenshots()

"""Choose seeds that read well, store the notebooks' outputs, and retake the screenshots.

Run it as `python -m docs.images.refresh`, on a quiet machine. The comparison and the reproducer
show whichever TVMs have been added.
"""

import base64
import io
import re
import tempfile
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

import kit
from kit.ir import nodes as n
from kit.ir.types import TensorType
from kit.ui.controls import PRESETS
from kit.ui.launch import FIRST_NOTEBOOK, notebook_folder
from tests.browser.lab import (
    new_page,
    open_dashboard,
    open_explorer,
    open_reproducer,
    press,
    running_lab,
    set_theme,
)

COMPARISON = "02-compare.ipynb"
HUNT = "04-hunt.ipynb"
WIDGET = "application/vnd.jupyter.widget-view+json"
SEEDS = range(5000)
SEED = re.compile(r"(?<=seed=)\d+|(?<=seed = )\d+")


def runs_cleanly(program, targets):
    return set(kit.run(program, targets, timed=False).verdict) <= {"ok", "compiled"}


def opening_seed(seeds):
    """A match and a closure, in a picture wide enough to read above the table."""
    for seed in seeds:
        program = kit.generate(seed, **PRESETS["Small"])
        if not 20 <= program.summary.nodes <= 28:
            continue
        picture = program.svg()
        width, height = map(int, re.findall(r'(?:width|height)="(\d+)pt"', picture))
        is_varied = "node kind&#45;match" in picture and ">fn %" in picture
        fits = width <= 760 and height <= 460
        if is_varied and fits and runs_cleanly(program, ["llvm", "llvm-fused"]):
            return seed
    raise SystemExit("No seed suits the opening picture: ask for less.")


def comparison_seed(seeds):
    """Several operators, nearly all on the large tensors, that every target gets right."""
    cells = nbformat.read(notebook_folder() / COMPARISON, 4).cells
    sources = {cell.id: cell.source for cell in cells}
    names = {}
    exec(sources["setup"], names)
    available = names["targets"].index[names["targets"].available]
    for seed in seeds:
        exec(SEED.sub(str(seed), sources["program"]), names)
        program = names["program"]
        types = [
            program.types[each] for each in program.module.walk() if isinstance(each, n.OpCall)
        ]
        large = [each for each in types if isinstance(each, TensorType) and each.size > 25_000]
        if len(large) >= 6 and program.summary.nodes <= 18 and runs_cleanly(program, available):
            return seed
    raise SystemExit("No seed suits the comparison: ask for less.")


def with_palette(png):
    """A third of the size."""
    smaller = io.BytesIO()
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    picture.quantize().save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def store(name, choose_seed=None, cells_to_run=None):
    """Without the widgets' own outputs, which are dead in any other kernel."""
    path = notebook_folder() / name
    notebook = nbformat.read(path, 4)
    if choose_seed:
        seeded = next(cell for cell in notebook.cells if SEED.search(cell.source))
        present = int(SEED.search(seeded.source)[0])
        seeded.source = SEED.sub(str(choose_seed([present, *SEEDS])), seeded.source)
    part = nbformat.v4.new_notebook(cells=notebook.cells[:cells_to_run])
    with tempfile.TemporaryDirectory() as scratch:
        executed = nbclient.execute(part, cwd=scratch, record_timing=False)
    notebook.cells[:cells_to_run] = executed.cells
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop(WIDGET, None)
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
    nbformat.write(notebook, path)


def run(explorer, button):
    press(explorer, button)
    explorer.get_by_role("progressbar").wait_for()
    explorer.get_by_role("button", name=button, exact=True).click(trial=True, timeout=0)


def photograph(explorer, name):
    explorer.page.mouse.move(0, 0)
    explorer.screenshot(path=Path(__file__).with_name(f"explorer-{name}.png"))


def take_screenshots(page, explorer):
    explorer.locator(".node.kind-match").first.click()
    run(explorer, "Run")
    photograph(explorer, "light")

    set_theme(page, "JupyterLab Dark")
    press(explorer, "close")
    explorer.get_by_text("dim what did not run").click()
    explorer.get_by_label("How many seeds to run").fill("12")
    run(explorer, "Run seeds")
    photograph(explorer, "dark")

    explorer.get_by_label("preset").select_option("Tensors only")
    explorer.get_by_label("setting to sweep").select_option("size")
    run(explorer, "Sweep")
    press(explorer, "Enlarge")
    explorer.locator('.rl-plot svg[width="576pt"]').wait_for()
    photograph(explorer, "sizes")


def photograph_targets(explorer):
    press(explorer, "All targets…")
    explorer.get_by_label("add a pass").select_option("FoldConstant")
    explorer.get_by_label("opt level").select_option("1")
    press(explorer, "Add")
    explorer.get_by_text("Your variants").wait_for()
    press(explorer.get_by_role("region", name="Real Relay"), "install 0.19")
    photograph(explorer, "targets")


def photograph_reproducer():
    """With whichever TVMs have been added."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        new_page() as page,
    ):
        open_explorer(page, lab)
        reproducer = open_reproducer(page)
        press(reproducer, "Example")
        press(reproducer, "Reproduce")
        reproducer.locator(".node.wrong").wait_for(timeout=0)
        reproducer.locator(".rl-report button:disabled", has_text="Stop").wait_for(timeout=0)
        page.mouse.move(0, 0)
        reproducer.screenshot(path=Path(__file__).with_name("reproducer.png"))


def photograph_dashboard():
    """In the middle of a real hunt, once that has a few findings."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        new_page() as page,
    ):
        open_explorer(page, lab)
        dashboard = open_dashboard(page, "hunt.db", minutes=60)
        press(dashboard, "Start")
        confirmed = dashboard.get_by_role("row").filter(has_text="confirmed")
        confirmed.nth(7).wait_for(timeout=0)
        confirmed.first.click()
        dashboard.get_by_role("region", name="program").wait_for()
        page.mouse.move(0, 0)
        dashboard.screenshot(path=Path(__file__).with_name("hunt.png"))


def main():
    photograph_dashboard()
    store(HUNT)
    photograph_reproducer()
    store(FIRST_NOTEBOOK, opening_seed, cells_to_run=1)
    store(COMPARISON, comparison_seed)
    # As a new user sees it, with nothing added yet.
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch), RELAY_LAB_CACHE=f"{scratch}/cache") as lab,
        new_page() as page,
    ):
        explorer = open_explorer(page, lab)
        take_screenshots(page, explorer)
        set_theme(page, "JupyterLab Light")
        press(explorer, "Shrink")
        press(explorer, "table")
        photograph_targets(explorer)


if __name__ == "__main__":
    main()

"""How quickly the explorer answers, in real JupyterLab and Chromium.

    python -m benchmarks.explorer

Both times are taken in the page, from the act to the end of the frame that shows its result.
"""

import statistics
import tempfile
from itertools import islice
from pathlib import Path

import psutil
from playwright.sync_api import expect

import kit
from kit.generator.settings import Settings
from tests.ui.views.lab import new_page, open_explorer, running_lab

NODES = range(36, 46)
PROGRAMS = 20
DEPTH, OTHER_DEPTH = Settings().depth, 1

# Acts on `control`, and waits until `selector` matches an element that was not there before.
TIMED = """([control, value, selector]) => new Promise((done) => {
  const explorer = control.closest(".rl-explorer");
  const old = new Set(explorer.querySelectorAll(selector));
  const start = performance.now();
  const observer = new MutationObserver(() => {
    if ([...explorer.querySelectorAll(selector)].every((each) => old.has(each))) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  });
  observer.observe(explorer, { childList: true, subtree: true });
  if (value === null) return control.click();
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
})"""
PICTURE, ROW = ".rl-canvas svg", "tbody tr"


def timed(control, value, selector):
    return control.page.evaluate(TIMED, [control.element_handle(), value, selector])


def report(name, times, goal):
    print(
        f"{name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms "
        f"of {len(times)} (goal: {goal} ms)"
    )


def main():
    sized = (seed for seed in range(1, 5000) if kit.generate(seed).summary.nodes in NODES)
    seeds = list(islice(sized, PROGRAMS + 1))
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        new_page() as page,
    ):
        explorer = open_explorer(page, lab)
        seed_box = explorer.get_by_role("spinbutton", name="seed", exact=True)
        depth = explorer.get_by_role("slider", name="depth")
        run = explorer.get_by_role("button", name="Run", exact=True)

        explorer.get_by_label("preset").select_option("Default")
        expect(depth).to_have_value(str(DEPTH))

        pictures, rows = [], []
        for seed in seeds:
            timed(depth, OTHER_DEPTH, PICTURE)
            timed(seed_box, seed, PICTURE)
            pictures.append(timed(depth, DEPTH, PICTURE))
            rows.append(timed(run, None, ROW))
            run.click(trial=True)  # Waits until the button is enabled, when the run has ended.

    # The first round warms the workers.
    print(f"Programs of {NODES[0]} to {NODES[-1]} nodes; load average {psutil.getloadavg()[0]:.1f}")
    report("Slider to picture", pictures[1:], goal=150)
    report("Run to the first row (llvm)", rows[1:], goal=2000)


if __name__ == "__main__":
    main()

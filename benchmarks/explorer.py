"""How quickly the explorer answers, in real JupyterLab and Chromium.

    python -m benchmarks.explorer

Each time is taken in the page, from the act to the end of the frame that shows its result. Every
timed picture is of a program that the kernel has not drawn before.
"""

import statistics
import tempfile
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import expect

import kit
from kit.generator.settings import Settings
from tests.ui.views.lab import new_page, open_explorer, running_lab


class Size(NamedTuple):
    nodes: range
    ops: int | None
    goal_ms: int


SMALL, LARGE = Size(range(36, 46), None, 100), Size(range(240, 261), 110, 250)
PROGRAMS = 20
DEPTH, OTHER_DEPTH = Settings().depth, 1
PAUSE_MS = 300

# Acts on `control`, and waits until `selector` matches an element that was not there before.
TIMED = """([control, value, selector]) => new Promise((done) => {
  const explorer = control.closest(".rl-explorer");
  const old = new Set(explorer.querySelectorAll(selector));
  const start = performance.now();
  const observer = new MutationObserver(() => {
    if ([...explorer.querySelectorAll(selector)].every((found) => old.has(found))) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  });
  observer.observe(explorer, { childList: true, subtree: true });
  if (value === null) return control.click();
  if (control.matches("textarea")) return document.execCommand("insertText", false, value);
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
})"""
# Adds a line at the start of main, and leaves the caret in its constant.
ADD_LINE = """(area) => {
  const at = area.value.indexOf("{\\n", area.value.indexOf("def @main")) + 2;
  const line = "  let %typed = 1;\\n";
  area.focus();
  area.setSelectionRange(at, at);
  document.execCommand("insertText", false, line);
  area.setSelectionRange(at + line.length - 2, at + line.length - 2);
}"""
PICTURE, VERDICT = ".rl-canvas > svg", ".rl-pair[data-kind]"


def timed(control, value, selector):
    control.page.wait_for_timeout(PAUSE_MS)
    return control.page.evaluate(TIMED, [control.element_handle(), value, selector])


def report(name, times, goal_ms):
    times = times[1:]  # The first round warms the caches and the workers.
    print(
        f"  {name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms "
        f"of {len(times)} (goal: {goal_ms} ms)"
    )


def measure(explorer, size):
    fitting = (s for s in count(1) if kit.generate(s, ops=size.ops).summary.nodes in size.nodes)
    seeds = list(islice(fitting, PROGRAMS + 1))
    seed_box = explorer.get_by_role("spinbutton", name="seed", exact=True)
    depth = explorer.get_by_role("slider", name="depth")
    source = explorer.get_by_label("Relay source")
    run = explorer.get_by_role("button", name="Run", exact=True)
    explorer.get_by_role("slider", name="operators").fill(str(size.ops or 0))

    slides, keystrokes, runs = [], [], []
    for seed in seeds:
        explorer.get_by_role("tab", name="Graph").first.click()
        depth.fill(str(OTHER_DEPTH))
        seed_box.fill(str(seed))
        before = kit.generate(seed, depth=OTHER_DEPTH, ops=size.ops)
        expect(explorer.locator(".rl-summary")).to_have_text(str(before.summary))
        slides.append(timed(depth, DEPTH, PICTURE))
        if size is SMALL:
            runs.append(timed(run, None, VERDICT))
            run.click(trial=True)  # Waits until the button is enabled, when the run has ended.
        explorer.get_by_role("tab", name="Relay").click()
        explorer.page.wait_for_timeout(PAUSE_MS)
        source.evaluate(ADD_LINE)
        explorer.locator(".rl-canvas .node", has_text="%typed").wait_for()
        keystrokes.append(timed(source, "2", PICTURE))

    load = psutil.getloadavg()[0]
    print(f"Programs of {size.nodes[0]} to {size.nodes[-1]} nodes; load average {load:.1f}")
    report("Slider to picture", slides, size.goal_ms)
    report("Keystroke to picture", keystrokes, size.goal_ms)
    if runs:
        report("Run to the first verdict (llvm)", runs, 2000)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        new_page() as page,
    ):
        explorer = open_explorer(page, lab)
        explorer.get_by_label("preset").select_option("Default")
        expect(explorer.get_by_role("slider", name="depth")).to_have_value(str(DEPTH))
        explorer.get_by_text("operators, dtypes, shapes").click()
        for size in (SMALL, LARGE):
            measure(explorer, size)


if __name__ == "__main__":
    main()

"""Driving the lessons' notebooks in JupyterLab."""

from playwright.sync_api import expect

from kit.ui.launch import notebook_folder

LESSONS = sorted(notebook_folder().glob("*-lesson-*.ipynb"))

_RUN_ALL = """async path => {
  const panel = await jupyterapp.commands.execute("docmanager:open", {path});
  await panel.context.ready;
  await panel.sessionContext.ready;
  await jupyterapp.commands.execute("notebook:run-all-cells");
  await panel.content.scrollToItem(1, "center");
  return panel.id;
}"""


def run_lesson(page, name):
    """Open a lesson's notebook, run all its cells, and return its widgets."""
    widgets = page.locator(f'[id="{page.evaluate(_RUN_ALL, name)}"] .rl-lesson')
    widgets.first.locator(".rl-canvas .node").first.wait_for()
    return widgets


def settled(lesson):
    expect(lesson.get_by_role("status")).to_have_text("", timeout=120_000)


def go_to(lesson, step):
    """Go to a step, counting from 1 as the widget does. A negative step counts from the end."""
    lesson.scroll_into_view_if_needed()
    settled(lesson)
    slider = lesson.get_by_label("step", exact=True)
    steps = int(slider.get_attribute("max")) + 1
    if steps > 1:
        step = step if step > 0 else steps + 1 + step
        slider.fill(str(step - 1))
        expect(lesson.locator(".rl-place")).to_have_text(f"step {step} of {steps}")

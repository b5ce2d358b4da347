"""Driving the lessons' notebooks in JupyterLab."""

from playwright.sync_api import expect

from kit.ui.launch import notebook_folder

LESSONS = sorted(notebook_folder().glob("*-lesson-*.ipynb"))

_OPEN = """async path => {
  const panel = await jupyterapp.commands.execute("docmanager:open", {path});
  await panel.context.ready;
  await panel.sessionContext.ready;
  return panel.id;
}"""
_RUN_ALL = """async () => {
  await jupyterapp.commands.execute("notebook:run-all-cells");
  await jupyterapp.shell.currentWidget.content.scrollToItem(1, "center");
}"""


def open_notebook(page, name):
    return page.locator(f'[id="{page.evaluate(_OPEN, name)}"]')


def start_lesson(page, name):
    """Start a lesson as its notebook says to, with the file browser open, and return its widget."""
    page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    notebook = open_notebook(page, name)
    cell = notebook.locator(".jp-CodeCell .cm-content").first
    expect(cell).to_be_in_viewport()
    cell.click()
    page.keyboard.press("Shift+Enter")
    lesson = notebook.locator(".rl-lesson").first
    lesson.locator(".rl-canvas .node").first.wait_for()
    return lesson


def run_lesson(page, name):
    """Open a lesson's notebook, run all its cells, and return its widgets."""
    widgets = open_notebook(page, name).locator(".rl-lesson")
    page.evaluate(_RUN_ALL)
    widgets.first.locator(".rl-canvas .node").first.wait_for()
    return widgets


def settled(lesson):
    expect(lesson.locator(".rl-working")).to_have_text("", timeout=120_000)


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

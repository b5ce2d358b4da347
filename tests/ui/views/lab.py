"""A real JupyterLab, started by the launcher, and a real Chromium to drive it."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from kit.draw import Diagram

WINDOW = {"width": 1280, "height": 800}
PATIENCE_S = 60

_RUN_CELL = """async source => {
  const notebook = jupyterapp.shell.currentWidget.content;
  notebook.activeCellIndex = 0;
  await jupyterapp.commands.execute("notebook:insert-cell-below");
  notebook.activeCell.model.sharedModel.setSource(source);
  await jupyterapp.commands.execute("notebook:run-cell");
}"""
_RUN_FIRST_CELL = """async path => {
  const panel = await jupyterapp.commands.execute("docmanager:open", {path});
  await panel.context.ready;
  await panel.sessionContext.ready;
  const cell = panel.content.widgets[0];
  await cell.constructor.execute(cell, panel.sessionContext);
}"""
_DRAWS_ONLY = """([widget, parts]) => {
  const shapes = widget.querySelectorAll(
    ".rl-canvas :is(.node, .cluster):not(.kind-mention, .wrong)"
  );
  const isPart = (shape) => parts.includes(`${shape.dataset.key} ${shape.classList[1]}`);
  return shapes.length > 0 && [...shapes].every(isPart);
}"""
_QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass(frozen=True)
class Lab:
    port: int
    token: str
    folder: Path

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.port}"


def find_chromium():
    names = [os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


@contextmanager
def running_lab(scratch, command=None, **variables):
    """Run a server that keeps its notebooks, settings and log under `scratch`.

    `command` selects another of `relay-lab`'s servers, and `variables` extend its environment.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        lab = Lab(probe.getsockname()[1], secrets.token_hex(), scratch / "notebooks")
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(scratch / name.lower()) for name in homes}
    arguments = [*(command or ["--folder", lab.folder, "--no-browser"]), "--port", str(lab.port)]
    log = scratch / "lab.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "kit.cli", *arguments],
            cwd=scratch,
            env=environment | variables | {"JUPYTER_TOKEN": lab.token},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not _is_listening(lab.port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield lab
    finally:
        server.terminate()
        server.wait(PATIENCE_S)


@contextmanager
def new_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET_CHROMIUM)
        context = browser.new_context(
            viewport=WINDOW, permissions=["clipboard-read", "clipboard-write"]
        )
        context.set_default_timeout(PATIENCE_S * 1000)
        yield context.new_page()
        browser.close()


@contextmanager
def watched_page(lab):
    """On leaving, asserts that no request left the server, and that no view's script failed."""
    with new_page() as page:
        addresses, errors = [], []
        page.context.on("request", lambda request: addresses.append(request.url))
        page.on("websocket", lambda socket: addresses.append(socket.url.replace("ws", "http", 1)))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    own = (f"{lab.origin}/", f"blob:{lab.origin}/", "data:")
    assert addresses
    assert [address for address in addresses if not address.startswith(own)] == []
    assert [error for error in errors if "blob:" in error] == []


def open_explorer(page, lab):
    """Go where the launcher sends the user, and wait for the explorer to appear by itself."""
    page.goto(f"{lab.origin}/?token={lab.token}")
    explorer = page.locator(".rl-explorer").first
    explorer.locator(".rl-canvas .node").first.wait_for()
    return explorer


def open_reproducer(page):
    """Open its notebook, in a page that has JupyterLab up, and run the first cell."""
    page.evaluate(_RUN_FIRST_CELL, "03-reproduce.ipynb")
    reproducer = page.locator(".rl-reproducer")
    reproducer.get_by_label("report", exact=True).wait_for()
    reproducer.evaluate("element => element.scrollIntoView({block: 'center'})")
    return reproducer


def open_dashboard(page, store, **keywords):
    """Open a dashboard in a new cell. The open notebook's first cell must have imported the kit."""
    run_cell(page, f"kit.dashboard({store!r}, **{keywords!r})")
    dashboard = page.locator(".rl-dashboard", has_text=store)
    dashboard.get_by_label("search").wait_for()
    dashboard.evaluate("element => element.scrollIntoView({block: 'center'})")
    return dashboard


def run_cell(page, source):
    """Run the source in a new cell under the first one."""
    page.evaluate(_RUN_CELL, source)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def expect_picture_of(explorer, program):
    """The picture is folded to suit its canvas, so it may show only some of the program's parts."""
    expect(explorer.locator(".rl-summary")).to_have_text(str(program.summary))
    parts = [f"{part.key} kind-{part.kind}" for part in Diagram(program.scene()).parts.values()]
    explorer.page.wait_for_function(_DRAWS_ONLY, arg=[explorer.element_handle(), parts])


def set_theme(page, name):
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", name)
    page.locator(f'body[data-jp-theme-name="{name}"]').wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

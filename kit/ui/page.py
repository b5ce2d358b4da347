"""Serving the explorer by itself, as a page with no code on it."""

import html
import json
import threading
import webbrowser
from pathlib import Path
from typing import Any

import nbformat
from traitlets.config import Config
from voila.app import Voila

from kit.ui.launch import (
    FIRST_NOTEBOOK,
    jupyter_setup,
    port_arguments,
    run_server,
    shipped_notebooks,
)
from kit.ui.panel import view_files

_TEMPLATE = "relay-lab"
#: Voila's own pages, such as those for errors, link to a CDN.
_ONLY_THIS_SERVER = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
)


class PageServer(Voila):  # type: ignore[misc]
    def launch_browser(self) -> None:
        """Voila's leaves the token out. A private file keeps it from the list of processes."""
        address = html.escape(f"{self.connection_url}?token={self.identity_provider.token}")
        redirect = Path(self.connection_dir, "open.html")
        redirect.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', "utf-8")
        threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()


def serve_page(port: int | None = None, browser: bool = True, dark: bool = False) -> int:
    """On loopback, until the user stops the server. Gives the exit status."""
    arguments = [
        *port_arguments("Voila", port),
        "--Voila.ip=127.0.0.1",
        "--Voila.auto_token=True",
        f"--Voila.open_browser={browser}",
        f"--template={_TEMPLATE}",
        f"--theme={'dark' if dark else 'light'}",
        "--VoilaConfiguration.allow_template_override=NO",
        # For a visitor who has gone without a word. An open page keeps its kernel.
        "--MappingKernelManager.cull_idle_timeout=600",
    ]
    files = {
        "page/Relay Lab.ipynb": _notebook(),
        f"voila/templates/{_TEMPLATE}/conf.json": json.dumps({"base_template": "lab"}),
        f"voila/templates/{_TEMPLATE}/index.html.j2": view_files("page.html.j2"),
    }
    with jupyter_setup(files) as setup:
        return run_server(
            PageServer,
            [str(setup / "page" / "Relay Lab.ipynb"), *arguments],
            # Or it would run any voila.py in the working folder, as its configuration.
            config_file_paths=[str(setup)],
            config=Config(VoilaConfiguration={"prelaunch_hook": _set_xsrf_cookie}),
            tornado_settings={"headers": {"Content-Security-Policy": _ONLY_THIS_SERVER}},
        )


def _set_xsrf_cookie(request: Any, **_: Any) -> None:
    """Without it, a page that closes may not end its kernel, and each reload would leave one."""
    request.xsrf_token  # noqa: B018 (Reading it sets the cookie.)


def _notebook() -> str:
    """The first notebook's opening cell. It saves where the command was given."""
    notebook = nbformat.read(shipped_notebooks() / FIRST_NOTEBOOK, 4)
    sources = [f"import os\nimport kit\nos.chdir({str(Path.cwd())!r})", notebook.cells[0].source]
    notebook.cells = list(map(nbformat.v4.new_code_cell, sources))
    return json.dumps(notebook)

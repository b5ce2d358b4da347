"""A server that shows the explorer as a standalone page, without a notebook."""

import html
import json
import threading
import webbrowser
from pathlib import Path
from typing import Any

import nbformat
from traitlets.config import Config
from voila.app import Voila

from kit.ui.base.panel import view_files
from kit.ui.launch import (
    FIRST_NOTEBOOK,
    jupyter_setup,
    port_arguments,
    run_server,
    shipped_notebooks,
)

_TEMPLATE = "relay-lab"
#: Voila's own pages, such as those for errors, link to a CDN.
_ONLY_THIS_SERVER = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
)


class PageServer(Voila):  # type: ignore[misc]
    def launch_browser(self) -> None:
        """Open the page with its token. A private file keeps the token off the command line."""
        address = html.escape(f"{self.connection_url}?token={self.identity_provider.token}")
        redirect = Path(self.connection_dir, "open.html")
        redirect.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', "utf-8")
        threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()


def serve_page(port: int | None = None, browser: bool = True, dark: bool = False) -> int:
    """Serve the page on loopback until the user stops the server. Return the exit status."""
    arguments = [
        *port_arguments("Voila", port),
        "--Voila.ip=127.0.0.1",
        "--Voila.auto_token=True",
        f"--Voila.open_browser={browser}",
        f"--template={_TEMPLATE}",
        f"--theme={'dark' if dark else 'light'}",
        "--VoilaConfiguration.allow_template_override=NO",
        # End the kernel of a page that vanished without closing it. An open page keeps its kernel.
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
            # Otherwise Voila would execute any voila.py in the working folder as configuration.
            config_file_paths=[str(setup)],
            config=Config(VoilaConfiguration={"prelaunch_hook": _set_xsrf_cookie}),
            tornado_settings={"headers": {"Content-Security-Policy": _ONLY_THIS_SERVER}},
        )


def _set_xsrf_cookie(request: Any, **_: Any) -> None:
    """Set the cookie that a page needs to shut down its kernel. Otherwise each reload leaks one."""
    request.xsrf_token  # noqa: B018 (Reading it sets the cookie.)


def _notebook() -> str:
    """Return a notebook with the explorer's opening cell, which runs in the current folder."""
    notebook = nbformat.read(shipped_notebooks() / FIRST_NOTEBOOK, 4)
    sources = [f"import os\nimport kit\nos.chdir({str(Path.cwd())!r})", notebook.cells[0].source]
    notebook.cells = list(map(nbformat.v4.new_code_cell, sources))
    return json.dumps(notebook)

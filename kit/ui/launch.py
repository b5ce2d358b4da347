"""The JupyterLab launcher, and the setup that all of the kit's Jupyter servers share."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from kit.errors import InputError, os_errors

FIRST_NOTEBOOK = "01-explorer.ipynb"

_PACKAGE = Path(__file__).parents[1]
_INSTALLED_NOTEBOOKS = _PACKAGE / "notebooks"
_CHECKOUT_NOTEBOOKS = _PACKAGE.parent / "notebooks"
_AUTOSTART = Path(__file__).parent / "views" / "autostart.js"
_HIGHEST_PORT = 65535

_ONLINE_EXTENSIONS = (
    "@jupyterlab/apputils-extension:announcements",
    "@jupyterlab/extensionmanager-extension",
    "@voila-dashboards/jupyterlab-preview",
)


def open_lab(folder: Path | None = None, port: int | None = None, browser: bool = True) -> int:
    """Serve the notebooks on loopback until the user stops the server. Return the exit status."""
    arguments = port_arguments("ServerApp", port)
    root = notebook_folder(folder)

    from jupyterlab.labapp import LabApp  # This is slow to import.

    with jupyter_setup(_lab_files()) as setup:
        return run_server(LabApp, [*arguments, *_arguments(root, setup, browser)])


def port_arguments(server: str, port: int | None) -> list[str]:
    if port is None:
        return []
    if not 1 <= port <= _HIGHEST_PORT:
        raise InputError(f"The port must be from 1 to {_HIGHEST_PORT}, not {port}.")
    return [f"--{server}.port={port}", f"--{server}.port_retries=0"]


@contextmanager
def jupyter_setup(files: Mapping[str, str]) -> Iterator[Path]:
    """Make a temporary folder with these files and a kernel spec, which Jupyter searches first."""
    kernel = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Python (Relay Lab)",
        "language": "python",
        "metadata": {"debugger": True},
    }
    with tempfile.TemporaryDirectory(prefix="relay-lab-") as scratch:
        for name, text in {"kernels/python3/kernel.json": json.dumps(kernel), **files}.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        for variable in ("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"):
            os.environ[variable] = os.pathsep.join(filter(None, [scratch, os.getenv(variable)]))
        yield Path(scratch)


def run_server(application: Any, arguments: list[str], **traits: Any) -> int:
    try:
        application.launch_instance(arguments, **traits)
    except SystemExit as ending:
        return int(bool(ending.code))
    return 0


def shipped_notebooks() -> Path:
    return _INSTALLED_NOTEBOOKS if _INSTALLED_NOTEBOOKS.is_dir() else _CHECKOUT_NOTEBOOKS


def notebook_folder(folder: Path | None = None) -> Path:
    """Return a checkout's notebook folder, or copy the missing notebooks to the user's folder."""
    if folder is None and shipped_notebooks() == _CHECKOUT_NOTEBOOKS:
        return _CHECKOUT_NOTEBOOKS
    folder = (folder or platformdirs.user_documents_path() / "relay-lab").expanduser().absolute()
    with os_errors(f"Cannot put the notebooks in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in shipped_notebooks().glob("*.ipynb"):
            if not os.path.lexists(copy := folder / notebook.name):
                with copy.open("xb") as file:
                    file.write(notebook.read_bytes())
    return folder


def _arguments(root: Path, setup: Path, browser: bool) -> list[str]:
    arguments = [
        "--ServerApp.ip=127.0.0.1",
        f"--ServerApp.root_dir={root}",
        f"--ServerApp.open_browser={browser}",
        f"--LabApp.open_browser={browser}",
        f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}",
        f"--LabApp.templates_dir={setup}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        arguments.append("--allow-root")
    return arguments


def _lab_files() -> dict[str, str]:
    from jupyterlab.commands import get_app_dir

    page_config = {
        "disabledExtensions": dict.fromkeys(_ONLINE_EXTENSIONS, True),
        "buildCheck": False,
    }
    page = (Path(get_app_dir()) / "static" / "index.html").read_text("utf-8")
    script = (
        f'<script type="module">{{% raw %}}{_AUTOSTART.read_text("utf-8")}{{% endraw %}}</script>'
    )
    # Voila's pages under JupyterLab link to a CDN.
    no_voila = {"ServerApp": {"jpserver_extensions": {"voila.server_extension": False}}}
    return {
        "labconfig/page_config.json": json.dumps(page_config),
        "jupyter_server_config.d/voila.json": json.dumps(no_voila),
        "index.html": page.replace("</body>", f"{script}</body>"),
    }

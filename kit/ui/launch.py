"""Opening JupyterLab on the explorer."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from kit.errors import InputError

FIRST_NOTEBOOK = "01-explorer.ipynb"

_PACKAGE = Path(__file__).parents[1]
_INSTALLED_NOTEBOOKS = _PACKAGE / "notebooks"
_CHECKOUT_NOTEBOOKS = _PACKAGE.parent / "notebooks"
_AUTOSTART = Path(__file__).parent / "views" / "autostart.js"
_HIGHEST_PORT = 65535

_EXTENSIONS_THAT_CALL_OUT = (
    "@jupyterlab/apputils-extension:announcements",
    "@jupyterlab/extensionmanager-extension",
)


def open_lab(
    folder: Path | None = None,
    port: int | None = None,
    browser: bool = True,
    extra_arguments: Sequence[str] = (),
) -> int:
    """Serve the notebooks on loopback until the user stops the server. Gives the exit status."""
    if port is not None and not 0 <= port <= _HIGHEST_PORT:
        raise InputError(f"The port must be from 0 to {_HIGHEST_PORT}, not {port}.")
    root = notebook_folder(folder)

    from jupyterlab.labapp import LabApp  # Slow to import.

    with tempfile.TemporaryDirectory(prefix="relay-lab-") as scratch:
        setup = Path(scratch)
        _write_setup(setup)
        for variable in ("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"):
            os.environ[variable] = os.pathsep.join(filter(None, [scratch, os.getenv(variable)]))
        arguments = [*_arguments(root, setup, port, browser), *extra_arguments]
        try:
            LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]
        except SystemExit as ending:
            return int(bool(ending.code))
    return 0


def notebook_folder(folder: Path | None = None) -> Path:
    """A checkout's own notebooks; otherwise a folder of the user's, given the ones it lacks."""
    installed = _INSTALLED_NOTEBOOKS.is_dir()
    if folder is None and not installed:
        return _CHECKOUT_NOTEBOOKS
    folder = (folder or platformdirs.user_documents_path() / "relay-lab").expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in (_INSTALLED_NOTEBOOKS if installed else _CHECKOUT_NOTEBOOKS).glob(
            "*.ipynb"
        ):
            if not os.path.lexists(copy := folder / notebook.name):
                with copy.open("xb") as file:
                    file.write(notebook.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot put the notebooks in {folder}: {error.strerror}.") from None
    return folder


def _arguments(root: Path, setup: Path, port: int | None, browser: bool) -> list[str]:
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
    if port is not None:
        arguments += [f"--ServerApp.port={port}", "--ServerApp.port_retries=0"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        arguments.append("--allow-root")
    return arguments


def _write_setup(setup: Path) -> None:
    """Files that Jupyter reads ahead of the user's own, for this server only."""
    from jupyterlab.commands import get_app_dir

    kernel = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Python (Relay Lab)",
        "language": "python",
        "metadata": {"debugger": True},
    }
    page_config = {
        "disabledExtensions": dict.fromkeys(_EXTENSIONS_THAT_CALL_OUT, True),
        "buildCheck": False,
    }
    page = (Path(get_app_dir()) / "static" / "index.html").read_text("utf-8")
    script = (
        f'<script type="module">{{% raw %}}{_AUTOSTART.read_text("utf-8")}{{% endraw %}}</script>'
    )
    files = {
        "kernels/python3/kernel.json": json.dumps(kernel),
        "labconfig/page_config.json": json.dumps(page_config),
        "index.html": page.replace("</body>", f"{script}</body>"),
    }
    for name, text in files.items():
        (setup / name).parent.mkdir(parents=True, exist_ok=True)
        (setup / name).write_text(text, "utf-8")

"""`relay-lab` by itself, and `relay-lab serve`."""

from pathlib import Path
from typing import Annotated

import typer

from kit.cli.options import option
from kit.errors import InputError

Port = Annotated[int | None, option("The loopback port. Default: any free port.", "N")]
Browser = Annotated[bool, option("Open a browser window.")]


def lab(
    context: typer.Context,
    folder: Annotated[Path | None, option("Where to keep the notebooks.", "DIR")] = None,
    port: Port = None,
    browser: Browser = True,
) -> None:
    """Explore TVM with random Relay programs. With no command, opens JupyterLab."""
    if context.invoked_subcommand is None:
        from kit.ui.launch import open_lab

        raise typer.Exit(open_lab(folder, port, browser))
    if folder or port is not None or not browser:
        raise InputError("put options after the command; those before it are for JupyterLab")


def serve(
    port: Port = None,
    browser: Browser = True,
    dark: Annotated[bool, option("Use the dark theme.", None, "--dark")] = False,
) -> None:
    """Serve the explorer as a page, without a notebook.

    It listens on 127.0.0.1, with a token, until Ctrl-C.
    """
    from kit.ui.page import serve_page

    raise typer.Exit(serve_page(port, browser, dark))

"""The `relay-lab` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from kit.cli import faults, hunts, passes, programs, reductions, runs, tvms
from kit.cli.statuses import BAD_CALL, KIT_BUG
from kit.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(programs.generate)
app.command()(programs.show)
app.command()(runs.run)
app.command()(reductions.reduce)
app.command()(hunts.hunt)
app.command()(hunts.findings)
app.command()(faults.faults)
app.command()(tvms.targets)
app.add_typer(tvms.app, name="tvm")
app.command()(passes.passes)


@app.callback(invoke_without_command=True)
def lab(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Option(help="Where to keep the notebooks.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="A loopback port.")] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser window.")] = True,
) -> None:
    """Explore TVM with random Relay programs. With no command, opens JupyterLab."""
    if context.invoked_subcommand is None:
        from kit.ui.launch import open_lab

        raise typer.Exit(open_lab(folder, port, browser))


def main() -> None:
    try:
        app(prog_name="relay-lab")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_CALL)
    except Exception:
        # Python's own status for an exception is 1, which here means a fault in TVM.
        traceback.print_exc()
        print("This is a bug in Relay Lab, not in TVM or in your program.", file=sys.stderr)
        sys.exit(KIT_BUG)

"""The `relay-lab` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
import traceback

import typer

from kit.cli import faults, hunts, passes, programs, reductions, runs, servers, tvms
from kit.cli.statuses import BAD_CALL, KIT_BUG
from kit.errors import InputError

# Help is plain text, since Rich takes longer to import than all the rest.
app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 if no fault was found, 1 if one was, 2 for a bad argument or file,"
    " 3 for a bug in Relay Lab, and 4 if `run` found no fault but a row is inconclusive.",
)
app.callback(invoke_without_command=True)(servers.lab)
app.command()(servers.serve)
app.command()(programs.examples)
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

"""`relay-lab tvm add`, `relay-lab tvm list` and `relay-lab targets`."""

from typing import Annotated

import typer

import kit
from kit.cli.tables import print_table

app = typer.Typer(help="Manage the TVMs that programs can run on.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[
        str,
        typer.Argument(
            metavar="VERSION_OR_PYTHON",
            help="A release that `relay-lab tvm list` shows, aarch64, or the path of your Python.",
        ),
    ],
) -> None:
    """Install a TVM, or remember your own build. Adding twice is harmless."""
    environment = kit.add_tvm(name)
    relay = ", with Relay" if environment.has_relay else ""
    print(f"{name} is ready: TVM {environment.version}{relay}. {environment.note}.")


@app.command("list")
def list_() -> None:
    """Show the TVMs that are here, and those that can be added."""
    from kit.runner.targets import list_targets
    from kit.workers.arm import ARM_RUNTIME
    from kit.workers.environment import Environment
    from kit.workers.tvms import list_environments

    lines = [
        (each.name, each.version, _yes(each.installed), _yes(each.has_relay), each.note)
        for each in list_environments()
    ]
    added = all(each.install != ARM_RUNTIME for each in list_targets())
    lines.append(
        (ARM_RUNTIME, Environment().version, _yes(added), "no", "The runtime for emulated Arm")
    )
    print_table(("name", "version", "installed", "relay", "note"), lines)


def targets() -> None:
    """Show the named targets, and why any cannot run here."""
    from kit.runner.targets import list_targets

    lines = [
        (each.name, f"no: {why}" if (why := each.unavailable) else "yes", each.description)
        for each in list_targets()
    ]
    print_table(("name", "available", "description"), lines)


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"

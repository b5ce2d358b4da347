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
            help="A name from `relay-lab tvm list`, or the path of a Python that has your TVM.",
        ),
    ],
) -> None:
    """Install a TVM release, or register your own build. It is safe to repeat this."""
    environment = kit.add_tvm(name)
    relay = ", with Relay" if environment.has_relay else ""
    print(f"{name} is ready: TVM {environment.version}{relay}. {environment.note}.")


@app.command("list")
def list_() -> None:
    """List the TVMs that are installed, and those that can be added."""
    from kit.runner.targets import list_targets
    from kit.workers.arm import ARM_RUNTIME
    from kit.workers.environment import Environment
    from kit.workers.tvms import list_environments

    lines = [
        (tvm.name, tvm.version, _yes(tvm.installed), _yes(tvm.has_relay), tvm.note)
        for tvm in list_environments()
    ]
    added = all(target.install != ARM_RUNTIME for target in list_targets())
    lines.append(
        (ARM_RUNTIME, Environment().version, _yes(added), "no", "The runtime for emulated Arm")
    )
    print_table(("name", "version", "installed", "relay", "note"), lines)


def targets() -> None:
    """List the named targets, and whether each can run on this machine."""
    from kit.runner.targets import list_targets

    lines = [
        (target.name, f"no: {why}" if (why := target.unavailable) else "yes", target.description)
        for target in list_targets()
    ]
    print_table(("name", "available", "description"), lines)


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"

"""`relay-lab faults`."""

from pathlib import Path
from typing import Annotated

import typer

import kit
from kit.cli.options import Force
from kit.errors import InputError


def faults(
    names: Annotated[list[str] | None, typer.Argument(help="Fault names. Default: all.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a repro of each fault to this folder.")
    ] = None,
    force: Force = False,
) -> None:
    """List TVM's known faults, or export scripts that reproduce them."""
    from kit.runner.faults.records import find_fault, known_faults
    from kit.workers.tvms import list_environments

    chosen = [*map(find_fault, names)] if names else known_faults()
    installed = {tvm.name for tvm in list_environments() if tvm.installed}
    for fault in chosen:
        versions = ", ".join(fault.versions)
        if out is None:
            about = f"{fault.description} {fault.report or ''}".rstrip()
            print(f"{fault.name} ({versions}): [{fault.kind}] {about}")
        elif not (usable := installed.intersection(fault.versions)):
            print(f"{fault.name}: skipped, since it needs TVM {versions}")
        else:
            try:
                target = kit.target(fault.target, tvm=max(usable), **fault.options)
                repro = kit.export(fault.program(), target)
            except InputError as reason:
                print(f"{fault.name}: skipped. {reason}")
            else:
                repro.save(out / fault.name, force)
                print(f"{out / fault.name}: {'' if repro.confirmed else 'NOT '}confirmed")

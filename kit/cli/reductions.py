"""`relay-lab reduce`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import kit
from kit.cli import options, reports
from kit.cli.programs import Force


def reduce(
    file: Annotated[Path, typer.Argument(help=reports.FILE_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")],
    target: options.Targets = None,
    tvm: options.Tvms = None,
    passes: options.Passes = None,
    pipeline: options.Pipeline = None,
    opt_level: options.OptLevel = None,
    cpu: options.Cpu = None,
    fast_math: options.FastMath = False,
    vm_mode: options.VmMode = None,
    inputs: options.Inputs = None,
    time_limit: options.TimeLimit = None,
    memory_limit: options.MemoryLimit = None,
    max_builds: Annotated[
        int | None, typer.Option(metavar="N", help="Settle for the best after so many.")
    ] = None,
    as_is: Annotated[bool, typer.Option("--as-is", help="Export without reducing.")] = False,
    force: Force = False,
    choose: reports.Choose = None,
    trust: reports.Trust = False,
) -> None:
    """Shrink a failing program; write it, its inputs, repro.py and report.md.

    Ctrl-C keeps the smallest so far.
    """
    from rich.console import Console

    from kit.reproduce.export import check_folder
    from kit.reproduce.localise import with_guilty_pass
    from kit.runner.targets import find_targets

    check_folder(out, force)
    targets = find_targets(
        target or "llvm",
        tvm=tvm,
        passes=passes,
        pipeline=pipeline,
        opt_level=opt_level,
        cpu=cpu,
        fast_math=fast_math or None,
        vm_mode=vm_mode,
    )
    program = reports.load(file, choose, trust, targets)
    keywords: dict[str, Any] = {"target": targets, "inputs": inputs}
    keywords |= options.limits(time_limit, memory_limit)
    with Console(stderr=True).status("Running") as status:
        if as_is:
            repro = kit.export(program, **keywords)
        else:
            keywords["progress"] = lambda progress: status.update(f"Reducing: {progress}")
            repro = kit.reduce(program, max_builds=max_builds, **keywords)
        if not getattr(repro, "stopped", False):
            status.update("Looking for the guilty pass")
            with suppress(KeyboardInterrupt):
                repro = replace(repro, trial=with_guilty_pass(repro.trial, repro.limits))
        status.update("Confirming in a fresh process")
        written = repro.save(out, force)
    print(repro, "", f"Wrote {', '.join(map(str, written))}", sep="\n")

"""`relay-lab hunt` and `relay-lab findings`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kit
from kit.cli import options
from kit.cli.programs import Force
from kit.cli.runs import table_console
from kit.cli.settings import with_settings
from kit.cli.statuses import FAULT_SEEN, KIT_BUG
from kit.errors import InputError

if TYPE_CHECKING:
    from kit.hunter.findings import Hunt

StoreFile = Annotated[Path, typer.Option("--store", metavar="FILE", help="The hunt's SQLite file.")]


@with_settings
def hunt(
    store: StoreFile,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Go on until the store has so many programs.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Go on for so long.")] = None,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    workers: Annotated[int | None, typer.Option(metavar="N", help="One a core by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    reduce: Annotated[bool, typer.Option(help="Reduce one program of each finding.")] = True,
    examine: Annotated[bool, typer.Option(help="Confirm findings now, not in a later run.")] = True,
    catalogue: Annotated[bool, typer.Option(help="Name known faults, and step around.")] = True,
    target: Annotated[
        list[str] | None, options.building("llvm-quick and llvm-fused by default.", "NAME_OR_JSON")
    ] = None,
    random_passes: Annotated[
        int | None,
        options.building("Random pass lists a program; 1, or 0 with --target or --passes.", "N"),
    ] = None,
    tvm: options.Tvms = None,
    passes: options.Passes = None,
    pipeline: options.Pipeline = None,
    opt_level: options.OptLevel = None,
    cpu: options.Cpu = None,
    fast_math: options.FastMath = False,
    vm_mode: options.VmMode = None,
    time_limit: options.TimeLimit = None,
    memory_limit: options.MemoryLimit = None,
    **settings: Any,
) -> None:
    """Try many random programs, and list the distinct faults that they meet.

    Ctrl-C ends it early, and the same command resumes. Settings that are not given vary.
    """
    from rich.console import Console

    with Console(stderr=True).status("Starting") as status:
        result = kit.hunt(
            count,
            store,
            minutes=minutes,
            workers=workers,
            scheduler=scheduler,
            progress=lambda tally: status.update(str(tally)),
            targets=target or None,
            random_passes=random_passes,
            seed=seed,
            examine=examine,
            reduce=reduce,
            catalogue=catalogue,
            tvm=tvm or None,
            passes=passes,
            pipeline=pipeline,
            opt_level=opt_level,
            cpu=cpu,
            fast_math=fast_math or None,
            vm_mode=vm_mode,
            **options.limits(time_limit, memory_limit),
            **settings,
        )
    _print_table(result)
    if result.ended_early:
        typer.echo("Interrupted. The same command resumes.", err=True)
    raise typer.Exit(_status(result))


def _status(result: Hunt) -> int:
    from kit.hunter.records import Status

    tally, statuses = result.tally(), {each.status for each in result.findings()}
    if tally.kit_bugs or Status.KIT_BUG in statuses:
        return KIT_BUG
    if 0 < tally.skipped == tally.programs:
        raise InputError(f"No program could be built: {result.programs().skipped[0]}")
    return FAULT_SEEN if statuses - {Status.NOT_REPRODUCED} else 0


def findings(
    store: StoreFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write tables, and each finding's repro.")
    ] = None,
    force: Force = False,
) -> None:
    """List or export what a hunt has found. It may still be running."""
    result = kit.Hunt(store)
    if out is not None:
        typer.echo(f"Wrote {len(result.export(out, force))} files to {out}", err=True)
    if as_json:
        found = [each.as_json() for each in result.findings()]
        print(json.dumps({"programs": result.tally().programs, "findings": found}))
    else:
        _print_table(result)


def _print_table(result: Hunt) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table("", "status", "verdict", "programs", "nodes", "cause", box=None, pad_edge=False)
    for each in result.findings():
        cells = each.number, each.status, each.verdict, f"{each.count:,}", each.nodes, each.cause
        table.add_row(*(Text(str(cell)) for cell in cells))
    console = table_console()
    if table.rows:
        console.print(table)
    console.print(Text(str(tally := result.tally())))
    if tally.kit_bugs:
        console.print(
            "Those are no verdicts on TVM. The column programs.kit_bug has each traceback."
        )

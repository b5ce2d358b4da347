"""`relay-lab hunt` and `relay-lab findings`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import kit
from kit.cli import options
from kit.cli.groups import Given, with_groups
from kit.cli.settings import settings
from kit.cli.statuses import FAULT_SEEN, KIT_BUG
from kit.cli.tables import print_table
from kit.errors import InputError

if TYPE_CHECKING:
    from kit.hunter.findings import Hunt

StoreFile = Annotated[Path, typer.Option("--store", metavar="FILE", help="The hunt's SQLite file.")]


@with_groups(build=options.build, limits=options.limits, settings=settings)
def hunt(
    *,
    store: StoreFile,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Go on until the store has so many programs.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Go on for so long.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first seed.")] = 0,
    workers: Annotated[int | None, typer.Option(metavar="N", help="One a core by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    reduce: Annotated[bool, typer.Option(help="Reduce one program of each finding.")] = True,
    examine: Annotated[bool, typer.Option(help="Confirm findings now, not in a later run.")] = True,
    catalogue: Annotated[bool, typer.Option(help="Name known faults, and step around.")] = True,
    target: Annotated[
        list[str] | None, options.option("llvm-quick and llvm-fused by default.", "NAME_OR_JSON")
    ] = None,
    random_passes: Annotated[
        int | None,
        options.option("Random pass lists a program; 1, or 0 with --target or --passes.", "N"),
    ] = None,
    build: Given,
    limits: Given,
    settings: Given,
) -> None:
    """Try many random programs, and list the distinct faults.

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
            **build,
            **limits,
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
    force: options.Force = False,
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
    rows = [
        (each.number, each.status, each.verdict, f"{each.count:,}", each.nodes, each.cause)
        for each in result.findings()
    ]
    if rows:
        print_table(("", "status", "verdict", "programs", "nodes", "cause"), rows)
    print(tally := result.tally())
    print(f"On TVM {', '.join(result.builds())}")
    if tally.kit_bugs:
        print("Those are no verdicts on TVM. The column programs.kit_bug has each traceback.")

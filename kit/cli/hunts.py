"""`relay-lab hunt` and `relay-lab findings`."""

from __future__ import annotations

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import kit
from kit.cli import options
from kit.cli.options import OptionValues, option, with_groups
from kit.cli.settings import settings
from kit.cli.statuses import FAULT_SEEN, INCONCLUSIVE, KIT_BUG
from kit.cli.tables import print_table
from kit.errors import InputError

if TYPE_CHECKING:
    from kit.hunter.findings import Finding, Hunt

_OPERATORS_WIDTH = 60
StoreFile = Annotated[Path, typer.Option("--store", metavar="FILE", help="The hunt's SQLite file.")]


@with_groups(build=options.build, limits=options.limits, settings=settings)
def hunt(
    *,
    store: StoreFile,
    count: Annotated[int | None, option("Stop at N programs in total.", "N")] = None,
    minutes: Annotated[float | None, option("Stop after M minutes.", "M")] = None,
    max_findings: Annotated[int | None, option("Stop at N confirmed findings.", "N")] = None,
    source: Annotated[
        list[str] | None,
        option("Repeatable: generated, onnx or torch. Default: generated.", "NAME"),
    ] = None,
    against: Annotated[
        str | None, option("Keep only failures that this TVM does not have.", "VERSION_OR_PYTHON")
    ] = None,
    seed: Annotated[int, option("The first seed.", "N")] = 0,
    workers: Annotated[int | None, option("Worker processes. Default: one per core.", "N")] = None,
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS")] = None,
    reduce: Annotated[bool, option("Reduce one program for each finding.")] = True,
    examine: Annotated[bool, option("Confirm and reduce findings during this run.")] = True,
    examine_known: Annotated[bool, option("Confirm and reduce known faults too.")] = False,
    catalogue: Annotated[bool, option("Identify known faults and try their workarounds.")] = True,
    target: Annotated[
        list[str] | None,
        option(
            "Repeatable. Default: llvm-quick and llvm-fused; llvm-quick for own passes, and llvm"
            " for models.",
            "NAME_OR_JSON",
        ),
    ] = None,
    random_passes: Annotated[
        int | None,
        option("Random pass lists per program. Default: 1, or 0 with --target or --passes.", "N"),
    ] = None,
    random_schedules: Annotated[
        float | None,
        option("Share of programs to schedule too. Default: 0.5, or 0 with --target.", "P"),
    ] = None,
    build: OptionValues,
    limits: OptionValues,
    settings: OptionValues,
) -> None:
    """Test many random programs, and list the distinct faults.

    Ctrl-C stops early, and the same command resumes. Generator settings that you omit are varied.

    With --against or your own passes, the status is 1 only for a confirmed failure that the
    baseline does not have, and 4 if the hunt is incomplete.
    """
    from rich.console import Console

    from kit.hunter.sources import GENERATED

    with Console(stderr=True).status("Starting") as status:
        result = kit.hunt(
            count,
            store,
            minutes=minutes,
            max_findings=max_findings,
            source=source or GENERATED,
            against=against,
            workers=workers,
            scheduler=scheduler,
            progress=lambda tally: status.update(str(tally)),
            targets=target or None,
            random_passes=random_passes,
            random_schedules=random_schedules,
            seed=seed,
            examine=examine,
            examine_known=examine_known,
            reduce=reduce,
            catalogue=catalogue,
            **build,
            **limits,
            **settings,
        )
    _print_table(result)
    if result.ended_early:
        typer.echo("Interrupted. Run the same command to resume.", err=True)
    raise typer.Exit(exit_status(result))


def exit_status(result: Hunt) -> int:
    from kit.hunter.baseline_report import Light
    from kit.hunter.records import Status

    tally, statuses = result.tally(), {finding.status for finding in result.findings()}
    report = result.comparison()
    if report and report.light is Light.RED:
        return FAULT_SEEN
    if tally.kit_bugs or Status.KIT_BUG in statuses:
        return KIT_BUG
    if 0 < tally.skipped == tally.programs:
        raise InputError(f"No program could be built: {result.programs().skipped[0]}")
    if report:
        return 0 if report.light is Light.GREEN and not result.ended_early else INCONCLUSIVE
    return FAULT_SEEN if statuses - {Status.NOT_REPRODUCED} else 0


def findings(
    store: StoreFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[Path | None, option("Write tables and repros to this folder.", "DIR")] = None,
    force: options.Force = False,
) -> None:
    """List or export a hunt's findings, even while the hunt is running."""
    result = kit.Hunt(store)
    if out is not None:
        typer.echo(f"Wrote {len(result.export(out, force))} files to {out}", err=True)
    if as_json:
        found = [finding.as_json() for finding in result.findings()]
        passes = [firing._asdict() for firing in result.firings()]
        summary = {"programs": result.tally().programs, "findings": found, "passes": passes}
        summary["support"] = [row._asdict() for row in result.operator_support()]
        comparison = report.as_json() if (report := result.comparison()) else None
        print(json.dumps(summary | {"warnings": result.warnings(), "comparison": comparison}))
    else:
        _print_table(result)


def _cause(found: Finding) -> str:
    operators = textwrap.shorten(", ".join(found.operators), _OPERATORS_WIDTH, placeholder=" …")
    return f"{found.cause} ({operators})" if operators else found.cause


def _print_table(result: Hunt) -> None:
    from kit.hunter.findings import new_first
    from kit.hunter.support import support_lines

    rows = [
        (found.number, found.status, found.verdict, f"{found.count:,}", found.nodes, _cause(found))
        for found in new_first(result.findings())
    ]
    if rows:
        print_table(("", "status", "verdict", "programs", "nodes", "cause"), rows)
    if changes := result.changes_line():
        print(textwrap.fill(changes, 100, break_on_hyphens=False))
    for line in support_lines(result.operator_support()):
        print(line)
    print(tally := result.tally())
    report = result.comparison()
    print(f"On TVM {(', against ' if report and report.against else ', ').join(result.builds())}")
    if report:
        print(report)
    for warning in result.warnings():
        typer.echo(f"Warning: {warning}", err=True)
    if tally.kit_bugs:
        print("Bugs in Relay Lab say nothing about TVM. The tracebacks are in programs.kit_bug.")

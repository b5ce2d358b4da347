"""`relay-lab run`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kit.cli import options, reports
from kit.cli.options import OptionValues, with_groups
from kit.cli.statuses import FAULT_SEEN, INCONCLUSIVE
from kit.cli.tables import table_console
from kit.errors import InputError
from kit.upstream import stages

if TYPE_CHECKING:
    from kit.runner.rows import Row
    from kit.runner.target import Variant

#: A row, and the columns that a baseline adds to it.
Compared = tuple["Row", dict[str, Any]]

_BUSY_NOTE = (
    'A time marked "busy" is unreliable and gives no speed-up, because the run had to wait for a'
    " CPU. Run it again when the machine is idle."
)


@with_groups(build=options.build, limits=options.limits)
def run(
    *,
    files: Annotated[list[Path], typer.Argument(help=reports.FILE_HELP)],
    target: options.Targets = None,
    build: OptionValues,
    inputs: options.Inputs = None,
    expected: options.Expected = None,
    baseline: Annotated[
        str | None,
        options.option("Show speed-ups relative to this target, e.g. llvm@0.25.", "TARGET"),
    ] = None,
    repeats: Annotated[int | None, options.option("The number of timed runs.", "N")] = None,
    limits: OptionValues,
    as_json: Annotated[bool, typer.Option("--json", help="Print each row as JSON.")] = False,
    localise: Annotated[
        bool, typer.Option(help="Find the pass that causes each fault. This takes more builds.")
    ] = True,
    choose: reports.Choose = None,
    trust: reports.Trust = False,
) -> None:
    """Run programs on TVM, and tabulate verdicts and times.

    --target and --tvm may be repeated.
    """
    from kit.reproduce.localise import with_guilty_passes
    from kit.runner.runner import Runner
    from kit.runner.session import stream
    from kit.runner.speedups import baseline_label
    from kit.runner.targets import find_targets
    from kit.workers.pool import shared_pool

    targets = find_targets(target or None, **build)
    for chosen in targets:  # TVM starts while the files are read.
        if chosen.build and not chosen.unavailable:
            shared_pool().warm_up(chosen.environment, most=1)
    programs = [
        reports.load(file, choose, trust, targets, bool(inputs), **limits) for file in files
    ]
    variants = [target.variant for target in targets]
    if baseline is not None:
        baseline = baseline_label(variants, baseline)
    found: Iterable[Row] = stream(
        programs, targets, inputs=inputs, expected=expected, repeats=repeats, **limits
    )
    if localise:
        found = with_guilty_passes(Runner.taking(limits), found, programs, targets, inputs)
    rows = _compared(found, baseline)
    shown = _print_json(rows) if as_json else _print_table(rows, variants, baseline)
    if any(row.verdict.is_fault for row in shown):
        raise typer.Exit(FAULT_SEEN)
    for _, group in groupby(shown, lambda row: row.position):
        _check_parsed([row for row in group if row.verdict != "unsupported"])
    if any(row.verdict == "inconclusive" for row in shown):
        raise typer.Exit(INCONCLUSIVE)


def _check_parsed(rows: list[Row]) -> None:
    """Treat the file as bad input if every TVM rightly refuses to parse it."""
    if rows and all(row.stage == stages.PARSE for row in rows):
        raise InputError(f"{rows[0].program}: {rows[0].message}")


def _compared(rows: Iterable[Row], baseline: str | None) -> Iterator[Compared]:
    """Add the comparison columns. With a baseline, rows are yielded one program at a time."""
    from kit.runner.rows import to_frame
    from kit.runner.speedups import COMPARISON_COLUMNS, compare

    if baseline is None:
        yield from ((row, {}) for row in rows)
        return
    for _, group in groupby(rows, lambda row: row.position):
        held = list(group)
        added = compare(to_frame(held), baseline)[COMPARISON_COLUMNS]
        yield from zip(held, json.loads(added.to_json(orient="records")), strict=True)


def _print_json(rows: Iterable[Compared]) -> list[Row]:
    shown = []
    for row, comparison in rows:
        print(json.dumps(row.as_json() | comparison), flush=True)
        shown.append(row)
    return shown


def _print_table(
    rows: Iterable[Compared], variants: Sequence[Variant], baseline: str | None
) -> list[Row]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from kit.runner.rows import duration, labels_of
    from kit.runner.speedups import claim_text

    shown: list[Row] = []
    # Two variants may differ only in their options.
    names = dict(zip(variants, labels_of(variants, versions=False), strict=True))
    table = Table("program", "target", "tvm", "verdict", box=None, pad_edge=False)
    for heading in ("max error", "compile", "run", *(["speed-up"] if baseline else [])):
        table.add_column(heading, justify="right")
    notes: list[str] = []
    try:
        with Console(stderr=True).status("Running") as status:
            for row, comparison in rows:
                shown.append(row)
                status.update(f"Running: {len(shown)} done")
                oracle = "" if row.judge in (None, "reference") else f"checked against {row.judge}"
                known = f"known fault {row.known}" if row.known and not row.stepped_around else ""
                stage = f"in {row.stage}" if row.stage else ""
                if row.guilty_pass not in (None, row.stage):
                    stage += f" (guilty pass {row.guilty_pass})"
                # A report's own build has options that the user did not give.
                is_asked_for = (row.target, row.options, row.tvm) in names
                how = "" if is_asked_for or not row.options else f"with {row.options}"
                if note := ": ".join(filter(None, (known, how, stage, oracle, row.message))):
                    notes.append(f"[{len(notes) + 1}] {note}")
                verdict = f"{row.verdict}{', with workaround' if row.stepped_around else ''}"
                mark = " emulated" if row.timing == "emulated" else " busy" if row.busy else ""
                cells = (
                    row.program,
                    names.get((row.target, row.options, row.tvm), row.target),
                    row.tvm or "",
                    f"{verdict} [{len(notes)}]" if note else verdict,
                    "" if row.max_error is None else f"{row.max_error:.2g}",
                    duration(row.compile_ms),
                    duration(row.run_ms, row.run_spread_ms) + mark,
                    *(
                        [claim_text(comparison["claim"], comparison["speedup"])]
                        if comparison
                        else []
                    ),
                )
                table.add_row(*map(Text, cells), style="red" if row.verdict.is_fault else None)
    finally:
        if any(row.busy for row in shown):
            notes.append(_BUSY_NOTE)
        if shown:
            console = table_console()
            console.print(table)
            console.print(*map(Text, notes), sep="\n", soft_wrap=True)
    return shown

"""`relay-lab run`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kit

if TYPE_CHECKING:
    from kit.runner.rows import Row

FAULT_SEEN = 1


def run(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Relay text.")],
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated; llvm by default.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="JSON or .npz; else the program's own.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For the build, and for each run.")
    ] = None,
    memory_limit: Annotated[float | None, typer.Option(metavar="MB", help="For a worker.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object for each row.")] = False,
) -> None:
    """Compile and run programs on TVM, and tabulate verdicts and times."""
    from kit.api import DEFAULT_TARGETS
    from kit.runner.session import stream

    given: dict[str, Any] = {"time_limit": time_limit, "memory_limit_mb": memory_limit}
    options = {name: value for name, value in given.items() if value is not None}
    programs = [kit.load(file) for file in files]
    rows = stream(programs, target or DEFAULT_TARGETS, inputs=inputs, **options)
    shown = _print_json(rows) if as_json else _print_table(rows)
    if any(row.verdict.is_fault for row in shown):
        raise typer.Exit(FAULT_SEEN)


def _print_json(rows: Iterable[Row]) -> list[Row]:
    shown = []
    for row in rows:
        print(json.dumps(row.as_json()), flush=True)
        shown.append(row)
    return shown


def _print_table(rows: Iterable[Row]) -> list[Row]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from kit.ui.table import duration

    shown: list[Row] = []
    table = Table("program", "target", "tvm", "verdict", box=None, pad_edge=False)
    for heading in ("max error", "compile", "run"):
        table.add_column(heading, justify="right")
    notes: list[str] = []
    # Piped output has no width to wrap to.
    console = Console() if Console().is_terminal else Console(width=1000)
    try:
        with Console(stderr=True).status("Running") as status:
            for row in rows:
                shown.append(row)
                status.update(f"Running: {len(shown)} done")
                known = f"known fault {row.known}" if row.known and not row.stepped_around else ""
                stage = f"in {row.stage}" if row.stage else ""
                if note := ": ".join(filter(None, (known, stage, row.message))):
                    notes.append(f"[{len(notes) + 1}] {note}")
                verdict = f"{row.verdict}{', stepped around' if row.stepped_around else ''}"
                cells = (
                    row.program,
                    row.target,
                    row.tvm or "",
                    f"{verdict} [{len(notes)}]" if note else verdict,
                    "" if row.max_error is None else f"{row.max_error:.2g}",
                    duration(row.compile_ms),
                    duration(row.run_ms, row.run_spread_ms),
                )
                table.add_row(*map(Text, cells), style="red" if row.verdict.is_fault else None)
    finally:
        if shown:
            console.print(table)
            console.print(*map(Text, notes), sep="\n", soft_wrap=True)
    return shown

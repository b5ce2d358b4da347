"""What a hunt shows besides its findings: its light, what passes changed, and support."""

from itertools import groupby
from operator import attrgetter
from typing import Any

from kit.hunter.baseline_report import Light
from kit.hunter.support import OperatorSupport
from kit.ui.dashboard.store_watch import Contents
from kit.words import quantity

_TONES = {Light.GREEN: "good", Light.RED: "fault"}


def light_of(contents: Contents) -> dict[str, str] | None:
    """Return the comparison's light. While the hunt runs, only red is worth showing."""
    report, run = contents.comparison, contents.run
    if not report or (report.light is Light.INCOMPLETE and run and run.phase_now.is_running):
        return None
    return {"text": report.headline, "tone": _TONES.get(report.light, "neutral")}


def comparison_sections(contents: Contents) -> list[list[Any]]:
    if not (report := contents.comparison):
        return []
    shared = [f"{group.cause} ({quantity(group.count, 'program')})" for group in report.shared]
    sections = report.sections | (
        {"Ignored, since the baseline fails too": shared} if shared else {}
    )
    return [[heading, lines] for heading, lines in sections.items()]


def support_table(contents: Contents) -> dict[str, Any]:
    """Return a row for each operator, with a column for each TVM, or nothing without operators."""
    tvms = sorted({row.tvm for row in contents.support if row.tvm}, reverse=True)
    rows = []
    for (source, operator), group in groupby(contents.support, attrgetter("source", "operator")):
        by_tvm = {row.tvm: row for row in group}
        cells = [_support_cell(by_tvm.get(tvm) or by_tvm.get(None)) for tvm in tvms]
        reason = next((row.reason for row in by_tvm.values() if row.reason), "")
        rows.append(
            [{"text": source}, {"text": operator}, *cells, {"text": reason, "meaning": reason}]
        )
    return {"columns": ["source", "operator", *tvms, "reason"], "rows": rows} if rows else {}


def _support_cell(row: OperatorSupport | None) -> dict[str, str]:
    if not row:
        return {"text": ""}
    faults = f", {quantity(row.faults, 'failure')}" * bool(row.faults)
    tone = "fault" if row.faults else "good" if row.support == "supported" else "neutral"
    counts = f"{quantity(row.builds, 'build')}: {row.ok} ok, {row.unsupported} unsupported"
    return {"text": row.support + faults, "tone": tone, "meaning": counts + faults}


def pass_rows(contents: Contents) -> list[dict[str, Any]]:
    return [
        {
            "name": firing.name,
            "share": firing.changed / firing.ran,
            "counts": f"{firing.changed:,} of {firing.ran:,}",
            "seed": firing.first_seed,
        }
        for firing in contents.firings
    ]

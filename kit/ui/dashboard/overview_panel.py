"""A hunt at a glance: its totals, its verdicts by target, and its findings over time."""

from collections import Counter, defaultdict
from typing import Any

import traitlets

from kit import ops
from kit.runner.rows import labels_of
from kit.semantics.verdict import Verdict
from kit.ui.base.panel import Panel, view_files, view_script
from kit.ui.base.verdicts import format_verdict
from kit.ui.dashboard.store_watch import Contents


class OverviewPanel(Panel):
    _esm = view_script("overview.js")
    _css = view_files("results.css", "overview.css")

    #: Pairs of a figure and its caption.
    totals = traitlets.List[list[str]]().tag(sync=True)
    verdicts = traitlets.Dict().tag(sync=True)
    #: When each finding was first seen, as a fraction of the hunt's elapsed time.
    timeline = traitlets.Dict().tag(sync=True)

    def show(self, contents: Contents) -> None:
        tally, coverage = contents.tally, contents.coverage
        span = _format_time(tally.seconds)
        skipped = f", {tally.skipped:,} not built" if tally.skipped else ""
        known = sum(bool(finding.known) for finding in contents.findings)
        operators = len({name for name, _ in coverage.operators})
        sampled = len({(row.source, row.operator) for row in contents.support if row.builds})
        reach = [[f"{operators} of {len(ops.OPERATORS)}", "operators covered"]]
        if contents.support:
            reach[bool(operators) :] = [[f"{sampled:,}", "framework operators tried"]]
        with self.banner.handling(), self.hold_sync():
            self.totals = [
                [f"{tally.programs:,}", f"programs in {span}{skipped}"],
                [f"{60 * tally.programs / (tally.seconds or 1):,.0f}", "per minute"],
                [
                    f"{len(contents.findings):,}",
                    f"finding{'s' * (len(contents.findings) != 1)}, {known} known",
                ],
                *reach,
            ]
            self.verdicts = _by_target(contents)
            shares = [finding.seconds / (tally.seconds or 1) for finding in contents.findings]
            self.timeline = {"shares": shares, "span": span}


def _by_target(contents: Contents) -> dict[str, Any]:
    """Count every build once: under its target, or in a last row if it was a retry."""
    counts: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for record in contents.verdicts:
        name = record["target"] + " + passes" * record["with_passes"]
        counts[name, "", record["tvm"]][record["verdict"]] += record["count"]
    rows = defaultdict(Counter, zip(labels_of(list(counts)), counts.values(), strict=True))
    for record in contents.retries:
        rows["retries with a workaround"][record["verdict"]] += record["count"]
    seen = [verdict for verdict in Verdict if any(verdict in row for row in rows.values())]
    return {
        "columns": list(map(format_verdict, seen)),
        "rows": [[label, *(row[verdict] for verdict in seen)] for label, row in rows.items()],
    }


def _format_time(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"

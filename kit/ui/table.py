"""Formatting of rows for the explorer's table."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from kit.runner.faults.records import known_faults
from kit.runner.rows import Row, duration, significant
from kit.semantics.verdict import Verdict
from kit.upstream.releases import release_of

_MEANINGS = {
    Verdict.OK: "Matches the expected result in dtype, shape and values",
    Verdict.MISMATCH: "Differs from the expected result by more than rounding explains",
    Verdict.ERROR: "TVM raised an error on a valid program",
    Verdict.CRASH: "TVM was killed by a signal on a valid program",
    Verdict.TIMEOUT: "Stopped at the time limit",
    Verdict.OUT_OF_MEMORY: "Stopped at the memory limit",
    Verdict.UNSUPPORTED: "The target does not support a construct or operator that is used",
    Verdict.INCONCLUSIVE: "The correct result is undefined, disputed or numerically unstable",
    Verdict.COMPILED: "Compiled but not run, since this machine lacks the device",
}
_SIGNS = {"good": "✓", "fault": "✗", "neutral": "–"}

_COLUMNS = (
    ("program", "program", "Click a program to show it above", False),
    ("target", "target", "How the program was built", False),
    ("tvm", "TVM", "The TVM version that built the program", False),
    ("verdict", "verdict", "Hover over a verdict to see its meaning", False),
    ("max_error", "max error", "The largest absolute difference from the expected result", True),
    ("compile", "compile", "The time to build, including JIT compilation", True),
    ("run", "run", "The median of repeated runs ± half their interquartile range", True),
    ("repeats", "repeats", "The number of timed runs", True),
    ("speedup", "speed-up", "Baseline time divided by this time. ≈ means within noise", True),
    ("note", "note", "Click a note for the whole message", False),
)


def columns(leave_out: Collection[str]) -> list[dict[str, Any]]:
    return [
        {"name": name, "label": label, "help": help_, "numeric": numeric}
        for name, label, help_, numeric in _COLUMNS
        if name not in leave_out
    ]


def format_verdict(verdict: Verdict) -> dict[str, str]:
    tone = "fault" if verdict.is_fault else "good" if verdict is Verdict.OK else "neutral"
    return {"text": f"{_SIGNS[tone]} {verdict}", "tone": tone, "meaning": _MEANINGS[verdict]}


def format_row(row: Row, labels: dict[str, Any], target: str) -> dict[str, Any]:
    verdict = format_verdict(row.verdict)
    note, details = note_on(row)
    if row.timing == "emulated":
        note = _joined("emulated time", note)
    cells = {
        "program": ", ".join(f"{name} {value}" for name, value in labels.items()),
        "target": f"↳ {target}" if row.stepped_around else target,
        "tvm": release_of(row.tvm or ""),
        "verdict": verdict["text"],
        "max_error": "" if row.max_error is None else f"{row.max_error:.2g}",
        "compile": duration(row.compile_ms),
        "run": duration(row.run_ms, row.run_spread_ms),
        "repeats": str(row.repeats or ""),
        "speedup": "",
        "note": note,
    }
    return {
        "cells": cells,
        "program": row.position,
        "tone": verdict["tone"],
        "emulated": row.timing == "emulated",
        "meaning": verdict["meaning"],
        "details": details,
    }


def with_speedup(
    formatted: dict[str, Any], speedup: float, within_noise: bool, is_baseline: bool
) -> dict[str, Any]:
    if is_baseline:
        cells = {"speedup": "baseline"}
    elif within_noise:
        note = _joined("within noise", formatted["cells"]["note"])
        cells = {"speedup": f"≈ {significant(speedup, 2)}×", "note": note}
    else:
        cells = {"speedup": f"{significant(speedup, 2)}×"}
    return formatted | {"cells": formatted["cells"] | cells}


def tally(rows: Iterable[Row]) -> str:
    """Count verdicts, as in "7 ok · 1 crash (known)". Retries with a workaround are left out."""
    counts = Counter(
        f"{row.verdict} (known)" if row.known else str(row.verdict)
        for row in rows
        if not row.stepped_around
    )
    return " · ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def _joined(*notes: str) -> str:
    return " · ".join(filter(None, notes))


def note_on(row: Row) -> tuple[str, str]:
    """Return the row's one-line note, and the details that expand beneath it."""
    if row.stepped_around:
        return "retried with a workaround", row.message
    message = f"in {row.stage}: {row.message}" if row.stage else row.message
    if not row.known:
        return message.partition("\n")[0], message
    faults = [fault for fault in known_faults() if fault.name in row.faults]
    about = [f"{fault.description} {fault.report or ''}".strip() for fault in faults]
    return f"known TVM fault: {row.known}", "\n".join([*about, message])

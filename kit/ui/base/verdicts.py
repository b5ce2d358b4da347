"""The words and signs for a verdict, which the widgets' tables share."""

from kit.runner.faults.records import known_faults
from kit.runner.rows import Row
from kit.semantics.verdict import Verdict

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


def format_verdict(verdict: Verdict) -> dict[str, str]:
    tone = "fault" if verdict.is_fault else "good" if verdict is Verdict.OK else "neutral"
    return {"text": f"{_SIGNS[tone]} {verdict}", "tone": tone, "meaning": _MEANINGS[verdict]}


def details_of(row: Row) -> str:
    """Return the row's message, after the descriptions of its known faults."""
    if row.stepped_around:
        return row.message
    message = f"in {row.stage}: {row.message}" if row.stage else row.message
    faults = [fault for fault in known_faults() if fault.name in row.faults]
    about = [f"{fault.description} {fault.report or ''}".strip() for fault in faults]
    return "\n".join([*about, message])

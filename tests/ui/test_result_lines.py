"""Each way in which a program can end on a target is told truthfully."""

from dataclasses import replace

import pytest

from kit.runner.rows import Row
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.ui.results.pair_results import PairResult, ResultKind
from kit.ui.results.result_lines import format_line
from tests.ui.rows import timed_row

OK = timed_row("llvm", 2)
WRONG = replace(timed_row("llvm", 9), verdict=Verdict.MISMATCH)
KNOWN = replace(WRONG, faults=("if-branch-storage",))
CHAINED = replace(WRONG, faults=("unsigned-sign", "c-sorting"))
UNSUPPORTED = Row("p", "c", None, Verdict.UNSUPPORTED, reason=Reason(ReasonKind.MISSING, "No refs"))
UNSURE = replace(OK, verdict=Verdict.INCONCLUSIVE, reason=Reason(ReasonKind.ROUNDING, "Rounding"))
COMPILED = Row("p", "cuda", "0.27.0", Verdict.COMPILED, compile_ms=5.0)
EMULATED = replace(OK, timing="emulated")
TIME = "2 ± 0.01 ms"


def retried(row):
    return replace(row, faults=KNOWN.faults, stepped_around=True)


CRASHED = retried(replace(OK, verdict=Verdict.CRASH))
CASES = [
    (PairResult(OK), "✓ ok", TIME, ""),
    (PairResult(replace(OK, run_ms=None, to_time=object())), "✓ ok", "timing…", ""),
    (PairResult(replace(OK, waiting=0.5)), "✓ ok", TIME, "machine was busy"),
    (PairResult(EMULATED), "✓ ok", f"({TIME})", "emulated"),
    (PairResult(UNSUPPORTED), "– unsupported", "", "No refs."),
    (PairResult(UNSURE), "? inconclusive", TIME, "Rounding."),
    (PairResult(COMPILED), "○ compiled only", "", "not run"),
    (PairResult(WRONG), "✗ new mismatch", "", "could not be matched"),
    (PairResult(KNOWN, retried(OK)), "◇ known mismatch", TIME, "times are with its workaround"),
    (PairResult(KNOWN, retried(EMULATED)), "◇ known mismatch", f"({TIME})", "emulated"),
    (PairResult(KNOWN, retried(UNSURE)), "◆ known mismatch", TIME, "it is inconclusive"),
    (PairResult(KNOWN, retried(UNSUPPORTED)), "◆ known mismatch", "", "it is unsupported"),
    (PairResult(KNOWN, retried(COMPILED)), "◆ known mismatch", "", "only compiled"),
    (PairResult(KNOWN, is_open=True), "◆ known mismatch", "", "still to come"),
    (PairResult(KNOWN), "◆ known mismatch", "", "does not get this program past"),
    (PairResult(replace(KNOWN, faults=("c-sorting",))), "◆ known mismatch", "", "no workaround"),
    (PairResult(CHAINED), "◆ known mismatch", "", "uncovers another"),
    (PairResult(KNOWN, CRASHED), "✗ new crash", "", "fails in a new way"),
    (PairResult(replace(KNOWN, hidden_failure=CRASHED)), "✗ new crash", "", "has a known fault"),
    (PairResult(replace(WRONG, hidden_failure=CRASHED)), "✗ new crash", "", "is suspected"),
]


@pytest.mark.parametrize(("result", "verdict", "time", "words"), CASES)
def test_the_line(result, verdict, time, words):
    line = format_line(result, None, 0, None)
    assert (f"{line['sign']} {line['verdict']}", line["run"]) == (verdict, time)
    assert words in line["note"]
    assert bool(line["note"]) == bool(words)
    assert line["reducible"] == result.asked.verdict.is_fault


def test_each_kind_has_its_own_sign():
    assert len({kind.sign for kind in ResultKind}) == len(ResultKind.__members__)

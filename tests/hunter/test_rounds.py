"""How much evidence a failure needs. Each side's verdicts follow a script."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import pytest

import kit
from kit.hunter.baselines import HuntBaseline
from kit.hunter.rounds import in_rounds
from kit.hunter.triage import _steady
from kit.reproduce.trials import Trial
from kit.runner.case import Case
from kit.runner.runner import Runner, blank_row
from kit.runner.target_spec import TargetSpec
from kit.semantics.verdict import Verdict

GATE = HuntBaseline("0.27", "0.27.0")


@dataclass(frozen=True)
class Scripted(Runner):
    #: The two sides take turns, and each x is a crash.
    turns: Iterator[str] | None = None

    def attempt(self, case, target, build):
        row = blank_row(case.program, target)
        return replace(row, verdict=Verdict.CRASH, stage="run") if next(self.turns) == "x" else row

    def rows(self, case, target):
        return [blank_row(case.program, target)]


@pytest.fixture
def trial():
    case = Case.of(kit.parse("def @main(%x: int32) { -%x }"), None, lambda: None)
    target = TargetSpec("llvm", "0.27").target
    return Trial(case, target, Scripted(turns=iter("x")).attempt(case, target, None), case)


def scripted(rounds):
    return Scripted(turns=cycle(rounds.replace(" ", "")))


@pytest.mark.parametrize(
    ("baseline", "rounds", "status"),
    [
        (GATE, "x. x. ..", "confirmed"),
        (GATE, "x. x. x. x. xx", "flaky"),
        (GATE, "x. .. ..", "flaky"),
        (GATE, "..", "not reproduced"),
        (HuntBaseline(), "x. .. .. ..", "confirmed"),
        (HuntBaseline(), "x. .. .. .x", "flaky"),
        (HuntBaseline(), "x." + " .." * 9, "flaky"),
    ],
)
def test_the_rounds_that_confirm_a_failure(trial, baseline, rounds, status):
    wanted = trial.row.signature
    assert in_rounds(scripted(rounds), trial.case, trial.target, baseline, wanted).status == status


def test_only_a_failure_of_the_baseline_overturns_a_confirmation(trial):
    assert _steady(scripted(".."), trial, GATE, is_confirmed=True).row.verdict == "crash"
    assert not _steady(scripted(".. .x"), trial, GATE, is_confirmed=True)
    assert not _steady(scripted(".."), trial, GATE)

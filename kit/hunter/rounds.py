"""Repeating a build and its counterpart until chance cannot explain why only one of them fails."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

from kit.hunter.baselines import HuntBaseline
from kit.hunter.records import Status
from kit.runner.case import Case
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.signature import Signature
from kit.runner.target import Target
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.workers.pool import Pool
from kit.workers.supervisor import Limits

#: The odds against chance that are demanded. An unbroken series of failures reaches them in three
#: rounds for an error in the build, and in five for anything that a memory bug could cause.
_ODDS_FOR_AN_ERROR, _ODDS = 20, 250
#: The most rounds, and the passes that it waits for each failure. A round of a gate is costly.
_PATIENCE_IN_A_GATE, _PATIENCE = (12, 1), (36, 4)
#: It gives up when the build has passed this many more times than its failures allow.
_MOST_EXTRA_PASSES = 3
#: Load can push a build that is near a limit over it, so the baseline must stay far below.
_SHARE_OF_A_LIMIT = 1 / 3


class Rounds(NamedTuple):
    #: `CONFIRMED`, `FLAKY` or `NOT_REPRODUCED`.
    status: Status
    failures: list[Row]
    #: Whether the baseline failed too.
    is_shared: bool = False


def in_rounds(
    runner: Runner,
    case: Case,
    target: Target,
    baseline: HuntBaseline,
    wanted: Signature,
    restart: bool = False,
) -> Rounds:
    """Build both sides in turns, in fresh processes. One failure of the baseline ends it.

    Any failure counts, since one that differs from `wanted` is still one that the baseline lacks.

    Processes that are forked from one worker have the same heap and addresses, so they tend to
    agree on a memory bug. With `restart`, the rounds for such a failure each have new workers.
    """
    is_plain_error = not wanted.is_vague and wanted.stage != stages.RUN
    most_rounds, passes_per_failure = _PATIENCE_IN_A_GATE if baseline.tvm else _PATIENCE
    failures: list[Row] = []
    for number in range(1, most_rounds + 1):
        with ExitStack() as ending:
            fresh = runner.uncached()
            if restart and failures and not is_plain_error:
                fresh = replace(fresh, pool=ending.enter_context(closing(Pool(1))))
            row = fresh.attempt(case, target, target.tvm_build)
            if row.verdict.is_fault:
                failures.append(row)
                is_plain_error &= row.signature.matches(wanted)
            limits = _baseline_limits(fresh.limits, row.verdict)
            if not baseline.lacks(
                row, baseline.attempt(replace(fresh, limits=limits), case, target)
            ):
                return Rounds(Status.FLAKY, failures, is_shared=True)
        # This is Fisher's exact test: if the sides were alike, would one have had every failure?
        odds = math.comb(2 * number, len(failures)) / math.comb(number, len(failures))
        if odds >= (_ODDS_FOR_AN_ERROR if is_plain_error else _ODDS):
            return Rounds(Status.CONFIRMED, failures)
        if number - len(failures) >= passes_per_failure * len(failures) + _MOST_EXTRA_PASSES:
            break
    return Rounds(Status.FLAKY if failures else Status.NOT_REPRODUCED, failures)


def _baseline_limits(limits: Limits, verdict: Verdict) -> Limits:
    if verdict is Verdict.TIMEOUT:
        return replace(limits, seconds=limits.seconds * _SHARE_OF_A_LIMIT)
    if verdict is Verdict.OUT_OF_MEMORY:
        return replace(limits, memory_mb=limits.memory_mb * _SHARE_OF_A_LIMIT)
    return limits

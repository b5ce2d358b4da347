"""The order in which builds are timed, and what their timings amount to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kit.runner.rows import Row

_SECONDS_PER_BUILD = 3
_FEWEST_REPEATS, _MOST_REPEATS = 3, 15


class Timing(NamedTuple):
    """One use of TVM's timer, which warms up and then calls the program for at least 2 ms."""

    #: The time of one call.
    seconds: float
    #: How long the timer took in all, and for how much of that it had no CPU, if that is known.
    wall: float
    waited: float | None


def default_repeats(trial_seconds: float) -> int:
    return int(np.clip(_SECONDS_PER_BUILD / trial_seconds, _FEWEST_REPEATS, _MOST_REPEATS))


def turns(repeats: Sequence[int]) -> list[int]:
    """Return whose turn each timing is, given how many timings each build needs.

    Each build's turns are spread over the whole period, so that a change in the machine's speed
    affects all builds alike. Every second round is reversed, so that none always comes first.
    """
    places = [
        ((turn + 0.5) / count, -build if turn % 2 else build, build)
        for build, count in enumerate(repeats)
        for turn in range(count)
    ]
    return [build for *_, build in sorted(places)]


def with_timings(row: Row, timings: Sequence[Timing], group: str) -> Row:
    """Return a row that awaits timing with its times filled in."""
    assert row.to_time
    kind = row.to_time.target.timing
    milliseconds = [timing.seconds * 1000 for timing in timings]
    low, median, high = map(float, np.percentile(milliseconds, [25, 50, 75]))
    shares = [min(waited / wall, 1) for _, wall, waited in timings if waited is not None]
    # An emulator is another process, so waiting for it says nothing about the machine.
    is_known = shares and kind == "native"
    return replace(
        row,
        run_ms=median,
        run_spread_ms=(high - low) / 2,
        repeats=len(timings),
        timing=kind,
        # The median and the quartiles are unharmed unless a quarter of the timings were disturbed.
        waiting=float(np.percentile(shares, 75)) if is_known else None,
        timing_group=group,
        to_time=None,
    )

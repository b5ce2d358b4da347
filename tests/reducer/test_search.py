"""Tests of the search loop on lists of passes, where a trial costs nothing."""

import pytest

from kit.reducer.passes import PassList
from kit.reducer.search import Search, spread, windows

NAMES = [f"Pass{number}" for number in range(64)]


def reduced(needed, suspect=None, read_ahead=0):
    """Return the remaining passes and the trials, not counting those that were read ahead."""
    trials = []

    def first_failing(candidates):
        for candidate in candidates:
            trials.append(candidate.key)
            if needed <= set(candidate.key):
                for _ in range(read_ahead):
                    next(candidates, None)
                return candidate
        return None

    search = Search(PassList(tuple(enumerate(NAMES)), suspect), first_failing)
    search.finish()
    return set(search.best.key), trials


@pytest.mark.parametrize("culprit", NAMES[::9])
def test_one_culprit_among_64_is_found_by_bisection(culprit):
    left, trials = reduced({culprit})
    assert left == {culprit}
    assert len(trials) <= 20


def test_culprits_far_apart_are_all_kept_and_nothing_is_tried_twice():
    needed = {"Pass2", "Pass30", "Pass61"}
    left, trials = reduced(needed)
    assert left == needed
    assert len(set(trials)) == len(trials) < 64


def test_a_right_suspect_saves_trials_and_a_wrong_one_does_no_harm():
    assert len(reduced({"Pass40"}, "Pass40")[1]) <= 3
    assert reduced({"Pass40"}, "Pass7")[0] == {"Pass40"}


def test_reading_ahead_for_more_workers_changes_nothing():
    needed = {"Pass11", "Pass50"}
    assert reduced(needed, read_ahead=3) == reduced(needed)


@pytest.mark.parametrize("count", range(8))
def test_windows_reach_every_item_alone(count):
    items = list(range(count))
    assert [item for (item, *others) in windows(items) if not others][-count:] == items
    assert sorted(spread(items)) == items

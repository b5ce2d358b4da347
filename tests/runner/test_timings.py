from dataclasses import replace

import pytest

import kit
from kit.runner.rows import Row, Timeable, to_frame
from kit.runner.targets import find_targets
from kit.runner.timings import Timing, default_repeats, turns, with_timings
from kit.semantics.verdict import Verdict

# Timings recorded on real TVM, as call/wall/waited in microseconds.
QUIET = """165/7577/4010 73/3456/19 72/3295/2 71/3329/16 72/3306/2 72/3371/12 74/3416/2 75/3475/43
72/3281/2 78/3785/54 72/3411/3 72/3433/13 75/3496/39 73/3431/3 71/3287/21"""
QUIET_TWIN = """73/3562/34 74/3400/38 87/3984/549 75/3457/45 71/3326/26 72/3318/12 72/3412/32
72/3325/20 73/3377/27 74/3449/41 76/3568/19 74/3521/50 72/3397/13 73/3400/35 73/3397/34"""
QUIET_FUSED = """49/3062/5 48/2844/26 48/2925/16 47/2799/2 48/2914/39 48/2840/2 48/2981/21
54/3209/333 48/2976/19 47/2769/1 49/3074/14 48/2876/9 49/3064/3 47/2796/7 49/3011/17"""
LOADED_TWIN = """166/7357/4007 72/3273/7 166/7370/4003 72/3298/8 73/7572/4217 73/3441/10
102/4628/1206 73/3456/34 72/7374/3997 73/3478/2 72/3355/9 151/6784/3291 74/5221/1825 78/3582/182
168/7482/4005"""


def parsed(recording):
    return [Timing(*(int(part) / 1e6 for part in word.split("/"))) for word in recording.split()]


def row_of(name, timings, timing="native"):
    target = replace(find_targets("llvm")[0], timing=timing)
    build = Timeable(None, target, target.build, "", 0.003)
    return with_timings(Row("p", name, "0.27.0", Verdict.OK, to_time=build), timings, "group")


def test_claims_from_recorded_timings():
    recordings = [QUIET, QUIET_TWIN, QUIET_FUSED, LOADED_TWIN]
    rows = [row_of(str(at), parsed(recording)) for at, recording in enumerate(recordings)]
    table = kit.compare(to_frame(rows), "0")
    assert list(table.claim) == ["baseline", "within noise", "faster", "machine busy"]
    assert list(table.busy) == [False, False, False, True]
    assert table.speedup[2] == pytest.approx(1.5)
    assert (table.run_ms[0], table.repeats[0]) == (pytest.approx(0.072), 15)


def test_waiting_is_unknown_under_emulation_or_without_a_clock():
    emulated = row_of("aarch64", parsed(LOADED_TWIN), "emulated")
    unwatched = row_of("llvm", [timing._replace(waited=None) for timing in parsed(QUIET)])
    assert [(row.waiting, row.busy) for row in (emulated, unwatched)] == [(None, None)] * 2


def test_rounds_alternate_in_direction():
    assert turns([3, 3, 3]) == [0, 1, 2, 2, 1, 0, 0, 1, 2]


def test_a_slow_builds_few_turns_are_spread_among_the_others():
    order = turns([9, 3])
    assert [sorted(order[start : start + 4]) for start in (0, 4, 8)] == [[0, 0, 0, 1]] * 3


def test_a_slow_program_is_repeated_less():
    assert [default_repeats(seconds) for seconds in (0.003, 0.5, 60)] == [15, 6, 3]

import contextlib
import io
import json
import threading
import time
from dataclasses import replace

import pandas as pd
import pytest

import kit
from kit.runner.rows import Row, to_csv, to_frame
from kit.runner.session import stream
from kit.runner.speedups import claim_text
from kit.semantics.verdict import Verdict
from kit.workers.environment import Environment
from kit.workers.pool import Pool
from tests.cli.command import CONVNET, command

EXP = kit.parse("def @main(%x: Tensor[(2), float32]) { exp(%x) }")


def timed(target, ms, spread=0.0, **fields):
    row = Row("p", target, "0.27.0", Verdict.OK, run_ms=ms, run_spread_ms=spread, repeats=16)
    return replace(row, **{"timing": "native"} | fields)


def test_speedup_and_noise():
    rows = [
        timed("base", 10, 0.1),
        timed("twice", 5, 0.1),
        timed("close", 9.5),
        timed("scattered", 8, 3),
        timed("wrong", 1, verdict=Verdict.MISMATCH),
        timed("emulated", 1, timing="emulated"),
        timed("twice", 5, program="without a baseline"),
    ]
    table = kit.compare(to_frame(rows), "base")
    assert list(table.speedup[:4]) == [1, 2, 10 / 9.5, 1.25]
    assert list(table.within_noise[:4]) == [True, False, True, True]
    assert table[["speedup", "within_noise"]][4:].isna().all(axis=None)
    assert list(kit.compare(table[::-1], "twice").speedup[-2:]) == [1, 0.5]
    with pytest.raises(kit.InputError, match="'base', 'twice'"):
        kit.compare(table, "llvm")


def test_each_program_meets_its_own_baseline():
    crashed = timed("base", None, verdict=Verdict.CRASH, timing=None, faults=("fault",))
    mended = timed("base", 8, stepped_around=True, faults=("fault",))
    table = to_frame([crashed, mended, timed("other", 4), timed("base", 9), timed("other", 3)])
    assert list(kit.compare(table, "base").speedup[1:]) == [1, 2, 1, 3]


def test_a_claim_is_put_into_words():
    rows = [
        timed("base", 10),
        timed("twice", 5),
        timed("slow", 13),
        timed("close", 9.5),
        timed("disturbed", 5, waiting=0.5),
        timed("emulated", 1, timing="emulated"),
    ]
    table = kit.compare(to_frame(rows), "base")
    texts = ["baseline", "2.00× faster", "1.30× slower", "1.05×, within noise", "machine busy", ""]
    assert list(map(claim_text, table.claim, table.speedup)) == texts


def test_a_disturbed_baseline_gives_no_speedups():
    table = kit.compare(to_frame([timed("base", 10, waiting=0.5), timed("other", 5)]), "base")
    assert list(table.claim) == ["baseline", "machine busy"]
    assert table[["speedup", "within_noise"]][1:].isna().all(axis=None)


def test_builds_that_were_timed_apart_need_a_wider_gap():
    rows = [
        timed("base", 10, timing_group="a"),
        timed("together", 8, timing_group="a"),
        timed("apart", 8, timing_group="b"),
        timed("far apart", 2, timing_group="b"),
    ]
    claims = kit.compare(to_frame(rows), "base").claim
    assert list(claims) == ["baseline", "faster", "within noise", "faster"]


@pytest.mark.parametrize("absent", [[], ["busy", "waiting", "timing_group"]])
def test_a_saved_table_can_be_compared(absent):
    rows = [timed("base", 10, waiting=0), timed("other", 8), timed("third", 8, waiting=1)]
    saved = pd.read_csv(io.StringIO(to_csv(to_frame(rows).drop(columns=absent))))
    last = "faster" if absent else "machine busy"
    assert list(kit.compare(saved, "base").claim) == ["baseline", "faster", last]


def test_exports_say_what_was_measured_on():
    table = kit.run(EXP, repeats=5)
    (row,) = table.itertuples()
    assert (row.repeats, row.timing) == (5, "native")
    assert int(row.llvm) >= 15
    assert all(text in to_csv(table) for text in (row.tvm, row.cpu, "llvm,cpu"))


@pytest.mark.slow
def test_command_gives_speedups():
    targets = ("--target", "llvm-quick", "--target", '{"kind": "llvm"}', "--opt-level", 1)
    done = command("run", CONVNET / "program.relay", *targets, "--baseline", "llvm-quick", "--json")
    base, other = map(json.loads, done.stdout.splitlines())
    assert (base["speedup"], base["options"]) == (1, "opt_level=1")
    ratio = pytest.approx(base["run_ms"] / other["run_ms"])
    assert other["speedup"] == (None if base["busy"] or other["busy"] else ratio)
    assert other["llvm"] and other["cpu"]


def test_size_sweep_counts_elements():
    table = kit.size_sweep([1, 64], targets="llvm-quick", ops=3, depth=1, branches=0)
    small, large = table.drop_duplicates("scale", keep="last").itertuples()
    assert large.elements > 8 * small.elements
    assert large.run_ms > 0


def test_rows_outlive_a_bug_in_the_kit():
    def policy(seed, settings):
        return kit.RandomPolicy(seed, settings) if seed < 2 else 1 / 0

    with pytest.raises(ZeroDivisionError) as raised:
        kit.run_seeds(3, "reference", policy=policy)
    assert "kit.rows_so_far()" in raised.value.__notes__[0]
    assert list(kit.rows_so_far().seed) == [0, 1]


@pytest.mark.slow
def test_no_timing_while_the_next_program_is_made():
    making, company = threading.Event(), []

    class WatchedPool(Pool):
        @contextlib.contextmanager
        def exclusive(self, check_cancel):
            with super().exclusive(check_cancel):
                for _ in range(10):
                    company.append(making.is_set())
                    time.sleep(0.01)
                yield

    def programs():
        for _ in range(6):
            making.set()
            time.sleep(1)
            making.clear()
            yield EXP

    pool = WatchedPool(2)
    with pool.borrow(Environment(), lambda: None) as worker:
        worker.wait_until_ready(lambda: None)
    rows = list(stream(programs(), "llvm-quick", pool=pool))
    pool.close()
    assert len(rows) == 6
    assert company == [False] * 60


def test_a_source_of_programs_may_run_programs_itself():
    checked = (program for program in [EXP] if kit.run(program, "llvm-quick").run_ms[0] > 0)
    assert [row.verdict for row in stream(checked, "reference")] == ["ok"]

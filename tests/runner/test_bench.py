"""Timing builds in turns, on the real TVM."""

import itertools
import threading

import psutil
import pytest

import kit
from kit.formats.relay.program import Program
from kit.runner import bench
from kit.runner.session import stream
from kit.runner.timings import Timing
from kit.workers.pool import Pool
from kit.workers.supervisor import Job, Worker

DOUBLE = kit.parse("def @main(%x: int32) { %x * 2 }")
FIRST, SECOND = (kit.target("llvm-quick", opt_level=level) for level in (0, 1))

#: The first use of the timer is the trial that is part of the verdict.
FAULTY_TIMER = """
import itertools, os, time
sound_timer = timer
def timer(vm, inputs, uses=itertools.count()):
    measure = sound_timer(vm, inputs)
    return lambda: measure() if next(uses) < {uses} else {fault}
"""


def live_jobs():
    return [job for worker in psutil.Process().children() for job in worker.children()]


def run(targets, program=DOUBLE, **options):
    return list(stream([program], targets, repeats=3, **options))


@pytest.fixture
def turns(monkeypatch):
    """Records the job of each timing. A busy machine makes no difference, as nothing is retried."""
    jobs, measure = [], bench.measure
    monkeypatch.setattr(
        bench, "measure", lambda job, *rest: jobs.append(job) or measure(job, *rest)
    )
    monkeypatch.setattr(bench, "_RETRY_SECONDS", 0)
    return jobs


def order_of(jobs):
    distinct = list(dict.fromkeys(jobs))
    return "".join("ABC"[distinct.index(job)] for job in jobs)


@pytest.fixture
def builds(monkeypatch):
    """Records how many jobs are alive at each build."""
    counts, ask = [], Job.ask

    def counting(job, command, **arguments):
        answer = ask(job, command, **arguments)
        if command == "build":
            counts.append(len(live_jobs()))
        return answer

    monkeypatch.setattr(Job, "ask", counting)
    return counts


@pytest.fixture
def break_first_timer(monkeypatch):
    script = Program.script

    def change(fault, uses):
        def faulty(program, build, *rest):
            addition = FAULTY_TIMER.format(fault=fault, uses=uses) if build == FIRST.build else ""
            return script(program, build, *rest) + addition

        monkeypatch.setattr(Program, "script", faulty)

    return change


def test_builds_take_turns_after_their_verdicts_are_given(turns, builds):
    seen = []

    def on_verdict(row):
        seen.append((row.verdict, row.awaits_timing, len(turns)))

    rows = run([FIRST, "reference", SECOND], on_verdict=on_verdict)
    assert seen == [
        ("ok", True, 0),
        ("ok", False, 0),
        ("ok", True, 0),
    ]
    assert (order_of(turns), len(builds)) == ("ABBAAB", 2)
    assert [(row.repeats, row.awaits_timing) for row in rows] == [
        (3, False),
        (None, False),
        (3, False),
    ]
    assert rows[0].timing_group == rows[2].timing_group is not None
    assert live_jobs() == []


@pytest.mark.other_tvm
def test_builds_of_different_versions_take_turns(turns, need_tvm):
    need_tvm("0.19")
    rows = run(["llvm-quick", "relay-vm", "relay-graph"])
    assert order_of(turns) == "ABCCBAABC"
    assert [row.tvm[:4] for row in rows] == ["0.27", "0.19", "0.19"]


@pytest.mark.slow
def test_a_build_with_a_workaround_takes_turns(turns):
    rows = run([FIRST, SECOND], kit.example("fault-crash"))
    assert [(row.stepped_around, row.repeats) for row in rows] == [(False, None), (True, 3)] * 2
    assert order_of(turns) == "ABBAAB"
    assert live_jobs() == []


@pytest.mark.parametrize(
    ("fault", "uses", "verdict"),
    [
        ("os.abort()", 2, "crash"),
        pytest.param("os.abort()", 0, "crash", marks=pytest.mark.slow),
        pytest.param("time.sleep(600)", 2, "timeout", marks=pytest.mark.slow),
    ],
)
def test_a_failure_during_timing_affects_only_its_own_row(break_first_timer, fault, uses, verdict):
    break_first_timer(fault, uses)
    broken, sound = run([FIRST, SECOND], time_limit=6 if verdict == "timeout" else 120)
    assert (broken.verdict, broken.stage, broken.run_ms) == (verdict, "run", None)
    assert ("only when repeated" in broken.message) == (uses > 0)
    assert (sound.verdict, sound.repeats) == ("ok", 3)
    assert live_jobs() == []


def test_stop_during_timing_keeps_every_verdict(monkeypatch):
    stop, measure = threading.Event(), bench.measure
    monkeypatch.setattr(bench, "measure", lambda *arguments: stop.set() or measure(*arguments))
    rows = run([FIRST, SECOND], stop=stop)
    assert [(row.verdict, row.run_ms, row.awaits_timing) for row in rows] == [
        ("ok", None, False)
    ] * 2
    assert live_jobs() == []


@pytest.mark.slow
def test_an_interrupt_during_timing_keeps_every_verdict(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(bench, "measure", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kit.run(DOUBLE, [FIRST, SECOND])
    assert list(kit.rows_so_far().verdict) == ["ok", "ok"]
    assert live_jobs() == []


@pytest.mark.slow
def test_an_interrupt_while_a_build_is_ending_leaves_none_and_spares_the_workers(monkeypatch):
    wait, time_together, workers = Worker.next_event, bench.Bench._time_together, []

    def interrupt(worker, job):
        monkeypatch.setattr(Worker, "next_event", wait)
        workers.append(worker)
        raise KeyboardInterrupt

    def then_interrupt(*arguments):
        time_together(*arguments)
        monkeypatch.setattr(Worker, "next_event", interrupt)

    monkeypatch.setattr(bench.Bench, "_time_together", then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        kit.run(DOUBLE, [FIRST, SECOND], repeats=3)
    assert list(kit.rows_so_far().verdict) == ["ok", "ok"]
    assert psutil.wait_procs(live_jobs(), timeout=30)[1] == []
    assert [worker.alive for worker in workers] == [True]


@pytest.mark.slow
def test_builds_that_do_not_fit_in_memory_are_timed_in_another_group(monkeypatch, builds):
    monkeypatch.setattr(Job, "memory_mb", 1500)
    targets = [kit.target("llvm-quick", label=name) for name in "abcde"]
    pool = Pool(1)
    rows = run(targets, pool=pool)
    pool.close()
    groups = [row.timing_group for row in rows]
    assert None not in groups
    assert [groups.count(group) for group in groups] == [3, 3, 3, 2, 2]
    assert max(builds) == 3


@pytest.mark.slow
def test_a_held_build_that_is_killed_is_made_again():
    def kill(row):
        for job in live_jobs():
            assert job.status() == psutil.STATUS_STOPPED
            job.kill()
            psutil.wait_procs([job])

    (row,) = run([FIRST], on_verdict=kill)
    assert (row.verdict, row.repeats) == ("ok", 3)


@pytest.mark.slow
def test_a_process_that_made_an_undefined_run_is_not_the_one_timed(builds):
    divide = kit.parse("def @main(%x: int32) { 12 / %x }")
    (row,) = run([FIRST], divide, inputs=[{"x": 0}, {"x": 3}])
    assert (row.verdict, row.repeats, len(builds)) == ("inconclusive", 3, 2)


@pytest.mark.slow
@pytest.mark.parametrize(("disturbed", "timings", "busy"), [(6, 12, False), (1000, 18, True)])
def test_disturbed_turns_are_tried_again_at_most_twice(monkeypatch, disturbed, timings, busy):
    count = itertools.count()

    def recorded(job, seconds):
        return Timing(0.001, 0.004, 0.002 if next(count) < disturbed else 0)

    monkeypatch.setattr(bench, "measure", recorded)
    rows = run([FIRST, SECOND])
    assert ([row.busy for row in rows], next(count)) == ([busy] * 2, timings)


def test_an_untimed_run_holds_no_process():
    alive = []
    run([FIRST], timed=False, on_verdict=lambda row: alive.extend(live_jobs()))
    assert alive == []

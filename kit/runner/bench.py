"""Timing the builds of one program in turns, once all their verdicts are known.

A build's process is held, suspended, from its verdict until it is timed. Holding only saves work:
a build whose process was not held is made again from its script.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from kit.runner.case import Case, Outcome
from kit.runner.execution import measure, start_timing, with_outcome
from kit.runner.rows import Row, Timeable
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.timings import Timing, default_repeats, turns, with_timings
from kit.workers.supervisor import Failure, Job

_MOST_HELD = 32
#: Load often comes in bursts, as when a browser draws the verdicts. So disturbed turns that took
#: less than `_RETRY_SECONDS` are tried again after each of these pauses.
_PAUSES = (0.1, 0.3)
_RETRY_SECONDS = 1


class Bench:
    """Checks builds and then times them. It may check on many threads, but times on only one."""

    def __init__(self, runner: Runner, repeats: int | None) -> None:
        self._runner = runner
        self._repeats = repeats
        self._lock = threading.Lock()
        self._held: dict[Timeable, Job] = {}

    def checked(self, case: Case, target: Target) -> list[Row]:
        """Return the rows without run times, holding only the builds that they come from."""
        offered: set[Timeable] = set()

        def offer(build: Timeable, job: Job) -> None:
            with self._lock:
                if build.can_wait and self._has_room([*self._held.values(), job]):
                    job.hold()
                    self._held[build] = job
                    offered.add(build)

        rows = replace(self._runner, offer=offer).rows(case, target)
        self._release(offered - {row.to_time for row in rows})
        return rows

    def time(self, rows: list[Row]) -> None:
        """Replace the rows of one program with timed ones. An exception leaves the rest as is."""
        builds = {at: row.to_time for at, row in enumerate(rows) if row.to_time}
        waiting = deque(sorted(builds, key=lambda at: builds[at] not in self._held))
        while waiting:
            jobs: dict[int, Job] = {}
            # An interrupt while one job is ending must not leave the others suspended.
            with ExitStack() as ending:
                while waiting and self._has_room(list(jobs.values())):
                    at = waiting.popleft()
                    try:
                        jobs[at] = self._take(builds[at]) or self._rebuilt(builds[at])
                        ending.callback(jobs[at].end)
                    except Failure as failure:
                        remark = (
                            f"It was not timed, because a second build failed: {failure.message}"
                        )
                        rows[at] = _remarked(rows[at], remark)
                self._time_together(rows, builds, jobs)

    def close(self) -> None:
        self._release(list(self._held))

    def _time_together(
        self, rows: list[Row], builds: Mapping[int, Timeable], jobs: dict[int, Job]
    ) -> None:
        """Time the jobs in turns. If one fails, drop it and start again with the others."""
        group = secrets.token_hex(4)
        pauses = list(_PAUSES) if len(jobs) > 1 else []
        while jobs:
            timings: dict[int, list[Timing]] = {at: [] for at in sorted(jobs)}
            try:
                with self._runner.pool.exclusive(self._runner.check_cancel):
                    for at in self._turns({at: builds[at] for at in timings}):
                        timings[at].append(measure(jobs[at], builds[at].trial_seconds))
            except Failure as failure:
                jobs.pop(at).end()
                rows[at] = self._failed(rows[at], builds[at], failure)
                continue
            timed = {at: with_timings(rows[at], timings[at], group) for at in timings}
            is_quick = sum(timing.wall for timing in chain(*timings.values())) < _RETRY_SECONDS
            if pauses and is_quick and any(row.busy for row in timed.values()):
                time.sleep(pauses.pop(0))
                continue
            for at, row in timed.items():
                rows[at] = row
            return

    def _turns(self, builds: Mapping[int, Timeable]) -> list[int]:
        places = list(builds)
        repeats = [self._repeats or default_repeats(builds[at].trial_seconds) for at in places]
        return [places[turn] for turn in turns(repeats)]

    def _failed(self, row: Row, build: Timeable, failure: Failure) -> Row:
        """Give the row the failure's verdict, unless it has a fault already."""
        if row.verdict.is_fault:
            return _remarked(row, "It was not timed, because it failed when it was repeated")
        outcome = Outcome(failure.verdict, failure.symptom, None, failure.stage, build.input_set)
        row = _remarked(with_outcome(row, outcome), "It failed only when repeated for timing")
        return self._runner.filtered(row, build.case, build.target, build.build)

    def _has_room(self, jobs: Sequence[Job]) -> bool:
        used_mb = sum(job.memory_mb for job in jobs)
        return len(jobs) < _MOST_HELD and used_mb < self._runner.limits.memory_mb

    def _take(self, build: Timeable) -> Job | None:
        with self._lock:
            job = self._held.pop(build, None)
        if job and not job.is_alive:
            job.end()
            return None
        return job

    def _rebuilt(self, build: Timeable) -> Job:
        with self._runner.job(build.target.environment, build.script) as job:
            job.ask("build")
            job.ask("run", index=build.input_set)
            start_timing(job, build.build, build.input_set, build.trial_seconds)
            job.hold()
        return job

    def _release(self, builds: Iterable[Timeable]) -> None:
        with ExitStack() as ending:
            for job in filter(None, map(self._take, builds)):
                ending.callback(job.end)


def _remarked(row: Row, remark: str) -> Row:
    return replace(row, to_time=None, remarks=(*row.remarks, remark))

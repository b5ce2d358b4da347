"""Running a hunt. Seeds run in parallel and are recorded in order, so a store has no gaps."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from kit.errors import InputError
from kit.generator.settings import whole_number
from kit.hunter.avoidance import FaultHistory
from kit.hunter.builds import on_planned_builds, own_builds_modified
from kit.hunter.checking import check
from kit.hunter.draws import settings_for
from kit.hunter.examiner import Examiner
from kit.hunter.executors import TaskPool, task_pool
from kit.hunter.findings import Hunt, Tally
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Provenance, SeedResult
from kit.hunter.runs import UPDATE_SECONDS, HuntRun, RunPhase
from kit.hunter.sources import GENERATED
from kit.hunter.store import RESUME, Store, sole_writer

_COUNTS = range(1, 2**40)
#: Results are recorded together, at most this often, since each record waits for the disk.
_RECORD_SECONDS = 0.5
#: Per worker: how many tasks are queued, and how many results may wait behind a slow seed.
_AHEAD, _WAITING = 3, 200
#: How long to wait for a cluster to get a worker.
_NO_WORKERS_SECONDS = 600


def hunt(
    count: int | None = None,
    store: str | PathLike[str] = "hunt.db",
    *,
    minutes: float | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    examine: bool = True,
    examine_known: bool = False,
    max_findings: int | None = None,
    progress: Callable[[Tally], None] | None = None,
    stop: threading.Event | None = None,
    **plan: Any,
) -> Hunt:
    """Test random programs until `store` holds `count` or `minutes` pass, and triage the failures.

    `against` makes it a gate, which keeps only the failures that this other TVM does not have. A
    hunt with own passes keeps only those that are not there without them. The hunt also ends once
    the store holds `max_findings` confirmed findings.

    `scheduler` is a Dask client or an address. Without `examine`, triage waits for a later call.
    Known faults are only counted, unless `examine_known` is true or the hunt has a baseline.
    `progress` is called whenever results are recorded. Setting `stop`, or an interrupt, ends the
    hunt early, and the same call resumes it. The other keywords are `source`, `targets`, `tvm`,
    `seed`, `random_passes`, `random_schedules`, `reduce`, `catalogue`, `policy`, the limits and
    options of `kit.run`, and any generator settings to hold fixed.
    """
    if count is None and minutes is None:
        raise InputError("Give the hunt a limit: a count of programs, or a number of minutes.")
    if minutes is not None and not (isinstance(minutes, Real) and float(minutes) > 0):
        raise InputError(f"minutes must be a positive number, not {minutes!r}")
    goal = math.inf if count is None else whole_number("count", count, _COUNTS)
    if max_findings is not None:
        max_findings = whole_number("max_findings", max_findings, _COUNTS)
        if not examine:
            raise InputError("max_findings counts confirmed findings, so they must be examined.")
    pool = task_pool(workers, scheduler)
    planned = HuntPlan.of(**plan)
    settings_for(planned, planned.seed)  # This refuses a pattern that no settings admit.
    with sole_writer(store):
        is_new = not Path(store).exists()
        opened = Store.for_hunt(store, planned.record(), own_builds_modified(planned))
        # The store's passes and TVMs are the caller's, but earlier models may be anyone's.
        result = Hunt(opened, trust=replace(opened.code, has_models=is_new))
        result.ended_early = True
        run = HuntRun(None if count is None else int(goal), minutes and float(minutes))
        with suppress(KeyboardInterrupt), _recorded(opened, run) as note, pool as tasks:
            seconds = 60 * (minutes or math.inf)
            campaign = _Campaign(
                planned, opened, tasks, goal, seconds, examine, examine_known, max_findings
            )
            note(*campaign.standing)
            while (has_work := campaign.step()) and not (stop and stop.is_set()):
                has_recorded = campaign.record()
                note(*campaign.standing)
                if has_recorded and progress:
                    progress(result.tally())
            result.ended_early = has_work
            note(RunPhase.STOPPED if has_work else RunPhase.DONE, 0)
    return result


@contextmanager
def _recorded(store: Store, run: HuntRun) -> Iterator[Callable[[RunPhase, int], None]]:
    """Yield a function that keeps the run's record true, given its phase and its examinations."""
    run = replace(run, updated=0)  # The first note is always recorded.

    def note(phase: RunPhase, examining: int) -> None:
        nonlocal run
        has_changed = (phase, examining) != (run.phase, run.examining)
        if has_changed or time.time() - run.updated > UPDATE_SECONDS:
            run = replace(run, phase=phase, examining=examining, updated=time.time())
            store.record_run(run)

    try:
        yield note
    except BaseException as error:
        with suppress(InputError):  # The error may be that the store cannot be written.
            note(RunPhase.STOPPED if isinstance(error, KeyboardInterrupt) else RunPhase.FAILED, 0)
        raise


class _Campaign:
    def __init__(
        self,
        plan: HuntPlan,
        store: Store,
        tasks: TaskPool,
        goal: float,
        seconds: float,
        examine: bool,
        examine_known: bool,
        max_findings: int | None,
    ) -> None:
        self._plan, self._store, self._tasks, self._goal = plan, store, tasks, goal
        self._may_examine = examine
        # A finding takes as long as a hundred samples, so every operator has its turn first.
        is_urgent = max_findings or GENERATED in plan.sources.names
        self._unexamined = 0 if is_urgent else plan.sources.first_round
        self._sent, earlier = store.extent()
        self._recorded_at = self._had_workers_at = time.monotonic()
        self._origin, self._deadline = self._recorded_at - earlier, self._recorded_at + seconds
        self._earlier_cpu, self._own_cpu_origin = store.cpu_seconds(), time.thread_time()
        self._workers_cpu = 0.0
        self._size = tasks.size()
        self._is_idle = self._has_results = False
        self._checks: deque[Future[SeedResult]] = deque()
        self._history = FaultHistory(plan, store)
        self._examiner = Examiner(store, self._submit, max_findings, examine_known)
        self._examine(())

    def step(self) -> bool:
        """Keep the workers busy, and wait a moment for them. Return False if no work is left."""
        if self._examiner.has_enough:
            return False
        # While the last finding that is wanted is examined, more programs would only delay it.
        size = 0 if self._examiner.may_have_enough else max(self._size, 1)
        running: list[Future[Any]] = [task for task in self._checks if not task.done()]
        while len(running) < _AHEAD * size and len(self._checks) < _WAITING * size and self._more:
            seed = self._plan.seed + self._sent
            if self._history.horizon(seed) > seed - len(self._checks):
                break
            running.append(self._submit(check, seed, self._history.avoided_by(seed)))
            self._checks.append(running[-1])
            self._sent += 1
        running += (task for task in self._examiner.tasks if not task.done())
        wait(running, _RECORD_SECONDS, FIRST_COMPLETED)
        self._is_idle = not running
        if not (self._checks or self._examiner.tasks):
            self._examine(())  # The time for programs may have run out since the last record.
        return bool(self._checks or self._examiner.tasks)

    def record(self) -> bool:
        """Record finished tasks if it is time to, and return whether any were recorded."""
        now = time.monotonic()
        if now - self._recorded_at < _RECORD_SECONDS and not self._is_idle:
            return False
        self._recorded_at, self._size = now, self._tasks.size()
        if self._size:
            self._had_workers_at = now
        elif now > min(self._deadline, self._had_workers_at + _NO_WORKERS_SECONDS):
            raise InputError(f"The cluster has no workers. {RESUME}")
        batch: list[SeedResult] = []
        while self._checks and self._checks[0].done():
            batch.append(done := self._checks.popleft().result())
            self._history.note(done.seed, done.occurrences)
        if batch:
            self._store.record(batch, now - self._origin, self._cpu_seconds())
            self._has_results = True
        has_examined = self._examiner.record()
        seen = (occurrence for result in batch for occurrence in result.occurrences)
        self._examine(found.cause for found in seen if found.provenance is Provenance.NEW)
        return bool(batch or has_examined)

    @property
    def standing(self) -> tuple[RunPhase, int]:
        """The phase, and the number of findings that are being examined."""
        if not self._size:
            phase = RunPhase.NO_WORKERS
        elif self._checks or self._more:
            phase = RunPhase.HUNTING if self._has_results else RunPhase.STARTING
        else:
            phase = RunPhase.EXAMINING if self._examiner.tasks else RunPhase.DONE
        return phase, len(self._examiner.tasks)

    @property
    def _more(self) -> bool:
        """Whether more seeds are wanted."""
        return self._sent < self._goal and time.monotonic() < self._deadline

    def _cpu_seconds(self) -> float | None:
        if self._earlier_cpu is None or self._tasks.cpu_seconds is None:
            return None
        # A process that ends while they are being added up is missed, but only this once.
        self._workers_cpu = max(self._workers_cpu, self._tasks.cpu_seconds())
        return self._earlier_cpu + self._workers_cpu + time.thread_time() - self._own_cpu_origin

    def _examine(self, causes: Iterable[str]) -> None:
        self._examiner.note(causes)
        is_first_round = self._more and self._sent < self._unexamined
        if self._may_examine and not is_first_round:
            self._examiner.examine(has_all_programs=not (self._checks or self._more))

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._tasks.executor.submit(on_planned_builds, task, self._plan, *arguments)

"""Reducing a failing program on real TVM: `kit.reducer` makes the edits, and this judges them."""

from __future__ import annotations

import contextlib
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from kit.formats.subject import Subject
from kit.generator.settings import whole_number
from kit.reducer.passes import PassList
from kit.reducer.search import Search
from kit.reproduce.candidates import converted, reducible, steps_of, with_steps
from kit.reproduce.confirmation import Confirmation, confirm
from kit.reproduce.export import Repro, repro_of
from kit.reproduce.trials import Trial, first_trial, run_trial
from kit.runner.faults.records import with_workarounds
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.targets import TargetChoice
from kit.semantics.inputs import GivenInputs, Inputs
from kit.semantics.verdict import Verdict
from kit.workers.supervisor import Stopped

D = TypeVar("D")
#: A program, its inputs, and where to build it.
Proposal: TypeAlias = tuple[Subject, list[Inputs], Target]

_BUILDS = range(1, 10**9)
#: Nodes: a function, with one operator and its two inputs.
_SMALL_ENOUGH = 4
#: An edit can make TVM hang. A candidate gets this many times as long as the first build took.
_PATIENCE, _LEAST_SECONDS = 10, 20


@dataclass(frozen=True, eq=False)
class Progress:
    #: The smallest so far that fails in the same way.
    program: Subject
    nodes: int
    original_nodes: int
    passes: tuple[str, ...]
    builds: int
    seconds: float

    def __str__(self) -> str:
        return _summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Repro):
    original: Subject
    nodes: int
    original_nodes: int
    builds: int
    seconds: float
    #: Whether Stop, an interrupt or `max_builds` ended it early.
    stopped: bool

    @property
    def summary(self) -> str:
        return _summary(self) + " · stopped early" * self.stopped

    def __repr__(self) -> str:
        return f"<{self.original.name} reduced: {self.summary}; {self.trial.signature}>"


def _summary(work: Progress | Reduction) -> str:
    builds = f"{work.builds:,} build{'s' * (work.builds != 1)}"
    return f"{work.original_nodes:,} → {work.nodes:,} nodes · {builds} · {work.seconds:.1f} s"


def reduce(
    program: Subject,
    target: TargetChoice = None,
    inputs: GivenInputs | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
    max_builds: int | None = None,
    thorough: bool = True,
    row: Row | None = None,
    **options: Any,
) -> Reduction:
    """The smallest program, inputs and list of passes found that fail in the same way.

    `progress` is called after each build. Setting `stop`, an interrupt or reaching `max_builds`
    gives the best so far. Unless `thorough`, the unlikely edits are left untried. `row` is the
    failure, if it is at hand, which saves running it again. `options` are those of `kit.run`.
    """
    started = time.monotonic()
    if max_builds is not None:
        max_builds = whole_number("max_builds", max_builds, _BUILDS)
    runner, first = first_trial(program, target, inputs, stop, row, **options)

    def report(best: Trial) -> None:
        assert best.target.build
        if progress:
            sizes = best.program.node_count, first.program.node_count
            seconds = time.monotonic() - started
            progress(
                Progress(best.program, *sizes, best.target.build.passes, runner.builds, seconds)
            )

    reducer = _Reducer(runner, first, report, max_builds, thorough)
    try:
        reducer.reduce()
        best, confirmation = reducer.confirmed()
    except (Stopped, KeyboardInterrupt):
        best, confirmation = reducer.best, None
    return Reduction(
        best,
        runner.limits,
        confirmation,
        original=program,
        nodes=best.program.node_count,
        original_nodes=first.program.node_count,
        builds=runner.builds,
        seconds=time.monotonic() - started,
        stopped=confirmation is None,
    )


def shrunk(runner: Runner, first: Trial, most_builds: int, thorough: bool = False) -> Trial:
    """Reduced on the caller's own bench, and not confirmed."""
    reducer = _Reducer(runner, first, lambda _: None, runner.builds + most_builds, thorough)
    with contextlib.suppress(Stopped):
        reducer.reduce()
    return reducer.best


class _Reducer:
    def __init__(
        self,
        runner: Runner,
        first: Trial,
        report: Callable[[Trial], None],
        max_builds: int | None,
        thorough: bool,
    ) -> None:
        self._runner = runner
        self._first = first
        self._report = report
        self._max_builds = max_builds
        self._thorough = thorough
        #: The failures that were taken, in order.
        self._history = [first]
        #: Whether each candidate must also be down to the same known faults, or to none.
        self._strict = False

    @property
    def best(self) -> Trial:
        return self._history[-1]

    def reduce(self) -> None:
        """A vague signature can lead to another fault. That is rare, and telling takes builds.

        So it is looked for at the end, and only if it has happened, at every step from there on.
        """
        self._report(self.best)
        self._in_each_form()
        self._history[-1] = self.best.explained(self._runner)
        if self._first.signature.is_vague and self._has_other_cause(self.best):
            last = len(self._history) - 1
            slip = bisect_left(self._history, True, 1, last, key=self._has_other_cause)
            del self._history[slip:]
            self._strict = True
            self._in_each_form()
            self._history[-1] = self.best.explained(self._runner)

    def confirmed(self) -> tuple[Trial, Confirmation]:
        """The smallest whose script fails in a fresh process too, going ever further back."""
        runner, last = self._runner, len(self._history) - 1
        places = (max(last + 1 - 4**power, 0) for power in range(last.bit_length() + 1))
        tried = []
        for place in dict.fromkeys(places):
            trial = self._history[place].explained(runner) if place else self._history[0]
            repro = repro_of(runner, trial)
            tried.append(
                (
                    repro.trial,
                    confirm(repro.script, repro.trial, runner.limits, runner.check_cancel),
                )
            )
            if tried[-1][1].confirmed:
                return tried[-1]
        return tried[0]

    def _in_each_form(self) -> None:
        """As it was given, and then restated, which is kept only if it ends up smaller."""
        kind = type(self.best.program)
        self._search()
        if type(self.best.program) is not kind:  # What the kit could not type has gone.
            self._search()
        given, kept = self.best, len(self._history)
        if given.program.node_count <= _SMALL_ENOUGH or not (other := converted(given)):
            return
        try:
            if self._first_failing(iter([other]), partial(self._on_best_target, lambda x: x)):
                self._in_each_form()
        finally:
            if self.best.program.node_count >= given.program.node_count:
                del self._history[kept:]

    def _search(self) -> None:
        if not (editable := reducible(self.best, f"{self._first.program.name} (reduced)")):
            self._shorten_passes()
            return
        start, realise = editable
        proposal = partial(self._on_best_target, realise)
        search = Search(start, lambda candidates: self._first_failing(candidates, proposal))
        search.shrink()
        # By now a build is cheap.
        self._shorten_passes()
        search.finish(self._thorough)

    def _on_best_target(self, realise: Callable[[D], Subject], candidate: D) -> Proposal:
        program = realise(candidate)
        return program, list(program.input_sets), self.best.target

    def _shorten_passes(self) -> None:
        best = self.best

        def proposal(passes: PassList) -> Proposal:
            return best.program, best.inputs, with_steps(best.target, passes.key)

        start = PassList(tuple(enumerate(steps_of(best.target))), best.row.stage)
        Search(start, lambda candidates: self._first_failing(candidates, proposal)).finish()

    def _first_failing(
        self, candidates: Iterator[D], proposal: Callable[[D], Proposal]
    ) -> D | None:
        """Keeps every worker busy with the drafts that come next, in case the first is no good."""
        settled = threading.Event()

        def check_cancel() -> None:
            self._runner.check_cancel()
            if settled.is_set():
                raise Stopped

        limits = replace(self._runner.limits, seconds=self._patience)
        runner = replace(self._runner, check_cancel=check_cancel, limits=limits)
        running: deque[tuple[D, Future[Trial | None]]] = deque()
        with ThreadPoolExecutor(runner.pool.size) as threads, contextlib.ExitStack() as leaving:
            leaving.callback(settled.set)
            while True:
                check_cancel()
                for candidate in islice(candidates, runner.pool.size - len(running)):
                    running.append(
                        (candidate, threads.submit(self._failure, runner, proposal(candidate)))
                    )
                if not running:
                    return None
                candidate, outcome = running.popleft()
                if failure := outcome.result():
                    self._history.append(failure)
                self._report(min(reversed(self._history), key=attrgetter("program.node_count")))
                if failure:
                    return candidate

    @property
    def _patience(self) -> float:
        limit, log = self._runner.limits.seconds, self._runner.log
        slowest = log.seconds[0] if log and log.seconds else None
        if slowest is None or self._first.row.verdict in (Verdict.TIMEOUT, Verdict.OUT_OF_MEMORY):
            return limit
        return min(limit, max(_LEAST_SECONDS, _PATIENCE * slowest))

    def _failure(self, runner: Runner, proposal: Proposal) -> Trial | None:
        if self._max_builds and runner.builds >= self._max_builds:
            raise Stopped
        trial = run_trial(runner, *proposal)
        if trial is None or not trial.signature.matches(self._first.signature):
            return None
        if trial.assurance < self._first.assurance:
            return None
        return None if self._strict and self._has_other_cause(trial) else trial

    def _has_other_cause(self, trial: Trial) -> bool:
        """Whether it is down to other known faults, or is not cured by what cures the first."""
        before, now = self._first.known_faults, trial.explained(self._runner).known_faults
        if now or not before:
            return before != now and not before & now
        # The catalogue looks for a fault only in programs of a certain kind.
        build = trial.target.build
        assert build
        build = with_workarounds(build, [x for x in self._runner.catalogue if x.name in before])
        return self._runner.attempt(trial.case, trial.target, build).verdict.is_fault

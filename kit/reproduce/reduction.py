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

from kit.generator.settings import whole_number
from kit.reducer.passes import PassList
from kit.reducer.search import Search
from kit.reproduce.confirmation import Confirmation, confirm
from kit.reproduce.documents import repro_script
from kit.reproduce.drafts import draft_of, restated, steps_of, with_steps
from kit.reproduce.export import Repro
from kit.reproduce.trials import Trial, Trials, first_trial
from kit.runner.faults import stepped_around
from kit.runner.rows import Row
from kit.runner.supervisor import Stopped
from kit.runner.target import Target
from kit.runner.targets import TargetChoice
from kit.runner.verdict import Verdict
from kit.semantics.inputs import GivenInputs, Inputs
from kit.subject import Subject

D = TypeVar("D")
#: A program, its inputs, and where to build it.
Candidate: TypeAlias = tuple[Subject, list[Inputs], Target]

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
    trials, first = first_trial(program, target, inputs, stop, row, **options)

    def report(best: Trial) -> None:
        assert best.target.build
        if progress:
            sizes = best.nodes, first.nodes
            seconds = time.monotonic() - started
            progress(
                Progress(best.program, *sizes, best.target.build.passes, trials.builds, seconds)
            )

    reducer = _Reducer(trials, first, report, max_builds, thorough)
    try:
        reducer.reduce()
        best, confirmation = reducer.confirmed()
    except (Stopped, KeyboardInterrupt):
        best, confirmation = reducer.best, None
    return Reduction(
        best,
        trials.limits,
        confirmation,
        original=program,
        nodes=best.nodes,
        original_nodes=first.nodes,
        builds=trials.builds,
        seconds=time.monotonic() - started,
        stopped=confirmation is None,
    )


def shrunk(trials: Trials, first: Trial, most_builds: int, thorough: bool = False) -> Trial:
    """Reduced on the caller's own bench, and not confirmed."""
    reducer = _Reducer(trials, first, lambda _: None, trials.builds + most_builds, thorough)
    with contextlib.suppress(Stopped):
        reducer.reduce()
    return reducer.best


class _Reducer:
    def __init__(
        self,
        trials: Trials,
        first: Trial,
        report: Callable[[Trial], None],
        max_builds: int | None,
        thorough: bool,
    ) -> None:
        self._trials = trials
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
        self._history[-1] = self._trials.explained(self.best)
        if self._first.signature.is_vague and self._has_other_cause(self.best):
            last = len(self._history) - 1
            slip = bisect_left(self._history, True, 1, last, key=self._has_other_cause)
            del self._history[slip:]
            self._strict = True
            self._in_each_form()
            self._history[-1] = self._trials.explained(self.best)

    def confirmed(self) -> tuple[Trial, Confirmation]:
        """The smallest whose script fails in a fresh process too, going ever further back."""
        trials, last = self._trials, len(self._history) - 1
        places = (max(last + 1 - 4**power, 0) for power in range(last.bit_length() + 1))
        tried = []
        for place in dict.fromkeys(places):
            trial = trials.explained(self._history[place]) if place else self._history[0]
            trial = trials.on_each_version(trial)
            script = repro_script(trial, trials.limits)
            tried.append((trial, confirm(script, trial, trials.limits, trials.checkpoint)))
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
        if given.nodes <= _SMALL_ENOUGH or not (other := restated(given)):
            return
        try:
            if self._first_failing(iter([other]), partial(self._on_best_target, lambda x: x)):
                self._in_each_form()
        finally:
            if self.best.nodes >= given.nodes:
                del self._history[kept:]

    def _search(self) -> None:
        start, realise = draft_of(self.best, f"{self._first.program.name} (reduced)")
        candidate = partial(self._on_best_target, realise)
        search = Search(start, lambda drafts: self._first_failing(drafts, candidate))
        search.shrink()
        # By now a build is cheap.
        self._shorten_passes()
        search.finish(self._thorough)

    def _on_best_target(self, realise: Callable[[D], Subject], draft: D) -> Candidate:
        program = realise(draft)
        return program, list(program.input_sets), self.best.target

    def _shorten_passes(self) -> None:
        best = self.best

        def candidate(passes: PassList) -> Candidate:
            return best.program, best.inputs, with_steps(best.target, passes.key)

        start = PassList(tuple(enumerate(steps_of(best.target))), best.row.stage)
        Search(start, lambda drafts: self._first_failing(drafts, candidate)).finish()

    def _first_failing(self, drafts: Iterator[D], candidate: Callable[[D], Candidate]) -> D | None:
        """Keeps every worker busy with the drafts that come next, in case the first is no good."""
        settled = threading.Event()

        def checkpoint() -> None:
            self._trials.checkpoint()
            if settled.is_set():
                raise Stopped

        limits = replace(self._trials.limits, seconds=self._patience)
        trials = replace(self._trials, checkpoint=checkpoint, limits=limits)
        running: deque[tuple[D, Future[Trial | None]]] = deque()
        with ThreadPoolExecutor(trials.pool.size) as threads, contextlib.ExitStack() as leaving:
            leaving.callback(settled.set)
            while True:
                checkpoint()
                for draft in islice(drafts, trials.pool.size - len(running)):
                    running.append((draft, threads.submit(self._failure, trials, candidate(draft))))
                if not running:
                    return None
                draft, outcome = running.popleft()
                if failure := outcome.result():
                    self._history.append(failure)
                self._report(min(reversed(self._history), key=attrgetter("nodes")))
                if failure:
                    return draft

    @property
    def _patience(self) -> float:
        limit, slowest = self._trials.limits.seconds, self._trials.first_seconds
        if slowest is None or self._first.row.verdict in (Verdict.TIMEOUT, Verdict.OUT_OF_MEMORY):
            return limit
        return min(limit, max(_LEAST_SECONDS, _PATIENCE * slowest))

    def _failure(self, trials: Trials, candidate: Candidate) -> Trial | None:
        if self._max_builds and trials.builds >= self._max_builds:
            raise Stopped
        trial = trials.trial(*candidate)
        if trial is None or trial.signature != self._first.signature:
            return None
        if trial.assurance < self._first.assurance:
            return None
        return None if self._strict and self._has_other_cause(trial) else trial

    def _has_other_cause(self, trial: Trial) -> bool:
        """Whether it is down to other known faults, or is not cured by what cures the first."""
        before, now = self._first.known_faults, self._trials.explained(trial).known_faults
        if now or not before:
            return before != now and not before & now
        # The catalogue looks for a fault only in programs of a certain kind.
        build = trial.target.build
        assert build
        build = stepped_around(build, [x for x in self._trials.catalogue if x.name in before])
        return self._trials.attempt(trial.case, trial.target, build).verdict.is_fault

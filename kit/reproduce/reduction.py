"""Reducing a failing program on real TVM: `kit.reducer` proposes edits, and this tests them."""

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

from kit.backends.schedules.steps import is_primitive
from kit.formats.subject import Subject
from kit.generator.settings import whole_number
from kit.ops.conventions import judging_floats
from kit.reducer.passes import PassList
from kit.reducer.search import Search
from kit.reproduce.candidates import converted, reducible, steps_of, with_steps
from kit.reproduce.confirmation import Confirmation
from kit.reproduce.divergence import Divergence, divergence
from kit.reproduce.export import Repro, repro_of
from kit.reproduce.localise import has_wrong_node
from kit.reproduce.schedule_steps import ScheduleSteps, as_taken
from kit.reproduce.trials import Trial, first_trial, run_trial
from kit.runner.faults.records import with_workarounds
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.target import Target
from kit.runner.targets import TargetChoice
from kit.semantics.inputs import GivenInputs, Inputs
from kit.words import quantity
from kit.workers.supervisor import Stopped

D = TypeVar("D")
#: A program, its inputs, and where to build it.
Proposal: TypeAlias = tuple[Subject, list[Inputs], Target]

_BUILDS = range(1, 10**9)
#: The node count of a function with one operator and two inputs.
_SMALL_ENOUGH = 4
#: An edit can make TVM hang. A candidate gets this many times as long as the first build took.
_TIME_FACTOR, _LEAST_SECONDS = 10, 20
#: How long a hunt reduces one program. Each step towards a smaller timeout takes the whole limit.
_MOST_SECONDS = 120


@dataclass(frozen=True, eq=False)
class Progress:
    #: The smallest program so far that fails in the same way.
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
    builds = quantity(work.builds, "build")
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
    """Find the smallest program, inputs, list of passes and schedule that fail in the same way.

    `progress` is called after each build. Setting `stop`, an interrupt or reaching `max_builds`
    returns the best so far. Unless `thorough` is set, unlikely edits are skipped. `row` is the
    failing row, if you have it, which saves a run. `options` are those of `kit.run`.
    """
    started = time.monotonic()
    if max_builds is not None:
        max_builds = whole_number("max_builds", max_builds, _BUILDS)
    runner, first = first_trial(program, target, inputs, stop, row, to_reduce=True, **options)

    def report(best: Trial) -> None:
        if progress:
            sizes = best.program.node_count, first.program.node_count
            seconds = time.monotonic() - started
            progress(Progress(best.program, *sizes, best.build.passes, runner.builds, seconds))

    reducer = _Reducer(runner, first, report, max_builds, thorough)
    try:
        with runner.pool.at_full_size():
            reducer.reduce()
            best, confirmation = reducer.confirmed()
    except (Stopped, KeyboardInterrupt):
        best, confirmation = reducer.best, None
    finally:
        runner.pool.end_kept_jobs()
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
    """Reduce with the caller's runner for a limited time, within the format, and do not confirm."""
    deadline = time.monotonic() + _MOST_SECONDS

    def stop_if_late(_: Trial) -> None:
        if time.monotonic() > deadline:
            raise Stopped

    reducer = _Reducer(runner, first, stop_if_late, runner.builds + most_builds, thorough, False)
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
        may_convert: bool = True,
    ) -> None:
        self._runner = runner
        #: Builds the candidates. It may be rough.
        self._searcher = runner
        self._first = first
        self._report = report
        self._max_builds = max_builds
        self._thorough = thorough
        self._may_convert = may_convert
        #: The accepted candidates, in order.
        self._history = [first]
        #: Whether each candidate must also have the same known faults as the original.
        self._strict = False
        #: The steps that each candidate's kernels are scheduled with, if the failure needs some.
        self._steps: ScheduleSteps | None = None

    @property
    def best(self) -> Trial:
        return self._history[-1]

    def reduce(self) -> None:
        """Reduce, and backtrack if a vague signature led the reduction to another fault.

        That is rare and takes builds to detect, so at first only the final result is checked.
        """
        # Edits replace code by the values that the reference computes for it.
        with judging_floats(self._first.case.strict_floats):
            self._reduce()

    def _reduce(self) -> None:
        self._report(self.best)
        self._history[0] = self._first = self._first.narrowed(self._runner)
        self._start_at_the_wrong_node()
        if not self._reduced_roughly():
            self._in_each_form()
        self._history[-1] = self.best.explained(self._runner)
        row = self._first.row
        may_slide = self._first.signature.is_vague or row.needs_own_pass is not None
        may_slide |= bool(row.needs_schedule)
        if may_slide and self._has_other_cause(self.best):
            self._backtrack(self._has_other_cause)
            self._strict = True
            self._in_each_form()
            self._history[-1] = self.best.explained(self._runner)

    def _reduced_roughly(self) -> bool:
        """Search with cheap builds, and return whether the result fails in a real build too."""
        rough = self._runner.rough()
        if self._first.row.verdict.is_at_a_limit or self._lacks_the_failure(self._first, rough):
            return False
        self._searcher = rough
        try:
            self._in_each_form()
        finally:  # A limit on builds or time must not leave a result that was never checked.
            self._searcher = self._runner
            if is_false := self._lacks_the_failure(self.best):
                self._backtrack(self._lacks_the_failure)
        return not is_false

    def _lacks_the_failure(self, trial: Trial, runner: Runner | None = None) -> bool:
        row = (runner or self._runner).attempt(trial.case, trial.target, trial.build)
        return not row.signature.matches(self._first.signature)

    def _backtrack(self, is_astray: Callable[[Trial], bool]) -> None:
        """Drop the candidates from the first that is astray. The latest is known to be."""
        last = len(self._history) - 1
        del self._history[bisect_left(self._history, True, 1, last, key=is_astray) :]

    def _start_at_the_wrong_node(self) -> None:
        """One more build of a model can save the many that it would take to cut it down."""
        first = self._first
        if not (first.program.traits.is_imported and has_wrong_node(first)) or first.build.schedule:
            return
        node = divergence(self._runner, first)
        if isinstance(node, Divergence) and node.alone:
            # A wrong dtype at the node may have been only a wrong value at the model's output.
            self._first = self._history[0] = node.alone.explained(self._runner)
            self._report(self.best)

    def confirmed(self) -> tuple[Trial, Confirmation]:
        """Return the smallest trial whose script fails in a fresh process, searching backwards."""
        runner, last = self._runner, len(self._history) - 1
        places = (max(last + 1 - 4**power, 0) for power in range(last.bit_length() + 1))
        tried = []
        for place in dict.fromkeys(places):
            trial = self._history[place].explained(runner) if place else self._history[0]
            repro = repro_of(runner, trial)
            tried.append((repro.trial, repro.confirmation))
            if tried[-1][1].confirmed:
                return tried[-1]
        return tried[0]

    def _in_each_form(self) -> None:
        """Reduce in the original format, then in a converted one, and keep the smaller result."""
        kind = type(self.best.program)
        self._search()
        if type(self.best.program) is not kind:  # The unknown operators have gone.
            self._search()
        given, kept = self.best, len(self._history)
        is_done = given.program.node_count <= _SMALL_ENOUGH or not self._may_convert
        if is_done or not (other := converted(given)):
            return
        try:
            if self._first_failing(iter([other]), partial(self._on_best_target, lambda same: same)):
                self._in_each_form()
        finally:
            if self.best.program.node_count >= given.program.node_count:
                del self._history[kept:]

    def _search(self) -> None:
        # The fewer the steps, the more of the smaller kernels they fit.
        self._shorten_schedule()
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
        self._shorten_schedule()

    def _on_best_target(self, realise: Callable[[D], Subject], candidate: D) -> Proposal:
        program = realise(candidate)
        return program, list(program.input_sets), self._scheduled(self.best.target)

    def _scheduled(self, target: Target) -> Target:
        return self._steps.fitted_to(target) if self._steps else target

    def _shorten_schedule(self) -> None:
        best, start = self.best, ScheduleSteps.of(self.best)
        if not (start and is_primitive(self._first.row.guilty_pass)):
            return

        def proposal(steps: ScheduleSteps) -> Proposal:
            return best.program, best.inputs, steps.fitted_to(best.target)

        search = Search(start, lambda candidates: self._first_failing(candidates, proposal))
        search.finish()
        self._steps = search.best

    def _shorten_passes(self) -> None:
        best = self.best

        def proposal(passes: PassList) -> Proposal:
            return best.program, best.inputs, self._scheduled(with_steps(best.target, passes.key))

        start = PassList(tuple(enumerate(steps_of(best.target))), best.row.stage)
        Search(start, lambda candidates: self._first_failing(candidates, proposal)).finish()

    def _first_failing(
        self, candidates: Iterator[D], proposal: Callable[[D], Proposal]
    ) -> D | None:
        """Return the first candidate that fails. Spare workers build the next ones meanwhile."""
        finished = threading.Event()

        def check_cancel() -> None:
            self._runner.check_cancel()
            if finished.is_set():
                raise Stopped

        limits = replace(self._runner.limits, seconds=self._time_limit)
        runner = replace(self._searcher, check_cancel=check_cancel, limits=limits)
        running: deque[tuple[D, Future[Trial | None]]] = deque()
        with ThreadPoolExecutor(runner.pool.size) as threads, contextlib.ExitStack() as leaving:
            leaving.callback(finished.set)
            while True:
                check_cancel()
                for candidate in islice(candidates, runner.pool.size - len(running)):
                    future = threads.submit(self._failure, runner, proposal(candidate))
                    running.append((candidate, future))
                if not running:
                    return None
                candidate, outcome = running.popleft()
                if failure := outcome.result():
                    self._history.append(failure)
                self._report(min(reversed(self._history), key=attrgetter("program.node_count")))
                if failure:
                    return candidate

    @property
    def _time_limit(self) -> float:
        limit, log = self._runner.limits.seconds, self._runner.log
        slowest = log.seconds[0] if log and log.seconds else None
        if slowest is None or self._first.row.verdict.is_at_a_limit:
            return limit
        return min(limit, max(_LEAST_SECONDS, _TIME_FACTOR * slowest))

    def _failure(self, runner: Runner, proposal: Proposal) -> Trial | None:
        if self._max_builds and runner.builds >= self._max_builds:
            raise Stopped
        trial = run_trial(runner, *proposal)
        if trial is None or not trial.signature.matches(self._first.signature):
            return None
        if trial.assurance < self._first.assurance:
            return None
        if trial.build.adapts_steps and not (trial := as_taken(trial, self._first.row.guilty_pass)):
            return None
        return None if self._strict and self._has_other_cause(trial) else trial

    def _has_other_cause(self, trial: Trial) -> bool:
        """Whether the trial has other known faults, or fails despite the original's workarounds."""
        explained, needed = trial.explained(self._runner), self._first.row.needs_own_pass
        if needed is not None and needed != bool(explained.row.needs_own_pass):
            return True
        if explained.row.guilty_pass != self._first.row.guilty_pass and self._steps:
            return True
        before, now = self._first.known_faults, explained.known_faults
        if now or not before:
            return before != now and not before & now
        # The catalogue looks for a fault only in programs of a certain kind.
        faults = [fault for fault in self._runner.catalogue if fault.name in before]
        build = with_workarounds(trial.build, faults)
        return self._runner.attempt(trial.case, trial.target, build).verdict.is_fault

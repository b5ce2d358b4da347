"""Reducing a failing program on real TVM: `kit.reducer` makes the edits, and this judges them."""

from __future__ import annotations

import contextlib
import re
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from kit import ops
from kit.generator.settings import whole_number
from kit.program import Program
from kit.reducer.passes import PassList
from kit.reducer.programs.draft import ProgramDraft
from kit.reducer.search import Draft, Search
from kit.reproduce.export import Repro
from kit.reproduce.signature import failing_input_set
from kit.reproduce.trials import Trial, Trials, first_trial
from kit.runner.options import with_options
from kit.runner.rows import Row, Verdict
from kit.runner.supervisor import Stopped
from kit.runner.target import Target
from kit.runner.targets import TargetLike, list_targets
from kit.semantics.inputs import GivenInputs, Inputs
from kit.subject import Subject

D = TypeVar("D", bound=Draft)
#: A program, its inputs, and where to build it.
Candidate = tuple[Subject, list[Inputs], Target]

_BUILDS = range(1, 10**9)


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
        sizes = f"{self.original_nodes:,} → {self.nodes:,} nodes"
        return f"{sizes} · {self.builds:,} build{'s' * (self.builds != 1)} · {self.seconds:.1f} s"


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Repro):
    original: Subject
    original_nodes: int
    nodes: int
    builds: int
    seconds: float
    #: Whether Stop, an interrupt or `max_builds` ended it early.
    stopped: bool

    @property
    def summary(self) -> str:
        work = Progress(
            self.program, self.nodes, self.original_nodes, (), self.builds, self.seconds
        )
        return f"{work}{' · stopped early' if self.stopped else ''}"

    def __repr__(self) -> str:
        return f"<{self.original.name} reduced: {self.summary}; {self.trial.signature}>"


def reduce(
    program: Subject,
    target: TargetLike = "llvm",
    inputs: GivenInputs | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
    max_builds: int | None = None,
    row: Row | None = None,
    **options: Any,
) -> Reduction:
    """The smallest program, inputs and list of passes found that fail in the same way.

    `progress` is called after each build. Setting `stop`, an interrupt or reaching `max_builds`
    gives the best so far. `row` is the failure, if it is at hand, which saves running it again.
    `options` are those of `kit.run`.
    """
    started = time.monotonic()
    if max_builds is not None:
        max_builds = whole_number("max_builds", max_builds, _BUILDS)
    trials, first = first_trial(program, target, inputs, stop, row, **options)
    reducer = _Reducer(trials, first, progress or (lambda _: None), max_builds, started)
    try:
        reducer.reduce()
        repro, stopped = reducer.confirmed(), False
    except (Stopped, KeyboardInterrupt):
        repro, stopped = Repro(reducer.history[-1], trials.limits), True
    sizes = count_nodes(first), count_nodes(repro.trial)
    work = trials.builds, time.monotonic() - started, stopped
    reduction = Reduction(repro.trial, repro.limits, program, *sizes, *work)
    vars(reduction).update(vars(repro))  # What it has cached, such as its confirmation.
    return reduction


def count_nodes(trial: Trial) -> int:
    assert isinstance(trial.program, Program)
    return trial.program.summary.nodes


class _Reducer:
    def __init__(
        self,
        trials: Trials,
        first: Trial,
        progress: Callable[[Progress], None],
        max_builds: int | None,
        started: float,
    ) -> None:
        self._trials = trials
        self._first = first
        self._progress = progress
        self._max_builds = max_builds
        self._started = started
        #: Each is smaller than the one before.
        self.history = [first]
        #: Whether each candidate must also be down to the same known faults, or to none.
        self._strict = False

    def reduce(self) -> None:
        """Where a signature says little, it can lead to another fault. That is rare, and telling
        takes builds, so it is looked for at the end, and only then at every step.
        """
        self._report()
        self._search()
        self.history[-1] = self._trials.explained(self.history[-1])
        if self._first.signature.is_vague and not self._has_same_cause(self.history[-1]):
            del self.history[self._slip() :]
            self._strict = True
            self._search()

    def confirmed(self) -> Repro:
        """The smallest whose script fails in a fresh process too, if any of those tried does."""
        steps_back = [2**power for power in range(len(self.history).bit_length())]
        repros = [Repro(self.history[-back], self._trials.limits) for back in steps_back]
        return next((each for each in repros if each.confirmed), repros[0])

    def _slip(self) -> int:
        """The place in the history at which the cause became another."""

        def has_slipped(trial: Trial) -> bool:
            return not self._has_same_cause(self._trials.explained(trial))

        return bisect_left(self.history, True, 1, len(self.history) - 1, key=has_slipped)

    def _search(self) -> None:
        best = self.history[-1]
        assert isinstance(best.program, Program)
        name = f"{best.program.name} (reduced)"

        def candidate(draft: ProgramDraft) -> Candidate:
            # From its text, so that what is judged is just what will be saved.
            inputs = draft.sketch.input_sets
            program = replace(Program.from_text(draft.text, name), input_sets=inputs)
            return program, list(inputs), self.history[-1].target

        start = ProgramDraft.of(best.program, _telling_inputs(best), _named_operators(best.row))
        search = Search(start, lambda drafts: self._first_failing(drafts, candidate))
        search.shrink()
        self._shorten_passes()
        search.finish()

    def _shorten_passes(self) -> None:
        best = self.history[-1]
        assert best.target.build
        pipeline = [_PIPELINE] if best.target.build.pipeline else []
        start = PassList(tuple(enumerate([*best.target.build.passes, *pipeline])), best.row.stage)

        def candidate(passes: PassList) -> Candidate:
            return best.program, best.inputs, _with_passes(best.target, passes.key)

        Search(start, lambda drafts: self._first_failing(drafts, candidate)).finish()

    def _first_failing(self, drafts: Iterator[D], candidate: Callable[[D], Candidate]) -> D | None:
        """Keeps every worker busy with the drafts that come next, in case the first is no good."""
        settled = threading.Event()

        def checkpoint() -> None:
            self._trials.checkpoint()
            if settled.is_set():
                raise Stopped

        trials = replace(self._trials, checkpoint=checkpoint)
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
                    self.history.append(failure)
                self._report()
                if failure:
                    return draft

    def _failure(self, trials: Trials, candidate: Candidate) -> Trial | None:
        if self._max_builds and trials.builds >= self._max_builds:
            raise Stopped
        trial = trials.trial(*candidate)
        if trial is None or trial.signature != self._first.signature:
            return None
        if self._strict and not self._has_same_cause(trial := trials.explained(trial)):
            return None
        return trial

    def _has_same_cause(self, trial: Trial) -> bool:
        before, now = (
            set(filter(None, (x.row.known or "").split(", "))) for x in (self._first, trial)
        )
        return bool(before & now) or before == now

    def _report(self) -> None:
        best = self.history[-1]
        assert best.target.build
        sizes = count_nodes(best), count_nodes(self._first)
        work = self._trials.builds, time.monotonic() - self._started
        self._progress(Progress(best.program, *sizes, best.target.build.passes, *work))


#: Stands in a list of passes for the named pipeline that follows them.
_PIPELINE = "<pipeline>"


def _telling_inputs(trial: Trial) -> list[Inputs]:
    """The failing set first. The others stay while they may show the fault after an edit."""
    runs = trial.case.runs
    if trial.row.stage == "run":
        failing = runs[failing_input_set(trial.row)]
        others = [run for run in trial.case.defined_runs if run is not failing]
        return [run.inputs for run in (failing, *others)]
    return [
        min(runs, key=lambda run: (bool(run.expected.undefined), bool(run.expected.doubt))).inputs
    ]


def _named_operators(row: Row) -> set[str]:
    """A guess at the culprit, as from "unknown intrinsic tir.atan" or "fused_abs_add"."""
    if row.verdict is Verdict.MISMATCH:
        return set()
    words = f"_{re.sub('[^a-z0-9]+', '_', row.message)}_"
    return {name for name in ops.OPERATORS if f"_{name.rpartition('.')[2]}_" in words}


def _with_passes(target: Target, steps: tuple[str, ...]) -> Target:
    """As a variant of the named target that has no passes of its own, so that it can be typed."""
    assert target.build
    passes = tuple(step for step in steps if step != _PIPELINE)
    pipeline = target.build.pipeline if _PIPELINE in steps else None
    name = target.origin or target.name
    builds = {each.name: each.build for each in list_targets() if each.build}
    if name in builds:
        bare = replace(builds[name], passes=())
        name = next((other for other, build in builds.items() if build == bare), name)
    options = {k: v for k, v in target.options.items() if k not in ("passes", "pipeline")}
    plain = replace(target.build, passes=(), pipeline=None)
    base = replace(target, name=name, origin=name, build=plain, options=options)
    return with_options(base, {k: v for k, v in (("passes", passes), ("pipeline", pipeline)) if v})

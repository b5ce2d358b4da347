"""Running one program on one target, again and again, for a reduction or an export."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from kit.backends import Unsupported
from kit.backends.build import Build
from kit.errors import InputError
from kit.given import GivenModule, GivenRelay
from kit.intake import OnnxModel
from kit.program import Program
from kit.reducer.modules.draft import count_nodes
from kit.reproduce.signature import Signature, signature_of
from kit.reproduce.versions import OnVersion, on_each_version
from kit.runner.bench import Bench
from kit.runner.case import Case
from kit.runner.pool import Pool, shared_pool
from kit.runner.rows import Row
from kit.runner.supervisor import Limits, Stopped, checkpoint_of
from kit.runner.target import Target
from kit.runner.targets import TargetChoice, TvmChoice, find_targets
from kit.runner.vetting import vet
from kit.semantics.expected import GivenOutputs
from kit.semantics.inputs import GivenInputs, Inputs
from kit.subject import Subject


@dataclass(frozen=True, eq=False)
class Trial:
    """A program with its inputs, how it was built, and what came of that."""

    case: Case
    target: Target
    row: Row
    #: The case, with a control's results as its expected values if it has no others.
    judged: Case
    #: What each TVM makes of it, once `Trials.on_each_version` has asked them.
    versions: tuple[OnVersion, ...] = ()

    @property
    def program(self) -> Subject:
        return self.case.program

    @property
    def inputs(self) -> list[Inputs]:
        return [run.inputs for run in self.case.runs]

    @property
    def signature(self) -> Signature:
        return signature_of(self.row)

    @cached_property
    def nodes(self) -> int:
        """Functions, their parameters, and expressions other than names."""
        program = self.program
        if isinstance(program, Program):
            return program.summary.nodes
        if isinstance(program, GivenRelay):
            return program.sketch.summary.nodes
        if isinstance(program, GivenModule):
            return count_nodes(program)
        assert isinstance(program, OnnxModel)
        graph = program.proto.graph
        return 1 + len(program.input_types) + len(graph.initializer) + len(graph.node)

    @property
    def known_faults(self) -> set[str]:
        return set(self.row.faults)

    @property
    def assurance(self) -> int:
        """Of the program's validity: 2 if its own judge ran it, 1 if a control did, else 0."""
        return (1 + self.judged.vouched_for) * bool(self.judged.judge and self.judged.defined_runs)


@dataclass(frozen=True)
class Trials(Bench):
    """An untimed bench that counts its builds, and makes none twice for one case."""

    # The copies that `replace` makes share these.
    _rows: WeakKeyDictionary[Case, dict[str, Row]] = field(default_factory=WeakKeyDictionary)
    _seconds: list[float] = field(default_factory=list)

    @property
    def builds(self) -> int:
        return len(self._seconds)

    @property
    def first_seconds(self) -> float | None:
        return self._seconds[0] if self._seconds else None

    def attempt(self, case: Case, target: Target, build: Build) -> Row:
        rows, key = self._rows.setdefault(case, {}), repr((target.environment, build))
        if key not in rows:
            started = time.monotonic()
            rows[key] = super().attempt(case, target, build)
            self._seconds.append(time.monotonic() - started)
        return rows[key]

    def trial(self, program: Subject, inputs: list[Inputs], target: Target) -> Trial | None:
        """One build, as asked. None if the target lacks something that the program needs."""
        assert target.build
        case = Case.of(program, inputs or None, self.checkpoint)
        try:
            row = self.attempt(case, target, target.build)
        except Unsupported:
            return None
        return Trial(case, target, row, self.judged(case, target))

    def explained(self, trial: Trial) -> Trial:
        """With the known faults named, which takes a build for each step-around."""
        return replace(trial, row=self.rows(trial.case, trial.target)[0])

    def on_each_version(self, trial: Trial) -> Trial:
        return replace(trial, versions=on_each_version(self, trial.case, trial.target, trial.row))


def first_trial(
    program: Subject,
    target: TargetChoice,
    inputs: GivenInputs | None,
    stop: threading.Event | None = None,
    row: Row | None = None,
    *,
    expected: GivenOutputs | None = None,
    tvm: TvmChoice = None,
    time_limit: float = Limits.seconds,
    memory_limit_mb: float = Limits.memory_mb,
    pool: Pool | None = None,
    **options: Any,
) -> tuple[Trials, Trial]:
    """The failure to start from. Given its `row`, it is not run again."""
    if not isinstance(program, Subject):
        raise InputError("Give one program, from kit.generate, kit.load or kit.parse.")
    chosen, *others = find_targets(target, tvm=tvm, **options)
    if others:
        raise InputError(f"Choose one target and one TVM, not {1 + len(others)}.")
    vet(chosen)
    checkpoint = checkpoint_of(stop)
    limits = Limits(time_limit, memory_limit_mb)
    trials = Trials(pool or shared_pool(), limits, checkpoint, timed=False)
    try:
        case = Case.of(program, inputs, checkpoint, expected)
        row = row or trials.rows(case, chosen)[0]
        case, chosen = row.replay or (case, chosen)
        judged = trials.judged(case, chosen) if row.verdict.is_fault else case
    except Stopped:
        raise InputError(f"Stopped before {program.name} had failed.") from None
    if not row.verdict.is_fault:
        where = f"{chosen.name} {chosen.options_text}".strip() + (
            f", TVM {row.tvm}" if row.tvm else ""
        )
        why = f": {row.message}" if row.message else "."
        raise InputError(f"{program.name} does not fail on {where}. It is {row.verdict}{why}")
    if case.program.driver:
        raise InputError(
            f"Only the script of {program.name} shows this fault, and no build of the kit's does,"
            f" so the script itself is the repro. It is {row.verdict}: {row.message}"
        )
    return trials, Trial(case, chosen, row, judged)

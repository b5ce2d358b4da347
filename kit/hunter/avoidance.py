"""Building with the workaround from the start, for a known fault that the hunt has already met.

A seed avoids only the faults of the first half of the seeds before it. Those are recorded before it
starts, so its builds are the same with any number of workers, and after resuming.
"""

import random
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from kit.backends.build import Build
from kit.hunter.baselines import has_passed
from kit.hunter.occurrences import also_around
from kit.hunter.plan import HuntPlan
from kit.hunter.records import Occurrence
from kit.hunter.store import Store
from kit.runner.case import Case
from kit.runner.faults.evidence import FaultEvidence
from kit.runner.faults.records import KnownFault, known_faults
from kit.runner.runner import Runner, blank_row
from kit.runner.target_spec import TargetSpec
from kit.runner.targets import named_like
from kit.semantics.verdict import Verdict
from kit.workers.supervisor import KitBug

#: These seeds avoid nothing at first, so the calls that trigger a known fault are still tested.
_SAMPLED_SHARE = 1 / 8
#: This many seeds can start before any is recorded.
_HEAD_START = 16


class MetFault(NamedTuple):
    """A known fault, and where the hunt met it. Another TVM or back end may not have it."""

    name: str
    tvm: str
    back_end: str


def faults_met(plan: HuntPlan, occurrences: Iterable[Occurrence]) -> set[MetFault]:
    """A comparison with a baseline needs every failure, so such a hunt avoids none."""
    if plan.baseline:
        return set()
    back_ends = {(spec.base, spec.tvm): named_like(spec.build) for spec in plan.specs}
    return {
        MetFault(found.known, found.spec.tvm, back_ends[found.spec.base, found.spec.tvm])
        for found in occurrences
        if found.known
    }


class FaultHistory:
    """The known faults of a hunt's recorded seeds."""

    def __init__(self, plan: HuntPlan, store: Store) -> None:
        self._plan = plan
        self._first_seeds: dict[MetFault, int] = {}
        for seed, occurrence in store.known_occurrences():
            self.note(seed, [occurrence])

    def note(self, seed: int, occurrences: Iterable[Occurrence]) -> None:
        """Take the next seed's failures."""
        for fault in faults_met(self._plan, occurrences):
            self._first_seeds.setdefault(fault, seed)

    def horizon(self, seed: int) -> int:
        """Return the first seed that need not be recorded before this one starts."""
        place = seed - self._plan.seed
        return self._plan.seed + (0 if place < _HEAD_START else place // 2)

    def avoided_by(self, seed: int) -> frozenset[MetFault]:
        if random.Random(f"sampling {seed}").random() < _SAMPLED_SHARE:
            return frozenset()
        horizon = self.horizon(seed)
        return frozenset(fault for fault, first in self._first_seeds.items() if first < horizon)


def cheapest_build(
    runner: Runner, spec: TargetSpec, case: Case, met: Collection[MetFault]
) -> TargetSpec:
    """Return the build that avoids these faults, unless it fails in a way that is not known.

    A workaround that the program did not need must not be the cause of a finding.
    """
    if (around := avoiding(spec, case, met)) != spec:
        with suppress(KitBug):  # TVM's parser may refuse what a workaround writes.
            row = runner.rows(case, around.target)[0]
            if has_passed(row) or (row.faults and not row.hidden_failure):
                return around
    return spec


def avoiding(spec: TargetSpec, case: Case, met: Collection[MetFault]) -> TargetSpec:
    """Return the build with a workaround for each of these faults that the program may trigger."""
    if not met:
        return spec
    target = spec.target
    back_end = spec.tvm, named_like(target.tvm_build)
    names = {fault.name for fault in met if (fault.tvm, fault.back_end) == back_end}
    evidence = FaultEvidence(blank_row(case.program, target), case, target.tvm_build)
    faults = (fault for fault in known_faults() if fault.name in names)
    triggered = (fault for fault in faults if _is_triggered(fault, evidence))
    return also_around(spec, (one.name for one in triggered if _hides_little(one, evidence.build)))


def _is_triggered(fault: KnownFault, evidence: FaultEvidence) -> bool:
    trigger, program = fault.trigger, evidence.case.program
    operators = (name for kind in trigger.calls for name in kind.operators)
    may_have_site = not program.constructs.isdisjoint(operators) or trigger.pattern
    fits = may_have_site and fault.signature.allows(program, evidence.build)
    return bool(fits and trigger.is_in(evidence))


def _hides_little(fault: KnownFault, build: Build) -> bool:
    """Rewriting an operator changes only the guilty calls. Only a crash is worth a wider change."""
    if not (way := fault.workaround):
        return False
    around = way.applied_to(build)
    is_as_asked = (around.passes_to_run, around.style) == (build.passes_to_run, build.style)
    return is_as_asked and bool(
        way.operator_rewrites or fault.signature.verdicts[0] is Verdict.CRASH
    )

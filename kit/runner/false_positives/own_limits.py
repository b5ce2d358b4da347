"""The filters for the kit's own limits."""

from kit.backends.build import Build
from kit.backends.schedules.specs import KITS_OWN, built_in_module
from kit.backends.schedules.steps import is_primitive, recorded_steps, text_of
from kit.backends.script import STACK_MB
from kit.ir.traverse import walk
from kit.runner.case import Case
from kit.runner.false_positives.evidence import (
    Evidence,
)
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Died

#: One Relay call takes about 4 kB of the VM's stack for each Relax call that it becomes.
_SAFE_CALL_DEPTH = STACK_MB * 1024 // 32
#: Relay's interpreter recurses for each binding that it passes, not only for each call.
_INTERPRETER_KB_PER_NODE = 1


def overflows_the_stack(evidence: Evidence) -> Reason | None:
    depth = evidence.run.expected.call_depth if evidence.run else 0
    is_segfault = isinstance(evidence.row.symptom, Died) and evidence.row.signal == "SIGSEGV"
    if is_segfault and depth > _safe_call_depth(evidence.case, evidence.build):
        text = f"Calls nest {depth:,} deep, which may have overflowed the stack"
        return Reason(ReasonKind.LIMIT, text)
    return None


def schedules_too_slowly(evidence: Evidence) -> Reason | None:
    """Apply if the time ran out while steps were being chosen, and the one in hand is not slow."""
    row, build = evidence.row, evidence.build
    if row.verdict is not Verdict.TIMEOUT or not built_in_module(build.schedule or ""):
        return None
    steps = recorded_steps(row.steps)
    if is_primitive(row.stage) and steps:
        alone = text_of(step for step in steps if step.kernel == steps[-1].kernel)
        is_slow = not evidence.rebuild(build.with_schedule(alone)).verdict.is_fault
    else:
        is_slow = row.stage in KITS_OWN
    text = "The time ran out while the schedule's steps were being chosen"
    return Reason(ReasonKind.LIMIT, text) if is_slow else None


def _safe_call_depth(case: Case, build: Build) -> int:
    if build.executor != "interpreter" or not case.reading:
        return _SAFE_CALL_DEPTH
    largest = max(len(list(walk(function))) for function in case.reading.module.functions.values())
    return STACK_MB * 1024 // (largest * _INTERPRETER_KB_PER_NODE)

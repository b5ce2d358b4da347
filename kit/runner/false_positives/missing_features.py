"""The filters for features that this TVM or this target lacks."""

import re

from kit.runner.false_positives.evidence import (
    Evidence,
    missing,
)
from kit.semantics.reasons import Reason
from kit.upstream import stages

_UNREGISTERED = re.compile(r"Cannot find (?:PackedFunc|ffi::Function) (\S+) in")


def importer_lacks_it(evidence: Evidence) -> Reason | None:
    gap = evidence.refused and evidence.program.declared_gap(evidence.error)
    return missing(gap) if gap else None


def release_lacks_it(evidence: Evidence) -> Reason | None:
    name = evidence.refused and evidence.missing_name()
    return missing(f"TVM {evidence.row.tvm} has no {name}") if name else None


def calls_an_unregistered_function(evidence: Evidence) -> Reason | None:
    absent, tvm = _UNREGISTERED.search(evidence.error), evidence.row.tvm
    if absent and absent[1] in evidence.program.traits.external_calls:
        return missing(f"The module calls {absent[1]}, which TVM {tvm} has not registered")
    return None


def needs_a_gpu(evidence: Evidence) -> Reason | None:
    build = evidence.build
    on_cpu = build.target["kind"] in ("llvm", "c")
    in_lowering = not evidence.run and evidence.row.stage not in (stages.PARSE, *build.pass_names)
    if on_cpu and in_lowering and evidence.program.traits.binds_gpu_threads:
        return missing("The module's kernels bind GPU threads, but the target is a CPU")
    return None

"""The filters for failures in a report's own Python code."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from kit.backends.build import Build
from kit.backends.pass_specs import is_tir_pass
from kit.ops.tensor import Array
from kit.ops.uncertainty import UncertaintyKind
from kit.runner.account import Culprit, ScriptFailure
from kit.runner.case import Run
from kit.runner.false_positives.evidence import (
    Outputs,
    invalid,
    missing,
    not_a_fault,
    rounding,
    undefined,
)
from kit.runner.rows import Row
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages

_BAD_ARGUMENT = re.compile("^TypeError.*(?:argument|keyword)|while converting argument", re.DOTALL)
_NO_SUCH_NAME = re.compile(
    r"^(?:AttributeError: module|ModuleNotFoundError: No module named|ImportError: .* from) 'tvm\b"
)
_NOT_FOUND = re.compile(
    r"^(?:Value|Attribute|Runtime|TVM|Schedule)Error.*(?:Target kind \S+ is not defined"
    r"|has no function|Cannot find global var|Cannot find an? s?block with the name"
    r"|cannot find file)",
    re.DOTALL,
)
_NO_PACKAGE = re.compile("^(?:ModuleNotFound|Import|FileNotFound|Permission)Error")
_NO_DEVICE = re.compile(
    r"(?:Device API|[Tt]arget|target\.build\.)\W*\w+\W* is not (?:enabled|registered)|nvcc"
    r"|CUDA.*(?:driver|device)|[Cc]annot find CUDA|device_api\.\w+"
    r"|Cannot find global function target\."
)
_IMPORTER_LACKS = re.compile("NotImplemented|UnImplemented|[Uu]nsupported|[Nn]ot (?:yet )?support")


def filtered_unbuilt(row: Row, build: Build, rebuild: Callable[[Build], Row]) -> Row:
    """Filter a failure to build a module that the report only transforms and never builds.

    The transformed module need not be buildable: the passes may be part of the lowering itself.
    """
    lowers = any(map(is_tir_pass, build.passes)) or row.verdict is not Verdict.MISMATCH
    if not (row.verdict.is_fault and build.passes and lowers) or row.faults:
        return row
    if rebuild(replace(build, passes_only=True)).verdict.is_fault:
        return row
    text = "Only building the module fails, and the report runs passes but never builds it"
    return not_a_fault(row, invalid(text))


def filtered_script(
    row: Row, failure: ScriptFailure, builds: Sequence[Row], calls: Sequence[tuple[Run, Outputs]]
) -> Row | None:
    """Filter a failure in a trusted script, given the rows of its builds and its correct calls.

    Return None if the script caught a failure that is not TVM's, as it does when it tries a name
    from another release.
    """
    reasons = [build.reason for build in builds if build.reason]
    traps = [reason for reason in reasons if reason.kind is ReasonKind.UNDEFINED]
    if traps and (failure.source is Culprit.CHECK or row.verdict is Verdict.CRASH):
        return not_a_fault(row, traps[0])
    if failure.source is Culprit.CHECK:
        all_conclusive = bool(builds) and not reasons
        if all_conclusive and not any(build.verdict.is_fault for build in builds):
            remark = "TVM's outputs match the kit's own, so check the script's expected values"
            row = replace(row, remarks=(remark, *row.remarks))
        reason = _why_check_fails(failure, reasons, calls)
        if not reason and failure.was_caught and all_conclusive:
            text = "The script continues past a failed check, and TVM's outputs match the kit's"
            reason = Reason(ReasonKind.UNCERTAIN, text)
        return not_a_fault(row, reason) if reason else row
    error = str(failure.symptom)
    if _NO_SUCH_NAME.search(error):
        reason = missing(f"TVM {row.tvm} lacks an API that the script uses")
    elif failure.source is Culprit.SCRIPT or _NO_PACKAGE.search(error):
        is_limit = row.verdict not in (Verdict.ERROR, Verdict.CRASH)
        kind = ReasonKind.LIMIT if is_limit else ReasonKind.INVALID
        reason = Reason(kind, f"The error does not come from TVM: {error}")
        row = replace(row, symptom=None)
    elif not (reason := _why_tvm_refuses(failure, row.verdict)):
        return row
    return None if failure.was_caught else not_a_fault(row, reason)


def _why_check_fails(
    failure: ScriptFailure, reasons: Sequence[Reason], calls: Sequence[tuple[Run, Outputs]]
) -> Reason | None:
    """Return why a script's own comparison may fail even though TVM is right."""
    for reason in reasons:
        if reason.kind is ReasonKind.BY_DESIGN:
            return reason
    outputs = (output for run, _ in calls for output in run.expected.outputs)
    for uncertainty in chain.from_iterable(output.uncertainties for output in outputs):
        if uncertainty.kind is UncertaintyKind.NO_ANSWER:
            return undefined(f"Part of the result is undefined: {uncertainty}")
    if any(_differs_by_rounding(*call, array) for call in calls for array in failure.arrays):
        return rounding("The two values differ by no more than rounding explains")
    return None


def _why_tvm_refuses(failure: ScriptFailure, verdict: Verdict) -> Reason | None:
    """Return why TVM may be right to refuse what a script asked of it."""
    error, stage = str(failure.symptom), failure.stage
    if _NO_DEVICE.search(error):
        return missing("This machine or this TVM lacks the script's device")
    if stage == stages.IMPORT and _IMPORTER_LACKS.search(error):
        return missing("TVM's importer does not support this model")
    if stage == stages.SCRIPT and _BAD_ARGUMENT.search(error):
        return invalid("The script passes an argument that TVM does not accept")
    if stage in (stages.SCRIPT, stages.JIT, stages.BUILD) and _NOT_FOUND.search(error):
        return invalid("The script asks TVM for something that does not exist")
    if stage == stages.PARSE and verdict is Verdict.ERROR and "InternalError" not in error:
        return invalid("TVM's parser rejects the module, which may be invalid")
    if stage == stages.RUN and verdict is Verdict.ERROR and not failure.experiment:
        return invalid("The script's arguments may not fit the function")
    return None


def _differs_by_rounding(run: Run, outputs: Outputs, other: Array) -> bool:
    """Whether `other` differs from one of the outputs, but would also be accepted in its place."""
    for at, output in enumerate(outputs):
        is_comparable = output.size == other.size and output.dtype.kind == other.dtype.kind == "f"
        if is_comparable and not np.array_equal(output.ravel(), other.ravel(), equal_nan=True):
            with np.errstate(over="ignore"):
                instead = other.reshape(output.shape).astype(output.dtype)
            if not run.judged([*outputs[:at], instead, *outputs[at + 1 :]]).verdict.is_fault:
                return True
    return False

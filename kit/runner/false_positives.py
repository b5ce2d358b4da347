"""The false-positive filters. This is the only place that decides whether TVM is at fault.

The oracle says what a run should return, and the worker says what it did. Where they differ, the
row is a fault unless one of `FILTERS` finds a reason why TVM may be right. The first filter that
applies decides, so their order matters. docs/verdicts.md lists them for users.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from kit.backends.build import Build
from kit.backends.pass_specs import is_tir_pass
from kit.backends.schedules.specs import KITS_OWN, built_in_module
from kit.backends.schedules.steps import is_primitive, recorded_steps, text_of
from kit.backends.script import STACK_MB, Script
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import FLOATS, is_dynamic
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import UncertaintyKind
from kit.runner.account import Culprit, ScriptFailure
from kit.runner.case import Case, Run
from kit.runner.rows import Row
from kit.semantics.expected import JUDGE
from kit.semantics.mismatches import WrongValue
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import MODE_DEPENDENT_OPERATORS, facts_of
from kit.workers.supervisor import KitBug
from kit.workers.symptoms import Died, Raised

#: The errors with which a parser refuses bad syntax or unknown names, as opposed to bad types.
_BAD_SYNTAX = re.compile(
    "^(Diagnostic|Attribute|Name|Syntax)Error|while converting argument|Mismatched type on argument"
)
_BAD_ARGUMENT = re.compile("^TypeError.*(?:argument|keyword)|while converting argument", re.DOTALL)
_UNREGISTERED = re.compile(r"Cannot find (?:PackedFunc|ffi::Function) (\S+) in")
_DIVISION_BY_ZERO = re.compile("divide by zero", re.IGNORECASE)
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
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod", "trunc_divide", "trunc_mod")
#: The tolerance for reassociated sums: relative, or absolute below 1. Large terms may cancel.
_REASSOCIATION_MARGIN = {"float16": 0.1, "float32": 1e-3, "float64": 1e-9}
#: One Relay call takes about 4 kB of the VM's stack for each Relax call that it becomes.
_SAFE_CALL_DEPTH = STACK_MB * 1024 // 32
#: Relay's interpreter recurses for each binding that it passes, not only for each call.
_INTERPRETER_KB_PER_NODE = 1

Outputs = Sequence[Array]

_missing = partial(Reason, ReasonKind.MISSING)
_invalid = partial(Reason, ReasonKind.INVALID)
_undefined = partial(Reason, ReasonKind.UNDEFINED)
_by_design = partial(Reason, ReasonKind.BY_DESIGN)
_rounding = partial(Reason, ReasonKind.ROUNDING)


@dataclass(frozen=True)
class Evidence:
    """A failure, with the queries that a filter may make about it. Each query borrows a worker."""

    row: Row
    case: Case
    build: Build
    #: Builds and runs the same case in another way, on the same TVM.
    rebuild: Callable[[Build], Row]
    #: Returns the first function or keyword that the module uses and this TVM lacks, if any.
    missing_name: Callable[[], str | None]

    @property
    def program(self) -> Subject:
        return self.case.program

    @property
    def run(self) -> Run | None:
        """The run that failed, or None if the build failed."""
        return None if self.row.input_set is None else self.case.runs[self.row.input_set]

    @property
    def error(self) -> str:
        """TVM's exception with its text, or "" if it raised none."""
        return str(self.row.symptom) if isinstance(self.row.symptom, Raised) else ""

    @property
    def refused(self) -> bool:
        """Whether TVM's parser or importer refused a program that the kit did not write."""
        return self.row.is_parse_error and self.program.is_external


def filtered(evidence: Evidence) -> Row:
    """Return the evidence's row, which remains a fault only if no filter applies."""
    row = evidence.row
    for filter_ in FILTERS if row.verdict.is_fault else ():
        if reason := filter_(evidence):
            return _not_a_fault(row, reason)
    return row


def filtered_own_module(
    row: Row, missing_name: Callable[[], str | None], parses_on_own_tvm: Callable[[], bool]
) -> Row:
    """Filter a parse error in a module that the kit emitted, when no known fault explains it.

    TVM infers types as it parses, so the error may be TVM's bug. But it is taken to be the kit's
    bug unless the kit's own TVM accepts the module.
    """
    if name := missing_name():
        reason = _missing(f"TVM {row.tvm} has no {name}")
        return replace(row, verdict=Verdict.UNSUPPORTED, stage=None, symptom=None, reason=reason)
    if not parses_on_own_tvm():
        raise KitBug(f"TVM rejects the module emitted for {row.program}:\n{row.message}")
    return row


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
    return _not_a_fault(row, _invalid(text))


def filtered_script(
    row: Row, failure: ScriptFailure, builds: Sequence[Row], calls: Sequence[tuple[Run, Outputs]]
) -> Row | None:
    """Filter a failure in a trusted script, given the rows of its builds and its correct calls.

    Return None if the script caught a failure that is not TVM's, as it does when it tries a name
    from another release.
    """
    reasons = [build.reason for build in builds if build.reason]
    undefined = [reason for reason in reasons if reason.kind is ReasonKind.UNDEFINED]
    if undefined and (failure.source is Culprit.CHECK or row.verdict is Verdict.CRASH):
        return _not_a_fault(row, undefined[0])
    if failure.source is Culprit.CHECK:
        all_conclusive = bool(builds) and not reasons
        if all_conclusive and not any(build.verdict.is_fault for build in builds):
            remark = "TVM's outputs match the kit's own, so check the script's expected values"
            row = replace(row, remarks=(remark, *row.remarks))
        reason = _why_check_fails(failure, reasons, calls)
        if not reason and failure.was_caught and all_conclusive:
            text = "The script continues past a failed check, and TVM's outputs match the kit's"
            reason = Reason(ReasonKind.UNCERTAIN, text)
        return _not_a_fault(row, reason) if reason else row
    error = str(failure.symptom)
    if _NO_SUCH_NAME.search(error):
        reason = _missing(f"TVM {row.tvm} lacks an API that the script uses")
    elif failure.source is Culprit.SCRIPT or _NO_PACKAGE.search(error):
        is_limit = row.verdict not in (Verdict.ERROR, Verdict.CRASH)
        kind = ReasonKind.LIMIT if is_limit else ReasonKind.INVALID
        reason = Reason(kind, f"The error does not come from TVM: {error}")
        row = replace(row, symptom=None)
    elif not (reason := _why_tvm_refuses(failure, row.verdict)):
        return row
    return None if failure.was_caught else _not_a_fault(row, reason)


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
            return _undefined(f"Part of the result is undefined: {uncertainty}")
    if any(_differs_by_rounding(*call, array) for call in calls for array in failure.arrays):
        return _rounding("The two values differ by no more than rounding explains")
    return None


def _why_tvm_refuses(failure: ScriptFailure, verdict: Verdict) -> Reason | None:
    """Return why TVM may be right to refuse what a script asked of it."""
    error, stage = str(failure.symptom), failure.stage
    if _NO_DEVICE.search(error):
        return _missing("This machine or this TVM lacks the script's device")
    if stage == stages.IMPORT and _IMPORTER_LACKS.search(error):
        return _missing("TVM's importer does not support this model")
    if stage == stages.SCRIPT and _BAD_ARGUMENT.search(error):
        return _invalid("The script passes an argument that TVM does not accept")
    if stage in (stages.SCRIPT, stages.JIT, stages.BUILD) and _NOT_FOUND.search(error):
        return _invalid("The script asks TVM for something that does not exist")
    if stage == stages.PARSE and verdict is Verdict.ERROR and "InternalError" not in error:
        return _invalid("TVM's parser rejects the module, which may be invalid")
    if stage == stages.RUN and verdict is Verdict.ERROR and not failure.experiment:
        return _invalid("The script's arguments may not fit the function")
    return None


def may_change_results(pass_name: str) -> bool:
    """Whether the pass changes results by design, so a mismatch may be a false positive."""
    records = (facts_of(pass_name, "relax"), facts_of(pass_name, "relay"))
    return any(
        facts.approximates
        or facts.reassociates
        or facts.moves_weights
        or facts.adds_parameter
        or facts.selects_mode == "training"
        for facts in records
    )


def _not_a_fault(row: Row, reason: Reason) -> Row:
    verdict = Verdict.UNSUPPORTED if reason.kind is ReasonKind.MISSING else Verdict.INCONCLUSIVE
    stage = None if row.verdict is Verdict.MISMATCH else row.stage
    return replace(row, verdict=verdict, stage=stage, reason=reason)


# Features that this TVM or this target lacks.


def _importer_lacks_it(evidence: Evidence) -> Reason | None:
    gap = evidence.refused and evidence.program.declared_gap(evidence.error)
    return _missing(gap) if gap else None


def _release_lacks_it(evidence: Evidence) -> Reason | None:
    name = evidence.refused and evidence.missing_name()
    return _missing(f"TVM {evidence.row.tvm} has no {name}") if name else None


def _calls_an_unregistered_function(evidence: Evidence) -> Reason | None:
    absent, tvm = _UNREGISTERED.search(evidence.error), evidence.row.tvm
    if absent and absent[1] in evidence.program.traits.external_calls:
        return _missing(f"The module calls {absent[1]}, which TVM {tvm} has not registered")
    return None


def _needs_a_gpu(evidence: Evidence) -> Reason | None:
    build = evidence.build
    on_cpu = build.target["kind"] in ("llvm", "c")
    in_lowering = not evidence.run and evidence.row.stage not in (stages.PARSE, *build.pass_names)
    if on_cpu and in_lowering and evidence.program.traits.binds_gpu_threads:
        return _missing("The module's kernels bind GPU threads, but the target is a CPU")
    return None


# Programs and inputs that are not valid.


def _is_invalid(evidence: Evidence) -> Reason | None:
    if evidence.case.is_validated and not evidence.refused:
        return None
    problems = (evidence.program.why_invalid(run.inputs) for run in evidence.case.runs)
    problem = next(filter(None, problems), None)
    return _invalid(f"The module is not valid: {problem}") if problem else None


def _has_bad_syntax(evidence: Evidence) -> Reason | None:
    is_text = not evidence.program.traits.is_imported
    if evidence.refused and is_text and _BAD_SYNTAX.search(evidence.error):
        return _invalid("TVM's parser rejects the text")
    return None


def _may_be_ill_typed(evidence: Evidence) -> Reason | None:
    # Relay's parser raises `InternalError` even for a missing attribute, so there it shows no bug.
    is_internal = evidence.error.startswith("InternalError") and not evidence.build.needs_relay
    # The reference evaluates a kernel without checking that it is well formed.
    is_checked = evidence.case.is_validated and not evidence.program.traits.has_kernels
    if evidence.refused and not (is_internal or is_checked):
        return _invalid("TVM's parser rejects the module, and the kit cannot show that it is valid")
    return None


def _divides_by_zero(evidence: Evidence) -> Reason | None:
    is_division = evidence.row.signal == "SIGFPE" or _DIVISION_BY_ZERO.search(evidence.error)
    if evidence.run or not is_division:
        return None
    if undefined := evidence.case.undefined_runs:
        return _undefined(f"The run is undefined: {undefined[0].expected.undefined}")
    translation = evidence.case.reading
    if translation and any(map(_has_zero_divisor, translation.module.walk())):
        # TVM refuses this even for floats, and even in code that never runs.
        return _by_design("TVM refuses to divide by a constant zero")
    return None


def _may_forbid_its_inputs(evidence: Evidence) -> Reason | None:
    """Apply if no oracle has run the module, and the unoptimised build also fails at run time."""
    row, case = evidence.row, evidence.case
    if not (case.baseline_failure and case.baseline_failure.stage == row.stage == stages.RUN):
        return None
    if row.signal == "SIGFPE" or "AssertionError" in evidence.error:
        guess = "so the module probably forbids these inputs"
    elif row.verdict is Verdict.CRASH and case.program.traits.has_kernels:
        guess = "so a kernel that could not be checked may access memory out of bounds"
    elif case.seeded and _takes_indices_or_extents(case.program):
        guess = "and the inputs were generated at random: supply the real inputs"
    else:
        return None
    return _invalid(f"The unoptimised build also fails, {guess}")


def _framework_disagrees_with_itself(evidence: Evidence) -> Reason | None:
    run, program = evidence.run, evidence.program
    outputs = run and evidence.row.mismatch and program.prepared_outputs(run.inputs)
    if not (run and outputs and run.judged(outputs).verdict.is_fault):
        return None
    text = f"{program.traits.framework} changes the result when it decomposes the model for TVM"
    return Reason(ReasonKind.NO_ORACLE, text)


def _breaks_a_precondition(evidence: Evidence) -> Reason | None:
    broken = evidence.row.broken_precondition
    return _invalid(f"The schedule may be to blame, at {broken}") if broken else None


# Differences that TVM was asked to make.


def _changes_the_parameters(evidence: Evidence) -> Reason | None:
    """Apply if a pass changes a function's parameters in a way that the script cannot follow."""
    build, program, row = evidence.build, evidence.program, evidence.row
    has_weights = program.traits.marks_weights or not program.is_external
    movers = build.passes_that(
        lambda facts: facts.adds_parameter or (facts.moves_weights and has_weights)
    )
    # No such pass updates a function's callers, but only a report can be about that.
    if not movers or (program.is_external and row.stage != stages.RUN):
        return None
    script = program.script(build, [run.inputs for run in evidence.case.runs[:1]], row.tvm)
    assert isinstance(script, Script)
    if name := script.variables["convention"].unfollowed:
        return _by_design(f"{name} changes parameters in a way that the kit cannot follow")
    return None


def _is_asked_too_much(evidence: Evidence) -> Reason | None:
    error = evidence.error
    names = evidence.build.passes_that(
        lambda facts: facts.refusals and re.search(facts.refusals, error)
    )
    return _by_design(f"TVM rightly refuses this use of {names[0]}: {error}") if names else None


def _changes_the_meaning(evidence: Evidence) -> Reason | None:
    """Apply if the result is right without a pass that selects training or inference mode."""
    build, constructs = evidence.build, evidence.program.constructs
    if evidence.row.verdict is not Verdict.MISMATCH:
        return None
    modes = ["training", "inference"] if constructs.intersection(MODE_DEPENDENT_OPERATORS) else []
    if evidence.program.traits.is_imported:  # Its operators are unknown, but it is for inference.
        modes = ["training"]
    for name in build.passes_that(lambda facts: facts.selects_mode in modes):
        if evidence.rebuild(build.without_passes(name)).verdict is not Verdict.MISMATCH:
            return _by_design(f"{name} changes what the program means, by design")
    return None


def _is_near_the_users_values(evidence: Evidence) -> Reason | None:
    """Allow for expected values that were typed with fewer digits than the dtype has."""
    row, run = evidence.row, evidence.run
    is_suspect = evidence.case.oracle == JUDGE and isinstance(row.symptom, WrongValue)
    if not (is_suspect and run and row.outputs):
        return None
    if isinstance(row.symptom, WrongValue) and row.symptom.is_in_sign_of_zero:
        return None
    pairs = zip(run.expected.outputs, row.outputs, strict=True)
    if all(_agrees_in_its_digits(wanted, got) for wanted, got in pairs):
        return _rounding("The result matches the expected values to all their digits")
    return None


def _reassociates(evidence: Evidence) -> Reason | None:
    row, run = evidence.row, evidence.run
    names = evidence.build.passes_that(lambda facts: facts.reassociates)
    # Only the reference's bounds hold for every order in which a schedule may add the terms.
    names += ["The schedule"] * bool(row.steps and row.judge != "reference")
    is_suspect = names and isinstance(row.symptom, WrongValue)
    if is_suspect and run and _nearly_right(run.expected.outputs, row.outputs or ()):
        return _rounding(f"{names[0]} reassociates sums, which may explain the difference")
    return None


def _reassociates_special_values(evidence: Evidence) -> Reason | None:
    """Apply under strict floats, since (a + b) * inf is not a * inf + b * inf."""
    build, run = evidence.build, evidence.run
    names = build.passes_that(lambda facts: facts.reassociates)
    if not (names and build.strict_floats and run and isinstance(evidence.row.symptom, WrongValue)):
        return None
    is_finite = all(np.isfinite(array).all() for array in run.inputs.values())
    if is_finite or evidence.rebuild(build.without_passes(*names)).verdict.is_fault:
        return None
    return _by_design(f"{names[0]} reassociates sums, which changes where NaN and infinity appear")


def _approximates(evidence: Evidence) -> Reason | None:
    """Apply under fast-math, which may reassociate sums and ignore NaN, so no bound holds."""
    build = evidence.build
    is_suspect = evidence.row.verdict is Verdict.MISMATCH and evidence.case.has_floats
    if is_suspect and build.fast_math:
        if evidence.rebuild(build.without_fast_math()).verdict.is_fault:
            return None
        narrows = build.passes_that(lambda facts: facts.narrows_floats)
        mode = "mixed precision" if narrows else "fast-math"
        return _by_design(f"The result differs only under {mode}, which may permit the difference")
    return None


# The kit's own limits.


def _overflows_the_stack(evidence: Evidence) -> Reason | None:
    depth = evidence.run.expected.call_depth if evidence.run else 0
    is_segfault = isinstance(evidence.row.symptom, Died) and evidence.row.signal == "SIGSEGV"
    if is_segfault and depth > _safe_call_depth(evidence.case, evidence.build):
        text = f"Calls nest {depth:,} deep, which may have overflowed the stack"
        return Reason(ReasonKind.LIMIT, text)
    return None


def _schedules_too_slowly(evidence: Evidence) -> Reason | None:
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


FILTERS: tuple[Callable[[Evidence], Reason | None], ...] = (
    _importer_lacks_it,
    _release_lacks_it,
    _calls_an_unregistered_function,
    _needs_a_gpu,
    _divides_by_zero,
    _is_invalid,
    _has_bad_syntax,
    _may_be_ill_typed,
    _breaks_a_precondition,
    _changes_the_parameters,
    _is_asked_too_much,
    _changes_the_meaning,
    _is_near_the_users_values,
    _may_forbid_its_inputs,
    _framework_disagrees_with_itself,
    _reassociates,
    _reassociates_special_values,
    _approximates,
    _overflows_the_stack,
    _schedules_too_slowly,
)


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


def _agrees_in_its_digits(wanted: Tensor, got: Array) -> bool:
    if wanted.error is None:
        return np.array_equal(wanted.data, got)
    texts = (np.format_float_positional(value, trim="-") for value in wanted.data.ravel()[:1000])
    decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
    # Values with at most one decimal place are taken to be exact.
    slack = 10.0**-decimals if decimals > 1 else 0
    return np.allclose(got, wanted.data, 0, slack + wanted.error, equal_nan=True)


def _has_zero_divisor(node: n.Node) -> bool:
    return (
        isinstance(node, n.OpCall)
        and node.op in _DIVISIONS
        and isinstance(divisor := node.args[1], n.Constant)
        and not divisor.array.all()
    )


def _takes_indices_or_extents(program: Subject) -> bool:
    """Whether random inputs may be invalid: any float will do, but an index or extent must fit."""
    types = program.input_types.values()
    return any(is_dynamic(type_) or type_.dtype not in FLOATS for type_ in types)


def _nearly_right(expected: Sequence[Tensor], outputs: Outputs) -> bool:
    """Whether only floats differ, and only within the margin for reassociated sums."""

    def is_near(wanted: Tensor, got: Array) -> bool:
        if (got.shape, got.dtype) != (wanted.data.shape, wanted.data.dtype):
            return False
        if wanted.uncertainty or wanted.dtype not in FLOATS:
            return bool(wanted.uncertainty) or np.array_equal(got, wanted.data)
        margin = _REASSOCIATION_MARGIN[wanted.dtype]
        return np.allclose(got, wanted.data, margin, margin, equal_nan=True)

    return len(outputs) == len(expected) and all(map(is_near, expected, outputs))


def _safe_call_depth(case: Case, build: Build) -> int:
    if build.executor != "interpreter" or not case.reading:
        return _SAFE_CALL_DEPTH
    largest = max(len(list(walk(function))) for function in case.reading.module.functions.values())
    return STACK_MB * 1024 // (largest * _INTERPRETER_KB_PER_NODE)

"""Whether what was seen is TVM's fault. This is the only place that decides it.

The oracle says what a run should give, and the worker says what it did. Where they differ, the row
is a fault unless one of `RULES` gives a reason why TVM may be right. The first rule that applies
has the last word, so their order matters. docs/verdicts.md lists them for users.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from kit.backends.build import Build
from kit.backends.pass_specs import is_tir_pass
from kit.backends.script import STACK_MB
from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.traverse import walk
from kit.ir.types import FLOATS, is_dynamic
from kit.ops.tensor import Array, Tensor
from kit.ops.uncertainty import UncertaintyKind
from kit.runner.account import Culprit, ScriptFailure
from kit.runner.case import Case, Run
from kit.runner.rows import Row
from kit.semantics import expected as users
from kit.semantics.mismatches import WrongValue
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import (
    MODE_DEPENDENT_OPERATORS,
    facts_of,
)
from kit.workers.supervisor import KitBug
from kit.workers.symptoms import Died, Raised

#: How a parser refuses what is not its language, as opposed to what it cannot type.
_MISSPELT = re.compile(
    "^(Diagnostic|Attribute|Name|Syntax)Error|while converting argument|Mismatched type on argument"
)
_MISUSED = re.compile("^TypeError.*(?:argument|keyword)|while converting argument", re.DOTALL)
_ABSENT = re.compile(r"Cannot find (?:PackedFunc|ffi::Function) (\S+) in")
_DIVISION_BY_ZERO = re.compile("divide by zero", re.IGNORECASE)
_NO_SUCH_NAME = re.compile(
    r"^(?:AttributeError: module|ModuleNotFoundError: No module named|ImportError: .* from) 'tvm\b"
)
_NO_SUCH_THING = re.compile(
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
#: Relative, or absolute below 1. It leaves room for terms that are far larger, and cancel.
_REGROUPING_MARGIN = {"float16": 0.1, "float32": 1e-3, "float64": 1e-9}
#: One Relay call takes about 4 kB of the VM's stack for each Relax call that it becomes.
_SAFE_CALL_DEPTH = STACK_MB * 1024 // 32
#: Relay's interpreter goes deeper with each binding that it passes, not only with each call.
_INTERPRETER_KB_PER_NODE = 1


@dataclass(frozen=True)
class Evidence:
    """A failure, and the questions that a rule may ask about it. Each question borrows a worker."""

    row: Row
    case: Case
    build: Build
    #: Builds and runs the same case in another way, on the same TVM.
    rebuild: Callable[[Build], Row]
    #: The first function or keyword that the module uses and this TVM lacks, if there is one.
    missing_name: Callable[[], str | None]

    @property
    def program(self) -> Subject:
        return self.case.program

    @property
    def run(self) -> Run | None:
        """The run that failed. None if the build did."""
        return None if self.row.input_set is None else self.case.runs[self.row.input_set]

    @property
    def error(self) -> str:
        """TVM's exception with its text, or "" if it raised none."""
        return str(self.row.symptom) if isinstance(self.row.symptom, Raised) else ""

    @property
    def refused(self) -> bool:
        """Whether TVM's parser or importer refused a program that someone else wrote."""
        is_refusal = (self.row.verdict, self.row.stage) == (Verdict.ERROR, stages.PARSE)
        return is_refusal and self.program.is_external

    @property
    def baseline_fails_alike(self) -> bool:
        baseline = self.case.baseline_failure
        return baseline is not None and baseline.stage == self.row.stage


Rule: TypeAlias = Callable[[Evidence], Reason | None]


def filtered(evidence: Evidence) -> Row:
    """The row of the evidence, which stays a fault only if no rule applies."""
    row = evidence.row
    for rule in RULES if row.verdict.is_fault else ():
        if reason := rule(evidence):
            return _not_a_fault(row, reason)
    return row


def filtered_own_module(
    row: Row, missing_name: Callable[[], str | None], parses_on_own_tvm: Callable[[], bool]
) -> Row:
    """For a module that the kit wrote and TVM's parser refused, where no known fault explains it.

    TVM infers types as it parses, but the blame is the kit's unless its own TVM takes the module.
    """
    if missing := missing_name():
        reason = Reason(ReasonKind.MISSING, f"TVM {row.tvm} has no {missing}")
        return replace(row, verdict=Verdict.UNSUPPORTED, stage=None, symptom=None, reason=reason)
    if not parses_on_own_tvm():
        raise KitBug(f"TVM refuses the kit's module for {row.program}:\n{row.message}")
    return row


def filtered_unbuilt(row: Row, build: Build, rebuild: Callable[[Build], Row]) -> Row:
    """For passes that a report applies, whose result only the kit goes on to build.

    That result need not be fit to build: the passes may be part of the lowering itself.
    """
    lowers = any(map(is_tir_pass, build.passes)) or row.verdict is not Verdict.MISMATCH
    if not (row.verdict.is_fault and build.passes and lowers) or row.faults:
        return row
    if rebuild(replace(build, passes_only=True)).verdict.is_fault:
        return row
    text = "The report's passes raise no error, and it does not build their result"
    return _not_a_fault(row, Reason(ReasonKind.INVALID, text))


def filtered_script(
    row: Row,
    failure: ScriptFailure,
    judged: Sequence[Row],
    calls: Sequence[tuple[Run, Sequence[Array]]],
) -> Row | None:
    """For a failure in a trusted script, given the rows of its builds and the calls in them.

    None if the script caught a failure that is not TVM's, as when it tries another release's name.
    """
    error, reasons = str(failure.symptom), [each.reason for each in judged if each.reason]
    if failure.source is Culprit.CHECK or row.verdict is Verdict.CRASH:
        for reason in (each for each in reasons if each.kind is ReasonKind.UNDEFINED):
            return _not_a_fault(row, reason)
    if failure.source is Culprit.CHECK:
        explanations = [each for each in reasons if each.kind is ReasonKind.BY_DESIGN]
        outputs = (output for run, _ in calls for output in run.expected.outputs)
        for uncertainty in (
            x
            for output in outputs
            for x in output.uncertainties
            if x.kind is UncertaintyKind.NO_ANSWER
        ):
            explanations.append(
                Reason(ReasonKind.UNDEFINED, f"Part of the result is undefined: {uncertainty}")
            )
        if any(_differs_by_rounding(*call, array) for call in calls for array in failure.arrays):
            text = "The two values differ by no more than rounding explains"
            explanations.append(Reason(ReasonKind.ROUNDING, text))
        elif failure.was_caught and judged and not reasons:
            text = (
                "The oracle finds every result right, and the script goes on after the difference"
            )
            explanations.append(Reason(ReasonKind.UNCERTAIN, text))
        if judged and not reasons and not any(each.verdict.is_fault for each in judged):
            remark = "The kit's oracle agrees with TVM, so check the script's expected values"
            row = replace(row, remarks=(remark, *row.remarks))
        return _not_a_fault(row, explanations[0]) if explanations else row
    if _NO_SUCH_NAME.search(error):
        reason = Reason(ReasonKind.MISSING, f"TVM {row.tvm} lacks a name that the script uses")
    elif failure.source is Culprit.SCRIPT or _NO_PACKAGE.search(error):
        kind = (
            ReasonKind.INVALID
            if row.verdict in (Verdict.ERROR, Verdict.CRASH)
            else ReasonKind.LIMIT
        )
        reason = Reason(kind, f"This is not TVM's failure: {error}")
        row = replace(row, symptom=None)
    elif _NO_DEVICE.search(error):
        reason = Reason(ReasonKind.MISSING, "This machine or this TVM lacks the script's device")
    elif failure.stage == stages.IMPORT and _IMPORTER_LACKS.search(error):
        reason = Reason(ReasonKind.MISSING, "The importer does not support it")
    elif failure.stage == stages.SCRIPT and _MISUSED.search(error):
        reason = Reason(
            ReasonKind.INVALID, "The script gives TVM an argument that it does not take"
        )
    elif _NO_SUCH_THING.search(error) and failure.stage in (
        stages.SCRIPT,
        stages.JIT,
        stages.BUILD,
    ):
        reason = Reason(ReasonKind.INVALID, "The script asks TVM for something that is not there")
    elif (
        failure.stage == stages.PARSE
        and row.verdict is Verdict.ERROR
        and "InternalError" not in error
    ):
        reason = Reason(ReasonKind.INVALID, "TVM's parser refuses the module, which may be invalid")
    elif failure.stage == stages.RUN and row.verdict is Verdict.ERROR and not failure.experiment:
        reason = Reason(ReasonKind.INVALID, "The script's arguments may not fit the function")
    else:
        return row
    return None if failure.was_caught else _not_a_fault(row, reason)


def may_change_results(pass_name: str) -> bool:
    """Whether a rule here could excuse what the pass does."""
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


# What this TVM or this target does not have.


def _importer_lacks_it(evidence: Evidence) -> Reason | None:
    gap = evidence.refused and evidence.program.declared_gap(evidence.error)
    return Reason(ReasonKind.MISSING, gap) if gap else None


def _release_lacks_it(evidence: Evidence) -> Reason | None:
    missing = evidence.refused and evidence.missing_name()
    return (
        Reason(ReasonKind.MISSING, f"TVM {evidence.row.tvm} has no {missing}") if missing else None
    )


def _calls_an_unregistered_function(evidence: Evidence) -> Reason | None:
    absent = _ABSENT.search(evidence.error)
    if absent and absent[1] in evidence.program.traits.external_calls:
        text = f"The module calls {absent[1]}, which TVM {evidence.row.tvm} has not registered"
        return Reason(ReasonKind.MISSING, text)
    return None


def _needs_a_gpu(evidence: Evidence) -> Reason | None:
    on_cpu = evidence.build.target["kind"] in ("llvm", "c")
    in_lowering = not evidence.run and evidence.row.stage not in (
        stages.PARSE,
        *evidence.build.passes,
    )
    if on_cpu and in_lowering and evidence.program.traits.binds_gpu_threads:
        return Reason(ReasonKind.MISSING, "Its kernels use a GPU's threads, which a CPU lacks")
    return None


# Programs and inputs that are not valid.


def _is_invalid(evidence: Evidence) -> Reason | None:
    if evidence.case.is_validated and not evidence.refused:
        return None
    flaws = (evidence.program.why_invalid(run.inputs) for run in evidence.case.runs)
    why_invalid = next(filter(None, flaws), None)
    return (
        Reason(ReasonKind.INVALID, f"The module is not valid: {why_invalid}")
        if why_invalid
        else None
    )


def _is_misspelt(evidence: Evidence) -> Reason | None:
    is_text = not evidence.program.traits.is_imported
    if evidence.refused and is_text and _MISSPELT.search(evidence.error):
        return Reason(ReasonKind.INVALID, "TVM's parser refuses the text")
    return None


def _may_be_ill_typed(evidence: Evidence) -> Reason | None:
    # Relay's parser reports a missing attribute as a failed check of its own.
    is_internal = evidence.error.startswith("InternalError") and not evidence.build.needs_relay
    # The reference evaluates a kernel without checking that it is well formed.
    is_checked = evidence.case.is_validated and not evidence.program.traits.has_kernels
    if evidence.refused and not (is_internal or is_checked):
        text = "TVM's parser refuses the module, and the kit cannot tell whether it is valid"
        return Reason(ReasonKind.INVALID, text)
    return None


def _divides_by_zero(evidence: Evidence) -> Reason | None:
    met_one = evidence.row.signal == "SIGFPE" or _DIVISION_BY_ZERO.search(evidence.error)
    if evidence.run or not met_one:
        return None
    if undefined := evidence.case.undefined_runs:
        return Reason(
            ReasonKind.UNDEFINED, f"The run is undefined: {undefined[0].expected.undefined}"
        )
    reading = evidence.case.reading
    if reading and any(map(_has_zero_divisor, reading.module.walk())):
        # TVM does so even in floats, and in code that does not run.
        return Reason(ReasonKind.BY_DESIGN, "TVM refuses to divide by a constant zero")
    return None


def _may_forbid_its_inputs(evidence: Evidence) -> Reason | None:
    """No oracle has run the module, and the unoptimised build fails at run time too."""
    row, case = evidence.row, evidence.case
    if not (row.stage == stages.RUN and evidence.baseline_fails_alike):
        return None
    if row.signal == "SIGFPE" or "AssertionError" in evidence.error:
        guess = "so the module probably forbids these inputs"
    elif row.verdict is Verdict.CRASH and case.program.traits.has_kernels:
        guess = "so a kernel that the reference cannot evaluate may access memory out of bounds"
    elif case.seeded and _takes_indices_or_extents(case.program):
        guess = "and the kit made up the inputs: give the real ones"
    else:
        return None
    return Reason(ReasonKind.INVALID, f"The unoptimised build also fails, {guess}")


# What TVM was asked to do.


def _changes_the_parameters(evidence: Evidence) -> Reason | None:
    has_weights = evidence.program.traits.marks_weights
    movers = evidence.build.passes_that(
        lambda facts: facts.adds_parameter or (facts.moves_weights and has_weights)
    )
    if movers and evidence.row.stage == stages.RUN:
        return Reason(ReasonKind.BY_DESIGN, f"{movers[0]} changes the parameters of the function")
    return None


def _changes_the_meaning(evidence: Evidence) -> Reason | None:
    """The result is right without a pass whose purpose is to change it."""
    build, constructs = evidence.build, evidence.program.constructs
    if evidence.row.verdict is not Verdict.MISMATCH:
        return None
    modes = ["training", "inference"] if constructs.intersection(MODE_DEPENDENT_OPERATORS) else []
    if evidence.program.traits.is_imported:  # Its operators are unknown, but it is for inference.
        modes = ["training"]
    for name in build.passes_that(lambda facts: facts.selects_mode in modes):
        if evidence.rebuild(build.without_passes(name)).verdict is not Verdict.MISMATCH:
            return Reason(ReasonKind.BY_DESIGN, f"{name} changes what the program means, by design")
    return None


def _is_near_the_users_values(evidence: Evidence) -> Reason | None:
    """They may have been typed with fewer digits than the dtype has."""
    row, run = evidence.row, evidence.run
    is_suspect = evidence.case.oracle == users.JUDGE and isinstance(row.symptom, WrongValue)
    if not (is_suspect and run and row.outputs):
        return None
    pairs = zip(run.expected.outputs, row.outputs, strict=True)
    if all(_agrees_in_its_digits(wanted, got) for wanted, got in pairs):
        return Reason(
            ReasonKind.ROUNDING, "It agrees in all the digits that the expected values have"
        )
    return None


def _regroups_sums(evidence: Evidence) -> Reason | None:
    row, run = evidence.row, evidence.run
    name = next(iter(evidence.build.passes_that(lambda facts: facts.reassociates)), None)
    is_suspect = name and isinstance(row.symptom, WrongValue)
    if is_suspect and run and _nearly_right(run.expected.outputs, row.outputs or ()):
        return Reason(
            ReasonKind.ROUNDING, f"{name} regroups sums, which may explain the difference"
        )
    return None


def _approximates(evidence: Evidence) -> Reason | None:
    """Fast-math may regroup sums and disregard NaN, so no error bound holds under it."""
    build = evidence.build
    is_suspect = evidence.row.verdict is Verdict.MISMATCH and evidence.case.has_floats
    if is_suspect and build.fast_math:
        if evidence.rebuild(build.without_fast_math()).verdict.is_fault:
            return None
        mode = "mixed precision" if "ToMixedPrecision" in build.pass_names else "fast-math"
        return Reason(
            ReasonKind.BY_DESIGN, f"It differs only under {mode}, whose rules may allow that"
        )
    return None


# The kit's own limits.


def _overflows_the_stack(evidence: Evidence) -> Reason | None:
    depth = evidence.run.expected.call_depth if evidence.run else 0
    is_segfault = isinstance(evidence.row.symptom, Died) and evidence.row.signal == "SIGSEGV"
    if is_segfault and depth > _safe_call_depth(evidence.case, evidence.build):
        text = f"Calls nest {depth:,} deep, which may have overflowed the stack"
        return Reason(ReasonKind.LIMIT, text)
    return None


RULES: tuple[Rule, ...] = (
    _importer_lacks_it,
    _release_lacks_it,
    _calls_an_unregistered_function,
    _needs_a_gpu,
    _divides_by_zero,
    _is_invalid,
    _is_misspelt,
    _may_be_ill_typed,
    _changes_the_parameters,
    _changes_the_meaning,
    _is_near_the_users_values,
    _may_forbid_its_inputs,
    _regroups_sums,
    _approximates,
    _overflows_the_stack,
)


def _differs_by_rounding(run: Run, outputs: Sequence[Array], other: Array) -> bool:
    """Whether `other` is not one of the outputs, but would be right in the place of one."""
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
    texts = (np.format_float_positional(each, trim="-") for each in wanted.data.ravel()[:1000])
    decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
    # Whole numbers and one decimal are taken to be exact.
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
    """Those must suit the module, whereas any floats will do."""
    types = program.input_types.values()
    return any(is_dynamic(type_) or type_.dtype not in FLOATS for type_ in types)


def _nearly_right(expected: Sequence[Tensor], outputs: Sequence[Array]) -> bool:
    """Whether only floats differ, and by less than anyone would call a wrong value."""

    def is_near(wanted: Tensor, got: Array) -> bool:
        if (got.shape, got.dtype) != (wanted.data.shape, wanted.data.dtype):
            return False
        if wanted.dtype not in FLOATS:
            return bool(wanted.uncertainty) or np.array_equal(got, wanted.data)
        margin = _REGROUPING_MARGIN[wanted.dtype]
        return bool(wanted.uncertainty) or np.allclose(
            got, wanted.data, margin, margin, equal_nan=True
        )

    return len(outputs) == len(expected) and all(map(is_near, expected, outputs))


def _safe_call_depth(case: Case, build: Build) -> int:
    if build.executor != "interpreter" or not case.reading:
        return _SAFE_CALL_DEPTH
    largest = max(len(list(walk(function))) for function in case.reading.module.functions.values())
    return STACK_MB * 1024 // (largest * _INTERPRETER_KB_PER_NODE)

"""The filters for programs and inputs that are not valid."""

import re

from kit.formats.subject import Subject
from kit.ir import nodes as n
from kit.ir.types import FLOATS, is_dynamic
from kit.runner.false_positives.evidence import (
    Evidence,
    by_design,
    invalid,
    undefined,
)
from kit.semantics.reasons import Reason, ReasonKind
from kit.semantics.verdict import Verdict
from kit.upstream import stages

#: The errors with which a parser refuses bad syntax or unknown names, as opposed to bad types.
_BAD_SYNTAX = re.compile(
    "^(Diagnostic|Attribute|Name|Syntax)Error|while converting argument|Mismatched type on argument"
)
_DIVISION_BY_ZERO = re.compile("divide by zero", re.IGNORECASE)
_DIVISIONS = ("divide", "floor_divide", "mod", "floor_mod", "trunc_divide", "trunc_mod")


def is_invalid(evidence: Evidence) -> Reason | None:
    if evidence.case.is_validated and not evidence.refused:
        return None
    problems = (evidence.program.why_invalid(run.inputs) for run in evidence.case.runs)
    problem = next(filter(None, problems), None)
    return invalid(f"The module is not valid: {problem}") if problem else None


def has_bad_syntax(evidence: Evidence) -> Reason | None:
    is_text = not evidence.program.traits.is_imported
    if evidence.refused and is_text and _BAD_SYNTAX.search(evidence.error):
        return invalid("TVM's parser rejects the text")
    return None


def may_be_ill_typed(evidence: Evidence) -> Reason | None:
    # Relay's parser raises `InternalError` even for a missing attribute, so there it shows no bug.
    is_internal = evidence.error.startswith("InternalError") and not evidence.build.needs_relay
    # The reference evaluates a kernel without checking that it is well formed.
    is_checked = evidence.case.is_validated and not evidence.program.traits.has_kernels
    if evidence.refused and not (is_internal or is_checked):
        return invalid("TVM's parser rejects the module, and the kit cannot show that it is valid")
    return None


def divides_by_zero(evidence: Evidence) -> Reason | None:
    is_division = evidence.row.signal == "SIGFPE" or _DIVISION_BY_ZERO.search(evidence.error)
    if evidence.run or not is_division:
        return None
    if runs := evidence.case.undefined_runs:
        return undefined(f"The run is undefined: {runs[0].expected.undefined}")
    translation = evidence.case.reading
    if translation and any(map(_has_zero_divisor, translation.module.walk())):
        # TVM refuses this even for floats, and even in code that never runs.
        return by_design("TVM refuses to divide by a constant zero")
    return None


def may_forbid_its_inputs(evidence: Evidence) -> Reason | None:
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
    return invalid(f"The unoptimised build also fails, {guess}")


def framework_disagrees_with_itself(evidence: Evidence) -> Reason | None:
    run, program = evidence.run, evidence.program
    outputs = run and evidence.row.mismatch and program.prepared_outputs(run.inputs)
    if not (run and outputs and run.judged(outputs).verdict.is_fault):
        return None
    text = f"{program.traits.framework} changes the result when it decomposes the model for TVM"
    return Reason(ReasonKind.NO_ORACLE, text)


def breaks_a_precondition(evidence: Evidence) -> Reason | None:
    broken = evidence.row.broken_precondition
    return invalid(f"The schedule may be to blame, at {broken}") if broken else None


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

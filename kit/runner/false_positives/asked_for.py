"""The filters for differences that TVM was asked to make."""

import re
from collections.abc import Sequence

import numpy as np

from kit.backends.script import Script
from kit.ir.types import FLOATS
from kit.ops.tensor import Array, Tensor
from kit.runner.false_positives.evidence import (
    Evidence,
    Outputs,
    by_design,
    rounding,
)
from kit.semantics.expected import JUDGE
from kit.semantics.mismatches import WrongValue
from kit.semantics.reasons import Reason
from kit.semantics.verdict import Verdict
from kit.upstream import stages
from kit.upstream.passes import MODE_DEPENDENT_OPERATORS, facts_of

#: The tolerance for reassociated sums: relative, or absolute below 1. Large terms may cancel.
_REASSOCIATION_MARGIN = {"float16": 0.1, "float32": 1e-3, "float64": 1e-9}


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


def changes_the_parameters(evidence: Evidence) -> Reason | None:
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
        return by_design(f"{name} changes parameters in a way that the kit cannot follow")
    return None


def is_asked_too_much(evidence: Evidence) -> Reason | None:
    error = evidence.error
    names = evidence.build.passes_that(
        lambda facts: facts.refusals and re.search(facts.refusals, error)
    )
    return by_design(f"TVM rightly refuses this use of {names[0]}: {error}") if names else None


def changes_the_meaning(evidence: Evidence) -> Reason | None:
    """Apply if the result is right without a pass that selects training or inference mode."""
    build, constructs = evidence.build, evidence.program.constructs
    if evidence.row.verdict is not Verdict.MISMATCH:
        return None
    modes = ["training", "inference"] if constructs.intersection(MODE_DEPENDENT_OPERATORS) else []
    if evidence.program.traits.is_imported:  # Its operators are unknown, but it is for inference.
        modes = ["training"]
    for name in build.passes_that(lambda facts: facts.selects_mode in modes):
        if evidence.rebuild(build.without_passes(name)).verdict is not Verdict.MISMATCH:
            return by_design(f"{name} changes what the program means, by design")
    return None


def is_near_the_users_values(evidence: Evidence) -> Reason | None:
    """Allow for expected values that were typed with fewer digits than the dtype has."""
    row, run = evidence.row, evidence.run
    is_suspect = evidence.case.oracle == JUDGE and isinstance(row.symptom, WrongValue)
    if not (is_suspect and run and row.outputs):
        return None
    if isinstance(row.symptom, WrongValue) and row.symptom.is_in_sign_of_zero:
        return None
    pairs = zip(run.expected.outputs, row.outputs, strict=True)
    if all(_agrees_in_its_digits(wanted, got) for wanted, got in pairs):
        return rounding("The result matches the expected values to all their digits")
    return None


def reassociates(evidence: Evidence) -> Reason | None:
    row, run = evidence.row, evidence.run
    names = evidence.build.passes_that(lambda facts: facts.reassociates)
    # Only the reference's bounds hold for every order in which a schedule may add the terms.
    names += ["The schedule"] * bool(row.steps and row.judge != "reference")
    is_suspect = names and isinstance(row.symptom, WrongValue)
    if is_suspect and run and _nearly_right(run.expected.outputs, row.outputs or ()):
        return rounding(f"{names[0]} reassociates sums, which may explain the difference")
    return None


def reassociates_special_values(evidence: Evidence) -> Reason | None:
    """Apply under strict floats, since (a + b) * inf is not a * inf + b * inf."""
    build, run = evidence.build, evidence.run
    names = build.passes_that(lambda facts: facts.reassociates)
    if not (names and build.strict_floats and run and isinstance(evidence.row.symptom, WrongValue)):
        return None
    is_finite = all(np.isfinite(array).all() for array in run.inputs.values())
    if is_finite or evidence.rebuild(build.without_passes(*names)).verdict.is_fault:
        return None
    return by_design(f"{names[0]} reassociates sums, which changes where NaN and infinity appear")


def approximates(evidence: Evidence) -> Reason | None:
    """Apply under fast-math, which may reassociate sums and ignore NaN, so no bound holds."""
    build = evidence.build
    is_suspect = evidence.row.verdict is Verdict.MISMATCH and evidence.case.has_floats
    if is_suspect and build.fast_math:
        if evidence.rebuild(build.without_fast_math()).verdict.is_fault:
            return None
        narrows = build.passes_that(lambda facts: facts.narrows_floats)
        mode = "mixed precision" if narrows else "fast-math"
        return by_design(f"The result differs only under {mode}, which may permit the difference")
    return None


def _agrees_in_its_digits(wanted: Tensor, got: Array) -> bool:
    if wanted.error is None:
        return np.array_equal(wanted.data, got)
    texts = (np.format_float_positional(value, trim="-") for value in wanted.data.ravel()[:1000])
    decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
    # Values with at most one decimal place are taken to be exact.
    slack = 10.0**-decimals if decimals > 1 else 0
    return np.allclose(got, wanted.data, 0, slack + wanted.error, equal_nan=True)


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

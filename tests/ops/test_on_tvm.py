"""Every operator's emitted Relax and reference values, checked against real TVM."""

import itertools

import numpy as np
import pytest

from kit.ir.types import INTEGERS, UNSIGNED
from kit.ops import OPERATORS
from kit.runner.session import stream
from kit.semantics.interpreter import evaluate
from tests.ops.sampling import STYLES, program_of, samples

NO_FLOAT16 = ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "nn.batch_norm")


def triggers_a_tvm_bug(sample):
    """Return whether TVM 0.27 gets this call wrong. The generator still emits such calls."""
    args, attrs = sample.plan.args, sample.plan.attrs
    match sample.operator.name:
        case "mean":
            return args[0].dtype in INTEGERS
        case "negative" | "sign":
            return args[0].dtype in UNSIGNED
        case "argmax" | "argmin":
            # A row that holds only its dtype's extreme gives -1. These calls make that likely.
            return args[0].dtype in UNSIGNED or args[0].size == sample.wanted.size
        case "equal" | "not_equal":
            return args[0].dtype == "bool"
        case "nn.layer_norm" | "nn.group_norm" | "nn.instance_norm":
            return "center" in attrs or "scale" in attrs
        case "scatter_elements":
            return np.delete(np.subtract(args[0].shape, args[1].shape), attrs.get("axis", 0)).any()
        case "arange":
            return args[0].dtype in INTEGERS and attrs["step"].array < 0
        case "meshgrid":
            return "indexing" in attrs
        case "image.resize2d" | "nn.upsampling":
            return args[0].dtype == "float64"
        case name:
            return name in NO_FLOAT16 and args[0].dtype == "float16"


def sound_calls(count, **space):
    for operator in OPERATORS.values():
        calls = itertools.filterfalse(triggers_a_tvm_bug, samples(operator, count + 20, **space))
        yield from itertools.islice(calls, count)


def check(calls, target, styles):
    rng, calls = np.random.default_rng(0), list(calls)
    assert {call.operator.name for call in calls} == set(OPERATORS)
    batches = [calls[start : start + 12] for start in range(0, len(calls), 12)]
    programs = [program_of(batch, rng, styles) for batch in batches]
    rows = list(stream(programs, [target], timed=False))
    # Some known faults depend on values. For those, check the row that has the workaround.
    final = [row for row in rows if row.stepped_around or not row.known]
    assert len(final) == len(programs)
    assert [(row.program, row.message) for row in final if row.verdict.is_fault] == []
    # An uncertain output leaves the others to be checked, but an undefined run leaves none.
    runs = [evaluate(program, inputs) for program in programs for inputs in program.input_sets]
    assert not any(run.undefined for run in runs)
    assert np.mean([not output.uncertainty for run in runs for output in run.outputs]) > 0.97


def test_two_calls_of_each_operator():
    check(sound_calls(2, max_extent=3), "llvm-quick", ("quarters", "normal"))


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "target"), [(0, "llvm"), (1, "llvm-fused"), (2, "llvm-native")])
@pytest.mark.sweep(every=3)
def test_many_calls_of_each_operator_at_all_dtypes(seed, target):
    check(sound_calls(8, seed=seed), target, STYLES)

"""ONNX's node tests, and their variations."""

from contextlib import suppress

import pytest

import kit
from kit.formats.onnx.samples import OnnxSampler
from kit.formats.sampling import Variation
from kit.ir.types import is_dynamic


def samples(operator, *variations, seeds=8):
    """Those that ONNX accepts."""
    for seed in range(seeds):
        with suppress(kit.InputError):
            yield OnnxSampler().drawn(operator, variations, seed, "sample")


def types(model):
    return model.input_types.values()


@pytest.mark.parametrize(
    ("operator", "variation", "shows"),
    [
        ("Relu", Variation.DTYPE, lambda model: any(t.dtype != "float32" for t in types(model))),
        ("Unsqueeze", Variation.OPSET, lambda model: "<axes: ints" in model.astext()),
        ("Transpose", Variation.DYNAMIC, lambda model: all(map(is_dynamic, types(model)))),
        ("Concat", Variation.NEGATIVE_AXES, lambda model: "axis: int = -" in model.astext()),
        ("Abs", Variation.SCALAR, lambda model: not any(t.shape for t in types(model))),
        ("Reshape", Variation.CONSTANT, lambda model: len(types(model)) == 1),
        ("Expand", Variation.COMPUTED_SHAPE, lambda model: "= Shape (" in model.astext()),
        ("Sin", Variation.CHAIN, lambda model: len(model.proto.graph.node) == 2),
    ],
)
def test_a_variation_shows_in_a_model_that_the_oracles_run(operator, variation, shows):
    model = next(filter(shows, samples(operator, variation)))
    assert model.expected(model.input_sets[0], lambda: None).outputs


@pytest.mark.parametrize(
    ("operator", "variation", "is_forbidden"),
    [
        ("ArgMax", Variation.SCALAR, lambda model: not all(t.shape for t in types(model))),
        ("Shrink", Variation.DTYPE, lambda model: any("int" in t.dtype for t in types(model))),
        (
            "ArgMin",
            Variation.OPSET,
            lambda model: model.proto.opset_import[0].version < 11 and "= -" in model.astext(),
        ),
    ],
)
def test_no_variation_leaves_the_standard_where_the_oracles_would_allow_it(
    operator, variation, is_forbidden
):
    models = list(samples(operator, variation, seeds=20))
    assert models
    assert not any(map(is_forbidden, models))


@pytest.mark.parametrize("operator", ["Gemm", "SequenceInsert", "StringConcat", "QuantizeLinear"])
def test_the_stored_text_gives_the_same_model_and_inputs(operator):
    for model in samples(operator, Variation.CONSTANT, seeds=3):
        assert kit.parse(model.stored_text()).stored_text() == model.stored_text()
    assert model.input_sets

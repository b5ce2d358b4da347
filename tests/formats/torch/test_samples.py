"""PyTorch's operator samples, and their variations."""

from contextlib import suppress

import pytest

import kit
from kit.formats.sampling import Variation
from kit.formats.torch.format import TorchFormat
from kit.ir.types import is_dynamic

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("torch")]


def samples(operator, *variations):
    """Those that PyTorch accepts."""
    for seed in range(12):
        with suppress(kit.InputError):
            yield TorchFormat.sampler.drawn(operator, variations, seed, "sample")


def dtypes(model):
    return {type_.dtype for type_ in model.input_types.values()}


@pytest.mark.parametrize(
    ("operator", "variation", "shows"),
    [
        ("abs", Variation.DTYPE, lambda model: dtypes(model) != {"float32"}),
        ("mul", Variation.MIXED_DTYPES, lambda model: len(dtypes(model)) == 2),
        ("cumsum", Variation.NEGATIVE_AXES, lambda model: "(x_0, -" in model.astext()),
        ("mul", Variation.SCALAR, lambda model: len(model.input_types) == 1),
        ("mm", Variation.CONSTANT, lambda model: model.graph.weights),
        ("mm", Variation.DYNAMIC, lambda model: any(map(is_dynamic, model.input_types.values()))),
        ("sin", Variation.CHAIN, lambda model: len(model.constructs) > 1),
    ],
)
def test_a_variation_shows_and_survives_being_stored(operator, variation, shows):
    model = next(filter(shows, samples(operator, variation)))
    again = TorchFormat().from_text(model.stored_text(), "again")
    assert shows(again)
    runs = (one.expected(one.input_sets[0], lambda: None).outputs for one in (model, again))
    first, second = ([output.data.tobytes() for output in outputs] for outputs in runs)
    assert first == second


@pytest.mark.parametrize(
    "operator", ["conj", "chalf", "to_sparse", "sparse.sampled_addmm", "view_as_real", "item"]
)
def test_an_unusual_result_is_no_fault(operator):
    [verdict] = kit.run(next(samples(operator)), "llvm", timed=False).verdict
    assert verdict in ("ok", "unsupported", "inconclusive")


def test_a_sample_that_pytorch_cannot_export_is_refused():
    with pytest.raises(kit.InputError, match="PyTorch cannot export"):
        TorchFormat.sampler.drawn("equal", (), 0, "sample")

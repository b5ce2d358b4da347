"""A model's extra seeded sets stay within what the standard defines."""

import numpy as np
import pytest

from tests.formats.onnx.models import model_of, row_of


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[2,6] x) => (int64[2,1] y) { a = Exp(x) b = Sub(a, a) y = ArgMax<axis=1>(b) }",
        'g (uint32[9] x, uint32[9] n) => (uint32[9] y) { y = BitShift<direction="LEFT">(x, n) }',
    ],
    ids=["a NaN on the way", "a long shift"],
)
def test_an_undefined_node_raises_no_false_alarm(graph):
    row = row_of(model := model_of(graph))
    assert row.verdict == "ok"
    assert len(model.inputs()) > 2


@pytest.mark.parametrize(("dtype", "code", "is_large"), [("int8", 3, False), ("int32", 6, True)])
def test_floats_are_as_large_as_a_cast_allows(dtype, code, is_large):
    model = model_of(f"g (float[12] x) => ({dtype}[12] y) {{ y = Cast<to={code}>(x) }}")
    assert (max(np.abs(inputs["x"]).max() for inputs in model.inputs()) > 128) == is_large

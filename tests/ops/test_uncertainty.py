"""An uncertainty covers the elements that depend on its cause, and no others."""

from dataclasses import replace

import numpy as np
import pytest

from kit.ops import Tensor, lookup
from kit.ops.uncertainty import OVERFLOW, UncertaintyKind
from tests.ops.calls import INF, INT32_MAX, NAN, apply, f32, i32

pytestmark = pytest.mark.filterwarnings("error")

#: Only its first element has overflowed.
SQUARE = apply("add", i32([[INT32_MAX, 1], [2, 3]]), i32(1))
ROWS = f32([[NAN, 1], [2, 3]])


@pytest.mark.parametrize(
    ("name", "args", "attrs", "uncertain"),
    [
        ("negative", [SQUARE], {}, [[1, 0], [0, 0]]),
        ("reverse", [SQUARE], {"axis": 1}, [[0, 1], [0, 0]]),
        ("sum", [SQUARE], {"axis": (1,)}, [1, 0]),
        ("prod", [SQUARE], {"axis": (0,)}, [1, 0]),
        ("cumsum", [SQUARE], {"axis": 1, "exclusive": True}, [[0, 1], [0, 0]]),
        ("nn.dense", [SQUARE, i32([[0, 0]])], {"units": 1}, [[1], [0]]),
        ("take", [f32([5, 6]), SQUARE], {}, [[1, 0], [0, 0]]),
        ("where", [i32([0, 1]), SQUARE, i32(0)], {}, [[0, 0], [0, 0]]),
        ("zeros_like", [SQUARE], {}, [[0, 0], [0, 0]]),
        ("maximum", [ROWS, f32(0)], {}, [[1, 0], [0, 0]]),
        ("argmax", [ROWS], {"axis": (1,)}, [1, 0]),
        ("sort", [ROWS], {}, [[1, 1], [0, 0]]),
        ("nn.softmax", [ROWS], {}, [[1, 1], [0, 0]]),
        ("nn.layer_norm", [ROWS, f32([1, 1]), f32([0, 0])], {}, [[1, 1], [0, 0]]),
        ("cast", [f32([300, 3])], {"dtype": "int8"}, [1, 0]),
        ("nn.max_pool1d", [f32([[[-INF, -INF, 1]]])], {"pool_size": (2,)}, [[[1, 0]]]),
        ("add", [f32([-INF, INF, 3e38]), f32([1, -INF, 3e38])], {}, [0, 1, 1]),
        ("multiply", [f32([-INF, -INF]), f32([0.5, 0])], {}, [0, 1]),
        ("nn.softmax", [f32([[1, -INF], [-INF, -INF]])], {}, [[0, 0], [1, 1]]),
    ],
)
def test_which_elements_are_uncertain(name, args, attrs, uncertain):
    assert apply(name, *args, **attrs).uncertain().astype(int).tolist() == uncertain


def test_an_infinite_weight_may_meet_the_padding():
    result = apply("nn.conv1d", f32([[[1, 2]]]), f32([[[INF, 1]]]), padding=(1, 1))
    assert result.uncertain().all()


def test_an_uncertainty_keeps_its_origin_and_kind_through_a_chain():
    x = SQUARE
    for _ in range(20):
        x = apply("multiply", apply("add", x, x), i32(INT32_MAX // 2**30))
    assert [str(uncertainty) for uncertainty in x.uncertainties] == [f"add: {OVERFLOW.text}"]
    assert x.uncertain(UncertaintyKind.NO_ANSWER).tolist() == [[True, False], [False, False]]


def test_an_operator_that_does_not_trace_uncertainty_is_wholly_uncertain():
    custom = replace(lookup("copy"), traces_uncertainty=False, reference=lambda x: Tensor(x.data.T))
    partly = Tensor(np.arange(2), None, OVERFLOW.at(np.array([True, False])))
    assert custom.apply([partly], {}).uncertain(UncertaintyKind.NO_ANSWER).all()

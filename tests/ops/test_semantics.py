"""Known answers, for cases in which TVM differs from NumPy or the result is uncertain."""

import re
from pathlib import Path

import numpy as np
import pytest

from kit.errors import InputError
from kit.ir.types import TensorType, TupleType
from kit.ops import OPERATORS, Mistyped, Undefined, lookup, register, table
from kit.ops.tolerance import tolerance
from tests.ops.calls import INF, INT32_MAX, INT32_MIN, NAN, apply, f16, f32, i8, i32, i64, of, u8
from tests.ops.sampling import samples

pytestmark = pytest.mark.filterwarnings("error")


def accepts(tensor, values):
    return (
        not tensor.uncertainty
        and (abs(tensor.data - np.float64(values)) <= tolerance(tensor)).all()
    )


WHOLE = {"axes": None, "strides": (1,)}
NO_LIMITS = {"axes": None, "begin": (), "end": ()}
TENTHS = apply("multiply", f32([0.1, 0.2]), f32(10))


@pytest.mark.parametrize(
    ("name", "args", "attrs", "expected"),
    [
        ("divide", [i32([-7, 7]), i32([2, -2])], {}, [-3, -3]),
        ("mod", [i32([-7, 7]), i32([2, -2])], {}, [-1, 1]),
        ("floor_divide", [i32([-7, 7]), i32([2, -2])], {}, [-4, -4]),
        ("floor_mod", [i32([-7, 7]), i32([2, -2])], {}, [1, -1]),
        ("floor_mod", [f32([6, -1]), f32([3, 0.75])], {}, [0, 0.5]),
        ("divide", [i64(2**62 + 1), i64(1)], {}, 2**62 + 1),
        ("add", [i8(100), i8(100)], {}, -56),
        ("add", [i64(2**63 - 2), i64(1)], {}, 2**63 - 1),
        ("subtract", [u8(1), u8(2)], {}, 255),
        ("sum", [i8([100, 100])], {}, -56),
        ("sum", [i32([INT32_MAX, -1])], {}, INT32_MAX - 1),
        ("sum", [f32([[1, 2], [3, 4]])], {"axis": ()}, 10),
        ("sum", [f32([[1, 2], [3, 4]])], {"axis": (0,), "exclude": True}, [3, 7]),
        ("prod", [f32([[], []])], {"axis": (1,)}, [1, 1]),
        ("mean", [i32([-3, -4])], {}, -3),
        ("cast", [f32([-1.75, 1.75])], {"dtype": "int8"}, [-1, 1]),
        ("cast", [i32([256, 0])], {"dtype": "bool"}, [True, False]),
        ("cast", [i32(300)], {"dtype": "int8"}, 44),
        ("clip", [u8([0, 200])], {"a_min": -5.0, "a_max": 1000.0}, [0, 200]),
        ("take", [f32([1, 2, 3]), i32([-1, 7])], {}, [1, 3]),
        ("take", [f32([1, 2, 3]), i32([-1, 7])], {"mode": "wrap"}, [3, 2]),
        ("argmax", [f32([1, 3, 3])], {}, 1),
        ("argmax", [f32([1, 3, 3])], {"select_last_index": True}, 2),
        ("argsort", [i32([1, 3, 3])], {"is_ascend": False, "dtype": "int32"}, [1, 2, 0]),
        ("cumsum", [i32([1, 2, 3])], {"exclusive": True}, [0, 1, 3]),
        ("strided_slice", [i8([1, 2, 3])], {"begin": (-2,), "end": (99,), **WHOLE}, [2, 3]),
        ("strided_slice", [i8([1, 2, 3])], {**NO_LIMITS, "strides": (2,)}, [1, 3]),
        ("strided_slice", [i8([1, 2, 3])], {**NO_LIMITS, "strides": (-1,)}, [3, 2]),
        ("nn.dense", [f32([[1, 2]]), f32([[3, 4], [5, 6]])], {"units": 2}, [[11, 17]]),
        ("nn.dense", [i8([[100]]), i8([[100]])], {"units": 1, "out_dtype": "int32"}, [[10000]]),
        ("nn.avg_pool1d", [f32([[[2, 4]]])], {"pool_size": (2,), "padding": (1,)}, [[[2, 3, 4]]]),
        (
            "nn.conv1d_transpose",
            [f32([[[1, 2]]]), f32([[[3, 5]]])],
            {"dilation": (2,)},
            [[[3, 6, 5, 10]]],
        ),
        ("equal", [apply("add", f32(0.25), f32(0.5)), f32(0.75)], {}, True),
        ("sign", [apply("tanh", apply("nn.relu", apply("log", f32(0.5))))], {}, 0),
    ],
)
def test_exact_answers(name, args, attrs, expected):
    result = apply(name, *args, **attrs)
    assert (result.data.tolist(), result.error, result.uncertainty) == (expected, None, None)


@pytest.mark.parametrize(
    ("name", "args", "attrs", "reason"),
    [
        ("add", [i32(INT32_MAX), i32(1)], {}, "overflow"),
        ("subtract", [of("uint32")(1), of("uint32")(2)], {}, "overflow"),
        ("add", [of("uint64")(2**64 - 1), of("uint64")(1)], {}, "overflow"),
        ("sum", [of("uint32")([2**31, 2**31])], {}, "overflow"),
        ("multiply", [i64(2**32), i64(2**31)], {}, "overflow"),
        ("abs", [i32(INT32_MIN)], {}, "overflow"),
        ("sum", [i32([INT32_MAX, 1, -1])], {}, "overflow"),
        ("left_shift", [i32(1), i32(33)], {}, "out of range"),
        ("cast", [f32(300.5)], {"dtype": "int8"}, "outside the range"),
        ("cast", [f32(NAN)], {"dtype": "int32"}, "outside the range"),
        ("cast", [f32(2**31)], {"dtype": "int32"}, "outside the range"),
        ("cast", [TENTHS], {"dtype": "int32"}, "too close"),
        ("floor", [TENTHS], {}, "too close"),
        ("less", [TENTHS, f32(1)], {}, "too close"),
        ("floor_divide", [f32(1), f32(0.1)], {}, "too close"),
        ("argmax", [apply("multiply", f32([0.1, 0.2]), f32([10, 5]))], {}, "too close"),
        ("maximum", [f32(NAN), f32(1)], {}, "NaN"),
        ("nn.relu", [f32(NAN)], {}, "NaN"),
        ("argmax", [f32([1, NAN])], {}, "NaN"),
        ("multiply", [f32(INF), f32(0)], {}, "NaN"),
        ("sum", [f16([60000, 60000, -60000])], {}, "infinity"),
        ("max", [f32([])], {}, "no elements"),
        ("mean", [f32([])], {}, "no elements"),
    ],
)
def test_uncertain_results(name, args, attrs, reason):
    uncertainty = apply(name, *args, **attrs).uncertainty
    assert uncertainty.startswith(f"{name}: ")
    assert reason in uncertainty


@pytest.mark.parametrize(
    ("name", "args", "attrs"),
    [
        ("divide", [i32([1, 2]), i32([1, 0])], {}),
        ("floor_mod", [i32(INT32_MIN), i32(-1)], {}),
        ("divide", [i32(1), apply("cast", TENTHS, dtype="int32")], {}),
        ("take", [f32([1, 2]), i32(-1)], {"mode": "fast"}),
        ("take", [f32([1, 2, 3]), apply("cast", TENTHS, dtype="int32")], {"mode": "fast"}),
        ("gather", [f32([1, 2]), i32([2])], {"axis": 0}),
    ],
)
def test_traps(name, args, attrs):
    with pytest.raises(Undefined):
        apply(name, *args, **attrs)


def test_exclude_needs_axes():
    with pytest.raises(Mistyped, match="exclude needs a list of axes"):
        apply("sum", f32([1, 2]), exclude=True)


def test_the_bound_allows_a_fused_multiply_add():
    x = np.float32(1 + 2**-12)
    result = apply("subtract", apply("multiply", f32(x), f32(x)), f32(x * x))
    assert accepts(result, float(x) ** 2 - float(x * x))
    assert accepts(result, 0)


def test_the_bound_allows_float16_to_accumulate_in_either_width():
    result = apply("sum", f16([1] * 3000))
    assert accepts(result, 2048)
    assert accepts(result, 3000)


def test_the_bound_allows_merged_constants():
    result = apply("add", apply("add", f32(0.5), f32(2**24)), f32(-(2**24)))
    assert accepts(result, 0)
    assert accepts(result, 0.5)


def test_the_bound_allows_tvms_tanh_near_zero():
    assert accepts(apply("tanh", f32(1e-9)), 0)


def test_a_tie_may_round_either_way():
    result = apply("round", f32([2.5, 1.5, 2.25]))
    assert result.data.tolist() == [2, 2, 2]
    assert accepts(result, [3, 2, 2])
    assert not accepts(result, [2, 1, 2])


def test_a_result_that_fits_may_not_overflow_early():
    assert not accepts(result := apply("sinh", f32(89.1)), INF)
    assert not result.uncertainty


def test_nan_from_a_function_is_certain():
    result = apply("sqrt", f32([-1, 4]))
    assert np.isnan(result.data[0])
    assert not result.uncertainty


def test_a_large_product_keeps_a_useful_bound():
    rng = np.random.default_rng(0)
    x = narrow = f32(rng.normal(size=(4, 256)))
    for _ in range(12):
        weight = f32(rng.normal(size=(256, 256)) / 16)
        x, narrow = apply("nn.dense", x, weight, units=256), f32(narrow.data @ weight.data.T)
    assert accepts(x, narrow.data)
    assert np.median(tolerance(x) / abs(x.data)) < 0.01


@pytest.mark.parametrize(
    ("newshape", "expected"),
    [
        ((4, 0, 2), (4, 3, 2)),
        ((6, 1, -1), (6, 1, 4)),
        ((2, -2), (2, 3, 4)),
        ((-2, 1, 1), (2, 3, 4, 1, 1)),
        ((-3, 4), (6, 4)),
        ((0, -3), (2, 12)),
        ((-4, 1, 2, -2), (1, 2, 3, 4)),
        ((2, -4, -1, 3, -2), (2, 1, 3, 4)),
    ],
)
def test_special_values_of_reshape(newshape, expected):
    assert apply("reshape", f32(np.zeros((2, 3, 4))), newshape=newshape).data.shape == expected


MATRIX, VECTOR = TensorType((2, 3), "float32"), TensorType((2,), "float32")


@pytest.mark.parametrize(
    ("name", "args", "attrs", "message"),
    [
        ("add", [MATRIX, VECTOR], {}, "extents 3 and 2 differ"),
        ("add", [VECTOR, TensorType((2,), "int32")], {}, "convert one with cast"),
        ("log", [TensorType((), "int32")], {}, "must have a float dtype, not int32"),
        ("sum", [MATRIX], {"axes": (0,)}, "did you mean axis?"),
        ("sum", [MATRIX], {"axis": (2,)}, "axis 2 is out of range for rank 2"),
        ("cast", [MATRIX], {}, "needs the attribute dtype"),
        ("concatenate", [MATRIX], {}, "must be a tuple of tensors"),
        ("concatenate", [TupleType((MATRIX, VECTOR))], {}, "may differ only along axis 0"),
        ("take", [MATRIX, TensorType((), "int32")], {"batch_dims": 1}, "implements no other"),
        ("nn.dense", [MATRIX, MATRIX], {"units": 3}, "units is 3"),
        ("relu", [MATRIX], {}, "did you mean nn.relu?"),
        ("multipy", [MATRIX], {}, "did you mean multiply?"),
    ],
)
def test_messages(name, args, attrs, message):
    with pytest.raises(Mistyped) as raised:
        lookup(name).result_type(args, attrs)
    assert message in str(raised.value)


def test_gaps_are_named():
    assert "int8" in lookup("sort").unsupported("relax", [TensorType((2,), "int8")], {})
    image = TensorType((1, 1, 2), "float32")
    dilated = lookup("nn.conv1d_transpose"), [image, image], {"dilation": (2,)}
    assert "dilation" in dilated[0].unsupported("relay", *dilated[1:])
    assert dilated[0].unsupported("relax", *dilated[1:]) is None


@pytest.fixture
def manual_example():
    manual = Path(__file__).parents[2] / "docs" / "extending.md"
    section = manual.read_text(encoding="utf-8").partition("## An operator")[2]
    yield re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    table._table.pop("square", None)


def test_the_manuals_operator_runs_on_tvm(manual_example, run_text):
    for _ in range(2):
        exec(manual_example, {})
    (row,) = run_text('def @main() { square(cast(12, dtype="int8")) }')
    assert (row.verdict, row.outputs[0].tolist()) == ("ok", -112)
    (sample,) = samples(OPERATORS["square"], 1)
    assert sample.operator.result_type(sample.plan.args, {}) == sample.wanted


def test_a_built_in_operator_cannot_be_replaced():
    with pytest.raises(InputError, match="built-in"):
        register(lookup("add"))

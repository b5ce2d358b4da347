"""Models on which one oracle is wrong, the kit must make up shapes, or the importer has a limit."""

import numpy as np
import pytest

import kit
from kit.formats.imported import states_a_limit
from kit.semantics.comparison import compare_outputs
from tests.formats.onnx.models import model_of, row_of
from tests.marks import releases

pytest.importorskip("onnxruntime")

# In float16 the second sum overflows. ONNX Runtime works in float32, where it does not.
OVERFLOWS = """
g (float16[4] x) => (float16[4] y) <float k = {60000}> {
  c = Cast<to = 10>(k)
  p = Add(x, c)
  q = Add(p, c)
  y = Sub(q, c)
}"""
BATCH_NORM = """
g (float[2,2,2] x) => (float[2,2,2] y)
<float[2] s = {1, 1}, float[2] b = {0, 0}, float[2] mean = {5, 5}, float[2] var = {4, 4}> {
  %s(x, s, b, mean, var)
}"""
INFERRING = BATCH_NORM % "y = BatchNormalization"
TRAINING = BATCH_NORM % "y, new_mean, new_var = BatchNormalization<training_mode = 1>"
CONVOLUTION = "g (float[N,1,H,W] x, float[1,1,7,7] w) => (float[N,1,A,B] y) { y = Conv(x, w) }"
RESIZE = """
g (float[1,1,5,3] image) => (float[] larger) <float[4] factors = {1, 1, 1.5, 1.5}> {
  larger = Resize<mode = "nearest", nearest_mode = "round_prefer_floor">(image, , factors)
}"""
UNRANKED = "g (float[] x) => (float[] y) { y = Relu(x) }"


def expected_of(model, **inputs):
    return model.expected(model.inputs(inputs)[0], lambda: None)


def test_an_overflow_that_onnx_runtime_does_not_have_is_no_mismatch():
    row = row_of(model_of(OVERFLOWS), {"x": [0, 1, 2, 3]})
    assert row.verdict == "inconclusive"
    assert "ONNX Runtime and onnx.reference disagree" in row.message


@pytest.mark.parametrize(
    ("outputs", "verdict"),
    [
        ([60000, 1, 2, 3], "inconclusive"),
        ([np.inf, 1, 2, 3], "inconclusive"),
        ([np.inf, 1, 2, 4], "mismatch"),
    ],
)
def test_only_the_element_on_which_the_oracles_disagree_is_uncertain(outputs, verdict):
    model = model_of("g (float16[4] x) => (float16[4] y) { p = Add(x, x)  y = Sub(p, x) }")
    expected = expected_of(model, x=[60000, 1, 2, 3])
    assert (
        compare_outputs(expected, [np.array(outputs, "float16")], reported=True).verdict == verdict
    )


def test_a_small_element_that_has_lost_its_digits_is_not_ok():
    """TVM gives 0 for the first, which is -1.5e-08."""
    model = model_of("g (float[2] x) => (float[2] y) { y = LogSoftmax(x) }")
    row = row_of(model, {"x": [0, -18]})
    assert (row.verdict, row.reason) == ("inconclusive", "rounding")


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_small_elements_that_result_from_cancellation_are_ok(dtype):
    model = model_of(
        f"g ({dtype}[64,32] a, {dtype}[32,64] b) => ({dtype}[] y) {{ y = MatMul(a, b) }}"
    )
    a, b = np.random.default_rng(0).normal(size=(2, 64, 32)).astype(model.input_types["a"].dtype)
    assert row_of(model, {"a": a, "b": b.T}).verdict == "ok"


def test_a_cast_out_of_range_has_no_answer():
    model = model_of("g (float[3] x) => (uint8[3] y) { y = Cast<to = 2>(x) }")
    [tensor] = expected_of(model, x=[2.5, -2.5, 300.5]).outputs
    assert tensor.uncertain().tolist() == [False, True, True]


@pytest.mark.parametrize(
    "graph", [INFERRING, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }"]
)
def test_an_old_operator_that_the_reference_misreads_is_still_checked(graph):
    model = model_of(graph, opset=11)
    assert not model.expected(model.inputs()[0], lambda: None).uncertainty


@pytest.mark.parametrize("operator", ["Atan", "Erf"])
def test_onnx_reference_checks_what_onnx_runtime_lacks(operator):
    row = row_of(model_of(f"g (double[3] x) => (double[3] y) {{ y = {operator}(x) }}"))
    assert (row.verdict, row.judge) == ("ok", "onnx.reference")


@pytest.mark.parametrize("training", [True, False])
def test_dropout_is_random_only_in_training_mode(training):
    model = model_of("g (float[9] x, float r, bool t) => (float[9] y) { y = Dropout(x, r, t) }")
    assert bool(expected_of(model, x=[1] * 9, r=0.5, t=training).undefined) == training


@pytest.mark.parametrize("graph", [INFERRING, TRAINING, CONVOLUTION, UNRANKED])
@pytest.mark.parametrize("tvm", releases(None, "0.19"))
def test_a_model_that_tvm_gets_right_is_ok(need_tvm, graph, tvm):
    assert row_of(model_of(graph, opset=15), tvm=tvm and need_tvm(tvm)).verdict == "ok"


@pytest.mark.other_tvm
def test_relays_graph_executor_is_told_the_extents(need_tvm):
    row = row_of(model_of(CONVOLUTION), target="relay-graph", tvm=need_tvm("0.19"))
    assert row.verdict == "ok"


@pytest.mark.other_tvm
def test_relay_picks_other_pixels_in_a_nearest_resize(need_tvm):
    model = model_of(RESIZE, opset=13)
    image = np.arange(15, dtype="float32").reshape(1, 1, 5, 3)
    assert expected_of(model, image=image).outputs[0].data[0, 0, :2].tolist() == [[0, 0, 1, 2]] * 2
    row = row_of(model, {"image": image}, "relay-graph", tvm=need_tvm("0.19"))
    assert row.verdict == "mismatch"


def test_an_input_of_unknown_rank_takes_any_shape():
    row = row_of(model_of(UNRANKED), {"x": [[[1, -2, 3]]]})
    assert (row.verdict, row.outputs[0].tolist()) == ("ok", [[[1, 0, 3]]])


@pytest.mark.parametrize(
    ("graph", "shape"),
    [
        ("g (float[N,K] x, float[37,2] w) => (float[] y) { y = MatMul(x, w) }", (3, 37)),
        ("g (float[N] x, float[5] w) => (float[] y) { y = Add(x, w) }", (5,)),
        ("g (float[] x) => (float[] y) { y = Transpose<perm = [2, 0, 1]>(x) }", (3, 3, 3)),
        (
            "g (float[N,K] x, float[5,7] w) => (float[] y) { y = Add(x, w) }",
            (5, 7),
        ),
        (
            "g (float[1,1,H] x) => (float[] y) { y = MaxPool<kernel_shape=[4], strides=[2]>(x) }",
            (1, 1, 4),
        ),
    ],
)
def test_made_up_shapes_fit_the_model(graph, shape):
    assert {inputs["x"].shape for inputs in model_of(graph).inputs()} == {shape}


def test_a_named_extent_is_the_same_in_every_input():
    model = model_of("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    with pytest.raises(kit.InputError, match="N is 1 in b, but was 2 earlier"):
        model.inputs({"a": [1, 2], "b": [3]})


def test_a_limit_that_the_importer_declares_is_unsupported():
    model = model_of("g (float[2,3] x, int64[1] at) => (float[] y) { y = ReduceSum(x, at) }")
    row = row_of(model, {"x": np.ones((2, 3), "float32"), "at": [1]})
    assert row.verdict == "unsupported"
    assert "Only constant axes currently supported" in row.message


@pytest.mark.parametrize(
    ("refusal", "is_limit"),
    [
        ("ValueError: TopK k must be a constant", True),
        ("ValueError: Slice requires a statically known input rank.", True),
        ("ValueError: Dynamic Split not yet supported", True),
        ("AssertionError: Constant delta required for Range.", True),
        ("NotImplementedError: Position must be a constant.", True),
        ("TypeError: unsupported operand type(s) for +: 'NoneType' and 'int'", False),
        ("TypeError: 'tuple' object does not support item assignment", False),
        ("ValueError: gamma and beta shapes do not match", False),
        ("AssertionError: Missing outputs during conversion. Expected 2 but Got 1", False),
        ("InternalError: Check failed: only supports 4-D input", False),
        ("IndexError: list index out of range", False),
    ],
)
def test_an_importers_bug_is_not_taken_for_a_limit(refusal, is_limit):
    assert states_a_limit(refusal) == is_limit


def test_a_long_sum_may_be_added_in_sequence():
    model = kit.parse("""<ir_version: 8, opset_import: ["" : 18]>
    g (float[448,448] x) => (float y) { y = ReduceMean<keepdims = 0>(x) }""")
    inputs = {"x": np.full((448, 448), 0.1, "float32")}
    assert row_of(model, inputs=inputs).verdict == "inconclusive"
    expected = model.expected(inputs, lambda: None)
    assert compare_outputs(expected, [np.array(0.103, "float32")]).verdict == "mismatch"


@pytest.mark.parametrize(
    "graph",
    [
        "(double[2] x) => (double[2] y) { y = LeakyRelu (x) }",
        '(double[2] x) => (double[2] y) { y = Gelu <approximate = "tanh"> (x) }',
        "(int64[2] x) => (float8e4m3fn[2] y) { y = Cast <to = 17> (x) }",
    ],
)
def test_float32_constants_and_float8_outputs_are_no_fault(graph):
    model = kit.parse(f'<ir_version: 10, opset_import: ["" : 21]> main {graph}')
    assert kit.run(model, "llvm", {"x": [-3, 1]}, timed=False).verdict[0] in ("ok", "inconclusive")

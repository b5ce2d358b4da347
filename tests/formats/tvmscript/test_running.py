import numpy as np
import pytest

import kit
from kit.backends.build import Build

F3 = 'R.Tensor((3,), "float32")'
X = {"x": np.array([1, -2, 3], "float32")}
NOT_EVALUATED = "T.nextafter(a[v], T.float32(9))"
BASELINE = "control: TVM 0.27 unoptimised"


def with_kernel(statement, dtype="float32", extent=3, main="out = y"):
    buffer, tensor = f'T.Buffer((3,), "{dtype}")', f'R.Tensor((3,), "{dtype}")'
    return f"""
    @T.prim_func(private=True)
    def kernel(a: {buffer}, b: {buffer}):
        for i in range({extent}):
            with T.block("b"):
                v = T.axis.spatial({extent}, i)
                {statement}

    @R.function
    def main(x: {tensor}):
        y = R.call_tir(Module.kernel, (x,), out_sinfo={tensor})
        {main}
        return out
    """


def test_any_entry_parameters_constants_and_results(given, rows_of):
    module = given(
        f"""
        @R.function
        def run(pair: R.Tuple({F3}, {F3}), s: R.Shape(["n"]), k: R.Prim("int64")):
            # No comment, ''' or "\\", may end the script's own literal.
            total = pair[0] + pair[1] * metadata["relax.expr.Constant"][0]
            return (total, s, k)
        """,
        constants=[np.array([1, 2, 4], "float32")],
    )
    inputs = {"pair_0": [1, 1, 1], "pair_1": [1, 2, 3], "s": [7], "k": 5}
    (row,) = rows_of(module, inputs=inputs, timed=True)
    assert (row.verdict, row.judge) == ("ok", "reference")
    assert [output.tolist() for output in row.outputs] == [[2, 5, 13], [7], 5]


def test_kernels_are_checked_against_the_reference(given, rows_of):
    module = given(with_kernel("b[v] = T.exp(a[v]) * a[v] + a[v]"))
    for target in ("llvm-native", "reference"):
        (row,) = rows_of(module, target, inputs=X)
        assert (row.verdict, row.judge) == ("ok", "reference")


def test_a_kernel_does_not_hide_a_wrong_value(given, rows_of):
    main = "out = R.nn.layer_norm(y, x, x, axes=[-1], center=False)"
    row, *_ = rows_of(given(with_kernel("b[v] = a[v]", main=main)), inputs=X)
    assert (row.verdict, row.judge) == ("mismatch", "reference")


def test_agreement_with_the_baseline_proves_nothing(given, rows_of):
    module = given(with_kernel(f"b[v] = {NOT_EVALUATED}"))
    (row,) = rows_of(module, inputs=X)
    assert (row.verdict, row.judge) == ("inconclusive", BASELINE)
    assert "the passes did not change it" in row.message
    assert "in kernel, the reference interpreter does not implement T.nextafter" in row.message
    (row,) = rows_of(module, "reference")
    assert row.verdict == "unsupported"


def test_the_baseline_catches_a_wrong_pass(given, rows_of):
    module = given(
        """
    @R.function
    def main(v: R.Tensor((1, 2), "float16"), p: R.Tensor((2, 1), "float16")):
        with R.dataflow():
            w = R.add(p, p)
            product = R.matmul(v, w, out_dtype="float32")
            out = R.layout_transform(product, lambda i, j: (j, i))
            R.output(out)
        return product
    """.replace("R.output(out)", "R.output(out, product)")
    )
    (row,) = rows_of(module, passes=["ExpandMatmulOfSum"])
    assert (row.verdict, row.judge) == ("mismatch", BASELINE)


@pytest.mark.parametrize(
    ("value", "words"),
    [("a[v]", "an uninitialised element of b"), (NOT_EVALUATED, "reads uninitialised memory")],
)
def test_unwritten_memory_is_no_fault(given, rows_of, value, words):
    (row,) = rows_of(given(with_kernel(f"b[v] = {value}", extent=2)), inputs=X)
    assert row.verdict == "inconclusive"
    assert words in row.message


@pytest.mark.parametrize(
    ("value", "words"), [("T.truncdiv(7, a[v])", "by zero"), ("a[v] * 2**30", "overflow")]
)
def test_a_kernel_s_own_undefined_arithmetic_is_no_fault(given, rows_of, value, words):
    module = given(with_kernel(f"b[v] = {value}", "int32"), trusted=True)
    (row,) = rows_of(module, inputs={"x": [1, 0, 2]})
    assert (row.verdict, row.judge) == ("inconclusive", "reference")
    assert words in row.message


@pytest.mark.parametrize(("result", "verdict"), [("y", "ok"), ("R.add(y, twice)", "inconclusive")])
def test_a_kernel_that_works_in_place(given, rows_of, result, verdict):
    module = given(f"""
    @T.prim_func(private=True, s_tir=True)
    def bump(a: T.Buffer((3,), "float32"), b: T.Buffer((3,), "float32")):
        for i in range(3):
            b[i] = a[i]
            a[i] = a[i] + T.float32(1)

    @R.function
    def main(x: {F3}):
        twice = R.add(x, x)
        pair = R.call_tir_inplace(Module.bump, (twice,), [0, -1], [{F3}, {F3}])
        y = R.multiply(pair[0], pair[1])
        return {result}
    """)
    (row,) = rows_of(module, inputs=X)
    assert (row.verdict, row.judge) == (verdict, "reference")
    assert row.outputs[0].tolist() == [6, 12, 42] if verdict == "ok" else "in place" in row.message


def test_a_kernel_that_tvm_s_parser_refuses_is_not_validated(given, rows_of):
    (row,) = rows_of(given(with_kernel("b[v] = a[v] / a[v]", "int32")), inputs={"x": [1, 2, 3]})
    assert (row.verdict, row.stage) == ("inconclusive", "parse")


@pytest.mark.parametrize(
    ("trusted", "passes", "ending"),
    [(False, [], "not run"), (False, ["FoldConstant"], "not built"), (True, [], None)],
)
def test_only_a_trusted_kernel_reads_out_of_bounds_natively(
    given, rows_of, trusted, passes, ending
):
    module = given(with_kernel("b[v] = a[v + 1]"), trusted=trusted)
    (row,) = rows_of(module, inputs=X, passes=passes)
    assert row.verdict == "inconclusive"
    assert "reads out of bounds (index 3 in a, of extent 3)" in row.message
    assert bool(row.outputs) == trusted
    assert trusted or row.message.endswith(f"{ending}, because it is not trusted")


def test_the_baseline_does_not_run_what_the_reference_found_undefined(given, rows_of):
    value = f'b[v] = a[T.Cast("int32", a[0])] + {NOT_EVALUATED}'
    inputs = [{"x": [1e9, 0, 0]}, {"x": [1, 2, 3]}]
    (row,) = rows_of(given(with_kernel(value)), inputs=inputs)
    assert (row.verdict, row.judge) == ("inconclusive", BASELINE)
    assert "not run, because it is not trusted" in row.message


def test_lone_kernel(given, rows_of):
    module = given("""
    @T.prim_func
    def main(a: T.handle, b: T.Buffer((3,), "float32"), k: T.int32):
        n = T.int32()
        A = T.match_buffer(a, (n,), "float32")
        for i in range(3):
            b[i] = b[i] + A[n - 1] * T.Cast("float32", k)
    """)
    (row,) = rows_of(module, inputs={"A": [1, 10], "b": [1, 2, 3], "k": 2})
    assert (row.verdict, row.outputs[0].tolist()) == ("ok", [21, 22, 23])
    assert "prim_func" in module.svg()


@pytest.mark.parametrize(("index", "is_timed"), [("a[0]", False), ("1", True)])
def test_a_kernel_is_timed_only_if_it_can_run_again_on_its_own_result(
    given, rows_of, index, is_timed
):
    module = given(f"""
    @T.prim_func
    def main(a: T.Buffer((2,), "int32")):
        a[{index}] = 7
        a[0] = a[0] + 100000000
    """)
    (row,) = rows_of(module, inputs={"a": [1, 0]}, timed=True)
    assert (row.verdict, row.run_ms is not None) == ("ok", is_timed)


def test_a_kernel_s_return_value_is_checked(given, rows_of):
    module = given("""
    @T.prim_func
    def main(items: T.int32) -> T.int32:
        return T.ceildiv(items, 6)
    """)
    (row,) = rows_of(module, inputs={"items": 45})
    assert (row.verdict, row.judge, row.outputs[0].tolist()) == ("ok", "reference", 8)


@pytest.mark.parametrize(
    ("line", "verdict", "words"),
    [
        ('y = R.add(x, R.const([1, 2], "float32"))', "inconclusive", "TVM's parser rejects"),
        ('y: R.Tensor((4,), "float32") = R.exp(x)', "inconclusive", "is not valid: line 5"),
        ("y = R.const((1, 2))", "inconclusive", "TVM's parser rejects the text"),
        ("y = R.nn.no_such_layer(x)", "unsupported", "has no R.nn.no_such_layer"),
    ],
)
def test_a_bad_module_is_not_tvm_s_fault(given, rows_of, line, verdict, words):
    module = given(f"@R.function\ndef main(x: {F3}):\n    {line}\n    return y", trusted=True)
    (row,) = rows_of(module)
    assert (row.verdict, row.stage) == (verdict, "parse")
    assert words in row.message


@pytest.mark.slow
def test_dtypes_that_the_kit_lacks(given, rows_of):
    inside = f"@R.function\ndef main(x: {F3}):\n    return R.astype(x, 'bfloat16')"
    (row,) = rows_of(given(inside), inputs=X)
    assert (row.verdict, row.outputs[0].tolist()) == ("inconclusive", [1, -2, 3])
    (row,) = rows_of(given(inside.replace("float32", "bfloat16")))
    assert row.verdict == "inconclusive"
    assert row.message.startswith(
        "Built, but not run: the kit cannot generate a value for the parameter x"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "verdict"), [("R.nn.layer_norm(x, x, x, -1)", "ok"), ("R.std(x)", "inconclusive")]
)
def test_an_intermediate_overflow_hides_no_answer(given, rows_of, call, verdict):
    module = given(f'@R.function\ndef main(x: R.Tensor((2,), "float16")):\n    return {call}')
    (row,) = rows_of(module, inputs={"x": [300, -300]})
    assert row.verdict == verdict
    assert verdict == "ok" or "output 0: expected 300.0" in row.message


def test_a_known_fault_is_recognised_in_the_translation(given, rows_of):
    module = given('@R.function\ndef main(x: R.Tensor((3,), "int32")):\n    return R.mean(x)')
    asked, around = rows_of(module)
    assert (asked.verdict, asked.known) == ("mismatch", "integer-mean-widens")
    assert (around.verdict, around.stepped_around) == ("ok", True)


@pytest.mark.other_tvm
def test_the_kit_s_own_tvm_overrules_an_older_one(given, rows_of, need_tvm):
    main = "out = R.nn.pad(y, [1, 1], pad_mode='reflect')"
    module = given(with_kernel(f"b[v] = {NOT_EVALUATED}", main=main))
    (row,) = rows_of(module, inputs=X, tvm=need_tvm("0.19"))
    assert (row.verdict, row.judge) == ("mismatch", BASELINE)


def test_the_public_functions_take_a_module(given):
    module = given(f"@R.function\ndef main(x: {F3}):\n    return R.exp(x)")
    assert kit.run(module, "reference").judge.tolist() == ["reference"]
    assert "R.call_tir" in kit.trace(module, "llvm-quick").ir("LegalizeOps")
    assert module.source in module.script(Build({"kind": "llvm"}), [])


def test_a_kernel_for_a_gpu_is_no_fault_on_a_cpu(given, rows_of):
    module = given(
        """
        @T.prim_func(s_tir=True)
        def main(a: T.Buffer((8,), "float32")):
            for i in T.thread_binding(8, thread="threadIdx.x"):
                a[i] = a[i] + T.float32(1)
        """
    )
    (row,) = rows_of(module)
    assert row.verdict == "unsupported"
    assert "bind GPU threads" in row.message


@pytest.mark.parametrize(
    ("loop", "statement", "reason"),
    [
        ("serial", "a[T.int64(i) * T.int64(10000000000)] = a[i]", "out of bounds"),
        ("vectorized", "a[i + 1] = a[i]", "data race on a in a vectorized loop"),
    ],
)
def test_an_undefined_kernel_is_no_fault_of_tvm(given, rows_of, loop, statement, reason):
    module = given(
        f"""
        @T.prim_func(s_tir=True)
        def main(a: T.Buffer((9,), "float32")):
            for i in T.{loop}(8):
                {statement}
        """
    )
    (row,) = rows_of(module)
    assert (row.verdict, reason in row.message) == ("inconclusive", True)

import numpy as np
import pytest

import kit
from kit.formats.tvmscript.permitted import check_permitted
from kit.formats.tvmscript.porting.rules import port
from kit.upstream.releases import RELEASES
from kit.workers.environment import Environment
from kit.workers.pool import call_script
from tests.marks import releases

OLD = """\
@I.ir_module
class Module:
    @T.prim_func(private=True)  # é
    def scale(a: T.handle, b: T.handle, k: T.int64):
        T.func_attr({"tir.noalias": T.bool(True)})
        n = T.int64(is_size_var=True)
        A = T.match_buffer(a, (n, 2))
        B = T.match_buffer(b, (n, 2))
        C = T.alloc_buffer((n, 2))
        for i, j in T.grid(n, 2):
            with T.block("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                v: T.int64 = k
                C[vi, vj] = A[vi, vj] * T.Cast("float32", v)
        for i, j in T.grid(n, 2):
            with T.block("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = C[vi, vj]

    @T.prim_func
    def copy(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32")):
        p = T.allocate([2], "float32", "global")
        C = T.Buffer((2,), data=p)
        for i in range(2):
            C[i] = A[i]
            B[i] = C[i]

    @R.function
    def main(x: R.Tensor(("n", 2), "float32"), w: R.Tensor((2, 2), "float32")):
        n = T.int64()
        cls = Module
        y = R.matmul(x, w, out_dtype="void")
        z = R.call_tir(
            cls.scale,
            (y,),
            out_sinfo=R.Tensor((n, 2), "float32"),
            tir_vars=R.shape([n * 2]),
        )
        s = R.minimum(R.sum(z, axis=0), R.const("inf", "float32"))
        c = R.call_tir(cls.copy, (s,), R.Tensor((2,), "float32"))
        return R.nn.pad(c, R.const(7.0, "float32"), pad_width=[0, 1], pad_mode="constant")
"""
INPUTS = {"x": [[1, 2], [3, 4], [5, 6]], "w": [[1, 0], [0, -1]]}

SYMBOLIC = """\
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", "m"), "float32")):
        n = T.int64()
        m = T.int64()
        flat = R.exp(R.reshape(x, R.shape([n * m])))
        pair = R.add(R.take(flat, R.const([0, 5], "int64"), axis=0), R.const([1, 2], "float32"))
        return (R.nn.softmax(flat), R.where(R.const([True, False]), pair, R.negative(pair)))
"""
PRINT = """
def printed(source):
    import tvm
    return tvm.relax.transform.LegalizeOps()(tvm.script.from_source(source)).script(show_meta=True)
"""


def outputs(text, inputs, tvm):
    row = kit.run(kit.parse(text), "llvm-quick", inputs, tvm=tvm, timed=False).iloc[0]
    assert row.verdict == "ok", row.message
    return row.outputs


@pytest.mark.parametrize("release", releases())
def test_old_syntax_keeps_its_meaning(need_tvm, release):
    [result] = outputs(OLD, INPUTS, need_tvm(release))
    assert result.tolist() == [54, -72, 7]


@pytest.mark.other_tvm
def test_porting_back_keeps_the_meaning(need_tvm):
    [result] = outputs(port(OLD, "0.27").text, INPUTS, need_tvm("0.19"))
    assert result.tolist() == [54, -72, 7]


@pytest.mark.other_tvm
@pytest.mark.parametrize(
    ("printer", "others"),
    [
        ("0.19", ["0.27"]),
        ("0.25", ["0.26"]),
        ("0.26", ["0.25", "0.27"]),
        ("0.27", ["0.19", "0.26"]),
    ],
)
def test_what_one_release_prints_runs_on_others(need_tvm, printer, others):
    text = call_script(need_tvm(printer), PRINT, "printed", source=SYMBOLIC)
    assert "prim_func" in text and "load_json" in text
    x = np.arange(6, dtype="float32").reshape(2, 3) / 4
    flat = np.exp(x.ravel())
    for release in others:
        shares, pair = outputs(text, {"x": x}, need_tvm(release))
        np.testing.assert_allclose(shares, np.exp(flat) / np.exp(flat).sum(), rtol=1e-5)
        np.testing.assert_allclose(pair, [flat[0] + 1, -flat[5] - 2], rtol=1e-5)


@pytest.mark.parametrize("release", releases("0.19", "0.27", slow=True))
def test_a_mutable_scalar_stays_mutable(need_tvm, release):
    kernel = """\
@T.prim_func(s_tir=True)
def total(A: T.Buffer((3,), "int32"), B: T.Buffer((1,), "int32")):
    last = T.alloc_local((1,), "int32")
    sum: T.int32 = 0
    for i in range(3):
        last[0] = A[i]
        sum = sum + last[0]
    B[0] = sum
"""
    [result] = outputs(kernel, {"A": [1, 2, 4], "B": [0]}, need_tvm(release))
    assert result.tolist() == [7]


@pytest.mark.parametrize("release", [release.name for release in RELEASES])
def test_porting_is_idempotent_and_stays_on_the_allow_list(release):
    text = port(OLD, release).text
    check_permitted(text)
    assert port(text, release).edits == ()
    assert "# é" in text


def test_a_module_in_the_releases_own_syntax_is_unchanged():
    text = call_script(Environment(), PRINT, "printed", source=SYMBOLIC)
    source = kit.parse(text).source
    assert port(source, "0.27").text == source


def test_edits_are_listed_by_the_lines_of_the_original():
    ported = port(OLD, "0.27")
    edits = [str(edit) for edit in ported.edits]
    assert "line 11: T.block → T.sblock" in edits
    assert 'line 32: out_dtype="void" → (nothing)' in edits
    assert "line 36: out_sinfo → out_ty" in edits
    assert "line 37: tir_vars=R.shape([n * 2]) → (nothing)" in edits
    title = "T.block was renamed to T.sblock"
    assert f"{title}: line 11: T.block → T.sblock (also 16)" in ported.summary()


def test_a_feature_that_a_release_lacks_is_left_in_place():
    take = 'R.take(x, i, axis=0, mode="{}")\n'
    assert port(take.format("fast"), "0.19").text == "R.take(x, i, axis=0)\n"
    assert port(take.format("wrap"), "0.19").edits == ()


def test_a_comma_in_a_comment_is_not_a_separator():
    source = 'f(R.matmul(x, y,  # a, b\n  out_dtype="void"), z)\n'
    assert port(source, "0.27").text == "f(R.matmul(x, y), z)\n"


def test_a_comment_never_becomes_code():
    source = """\
@T.prim_func
def f(A: T.Buffer  # (remark)
      (("n",), "float32")):
    A[0] = 0
"""
    assert 'A = T.match_buffer(var_A, (n,), "float32")' in port(source, "0.19").text


def test_a_padding_may_be_given_by_keyword():
    source = "R.nn.pad(x, [1, 1], pad_value=R.const(value=2.0))"
    assert port(source, "0.27").text == "R.nn.pad(x, [1, 1], pad_value=2.0)"

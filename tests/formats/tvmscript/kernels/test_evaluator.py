"""The evaluator by itself. test_against_tvm.py compares it with TVM."""

import ast
import random
import textwrap

import numpy as np
import pytest

from kit import limits
from kit.formats.tvmscript.kernels import Argument, NotEvaluated, call_kernel, lanes
from kit.ir.types import TensorType
from kit.ops.tensor import Tensor, Undefined
from kit.ops.tolerance import tolerance
from kit.ops.uncertainty import UncertaintyKind

INTS = np.array([7, -7, 0, 12], "int32")


def run(body, out=None, **inputs):
    """Return `B` after the call. It starts as `out`: an array, or a type if uninitialised."""
    out = TensorType((4,), "int32") if out is None else out
    types = {**inputs, "B": out}
    params = ", ".join(f'{name}: T.Buffer({x.shape}, "{x.dtype}")' for name, x in types.items())
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    [kernel] = ast.parse(f"@T.prim_func(s_tir=True)\ndef k({params}):\n{body}").body
    result = Argument(out if isinstance(out, TensorType) else Tensor(out), writable=True)
    return call_kernel(kernel, [*(Argument(Tensor(x)) for x in inputs.values()), result])[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("A[i] // 2", [3, -4, 0, 6]),
        ("A[i] % -5", [-3, -2, 0, -3]),
        ("T.truncdiv(A[i], 2)", [3, -3, 0, 6]),
        ("T.truncmod(A[i], 5)", [2, -2, 0, 2]),
        ("T.ceildiv(A[i], 6)", [2, -1, 0, 2]),
        ("T.Cast('int8', A[i]) * T.int8(20)", [-116, 116, 0, -16]),
        ("T.Cast('int8', A[i]) * 20", [140, -140, 0, 240]),
        ("T.Cast('int8', A[i]) << 4", [112, -112, 0, -64]),
        ("T.Cast('int32', A[i] * T.float32(0.3))", [2, -2, 0, 3]),
        ("T.Cast('int32', T.nearbyint(A[i] * 1.5))", [10, -10, 0, 18]),
        ("A[i] >> 1 ^ 1", [2, -3, 1, 7]),
        ("T.popcount(A[i]) + 100 * T.clz(A[i] | 1)", [2903, 30, 3100, 2802]),
        ("T.if_then_else(A[i] != 0, 84 // A[i], -1)", [12, -12, -1, 7]),
        ("T.if_then_else(0 < i and i < 3, A[i * 3 - 3], 1)", [1, 7, 12, 1]),
        ("T.Select(A[i] > 7, 1, A[i] * 200000000)", [1400000000, -1400000000, 0, 1]),
    ],
)
def test_integer_arithmetic(expression, expected):
    result = run(f"for i in range(4):\n    B[i] = {expression}", A=INTS)
    assert (result.data.tolist(), result.uncertainty) == (expected, None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("B[0:4] = A[T.Ramp(3, -1, 4)] + T.Broadcast(1, 4)", [13, 1, -6, 8]),
        ("S = A[1:4]\nB[0:4] = T.Let(T.Ramp(x, 1, 4), where={x: S[2]})", [12, 13, 14, 15]),
        ("B[0:4] = T.Shuffle([A[0:2], A[2:4]], [3, 0, 0, 1])", [12, 7, 7, -7]),
        (
            """
            V = T.decl_buffer((2,), "int32x2", data=A.data)
            for i in range(2):
                B[i * 2:i * 2 + 2] = V[1 - i]
            """,
            [0, 12, 7, -7],
        ),
        (
            """
            for i in range(4):
                n: T.int32 = T.abs(A[i])
                B[i] = 0
                while n > 0:
                    n = n // 2
                    B[i] += 1
            """,
            [3, 3, 0, 4],
        ),
        (
            """
            for i in range(4):
                for j in range(i, 4):
                    with T.block("suffix"):
                        vi, vj = T.axis.remap("SR", [i, j])
                        B[vi] = B[vi] + A[vj]
                        with T.init():
                            B[vi] = 100
            """,
            [112, 105, 112, 112],
        ),
        (
            """
            for i in range(2):
                with T.sblock("tile"):
                    offset = T.int32()
                    S = T.match_buffer(A[i * 2:i * 2 + 2], (2,), "int32", elem_offset=offset)
                    for j in T.vectorized(2):
                        B[offset + j] = S[1 - j]
            """,
            [-7, 7, 12, 0],
        ),
        (
            """
            S = T.sblock_alloc_buffer((2,), "int32")
            for i in T.parallel(4):
                S[0] = A[i]
                B[i] = S[0] + 1
            """,
            [8, -6, 1, 13],
        ),
    ],
)
def test_statements(body, expected):
    result = run(body, A=INTS)
    assert (result.data.tolist(), result.uncertainty) == (expected, None)


@pytest.mark.parametrize(
    ("loop", "statement", "reason"),
    [
        (
            "range(4)",
            "B[i] = A[i + 1]",
            r"reads out of bounds \(index 4 in A, of extent 4\) on line 4",
        ),
        ("range(4)", "B[A[i]] = 0", "writes out of bounds"),
        ("range(2**30)", "B[i] = 0", "writes out of bounds"),
        ("range(4)", "B[i] = T.Select(i > 0, A[i - 1], 0)", "reads out of bounds"),
        ("range(4)", "B[i] = A[B[i]]", "unknown index .*uninitialised element"),
        ("range(4)", "B[i] = 1 // A[i]", "divides by zero"),
        ("range(4)", "A[i] = 1", "writes to its input A"),
        ("range(4)", "assert A[i] > 0, 'positive'", "fails an assertion"),
        ("T.vectorized(3)", "B[i + 1] = B[i]", "data race on B in a vectorized loop"),
        ("T.parallel(3)", "B[i] = B[i + 1]", "data race"),
        ("T.parallel(4)", "B[i] = B[3]", "data race"),
        ("T.parallel(4)", "B[i // 2] = i", "data race"),
        ("T.parallel(4)", "B[0] = B[0] + A[i]", "data race"),
    ],
)
def test_undefined_behaviour(loop, statement, reason):
    with pytest.raises(Undefined, match=reason):
        run(f"for i in {loop}:\n    {statement}", A=INTS)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("for i in range(3):\n    B[i] = A[i]", "uninitialised element of B"),
        ("for i in range(4):\n    B[i] = A[i] * 200000000", "integer overflow"),
        (
            """
            S = T.alloc_buffer((4,), "int32")
            for i in range(3):
                S[i] = A[i]
            for i in range(4):
                B[i] = S[i] + 1
            """,
            "uninitialised element of S",
        ),
    ],
)
def test_only_the_affected_elements_lose_their_answer(body, reason):
    result = run(body, A=INTS)
    assert result.uncertain(UncertaintyKind.NO_ANSWER).tolist() == [False, False, False, True]
    assert reason in result.uncertainty


def test_a_spatial_axis_carries_no_dependence_through_a_block_s_buffer():
    body = """
    S = T.sblock_alloc_buffer((4,), "int32")
    for i in range(4):
        with T.sblock("s"):
            v = T.axis.spatial(4, i)
            S[v] = T.if_then_else(v == 0, 0, S[v - 1]) + A[v]
            B[v] = S[v]
    """
    assert run(body.replace("spatial", "scan"), A=INTS).data.tolist() == [7, 0, 0, 12]
    with pytest.raises(Undefined, match="on S in a block whose axes are all spatial"):
        run(body, A=INTS)


def test_an_index_that_an_earlier_iteration_overwrites_is_in_bounds():
    body = "for i in range(3):\n    x = A[B[i]]\n    B[i + 1] = T.abs(x) % 4"
    assert run(body, np.array([0, 99, 99, 99], "int32"), A=INTS).data.tolist() == [0, 3, 0, 3]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            'B[0] = T.call_extern("int32", "f")',
            "line 3: in k, the reference interpreter does not implement T.call_extern",
        ),
        ('B[0] = T.Cast("bfloat16", 1)', "does not support the dtype bfloat16"),
        ("x = A[0]\nfor i in range(4):\n    x = x + 1", "releases interpret differently"),
        ("B[0] = A[0, 0]", "needs 1 integer indices"),
        ("for i in range(10**9):\n    B[0] = B[0] // 2", "interpreter's work limit"),
    ],
)
def test_what_it_cannot_evaluate(body, reason):
    with pytest.raises(NotEvaluated, match=reason):
        run(body, A=INTS)


def test_a_large_tiled_product_is_not_run_one_element_at_a_time(monkeypatch):
    monkeypatch.setattr(limits, "KERNEL_WORK", 256**3 // 4)
    a, w = np.random.default_rng(0).normal(size=(2, 256, 256)).astype("float32")
    body = """
    for i0, k0, j, i1, k1 in T.grid(8, 16, 256, 32, 16):
        with T.sblock("product"):
            vi = T.axis.spatial(256, i0 * 32 + i1)
            vj = T.axis.spatial(256, j)
            vk = T.axis.reduce(256, k0 * 16 + k1)
            with T.init():
                B[vi, vj] = T.float32(0)
            B[vi, vj] = B[vi, vj] + A[vi, vk] * W[vk, vj]
    """
    result = run(body, TensorType((256, 256), "float32"), A=a, W=w)
    assert np.all(np.abs(result.data - a @ w) <= tolerance(result))
    assert tolerance(result).max() < 0.01


@pytest.mark.parametrize("start", [0, 2**26])
def test_a_sum_s_bound_holds_in_any_order(start):
    terms = np.array([2**26, -(2**26), *[1] * 62] if start == 0 else [2] * 64, "float32")
    result = run("for i in range(64):\n    B[0] += A[i]", np.array([start], "float32"), A=terms)
    for order in (terms, terms[::-1], np.sort(terms)):
        serial = np.cumsum([start, *order], dtype="float32")[-1]
        assert abs(serial - result.data[0]) <= tolerance(result)[0]


def test_the_bound_covers_a_fused_multiply_add():
    a = np.array([1 + 2**-12], "float32")
    result = run("B[0] = A[0] * A[0] - T.float32(1)", TensorType((1,), "float32"), A=a)
    fused = np.float32(float(a[0]) ** 2 - 1)
    assert 0 < abs(fused - result.data[0]) <= tolerance(result)[0] < 1e-5


def random_statements(rng, variables, depth):
    """Yield statements that are also valid Python, and have no undefined behaviour."""

    def index():
        terms = [f"{name} * {rng.randrange(4)}" for name in variables if rng.random() < 0.6]
        return f"({' + '.join([*terms, str(rng.randrange(8))])}) % 8"

    def operand():
        return rng.choice([f"A[{index()}]", f"A[{index()}]", f"B[{index()}]", *variables])

    for _ in range(rng.randint(1, 2)):
        kind, target = rng.random(), f"B[{index()}]"
        if depth and (kind < 0.7 or not variables):
            name = f"i{depth}"
            header = f"for {name} in range({rng.choice(['2', '3', '4', *variables[-1:]])}):"
            if variables and kind < 0.2:
                header, name = f"if {operand()} % 3 == {rng.randrange(2)}:", variables[0]
            yield header
            yield from ("    " + x for x in random_statements(rng, [*variables, name], depth - 1))
        else:
            values = [f"{target} + {operand()}", f"{target} + A[{index()}] * A[{index()}]"]
            values += [f"T.max({target}, {operand()})", f"({operand()} - {operand()}) % 7"]
            yield f"{target} = {rng.choice(values)}"


@pytest.mark.parametrize("max_size", [lanes.MAX_ARRAY_SIZE, 6])
def test_lanes_give_what_python_gives_one_iteration_at_a_time(max_size, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_ARRAY_SIZE", max_size)
    for seed in range(80):
        rng = random.Random(seed)
        body = "\n".join(random_statements(rng, [], rng.randint(1, 3)))
        a, b = np.random.default_rng(seed).integers(-5, 6, (2, 8))
        result = run(body, b, A=a)
        exec(body.replace("T.max", "max"), {"A": a, "B": b})
        assert (result.data.tolist(), result.uncertainty) == (b.tolist(), None), body

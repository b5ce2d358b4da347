"""Edits of TVMScript and of ONNX graphs, under predicates that need no TVM."""

import numpy as np
import pytest

import kit
from kit.formats.onnx.edits import OnnxCandidate
from kit.formats.tvmscript.edits.candidate import ModuleCandidate
from kit.formats.tvmscript.module import TvmScriptModule
from kit.reducer.search import Search

RELAX = """
@I.ir_module
class Module:
    I.module_attrs({"who": 1})

    @R.function(private=True)
    def helper(a: R.Tensor((4, 6), "float32")) -> R.Tensor((4, 6), "float32"):
        with R.dataflow():
            square = R.multiply(a, a)
            view = R.match_cast(square, R.Tensor((4, 6), "float32"))
            R.output(view)
        return view

    @R.function
    def spare(a: R.Tensor((4, 6), "float32")):
        return R.exp(a)

    @R.function
    def main(x: R.Tensor((4, 5), "float32"), flag: R.Tensor((), "bool")):
        cls = Module
        with R.dataflow():
            h: R.Tensor((4, 6), "float32") = R.matmul(x, metadata["relax.expr.Constant"][0])
            h = R.add(h, metadata["relax.expr.Constant"][1])
            r = R.tanh(R.nn.relu(h))
            R.output(r)
        k = cls.helper(r)
        if flag:
            z = R.maximum(k, r)
        else:
            z = R.subtract(k, r)
        s = R.sum(z, axis=[1], keepdims=True)
        return s
"""
KERNEL = """
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
        t = T.alloc_buffer((8,), "float32")
        for i in T.parallel(8):
            t[i] = A[i] * A[i] + T.float32(1)
        for i in range(7):
            B[i] = T.atan(t[INDEX]) - A[i]
"""
GATHER = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def pick(A: T.Buffer((8,), "float32"), at: T.Buffer((2,), "int32"), B: T.Buffer((2,), "float32")):
        for i in range(2):
            B[i] = A[at[i]]

    @R.function
    def main(x: R.Tensor((8,), "float32"), at: R.Tensor((2,), "int32")):
        big = R.exp(x)
        y = R.call_tir(Module.pick, (big, at), out_sinfo=R.Tensor((2,), "float32"))
        z = R.negative(y)
        return z
"""  # noqa: E501
CONSTANTS = (np.ones((5, 6), "float32"), np.arange(6, dtype="float32"))


def finished(start, fails):
    search = Search(start, lambda candidates: next(filter(fails, candidates), None))
    search.finish()
    return search.best


def reduced(source, *words, inputs=None):
    module = TvmScriptModule.from_source(source, constants=CONSTANTS)

    def fails(candidate):
        assert not candidate.module.why_invalid(candidate.edit.inputs)
        assert not module.reading or candidate.module.reading_at(candidate.edit.inputs)
        return all(word in candidate.module.source for word in words)

    return finished(ModuleCandidate.of(module, module.inputs(inputs)[0]), fails)


@pytest.mark.parametrize("operator", ["R.match_cast", "R.subtract"])
def test_one_call_is_all_that_is_left_of_any_function_or_branch(operator):
    result = reduced(RELAX, operator)
    source = result.module.source
    assert (source.count("def "), source.count(" = ") <= 1) == (1, True)
    assert not any(word in source for word in ("dataflow", "flag", "who", "axis", "metadata"))
    assert [array.shape for array in result.edit.inputs.values()] == [()]


@pytest.mark.slow
def test_a_dataflow_block_that_matters_keeps_its_outputs_right():
    source = reduced(RELAX, "R.dataflow", "R.matmul", "R.sum").module.source
    assert "R.output(h)" in source
    assert "R.tanh" not in source


def test_only_the_constants_in_use_are_kept():
    result = reduced(RELAX, "R.add", "metadata")
    assert len(result.module.constants) == 1
    assert kit.parse(result.module.render("relax")).constants == result.module.constants


def test_a_kernel_loses_loops_and_arithmetic_and_its_buffer_becomes_an_input():
    result = reduced(KERNEL.replace("INDEX", "i"), "T.atan")
    assert result.module.source.endswith("range(1):\n            B[i] = T.atan(t[i])\n")
    assert {name: x.shape for name, x in result.edit.inputs.items()} == {"B": (1,), "t": (1,)}


def test_a_kernel_whose_indices_could_leave_their_bounds_keeps_its_extents():
    result = reduced(KERNEL.replace("INDEX", "i + 1"), "T.atan")
    assert "t[i + 1]" in result.module.source
    assert result.edit.inputs["t"].shape == (8,)


def test_a_kernels_indices_are_never_replaced_by_random_values():
    inputs = {"x": np.arange(8, dtype="float32"), "at": np.array([7, 0], "int32")}
    result = reduced(GATHER, "call_tir", inputs=inputs)
    assert result.edit.inputs["at"].tolist() == [7, 0]
    assert result.edit.inputs["big"].shape == (8,)
    assert "R.negative" not in result.module.source


@pytest.mark.slow
def test_an_onnx_graph_keeps_one_node_and_stays_valid():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
    g (float[2,3] x, int32[2] p) => (float[2,3] y, int32[2] q) <float[3] w = {1, 2, 3}> {
      a = Mul(x, w)  b = Relu(a)  c = Atan(b)  y = Add(c, x)  q = Abs(p)
    }""")

    def fails(candidate):
        onnx.checker.check_model(candidate.model(), full_check=True)
        return any(node.op_type == "Atan" for node in candidate.model().graph.node)

    inputs = {"x": np.ones((2, 3), "float32"), "p": np.ones(2, "int32")}
    graph = finished(OnnxCandidate.of(model, inputs), fails).model().graph
    assert [len(graph.node), len(graph.input), len(graph.initializer)] == [1, 1, 0]

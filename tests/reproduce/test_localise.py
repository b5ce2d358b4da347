import json

import numpy as np
import pytest

import kit
from kit.cli import main
from kit.formats.registry import format_of
from kit.runner.faults.records import known_faults
from tests.paths import REPORTS

PUBLIC = REPORTS / "public"

# TVM's `layer_norm` scales and centres even when it is told not to.
WITHIN_A_CALL = """
def @normal(%x: Tensor[(2), float32]) {
  negative(nn.layer_norm(%x, %x, %x, epsilon=0f, center=False, scale=False))
}
def @main(%x: Tensor[(2), float32]) {
  let %right = abs(%x);
  let %wrong = @normal(%right);
  add(%wrong, %right)
}
"""

# Inputs on which TVM gets ONNX's ScatterElements wrong, since the indices are smaller than x.
SCATTERED = {"x": [[[1], [2]], [[3], [4]]], "at": [[[0]], [[0]]], "y": [[[10]], [[20]]]}


def localised(name, **options):
    case = json.loads((PUBLIC / name / "case.json").read_text())
    [file] = (PUBLIC / name).glob("program.*")
    target = f"relay-{case['executor']}" if "executor" in case else "llvm-quick"
    options = {"passes": case["passes"], "opt_level": case.get("opt_level")} | options
    return kit.localise(kit.load(file), target, PUBLIC / name / "inputs.json", **options)


def test_a_pass_that_fails_is_named():
    found = localised("integer-power")
    assert (found.guilty_pass, found.diff, found.node) == ("LegalizeOps", None, None)
    assert str(found) == "LegalizeOps fails."


def test_the_pass_that_made_the_ir_ill_formed_is_named_and_not_the_one_that_trips():
    found = localised("kill-then-fold-constant")
    assert found.blame.headline == "KillAfterLastUse makes the IR ill-formed."
    assert (found.blame.guilty.place, found.row.guilty_pass) == (0, "KillAfterLastUse")
    assert "impure call" in str(found)
    assert any(line.startswith("+") and "kill_tensor" in line for line in str(found).split("\n"))
    assert found.blame.control.passes == ("FoldConstant",)


def test_a_wrong_operator_inside_a_call_is_marked_with_both_values():
    found = kit.localise(kit.parse(WITHIN_A_CALL), "llvm-quick", {"x": [1, -3]})
    assert found.guilty_pass is None
    assert found.blame.suspect.name == "LegalizeOps"
    node = found.node
    assert node.label == "nn.layer_norm"
    assert (node.expected.tolist(), node.actual.tolist()) == ([-1, 1], [0, 6])
    assert "inside %wrong = call @normal" in node.remarks[0]
    assert not found.vanished
    assert found.svg().count('class="node wrong"') == 1
    assert "expected" in found.svg()


def test_a_program_that_does_not_fail_is_refused():
    with pytest.raises(kit.InputError, match="does not fail"):
        kit.localise(kit.parse("def @main(%x: int32) { %x }"), "llvm-quick")


def test_watching_keeps_a_programs_result_and_the_order_of_its_effects(sample):
    program = kit.load(sample / "program.relay")
    [inputs, *_] = program.inputs(sample / "inputs.json")
    watcher = format_of(program).watcher(program, inputs)
    own = program.expected(inputs, lambda: None).outputs
    outputs = watcher.watching(watcher.points).expected(inputs, lambda: None).outputs
    assert len(outputs) == sum(point.tensors for point in watcher.points) + len(own)
    for before, after in zip(own, outputs[-len(own) :], strict=True):
        np.testing.assert_array_equal(before.data, after.data)


def test_watching_a_module_tells_apart_the_bindings_of_one_name():
    module = kit.parse("""
@I.ir_module
class Module:
    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
        with R.dataflow():
            y = R.add(x, x)
            y = R.multiply(y, y)
            R.output(y)
        if c:
            z = R.negative(y)
        else:
            z = y
        return R.add(z, x)
""")
    [inputs] = module.inputs({"c": True, "x": 3})
    watcher = format_of(module).watcher(module, inputs)
    [row] = kit.run(
        watcher.watching(watcher.points), "llvm-quick", inputs, timed=False
    ).itertuples()
    assert (row.verdict, [output.item() for output in row.outputs]) == ("ok", [6, 36, -36, -33])


@pytest.mark.slow
def test_the_command_fills_in_the_guilty_pass_of_the_run_as_asked(monkeypatch, capsys):
    folder = PUBLIC / "if-branch-storage"
    arguments = [folder / "program.py", "--inputs", folder / "inputs.json", "--json"]
    targets = ["--target", "reference", "--target", "llvm-quick"]
    monkeypatch.setattr("sys.argv", ["relay-lab", "run", *map(str, arguments), *targets])
    with pytest.raises(SystemExit, match="1"):
        main()
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [row["guilty_pass"] for row in rows] == [None, "StaticPlanBlockMemory", None]


@pytest.mark.other_tvm
def test_the_pass_that_changes_the_value_is_found_among_others(need_tvm):
    passes = ["CanonicalizeBindings", "AdjustMatmulOrder", "LegalizeOps", "FoldConstant"]
    found = localised("matmul-order-identity-permute", tvm=need_tvm("0.26"), passes=passes)
    assert found.blame.headline == "AdjustMatmulOrder changes the result."
    assert found.diff.hunks
    assert found.node.expected.tolist() == [[36, 144, 252]]


@pytest.mark.other_tvm
def test_it_says_when_observing_makes_the_fault_vanish(need_tvm):
    found = localised("match-cast-storage-reuse", tvm=need_tvm("0.26"))
    assert (found.guilty_pass, found.node.label) == ("StaticPlanBlockMemory", "view = match_cast")
    assert found.vanished
    assert "The failure disappears if sq = multiply is returned" in str(found)


@pytest.mark.other_tvm
def test_of_two_passes_that_it_takes_the_users_is_blamed_and_the_other_named(need_tvm):
    found = localised("inplace-overwrites-view", tvm=need_tvm("0.19"))
    assert found.guilty_pass == "DataflowUseInplaceCalls"
    assert "also needs RewriteDataflowReshape" in str(found)


@pytest.mark.other_tvm
def test_real_relays_passes_are_bisected_too(need_tvm):
    need_tvm("0.19")
    [fault] = (fault for fault in known_faults() if fault.name == "relay-vm-frees-live-value")
    found = kit.localise(kit.load(fault.program_path), fault.target)
    assert found.guilty_pass == "ManifestLifetimes"
    assert localised("relay-conv-squeeze-layout").guilty_pass == "AlterOpLayout"


@pytest.mark.slow
def test_an_onnx_models_first_wrong_node_is_found_by_onnx_runtime():
    pytest.importorskip("onnxruntime")
    model = kit.parse("""
<ir_version: 8, opset_import: ["" : 18]>
spread (float[2,2,1] x, int64[2,1,1] at, float[2,1,1] y) => (float[2,2,1] out) {
  right = Abs(x)
  wrong = ScatterElements<axis = 2>(right, at, y)
  out = Neg(wrong)
}""")
    node = kit.localise(model, "llvm-quick", SCATTERED).node
    assert (node.label, node.expected.ravel().tolist()) == (
        "wrong = ScatterElements",
        [10, 2, 20, 4],
    )


def among_shape_nodes(layers):
    """A model as exporters write them, with a wrong ScatterElements after its layers."""
    lines = ["x0 = Abs(x)"]
    for at in range(layers):
        lines += [
            f"shape{at} = Shape(x{at})  batch{at} = Gather(shape{at}, zero)",
            f"first{at} = Unsqueeze(batch{at}, axes)  new{at} = Concat<axis = 0>(first{at}, rest)",
            f"same{at} = Reshape(x{at}, new{at})  x{at + 1} = Neg(same{at})",
        ]
    lines += [f"wrong = ScatterElements<axis = 2>(x{layers}, at, y)  out = Neg(wrong)"]
    return kit.parse(f"""
<ir_version: 8, opset_import: ["" : 18]>
g (float[N,2,1] x, int64[2,1,1] at, float[2,1,1] y) => (float[N,2,1] out)
<int64 zero = {{0}}, int64[1] axes = {{0}}, int64[2] rest = {{2, 1}}> {{ {" ".join(lines)} }}""")


@pytest.mark.slow
def test_arithmetic_on_shapes_does_not_use_up_the_builds():
    pytest.importorskip("onnxruntime")
    node = kit.localise(among_shape_nodes(20), "llvm-quick", SCATTERED).node
    assert (node.label, node.is_certain) == ("wrong = ScatterElements", True)


@pytest.mark.slow
def test_a_node_that_is_not_found_is_not_named(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr("kit.reproduce.divergence._MOST_BUILDS", 0)
    found = kit.localise(among_shape_nodes(1), "llvm-quick", SCATTERED)
    assert found.node is None
    assert "The first node that differs was not found." in found.lines


@pytest.mark.slow
def test_a_module_with_a_prim_func_is_localised():
    module = kit.parse("""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def halve(a: T.Buffer((1, 2), "float16"), b: T.Buffer((1, 2), "float16")):
        for i in range(2):
            with T.block("b"):
                v = T.axis.spatial(2, i)
                b[0, v] = a[0, v] * T.float16(0.5)

    @R.function
    def main(x: R.Tensor((1, 2), "float16"), w: R.Tensor((2, 1), "float16")):
        cls = Module
        with R.dataflow():
            half = R.call_tir(cls.halve, (x,), out_sinfo=R.Tensor((1, 2), "float16"))
            both = R.add(w, w)
            out = R.matmul(half, both, out_dtype="float32")
            R.output(out)
        return out
""")
    inputs = {"x": [[600, 800]], "w": [[256], [128]]}
    found = kit.localise(module, "llvm-quick", inputs, passes=["ExpandMatmulOfSum"])
    assert found.row.judge == "reference"
    assert (found.guilty_pass, found.node.label) == ("ExpandMatmulOfSum", "out = matmul")
    assert found.node.expected.tolist() == [[256000]]

import numpy as np
import pytest

import kit
from kit.formats.onnx.model import OnnxModel
from tests.intake.samples import issue

onnx = pytest.importorskip("onnx")

HEAD = '<ir_version: 8, opset_import: ["" : 17]>\n'
TEXT = f"""{HEAD}\
layer (float[N, 2] "input.1") => (float[N, 2] y)
<float[2] bias = {{1.0, -5.0}}>
{{
    sum = Add("input.1", bias)
    y = Relu(sum)
}}
"""
MODEL = onnx.parser.parse_model(TEXT)
INPUTS = {"input.1": [[1, 2], [3, 7]]}


def row_of(model, target="llvm-quick", **options):
    return kit.run(model, target, timed=False, **options).iloc[0]


def test_a_file_goes_through_the_importer_and_is_checked_against_onnx_runtime(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    row = row_of(kit.load(tmp_path / "model.onnx"), inputs=INPUTS)
    assert (row.verdict, row.judge) == ("ok", "ONNX Runtime")
    assert row.outputs[0].tolist() == [[2, 0], [4, 2]]


def test_text_that_is_not_utf_8_matters_only_in_a_name():
    model = onnx.parser.parse_model(TEXT)
    model.producer_name = "maker"
    content = model.SerializeToString()
    assert "m\ufffdker" in kit.parse(content.replace(b"maker", b"m\xe4ker")).astext()
    with pytest.raises(kit.InputError, match="names is not UTF-8"):
        kit.parse(content.replace(b"bias", b"bi\xe4s"))


def test_a_wrong_value_is_a_mismatch():
    """TVM's argmax does not see the lowest value of the dtype."""
    model = kit.parse(HEAD + "g (int32[2] a) => (int64[1] y) { y = ArgMax(a) }")
    row = row_of(model, inputs={"a": [-(2**31)] * 2})
    assert (row.verdict, row.judge) == ("mismatch", "ONNX Runtime")


def test_doubles_are_checked_at_the_coarsest_float_that_they_pass_through():
    body = "{ a = Cast<to=1>(x)  b = Tanh(a)  y = Cast<to=11>(b) }"
    assert row_of(kit.parse(f"{HEAD}g (double[64] x) => (double[64] y) {body}")).verdict == "ok"


@pytest.mark.parametrize("text", [issue(TEXT), issue(str(MODEL)), f'm = parse_model("""{TEXT}""")'])
def test_a_model_is_found_in_either_kind_of_text(text):
    assert kit.parse(text).proto == MODEL


def test_it_is_drawn_and_saved(tmp_path):
    model = kit.parse(MODEL.SerializeToString(), "upload")
    assert all(word in model.svg() for word in ("Add", "Relu", "input.1", "bias"))
    assert kit.load(model.save(tmp_path / "again.onnx")).proto == MODEL


def test_inputs_must_fit():
    with pytest.raises(kit.InputError, match=r"input_1 must be Tensor\[\(\?, 2\), float32\]"):
        kit.parse(TEXT).inputs({"input.1": [1, 2]})


@pytest.mark.parametrize("content", [MODEL.SerializeToString()[:-9], b"", b"<html>Not found"])
def test_a_damaged_file_is_refused(content):
    with pytest.raises(kit.InputError, match="not an ONNX model"):
        kit.parse(content, "model.onnx")


def test_weights_are_read_only_from_the_models_folder(tmp_path):
    model = onnx.parser.parse_model(TEXT)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones(2, "float32"), "bias"))
    (folder := tmp_path / "report").mkdir()
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **options)
    assert kit.load(folder / "model.onnx").proto.graph.initializer[0].raw_data
    with pytest.raises(kit.InputError, match="weights in other files"):
        kit.parse((folder / "model.onnx").read_bytes())
    (folder / "weights").rename(tmp_path / "weights")
    model.graph.initializer[0].external_data[0].value = "../weights"
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(kit.InputError, match="weights cannot be read"):
        kit.load(folder / "model.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "verdict", "said"),
    [
        ("g (float[2, 2] a) => (float y) { y = Det(a) }", "unsupported", "Det"),
        (
            "g (float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }",
            "inconclusive",
            "not valid",
        ),
    ],
)
def test_what_is_not_tvms_fault_is_not_called_one(graph, verdict, said):
    row = row_of(kit.parse(HEAD + graph))
    assert row.verdict == verdict
    assert said in row.message


@pytest.mark.slow
def test_the_imported_module_can_be_parsed():
    row = row_of(kit.parse(kit.parse(TEXT).imported()), inputs=INPUTS)
    assert (row.verdict, row.outputs[0].tolist()) == ("ok", [[2, 0], [4, 2]])


@pytest.mark.slow
def test_a_script_that_makes_a_model_is_captured_with_its_inputs():
    script = """\
import numpy as np, onnx, tvm
from onnx import TensorProto, helper
from tvm.relax.frontend.onnx import from_onnx

x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
model = helper.make_model(graph)
mod = tvm.relax.transform.LegalizeOps()(from_onnx(model))
vm = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
vm.set_input("main", np.sqrt([1, 4]).astype("float32"))
"""
    model = kit.parse(script, trust=True)
    assert isinstance(model, OnnxModel)
    row = row_of(model)
    assert (row.verdict, row.judge, row.outputs[0].tolist()) == ("ok", "ONNX Runtime", [-1, -2])


@pytest.mark.other_tvm
@pytest.mark.parametrize(
    ("tvm", "target"), [("0.25", "llvm"), ("0.19", "llvm"), ("0.19", "relay-vm")]
)
def test_each_version_uses_its_own_importer(need_tvm, tvm, target):
    need_tvm(tvm)
    row = row_of(kit.parse(TEXT), target, tvm=tvm, inputs=INPUTS)
    assert (row.verdict, row.outputs[0].tolist()) == ("ok", [[2, 0], [4, 2]])


def test_text_is_read_as_onnx_saves_it(tmp_path):
    model = onnx.parser.parse_model(f"{HEAD}main (float[2] x) => (float[2] y) {{ y = Neg (x) }}")
    (path := tmp_path / "model.onnxtxt").write_text(text := onnx.printer.to_text(model))
    assert "\n>\n" in text
    assert kit.load(path).stored_text() == kit.parse(model.SerializeToString()).stored_text()

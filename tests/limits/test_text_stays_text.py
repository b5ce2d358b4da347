"""A program's names and strings are escaped wherever they are shown or written."""

import ast
import json
from xml.etree import ElementTree

import pytest

import kit
from kit.backends.build import Build
from kit.ir.metadata import MARKER
from tests.limits.oversized import main_of

HOSTILE = "\"><script>'''\\N&\n`"


def shown_in(svg):
    diagram = ElementTree.fromstring(svg)
    tags = {element.tag.rpartition("}")[2] for element in diagram.iter()}
    assert tags <= {"svg", "g", "text", "path", "polygon", "polyline", "ellipse"}
    return " ".join(diagram.itertext())


def test_every_name_in_an_onnx_model():
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(HOSTILE + end, TensorProto.FLOAT, [2]) for end in "xy")
    graph = helper.make_graph([helper.make_node(HOSTILE, [x.name], [y.name])], HOSTILE, [x], [y])
    model = kit.parse(helper.make_model(graph).SerializeToString(), HOSTILE)
    assert shown_in(model.svg()).count('"><script>') == 4
    assert "<script>" not in model.script(Build({"kind": "llvm"}), [])


def test_strings_in_trusted_tvmscript():
    text = f"""
@R.function
def main(x: R.Tensor((2,), "int8")):
    y = R.call_pure_packed({HOSTILE!r}, x, ty_args=R.Tensor(({HOSTILE!r},), "int8"))
    z = {HOSTILE!r}  # '''
    return y
"""
    module = kit.parse(text, trust=True)
    assert "<script>" in shown_in(module.svg())
    script = ast.parse(module.script(Build({"kind": "llvm"}), []))
    strings = [node.value for node in ast.walk(script) if isinstance(node, ast.Constant)]
    assert any(module.respelled().text in str(string) for string in strings)


@pytest.mark.parametrize("attrs", [{"dtype": '"); debug(%x, a="'}, {"a=1); debug(%x, b": "int8"}])
def test_metadata_cannot_write_relay_for_tvm_to_parse(attrs):
    kind = "relay.attrs.ScanopAttrs"
    nodes = [{"keys": [kind], "data": [1]}, {"data": [2]}, {"attrs": attrs}]
    text = main_of(f"cumsum(%x, meta[{kind}][0])")
    with pytest.raises(kit.InputError, match=r":3:12: .* corrupted"):
        kit.parse(f"{text}{MARKER}\n{json.dumps({'root': 0, 'nodes': nodes})}")


def test_an_excerpt_cannot_drive_the_terminal():
    with pytest.raises(kit.InputError, match="unexpected character") as refusal:
        kit.parse(main_of("\x1b]0;title\x07"))
    assert str(refusal.value).replace("\n", "").isprintable()

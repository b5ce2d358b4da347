"""Tests of the Relay back end that do not need real Relay."""

import numpy as np
import pytest

import kit
from kit import ops
from kit.backends import Unsupported
from kit.backends.build import Build
from kit.backends.program_rewrites import rewritten
from kit.backends.relay import relay_text
from kit.backends.script import script_for
from kit.ir.types import NUMBERS
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import evaluate


def script(text, executor):
    return script_for(kit.parse(text), Build({"kind": "llvm"}, executor=executor), [])


@pytest.mark.parametrize(
    ("executor", "body", "message"),
    [
        ("vm", "ref_read(ref(%x))", "VM does not support refs"),
        ("graph", "if (True) { %x } else { %x }", "graph executor does not support if"),
        ("aot", "@id(%x)", "AOT executor does not support functions"),
        ("graph", "match (Some(%x)) { _ => %x }", "does not support ADTs or match"),
        ("interpreter", 'sort(cast(expand_dims(%x, axis=0), dtype="int8"))', "int8"),
    ],
)
def test_unsupported_constructs_are_named(executor, body, message):
    with pytest.raises(Unsupported, match=message):
        script(f"def @main(%x: int32) {{ {body} }}", executor)


def test_unreachable_code_is_not_checked():
    text = "def @unused(%x: int32) { ref_read(ref(%x)) } def @main(%x: int32) { %x }"
    assert "ref_read" in script(text, "graph")


def test_a_user_registered_operator_is_unsupported(monkeypatch):
    square = ops.Operator(
        name="square",
        inputs=(ops.Input("data", NUMBERS),),
        forward=lambda x: x,
        backward=lambda wanted, space: None,
        reference=lambda x: ops.lookup("multiply").apply([x, x], {}),
        relax=lambda x: f"R.square({x})",
    )
    monkeypatch.setitem(ops.table._table, "square", square)
    with pytest.raises(Unsupported, match="square is a user-registered operator"):
        script("def @main(%x: int32) { square(%x) }", "interpreter")


def test_the_stand_in_for_ref_types_takes_a_free_name():
    program = kit.parse("type Ref { R(ref(int32)) } def @main(%x: int32) { %x }")
    written = relay_text(program)
    assert written.ref_placeholder == "Ref_1"
    assert "R(Ref_1[int32])" in written.text


@pytest.mark.parametrize("name", ["box_arms", "unnest_patterns", "copy_outputs"])
def test_rewrites_keep_the_meaning(name):
    changed = 0
    for seed in range(30):
        program = kit.generate(seed, adt=1, refs=0.5)
        other = rewritten(program, [name])
        changed += other is not program
        for inputs in program.input_sets if other is not program else ():
            outputs = [np.asarray(output.data) for output in evaluate(other, inputs).outputs]
            assert compare_outputs(evaluate(program, inputs), outputs).verdict == "ok"
    assert changed

"""What can be told without real Relay."""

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
        ("vm", "ref_read(ref(%x))", "VM has no refs"),
        ("graph", "if (True) { %x } else { %x }", "graph executor has no if"),
        ("aot", "@id(%x)", "AOT executor has no functions"),
        ("graph", "match (Some(%x)) { _ => %x }", "no ADTs, no match"),
        ("interpreter", 'sort(cast(expand_dims(%x, axis=0), dtype="int8"))', "int8"),
    ],
)
def test_what_an_executor_does_not_claim(executor, body, message):
    with pytest.raises(Unsupported, match=message):
        script(f"def @main(%x: int32) {{ {body} }}", executor)


def test_only_what_main_reaches_counts():
    text = "def @unused(%x: int32) { ref_read(ref(%x)) } def @main(%x: int32) { %x }"
    assert "ref_read" in script(text, "graph")


def test_an_operator_of_the_users_own(monkeypatch):
    square = ops.Operator(
        name="square",
        inputs=(ops.Input("data", NUMBERS),),
        forward=lambda x: x,
        backward=lambda wanted, space: None,
        reference=lambda x: ops.lookup("multiply").apply([x, x], {}),
        relax=lambda x: f"R.square({x})",
    )
    monkeypatch.setitem(ops.table._table, "square", square)
    with pytest.raises(Unsupported, match="Relay has no square"):
        script("def @main(%x: int32) { square(%x) }", "interpreter")


def test_the_stand_in_for_ref_types_takes_a_free_name():
    program = kit.parse("type Ref { R(ref(int32)) } def @main(%x: int32) { %x }")
    written = relay_text(program)
    assert written.ref_stand_in == "Ref_1"
    assert "R(Ref_1[int32])" in written.text


@pytest.mark.parametrize("name", ["box_arms", "unnest_patterns", "copy_outputs"])
def test_rewrites_keep_the_meaning(name):
    changed = 0
    for seed in range(30):
        program = kit.generate(seed, adt=1, refs=0.5)
        other = rewritten(program, [name])
        changed += other is not program
        for inputs in program.input_sets if other is not program else ():
            outputs = [np.asarray(each.data) for each in evaluate(other, inputs).outputs]
            assert compare_outputs(evaluate(program, inputs), outputs).verdict == "ok"
    assert changed

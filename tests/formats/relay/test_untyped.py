import numpy as np
import pytest

import kit
from kit.formats.relay.untyped import UntypedRelay

TEXT = """
def @main(%x: Tensor[(2, 2), float32]) {
  let %turned = layout_transform(%x, src_layout="HW", dst_layout="WH");
  (%turned + 1f, nn.space_to_depth(reshape(%x, newshape=[1, 1, 2, 2]), block_size=2))
}"""
X = {"x": np.array([[1, 2], [3, 4]], "float32")}


def test_it_is_drawn_and_saved_but_not_lowered(rows_of):
    subject = kit.parse(TEXT)
    assert isinstance(subject, UntypedRelay)
    assert subject.unread == "line 3: the kit lacks layout_transform"
    assert "nn.space_to_depth" in subject.svg()
    assert kit.parse(subject.render("relay")).astext() == subject.astext()
    (row,) = rows_of(subject)
    assert row.verdict == "unsupported"
    assert row.message.startswith("Only the relay-* targets can run this program")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nn.space_to_depth", "nn.space_to_dept", "unknown operator nn.space_to_dept"),
        ("layout_transform", "debug", "unknown operator debug"),
        (": Tensor[(2, 2), float32]", "", "%x is an input of @main"),
    ],
)
def test_typos_are_still_errors(old, new, message):
    with pytest.raises(kit.InputError, match=message):
        kit.parse(TEXT.replace(old, new))


@pytest.mark.other_tvm
@pytest.mark.parametrize(("executor", "control"), [("graph", "interpreter"), ("interpreter", "vm")])
def test_real_relay_runs_it_against_another_executor(rows_of, need_tvm, executor, control):
    need_tvm("0.19")
    (row,) = rows_of(kit.parse(TEXT), f"relay-{executor}", inputs=X, opt_level=3)
    assert (row.verdict, row.judge) == (
        "inconclusive",
        f"control: TVM 0.19 unoptimised, relay-{control}",
    )
    assert row.outputs[0].tolist() == [[2, 4], [3, 5]]


@pytest.mark.other_tvm
def test_passes_may_remove_what_an_executor_lacks(rows_of, need_tvm):
    need_tvm("0.19")
    program = kit.parse("def @main(%x: int32) { let %f = fn (%y: int32) { %y + %y }; %f(%x) }")
    verdicts = [
        rows_of(program, "relay-graph", passes=passes)[0].verdict
        for passes in (["InferType"], ["PartialEvaluate", "DeadCodeElimination"])
    ]
    assert verdicts == ["unsupported", "ok"]


@pytest.mark.other_tvm
def test_what_relay_cannot_type_is_no_fault(rows_of, need_tvm):
    need_tvm("0.19")
    (row,) = rows_of(kit.parse(TEXT.replace("1f", "1")), "relay-vm")
    assert (row.verdict, row.stage) == ("inconclusive", "parse")


def test_its_text_holds_the_inputs_that_it_was_given():
    saved = kit.parse(TEXT).with_inputs((X,)).astext()
    assert kit.parse(saved).inputs()[0]["x"].tolist() == X["x"].tolist()

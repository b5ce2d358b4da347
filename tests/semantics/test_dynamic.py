import re

import numpy as np
import pytest

import kit

PARAMS = "%x: Tensor[(?, 3), float32], %y: Tensor[(?, 1), float32], %w: Tensor[(2, 3), float32]"


def program(body, before=""):
    return kit.parse(f"{before} def @main({PARAMS}) {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x + %y", "Tensor[(?, 3), float32]"),
        ("nn.dense(%x, %w, units=None)", "Tensor[(?, 2), float32]"),
        ("transpose(%x, axes=None)", "Tensor[(3, ?), float32]"),
        ("sum(%x, axis=[0])", "Tensor[(3), float32]"),
        ("@hd(@map(fn (%k) { %x * %k }, Cons(2f, Nil)))", "Tensor[(?, 3), float32]"),
    ],
)
def test_the_extent_is_followed_and_the_program_runs(body, expected):
    checked = program(body)
    assert str(checked.signature.result) == expected
    assert kit.parse(checked.astext()).same_as(checked)
    assert list(kit.run(checked, "llvm-quick", timed=False).verdict)[-1] == "ok"


@pytest.mark.parametrize(
    ("body", "message"),
    [("%x + %w", "?"), ("concatenate((%x, %x))", "an extent computed from ?")],
)
def test_an_untypable_call_is_explained(body, message):
    with pytest.raises(kit.InputError, match=re.escape(message)) as caught:
        program(body)
    assert "100003" not in str(caught.value)


def test_inputs_must_agree_on_the_extent():
    shapes = {"x": (4, 3), "y": (5, 1), "w": (2, 3)}
    inputs = {name: np.ones(shape, "float32") for name, shape in shapes.items()}
    with pytest.raises(kit.InputError, match=r"%y must be .*, where every \? is 4"):
        kit.run(program("%x"), "reference", inputs)


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("reshape(%x, newshape=[0, 3, 1])", ""),
        ("@first((%x, %y))", "def @first(%pair) { %pair.0 }"),
    ],
)
def test_what_cannot_be_lowered_is_unsupported(body, before):
    assert list(kit.run(program(body, before)).verdict) == ["unsupported"]


@pytest.mark.parametrize(
    "body", ["squeeze(%x)", "strided_slice(%x, begin=[0], end=[2], strides=[1], axes=None)"]
)
def test_a_call_that_loses_its_type_at_a_small_extent_is_inconclusive(body):
    def row(extent):
        shapes = {"x": (extent, 3), "y": (extent, 1), "w": (2, 3)}
        inputs = {name: np.ones(shape, "float32") for name, shape in shapes.items()}
        return kit.run(program(body), "reference", inputs).iloc[0]

    assert row(2).verdict == "ok"
    assert row(1).verdict == "inconclusive"
    assert "the dynamic extent ? is 1" in row(1).message

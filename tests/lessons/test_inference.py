import pytest

import kit
from tests.lessons.reading import entries, pane, text


def test_types_come_in_post_order():
    opening, *steps, last = kit.lessons.inference().slides
    marked = [text(step, style="now").partition("(")[0] for step in steps]
    assert marked == [
        *("nn.conv2d", "nn.relu", "mean", "add", "nn.max_pool2d"),
        *("nn.batch_flatten", "nn.dense"),
    ]
    untyped = [list(pane(slide, "Graph").notes.values()).count("?") for slide in (opening, *steps)]
    assert untyped == list(range(7, -1, -1))
    assert "returns f32[1×10]" in last.caption


@pytest.mark.parametrize(
    ("sizes", "blamed"),
    [
        ({"channels": 2}, "nn.conv2d"),
        ({"padding": 0}, "add"),
        ({"size": 10}, "nn.dense"),
        ({"size": 10, "features": 100}, ""),
    ],
)
def test_a_broken_shape_is_shown_where_it_is_noticed(sizes, blamed):
    lesson = kit.lessons.inference()
    lesson.set(**sizes)
    last = lesson.slides[-1]
    assert text(last, style="wrong").partition("(")[0] == blamed
    assert list(pane(last, "Graph").styles.values()).count("wrong") == bool(blamed)
    assert not blamed or entries(last, "The type rule")["result"] == "no type"


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        ("@hd(@map(fn (%item) { sum(%item) }, Cons(%x, Nil)))", "is well typed"),
        ("@hd(Cons(%x, Cons(1f, Nil)))", "stops here"),
        ("@missing(%x)", "no function @missing"),
        ("match (Some(%x)) { Some(%y) => %y }", "no arm for None"),
    ],
)
def test_own_text(body, ending):
    lesson = kit.lessons.inference(f"def @main(%x: Tensor[(2), float32]) {{ {body} }}")
    assert ending in lesson.slides[-1].caption
    assert not lesson.banner.problem


def test_a_syntax_error_is_raised_in_the_cell():
    with pytest.raises(kit.InputError, match="<text>:1:"):
        kit.lessons.inference("def @main( {")

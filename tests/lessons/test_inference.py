import pytest

import kit
from tests.lessons.reading import entries, pane, text


def test_types_come_in_post_order():
    opening, *steps, last = kit.lessons.inference().slides
    marked = [text(step, style="now").partition("(")[0] for step in steps]
    assert marked == [
        *("nn.conv2d", "nn.relu", "mean", "add", "nn.max_pool2d"),
        *("nn.batch_flatten", "nn.dense", "nn.softmax", "def @main"),
    ]
    untyped = [list(pane(slide, "Graph").notes.values()).count("?") for slide in (opening, *steps)]
    assert untyped == list(range(9, -1, -1))
    assert "-> Tensor[(1, 10), float32]" in last.caption


@pytest.mark.parametrize(
    ("sizes", "blamed"),
    [
        ({"channels": 2}, "nn.conv2d"),
        ({"padding": 0}, "add"),
        ({"size": 10}, "nn.dense"),
        ({"size": 10, "filters": 2, "features": 50}, ""),
        ({"size": 11, "filters": 2, "features": 50}, ""),
    ],
)
def test_a_broken_shape_is_shown_where_it_is_noticed(sizes, blamed):
    lesson = kit.lessons.inference()
    lesson.set(**sizes)
    last = lesson.slides[-1]
    assert text(last, style="wrong").partition("(")[0] == blamed
    assert list(pane(last, "Graph").styles.values()).count("wrong") == bool(blamed)
    assert entries(last, "The operator").get("result") == ("no type" if blamed else None)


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

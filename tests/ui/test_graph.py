import pytest

import kit
from kit.ui.base.panel import Banner
from kit.ui.viewing.graph import GraphPanel
from tests.ui.messages import ask

LONG, SHORT = ("abs(" * count + name + ")" * count for name, count in (("%a", 40), ("%x", 8)))
PROGRAM = kit.parse(
    f"def @main(%x: int32) {{ let %f = fn (%a: int32) {{ sign({LONG}) }}; %f({SHORT}) }}"
)


@pytest.fixture
def panel():
    panel = GraphPanel(Banner())
    panel.set_scene(PROGRAM.scene())
    resize(panel, 400, 300)
    yield panel
    panel.close()


def resize(panel, width, height):
    panel.set_state({"room": {"width": width, "height": height, "keep": ""}})


def key_of(panel, title):
    return next(key for key, part in panel.parts.items() if part.title == title)


def is_drawn(panel, title):
    return f'data-key="{key_of(panel, title)}"' in panel.picture["svg"]


def test_only_a_real_change_of_size_folds_again_and_the_view_keeps_its_place(panel):
    small = panel.picture
    assert not is_drawn(panel, "sign")
    resize(panel, 410, 290)
    assert panel.picture is small
    resize(panel, 1200, 700)
    assert is_drawn(panel, "sign")
    assert panel.picture["series"] == small["series"]


def test_a_resize_leaves_a_message_on_the_screen(panel):
    with panel.banner.acting():
        raise kit.InputError("Something is wrong.")
    resize(panel, 1200, 700)
    assert panel.banner.problem["message"] == "Something is wrong."


def test_an_edit_keeps_the_view_and_the_open_boxes_but_another_program_does_not(panel):
    ask(panel, "toggle", key=key_of(panel, "fn %f"))
    series = panel.picture["series"]
    for is_edit in (True, False):
        panel.set_scene(PROGRAM.scene(), is_edit=is_edit)
        panel.refresh()
        assert is_drawn(panel, "sign") == (panel.picture["series"] == series) == is_edit


def test_reveal_opens_the_boxes_around_a_part_and_asks_for_it_each_time(panel):
    visits = set()
    for _ in range(2):
        panel.reveal(key_of(panel, "sign"))
        panel.refresh()
        assert is_drawn(panel, "sign") and panel.picture["focus"] == key_of(panel, "sign")
        visits.add(panel.picture["visits"])
    assert len(visits) == 2


def test_a_marked_node_stays_drawn_when_the_canvas_shrinks(panel):
    resize(panel, 1200, 700)
    panel.mark(key_of(panel, "sign"), "expected 1")
    resize(panel, 400, 300)
    assert 'class="node wrong"' in panel.picture["svg"]

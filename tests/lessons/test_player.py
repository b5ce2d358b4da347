import threading

import pytest

import kit
from kit.lessons.panes import for_view
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Slide, Table, Text

CONTROLS = [Control("length", "length", "How many slides", range(9), 5)]


def counting(length, stop):
    if not length:
        raise kit.InputError("Nothing to count.")
    for number in range(length):
        yield Slide(f"{number} of {length}", [])


def shown(lesson):
    lesson.wait()
    return lesson.player.slide["caption"]


def test_a_control_keeps_the_step_and_the_last_step_stays_last():
    lesson = Lesson("counting", CONTROLS, counting)
    assert shown(lesson) == "0 of 5"
    lesson.player.move(2)
    lesson.set(length=7)
    assert shown(lesson) == "2 of 7"
    lesson.player.move(99)
    lesson.set(length=8)
    assert shown(lesson) == "7 of 8"
    lesson.player.move(-1)
    lesson.set(length=2)
    assert (shown(lesson), lesson.player.steps, lesson.player.working) == ("1 of 2", 2, False)


def test_slides_of_earlier_settings_are_stopped_and_never_shown():
    stopped = threading.Event()

    def slow(length, stop):
        yield Slide(f"first of {length}", [])
        if length == 5:
            stop.wait()
            stopped.set()
        yield Slide(f"second of {length}", [])

    lesson = Lesson("slow", CONTROLS, slow)
    lesson.set(length=6)
    assert stopped.wait(60)
    assert [slide.caption for slide in lesson.slides] == ["first of 6", "second of 6"]


def test_a_step_that_is_not_there_yet_is_shown_when_it_comes():
    go_on = threading.Event()

    def held(length, stop):
        for slide in counting(length, stop):
            yield slide
            assert length == 5 or go_on.wait(60)

    lesson = Lesson("held", CONTROLS, held)
    lesson.wait()
    lesson.player.go(2)
    lesson.set(length=7)
    lesson.player.move(1)
    go_on.set()
    assert shown(lesson) == "3 of 7"


def test_measurements_are_withdrawn_as_soon_as_a_control_moves():
    go_on = threading.Event()

    def timing(length, stop):
        assert length == 5 or go_on.wait(60)
        yield Slide("", [[Table("Times", [Entry("run", f"{length} ms")], is_measured=True)]])

    def times():
        return [entry["value"] for entry in lesson.player.slide["columns"][0][0]["entries"]]

    lesson = Lesson("timing", CONTROLS, timing)
    lesson.wait()
    assert times() == ["5 ms"]
    lesson.set(length=7)
    assert (times(), lesson.player.slide["stale"]) == ([], True)
    go_on.set()
    lesson.wait()
    assert (times(), lesson.player.slide["stale"]) == (["7 ms"], False)


def test_code_keeps_its_colours_where_a_mark_splits_a_word_or_a_line():
    code = Text("Relay", [("let %a", ""), ("b =\n\n1", "now"), (";\n", "")], "relay")
    assert for_view(code)["lines"] == [
        [
            ("", [("keyword", "let"), ("", " "), ("variable", "%a")]),
            ("now", [("variable", "b"), ("", " =")]),
        ],
        [],
        [("now", [("number", "1")]), ("", [("", ";")])],
    ]


def test_errors_are_shown_and_the_lesson_goes_on():
    lesson = Lesson("counting", CONTROLS, counting)
    lesson.set(length=0)
    lesson.wait()
    assert lesson.banner.problem == {"message": "Nothing to count."}
    lesson.set(length=3)
    assert (shown(lesson), lesson.banner.problem) == ("0 of 3", {})
    with pytest.raises(kit.InputError, match="no control 'size'"):
        lesson.set(size=1)
    with pytest.raises(kit.InputError, match="must be one of"):
        lesson.set(length=99)

import re

import pytest

import kit
from kit import ops
from kit.generator.assemble import read_type
from kit.generator.rules import RULES
from kit.lessons import generating
from tests.lessons.reading import choices, pane, press, shapes, text


@pytest.mark.parametrize("wanted", generating.WANTED)
def test_each_step_fills_the_first_open_hole(wanted):
    """Each step's program has also passed the checker, or there would be no slide of it."""
    for seed, budget in enumerate((1, 4, 7)):
        *steps, last = generating.slides(wanted, budget, seed)
        for number, slide in enumerate(steps, 1):
            holes = sorted(map(int, re.findall(r"\?(\d+)", text(slide, style="hole"))))
            assert holes[:1] == ([] if slide is steps[-1] else [number])
        assert not text(steps[-1], style="hole")
        assert f"-> {read_type(wanted)} {{" in text(last).partition("def @main")[2]


def added_operators(slide):
    """Return the operators in the bindings that the step marks as new."""
    marked = set(re.findall(r"%\w+", text(slide, style="now")))
    calls = re.findall(r"let (%\w+)[^=\n]*= ([\w.]+)\(", text(slide))
    return [name for variable, name in calls if variable in marked]


@pytest.mark.parametrize(
    "controls",
    [
        {"budget": 2},
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param({"wanted": "Option[float32]", "budget": 3}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_button_does_what_it_says(controls):
    lesson = kit.lessons.generation()
    lesson.set(**controls)
    usual = lesson.slides
    buttons = [
        (step, title, option)
        for step, slide in enumerate(usual)
        for title, choice in choices(slide).items()
        for option in choice.options
    ]
    assert len(buttons) > len(usual)
    for step, title, option in buttons:
        answers = choices(usual[step])[title].options[option]
        slides = generating.slides(**lesson.player.values, answers=answers)
        *earlier, slide = (next(slides) for _ in range(step + 1))
        assert [s.caption for s in earlier] == [s.caption for s in usual[:step]]
        assert choices(slide)[title].chosen == option
        if title == "Rule":
            assert f"“{option}”" in slide.caption
        elif title == "Operator":
            assert option in added_operators(slide)
        elif title == "Family":
            assert option in [ops.lookup(name).family for name in added_operators(slide)]


def test_a_press_changes_the_program_and_the_pressed_button_changes_nothing():
    lesson = kit.lessons.generation()
    usual = lesson.slides
    assert press(lesson, 1, "Rule", choices(usual[1])["Rule"].chosen) == usual[1]
    added = shapes(pane(press(lesson, 1, "Rule", "match"), "Graph"), "now")
    assert any(title.endswith("match") for title, _ in added)


def test_every_rule_is_explained():
    assert set(generating._RULES) == {rule.name for rule in RULES}

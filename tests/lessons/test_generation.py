import re

import pytest

import kit
from kit.generator.assemble import read_type
from kit.generator.rules import RULES
from kit.lessons import generating
from kit.lessons.slides import Choice
from tests.lessons.reading import entries, pane, text


def choose(lesson, title, option):
    choice = pane(lesson.slides[lesson.player.step], title)
    lesson.player.choose(title, choice.options.index(option))
    return lesson.slides[lesson.player.step]


@pytest.mark.parametrize("wanted", generating.WANTED)
def test_each_step_fills_the_first_open_hole(wanted):
    """Each step's program has also passed the checker, or there would be no slide of it."""
    for seed, budget in enumerate((1, 4, 7, 10)):
        *steps, last = generating.slides(wanted, budget, seed)
        for number, slide in enumerate(steps, 1):
            listed = list(entries(slide, "Open holes"))
            assert set(listed) == set(re.findall(r"\?\d+", text(slide, style="hole")))
            assert listed[:1] == ([] if slide is steps[-1] else [f"?{number}"])
        assert not text(steps[-1], style="hole")
        assert f"-> {read_type(wanted)} {{" in text(last).partition("def @main")[2]


def test_any_choice_of_the_student_is_taken_and_leaves_earlier_steps_alone():
    arguments = generating.WANTED[0], 5, 36
    usual = list(generating.slides(*arguments))
    rules = pane(usual[2], "Rule")
    assert len(rules.options) > 5
    for option, name in enumerate(rules.options):
        slides = list(generating.slides(*arguments, answers=(*rules.after, option)))
        assert f"“{name}”" in slides[2].caption
        assert slides[1].caption == usual[1].caption
        assert (slides == usual) == (option == rules.chosen)


def test_every_rule_is_explained():
    assert set(generating._RULES) == {rule.name for rule in RULES}


def test_the_exercises_have_the_answers_that_the_notebook_gives():
    lesson = kit.lessons.generation()
    lesson.wait()
    lesson.player.go(1)
    for_tensor = set(pane(lesson.slides[1], "Rule").options)
    lesson.set(wanted="fn (float32) -> float32")
    for_function = set(pane(lesson.slides[1], "Rule").options)
    assert "operator" in for_tensor - for_function
    assert for_function - for_tensor == {"function"}
    holes = entries(choose(lesson, "Rule", "if"), "Open holes")
    assert list(holes.values()).count("(f32) → f32") == 2

    lesson.set(wanted=generating.WANTED[0], budget=1)
    assert "“operator”" in lesson.slides[1].caption
    assert "Rule" not in [pane.title for pane in lesson.slides[1].panes if isinstance(pane, Choice)]

"""Each folded answer in the lessons' notebooks is checked against its widget.

A check sets the controls that the exercise names, and yields the answer's claims, worded from what
the widget shows. The answer must contain them all, and no name or number besides.
"""

import math
import re
import threading

import nbformat
import pytest

import kit
from kit.lessons import faulting
from kit.lessons.slides import listed
from kit.ui.launch import notebook_folder
from tests.lessons.reading import choices, entries, pane, press, saying, shapes, text

NOTEBOOKS = {p.name[:2]: nbformat.read(p, 4) for p in notebook_folder().glob("*-lesson-*.ipynb")}
PROSE = {
    number: "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for number, notebook in NOTEBOOKS.items()
}
_EXERCISE = re.compile(r"\*\*Exercise (\d)\.\*\*(.*?)<details>(.*?)</details>", re.DOTALL)
EXERCISES = {
    f"{number}.{part}": (question, answer)
    for number, prose in sorted(PROSE.items())
    for part, question, answer in _EXERCISE.findall(prose)
}
CHECKS = {}


def answers(exercise):
    return lambda check: CHECKS.setdefault(exercise, check)


def as_asked(lesson, question):
    """Move each control for which the question says "**label** to value"."""
    for control in lesson.player.controls:
        if given := re.search(rf"\*\*{control['label']}\*\* (?:back )?to (`.*?`|\d+)", question):
            value = given[1].strip("`")
            lesson.set(**{control["name"]: int(value) if value.isdigit() else value})
    return lesson


def names(words):
    return listed([f"`{word}`" for word in words])


@answers("05.1")
def rules_for_a_function(question):
    lesson, step = kit.lessons.generation(), int(re.search(r"step (\d)", question)[1]) - 1
    before = choices(lesson.slides[step])["Rule"].options
    after = choices(as_asked(lesson, question).slides[step])["Rule"].options
    yield f"Gone: {names(rule for rule in before if rule not in after)}."
    yield f"New: {names(rule for rule in after if rule not in before)}."
    branching = press(lesson, step, "Rule", "if")
    yield f"still choose `{choices(branching)['Rule'].chosen}`"
    holes = [type_ for _, type_ in shapes(pane(branching, "Graph"), "hole") if "→" in type_]
    yield f"It leaves {len(holes)} holes that need {names(set(holes))}."


@answers("05.2")
def rules_for_a_small_budget(question):
    for slide in as_asked(kit.lessons.generation(), question).slides[1:3]:
        hole = re.search(r"\?\d", slide.caption)[0]
        yield f"or `{hole}` the only rule is {names(choices(slide)['Rule'].options)}"


@answers("06.1")
def where_no_padding_fails(question):
    slides = as_asked(kit.lessons.inference(), question).slides
    height, width = re.findall(r"\d+", entries(slides[1], "The type rule")["result"])[-2:]
    yield f"Not `{slides[1].caption.split()[0]}`, which simply returns a {height} × {width} image"
    yield f"The failure is at `{text(slides[-1], style='wrong').partition('(')[0]}`"
    height, width = re.findall(r"\d+", entries(slides[-1], "The type rule")["operands"])[-2:]
    yield f"other operand is still {height} × {width}"


@answers("06.2")
def how_many_features(question):
    lesson = as_asked(kit.lessons.inference(), question)
    (pooling,) = saying(lesson.slides, "shrinks")
    extents = re.findall(r"\d+", entries(pooling, "The type rule")["result"])[-3:]
    features = math.prod(map(int, extents))
    yield f"`{pooling.caption.split()[0]}` halves"
    yield f"flattening gives {' × '.join(extents)} = {features}."
    other = int(re.search(r"an image of (\d+)", question)[1])
    for change in ({"features": features}, {"size": other}):
        lesson.set(**change)
        assert "well typed" in lesson.slides[-1].caption
    yield f"An image of {other} needs {features} too"


@answers("07.1")
def what_closures_capture(question):
    lesson = kit.lessons.evaluation()
    lesson.set(name=re.search(r"In \*\*(.*?)\*\*", question)[1], relax=True)
    for slide in saying(lesson.slides, "Its closure supplies"):
        closure, captured = re.search(r"call (%\w+).*supplies (.*)\.", slide.caption).groups()
        yield f"`{closure}` has `{captured}`"
    relax = text(lesson.slides[0], "Relax")
    name, comment = re.search(r"(\w+): R.*  (#.*)", relax).groups()
    yield f"an extra parameter `{name}`, marked `{comment}`"
    yield f"`{re.search(rf'(R.[a-z_]+).Module.[a-z_]+, .{name},', relax)[1]}` pairs it"


@answers("07.2")
def what_a_ref_holds(question):
    lesson = kit.lessons.evaluation()
    name, x = re.search(r"In \*\*(.*?)\*\*.*`%x` is (\d)", question).groups()
    lesson.set(name=name, x=int(x))
    captured = re.search(r"captures (.*)\.", saying(lesson.slides, "captures")[0].caption)[1]
    yield f"captures `{captured}`"
    stores = (pane for slide in lesson.slides for pane in slide.panes if pane.title == "Store")
    yield f"It holds {', then '.join(dict.fromkeys(store.entries[0].value for store in stores))},"
    yield lesson.slides[-1].caption.replace("@main", "`@main`")


@answers("08.1")
def what_folding_removes(_question):
    (folding,) = saying(kit.lessons.passes().slides, "Folding")
    yield f"It removes {names(title for title, _ in shapes(pane(folding, 'Before'), 'gone'))},"
    kept = [title for title, _ in shapes(pane(folding, "After")) if "multiply" in title]
    yield f"{names(kept)} stays"


@answers("08.2")
def what_fusion_saves(question):
    lesson = as_asked(kit.lessons.passes(), question)
    (fusion,) = saying(lesson.slides, "Fusion")
    joined, made = shapes(pane(fusion, "Before"), "gone"), shapes(pane(fusion, "After"), "now")
    yield f"Fusion joins {len(joined)} kernels into {len(made)},"
    yield f"still has {re.search(r'has (.) loops', fusion.caption)[1]} loops"
    rows, columns = re.search(r"%x: Tensor..(\d+), (\d+)", text(lesson.slides[0])).groups()
    yield f"each of the {int(rows) * int(columns):,} elements"


@answers("09.1")
def what_tvm_ignores(question):
    name = re.search(r"program of \*\*(.*?)\*\*", question)[1]
    changes = next(s for s in faulting.slides(name, threading.Event()) if "A diff" in s.caption)
    old, *_, new = (line for hunk in pane(changes, "Part of").diff.hunks for line in hunk.lines)
    assert (old.sign, new.sign, "* gain[" in new.text) == ("-", "+", True)
    yield f"TVM ignores `{re.search('scale=[A-Za-z]+', old.text)[0]}`"
    inputs = faulting.INPUTS[name] | {"gain": [1, 1]}
    table = kit.run(kit.parse(faulting.PROGRAMS[name]), "llvm-quick", inputs, timed=False)
    yield f"With a gain of all ones the verdict is `{table.verdict.iloc[0]}`"


@answers("09.2")
def where_each_check_goes_wrong(_question):
    lesson = kit.lessons.rounding()
    stories = {
        ("✗ a false alarm", "✓ correct"): "it raises a false alarm",
        ("✗ a missed bug", "✓ correct"): "it misses the bug",
        ("✓ correct", "✗ a missed bug"): "the error hides within the bound",
    }
    cancelling = "large, and they cancel"
    for numbers, percent in ((cancelling, 0), ("tiny", 50), (cancelling, 0.1)):
        lesson.set(numbers=numbers, percent=percent)
        (slide,) = lesson.slides
        marks = tuple(list(entries(slide, title))[-1] for title in ("A fixed", "An error"))
        yield f"**{numbers}** and an error of {percent}%, {stories[marks]}"


@pytest.mark.parametrize(
    "exercise",
    [pytest.param(key, marks=[pytest.mark.slow] * (key >= "08")) for key in EXERCISES | CHECKS],
)
def test_an_answer_agrees_with_its_widget(exercise):
    question, unchecked = EXERCISES[exercise]
    for claim in CHECKS[exercise](question):
        assert claim in unchecked
        unchecked = unchecked.replace(claim, "")
    assert re.findall(r"`.*?`|\d+|\*\*.*?\*\*", unchecked) == []


def test_the_call_of_map_is_shown_settling_the_unknowns():
    source = NOTEBOOKS["06"].cells[-2].source
    slides = eval(source).slides
    (call,) = saying(slides, "parameters of @map")
    before, after = (dict(shapes(pane(s, "Graph"))) for s in (slides[slides.index(call) - 1], call))
    assert [name for name in ("%item", "sum") if re.fullmatch(r"\?\d+", before[name])] == [
        "%item",
        "sum",
    ]
    assert f"the call of `@map` settles `%item` as `{after['%item']}`" in PROSE["06"]
    assert [title for title, type_ in after.items() if "?" in type_] == ["call @hd"]
    assert "settles %item, sum and %rows" in call.caption

    sound, broken = re.search(r"change `(.*?)` to `(.*?)`", PROSE["06"]).groups()
    assert "stops here" in eval(source.replace(sound, broken)).slides[-1].caption


@pytest.mark.parametrize("number", sorted(NOTEBOOKS))
def test_a_title_has_the_number_of_its_file(number):
    assert PROSE[number].startswith(f"# Lesson {number}: ")
    for said, linked in re.findall(r"\[lesson (\d+).*?\]\((\d+)-", PROSE[number]):
        assert said == linked

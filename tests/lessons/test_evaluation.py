import math
import operator
import re

import pytest

import kit
from kit.backends.origins import relax_lines
from kit.draw.dot_text import from_dot
from kit.draw.parts import Kind, Link
from kit.lessons import evaluating
from kit.lessons.graphs import dot_with_notes
from kit.lessons.moments import MAX_MOMENTS
from tests.lessons.reading import entries, pane, saying, shapes, text


def example(name, x=3, relax=False):
    lesson = kit.lessons.evaluation()
    lesson.set(name=name, x=x, relax=relax)
    return lesson.slides


OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "less_equal": operator.le,
    "greater": operator.gt,
}


def follows(title, operands, frame):
    """Work out a shape's value from its operands' values. None means that a shape has none."""
    match title.rpartition(" = ")[2].split():
        case [name] if name in OPERATORS:
            return str(OPERATORS[name](*map(int, operands)))
        case ["call", "@factorial"]:
            return str(math.factorial(int(*operands)))
        case ["call", "%make"]:
            return f"<fn: %n = {operands[0]}>"
        case ["call", "%add_x" | "%add_10"]:
            return str(int(operands[0]) + int(re.search(r"\d+", operands[1])[0]))
        case ["Square" | "Oblong" as name]:
            return f"{name}({', '.join(operands)})"
        case ["if"]:
            condition, *branches = operands
            taken = branches.pop(condition != "True")
            assert branches == [None]
            return taken
        case ["match"]:
            subject, *arms = operands
            taken = arms.pop(subject.startswith("Oblong"))
            assert arms == [None]
            return taken
        case ["ref_write"] | ["call", "%bump"]:
            assert None not in operands
            return "()"
        case ["%s" | "%w" | "%h" as field]:
            return re.findall(r"\d+", operands[0])[field == "%h"]
        case [variable] if variable in frame:
            return frame[variable]
    return None


@pytest.mark.parametrize("name", evaluating.PROGRAMS)
@pytest.mark.parametrize("x", [0, 3, 5])
def test_at_every_step_each_value_follows_from_the_values_of_its_operands(name, x):
    checked = 0
    for slide in evaluating.slides(kit.parse(evaluating.PROGRAMS[name]), {"x": x}, relax=False):
        graph = pane(slide, "Graph")
        scene = from_dot(graph.dot)
        shown = {
            v: v.title if v.kind is Kind.CONSTANT else graph.notes[v.key].removeprefix("= ")
            for v in scene.root.vertices()
            if graph.styles[v.key] != "idle"
        }
        frame = dict(re.findall(r"(%\w+) = (\d+)(?:,|$)", pane(slide, "Frames").entries[0].value))
        for vertex in filter(shown.get, shown):
            edges = [e for e in scene.edges if e.target is vertex and e.link is not Link.ORDER]
            edges.sort(
                key=lambda e: (e.label or "z", e.link is Link.INDIRECT, int(e.source.key[1:]))
            )
            operands = [shown.get(edge.source) for edge in edges for _ in edge.label.split(",")]
            if vertex.title.endswith("ref_read"):
                is_now = graph.styles[vertex.key] == "now"
                assert not is_now or entries(slide, "Store")[operands[0]] == shown[vertex]
            elif vertex.kind not in (Kind.CONSTANT, Kind.FUNCTION, Kind.VARIABLE, Kind.REF):
                assert shown[vertex] == follows(vertex.title, operands, frame), slide.caption
                checked += 1
            elif expected := follows(vertex.title, operands, frame):
                assert shown[vertex] == expected, slide.caption
    assert checked > 3


def test_the_saved_picture_has_only_the_values_of_its_step():
    graph = pane(example("a closure")[0], "Graph")
    saved = from_dot(dot_with_notes(graph.dot, graph.notes))
    assert [(v.title, v.type) for v in saved.root.vertices() if v.type] == [("%x", "= 3")]


def test_a_second_call_starts_without_the_values_of_the_first():
    _, second = saying(example("a ref"), "gets a new frame")
    idle = [title for title, _ in shapes(pane(second, "Graph"), "idle")]
    assert {"ref_read", "add", "ref_write"} <= set(idle)


@pytest.mark.parametrize("name", evaluating.PROGRAMS)
def test_the_last_step_shows_what_tvm_returns(name):
    table = kit.run(kit.parse(evaluating.PROGRAMS[name]), "llvm-quick", {"x": 5}, timed=False)
    assert table.verdict.iloc[-1] == "ok"
    assert example(name, 5)[-1].caption == f"@main returns {table.outputs.iloc[-1][0]}."


def test_each_closure_has_its_own_capture():
    first, second = saying(example("a closure"), "add(")
    assert entries(first, "Frames")["%add_x(1)"] == "%n = 3, %m = 1"
    assert entries(second, "Frames")["%add_10(1)"] == "%n = 10, %m = 1"
    assert "R.add(n, m)" in text(
        saying(example("a closure", relax=True), "add(")[0], "Relax", "now"
    )


def test_frames_stack_up_and_an_arms_variables_go_out_of_scope():
    deepest = max((list(entries(slide, "Frames")) for slide in example("recursion")), key=len)
    assert deepest == ["@factorial(1)", "@factorial(2)", "@factorial(3)", "@main"]
    slides = example("a match")
    assert "%w" in entries(saying(slides, "first that fits")[0], "Frames")["@main"]
    assert "%w" not in entries(saying(slides, "The match gives")[0], "Frames")["@main"]


def test_a_local_function_captures_itself():
    program = kit.parse("""def @main(%x: int32) {
      let %f = fn (%n: int32) -> int32 { if (%n > 0) { %f(%n - 1) } else { 0 } };
      %f(%x)
    }""")
    made = kit.lessons.evaluation(program, {"x": 1}).slides[1]
    assert made.caption.endswith("It captures %f = <%f>.")
    assert entries(made, "Frames") == {"@main": "%x = 1, %f = <%f>"}


def test_an_endless_program_is_cut_short():
    endless = kit.parse("def @f(%n: int32) -> int32 { @f(%n) } def @main(%x: int32) { @f(%x) }")
    slides = kit.lessons.evaluation(endless, {"x": 1}).slides
    assert len(slides) == MAX_MOMENTS + 1
    assert f"first {MAX_MOMENTS} steps" in slides[-1].caption


@pytest.mark.parametrize("seed", range(6))
def test_generated_programs_are_shown_with_the_exact_relax_that_tvm_gets(seed):
    program = kit.generate(seed, adt=1, closures=1, refs=1, recursion=1, ops=8)
    assert program.relax().endswith("".join(f"{line}\n" for line, _ in relax_lines(program)))
    lesson = kit.lessons.evaluation(program)
    assert lesson.slides[-1].caption.startswith(
        ("@main returns", "The lesson stops here: it shows")
    )
    assert not lesson.banner.problem

import pytest

import kit
from kit.backends.origins import relax_lines
from kit.lessons import evaluating
from kit.lessons.moments import MAX_MOMENTS
from tests.lessons.reading import entries, pane, text


def example(name, x=3):
    lesson = kit.lessons.evaluation()
    lesson.set(name=name, x=x)
    return lesson.slides


def saying(slides, words):
    return [slide for slide in slides if words in slide.caption]


@pytest.mark.parametrize("name", evaluating.PROGRAMS)
def test_the_last_step_shows_what_tvm_returns(name):
    table = kit.run(kit.parse(evaluating.PROGRAMS[name]), "llvm-quick", {"x": 5}, timed=False)
    assert table.verdict.iloc[-1] == "ok"
    assert example(name, 5)[-1].caption == f"@main returns {table.outputs.iloc[-1][0]}."


def test_each_closure_has_its_own_capture():
    first, second = saying(example("a closure"), "add(")
    assert entries(first, "Variables") == {"%n": "3", "%m": "1"}
    assert entries(second, "Variables") == {"%n": "10", "%m": "1"}
    threes = [list(pane(slide, "Graph").notes.values()).count("= 3") for slide in (first, second)]
    assert threes == [2, 1]  # On %x, and on %n while that is this frame's value.
    assert "R.add(n, m)" in text(first, "Relax", "now")
    assert "# captured" in text(first, "Relax")


def test_the_store_is_shown_as_it_was_at_each_step():
    slides = example("a ref", 5)
    held = [entries(slide, "Store").get("cell 1") for slide in slides]
    assert list(dict.fromkeys(held)) == [None, "0", "5", "15"]
    assert "ref_write" in text(saying(slides, "Now cell 1")[0], "Relax", "now")


def test_frames_stack_up_and_an_arms_variables_go_out_of_scope():
    deepest = max((list(entries(slide, "Frames")) for slide in example("recursion")), key=len)
    assert deepest == ["@factorial(1)", "@factorial(2)", "@factorial(3)", "@main"]
    slides = example("a match")
    assert "%width" in entries(saying(slides, "first matches")[0], "Variables")
    assert "%width" not in entries(saying(slides, "The match gives")[0], "Variables")


def test_a_local_function_captures_itself():
    program = kit.parse("""def @main(%x: int32) {
      let %f = fn (%n: int32) -> int32 { if (%n > 0) { %f(%n - 1) } else { 0 } };
      %f(%x)
    }""")
    made = kit.lessons.evaluation(program, {"x": 1}).slides[1]
    assert made.caption.endswith("It captures %f = <%f>.")
    assert entries(made, "Variables") == {"%x": "1", "%f": "<%f>"}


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

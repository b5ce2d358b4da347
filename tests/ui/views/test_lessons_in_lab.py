import pytest
from playwright.sync_api import expect

from tests.ui.views.lab import press
from tests.ui.views.lessons import go_to, run_lesson

pytestmark = pytest.mark.slow


def story(lesson):
    return lesson.locator(".rl-story")


def test_the_student_steps_and_chooses(page):
    lesson = run_lesson(page, "05-lesson-generation.ipynb").first
    go_to(lesson, 1)
    expect(lesson.locator(".node.hole")).to_have_count(1)
    press(lesson, "Next")
    expect(story(lesson)).to_contain_text("?1 wanted")
    press(lesson.get_by_role("region", name="Rule"), "if")
    expect(lesson.get_by_role("button", name="if", pressed=True)).to_be_focused()
    expect(lesson.locator(".node.kind-branch.now")).to_have_count(1)
    page.keyboard.press("PageDown")
    expect(story(lesson)).to_contain_text("?2 wanted")
    page.keyboard.press("PageUp")
    expect(story(lesson)).to_contain_text("Rule “if”")

    # A cell's source is on the page too, in its hidden editor.
    prose = page.locator(".jp-RenderedMarkdown")
    answer = prose.get_by_text("no operator returns a function")
    prose.get_by_text("Exercise 1.").scroll_into_view_if_needed()
    expect(answer).to_be_hidden()
    prose.get_by_text("Answer", exact=True).first.click()
    expect(answer).to_be_visible()


def test_a_slider_breaks_a_shape(page):
    lesson = run_lesson(page, "06-lesson-inference.ipynb").first
    go_to(lesson, -1)
    expect(lesson.locator(".node", has_text="nn.softmax")).to_contain_text("f32[1×10]")
    lesson.get_by_label("padding").press("ArrowLeft")
    expect(lesson.locator(".node.wrong")).to_contain_text("add")
    expect(story(lesson)).to_contain_text("do not broadcast")


def test_values_and_the_store_follow_the_steps(page):
    lesson = run_lesson(page, "07-lesson-evaluation.ipynb").first
    lesson.get_by_label("program").select_option("a ref")
    expect(lesson.locator(".node.kind-ref")).to_have_count(4)
    go_to(lesson, -2)
    expect(lesson.locator(".node.now")).to_contain_text("= 13")
    expect(lesson.get_by_role("region", name="Store").locator("dd")).to_have_text("13")
    expect(lesson.get_by_role("region", name="Relax").locator("mark").first).to_contain_text(
        "ref_read"
    )


def test_passes_are_drawn_and_timed(page):
    lesson = run_lesson(page, "08-lesson-passes.ipynb").first
    go_to(lesson, -1)
    expect(lesson.get_by_role("region", name="Fused: 1 call")).to_contain_text("fused_add")
    expect(lesson.locator(".rl-meter")).to_have_count(3)


def test_a_fault_is_marked_and_floats_are_checked(page):
    lessons = run_lesson(page, "09-lesson-fault.ipynb")
    go_to(lessons.first, 3)
    expect(lessons.first.locator(".node.wrong")).to_contain_text("layer_norm")
    lessons.last.get_by_label("numbers").select_option("large, and they cancel")
    expect(lessons.last.get_by_role("region", name="A fixed")).to_contain_text("a false alarm")

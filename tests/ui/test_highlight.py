import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.ui.base.highlight import highlight, highlight_line

PIECES = ["%x", "@f", "def ", "/*", "*/", "//", '"', "\\", "\n", "\r\n", "\t", "#[", "```", "𝑥é<b>"]


def joined(runs):
    return "".join(text for _, text in runs)


@pytest.mark.parametrize("language", ["relay", "python", "llvm", "gas", "cpp", "markdown"])
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_the_runs_join_to_exactly_the_text(language, text):
    assert joined(highlight(text, language)) == text
    assert joined(highlight_line(text, language)) == text


def test_relay_is_told_apart_into_its_kinds_of_word():
    runs = highlight("def @f(%if: int32) { Cons(iffy(1.5e3f), Nil) } // if", "relay")
    assert [run for run in runs if run[0]] == [
        ("keyword", "def"),
        ("function", "@f"),
        ("variable", "%if"),
        ("type", "int32"),
        ("type", "Cons"),
        ("number", "1.5e3f"),
        ("type", "Nil"),
        ("comment", "// if"),
    ]


def test_tvmscripts_types_and_operators_stand_out():
    runs = highlight("y: R.Tensor = R.nn.relu(FOR.x)", "python")
    assert [run for run in runs if run[0]] == [("type", "R.Tensor"), ("function", "R.nn.relu")]


def test_the_end_of_a_huge_text_stays_plain():
    text = f"// {'a' * 400_000}\nlet"
    runs = highlight(text, "relay")
    assert joined(runs) == text
    assert [style for style, _ in runs] == ["comment", ""]

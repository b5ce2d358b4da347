import subprocess
import sys

import pytest

import kit
from tests.lessons.reading import entries, pane, text


def calls(lesson):
    return [slide.columns[1][0].title for slide in lesson.slides[1:]]


@pytest.mark.slow
def test_folding_and_fusion_remove_calls():
    lesson = kit.lessons.passes()
    lesson.set(size=32)
    assert calls(lesson) == ["Legalized: 7 calls", "Folded: 4 calls", "Fused: 1 call"]
    assert "tir_sin" in lesson.slides[1].columns[1][0].dot
    assert "sin" not in lesson.slides[2].columns[1][0].dot.replace("Sans", "")
    assert [entry.bar > 0 for entry in pane(lesson.slides[-1], "Run time").entries] == [True] * 3
    lesson.set(fold=False)
    assert calls(lesson) == ["Legalized: 7 calls", "Fused: 1 call"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdict", "blamed", "left"),
    [
        ("a wrong value", "mismatch", "%normed = nn.layer_norm", "scale=False"),
        ("a crash", "crash", "StaticPlanBlockMemory", "if ("),
    ],
)
def test_a_fault_is_followed_to_its_script(name, verdict, blamed, left, tmp_path):
    lesson = kit.lessons.fault()
    lesson.set(name=name)
    opening, judged, located, *_, smallest, script = lesson.slides
    assert verdict in entries(judged, "The two results")
    assert blamed in " ".join(entries(located, "Evidence"))
    assert left in text(smallest)
    assert len(text(smallest)) < len(text(opening))
    (tmp_path / "repro.py").write_text(text(script, "repro.py"))
    ran = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode < 0 if verdict == "crash" else "a wrong value" in ran.stderr


@pytest.mark.parametrize(
    ("numbers", "percent", "fixed", "bounded"),
    [
        ("ordinary", 0.1, "✓ correct", "✓ correct"),
        ("large, and they cancel", 0, "✗ a false alarm", "✓ correct"),
        ("large, and they cancel", 0.1, "✓ correct", "✗ a missed fault"),
        ("tiny", 50, "✗ a missed fault", "✓ correct"),
    ],
)
def test_where_each_check_goes_wrong(numbers, percent, fixed, bounded):
    lesson = kit.lessons.rounding()
    lesson.set(numbers=numbers, percent=percent)
    (slide,) = lesson.slides
    assert fixed in entries(slide, "A fixed tolerance")
    assert bounded in entries(slide, "An error bound")

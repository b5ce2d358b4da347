"""A report that fails by itself is never `ok`, however its driver is written."""

import subprocess
import sys

import pytest

import kit
from tests.intake.drivers import BEYOND_READING, FAULTY, SOUND, report, styles

FAILING = [(name, style) for seed, name in enumerate(FAULTY) for style in styles(22, seed)]


def cases(listed):
    return [
        pytest.param(*item, id=" ".join([item[0], *item[1]]), marks=pytest.mark.slow if n else ())
        for n, item in enumerate(listed)
    ]


def is_right_by_itself(file, program):
    done = subprocess.run([sys.executable, file], capture_output=True, text=True, check=False)
    printed = [x.removeprefix("result ") for x in done.stdout.splitlines() if x[:7] == "result "]
    if not printed:  # Only TVM may stop it, and not a typo in the driver.
        assert "axis 1 is out of range" in done.stdout + done.stderr
    return bool(printed) and eval(printed[0], {"inf": float("inf")}) == program.right


def verdicts(file):
    rows = (kit.run(kit.load(file, trust=trust), timed=False).iloc[0] for trust in (False, True))
    return [(row.verdict, row.message) for row in rows]


@pytest.mark.slow
@pytest.mark.sweep(every=11)
@pytest.mark.parametrize(("name", "style"), cases(FAILING))
def test_a_failing_report_fails_without_the_kit(name, style, tmp_path):
    (file := tmp_path / "report.py").write_text(report(FAULTY[name], style))
    assert not is_right_by_itself(file, FAULTY[name])


@pytest.mark.parametrize(("name", "style"), cases(FAILING))
def test_a_failing_report(name, style, tmp_path):
    (file := tmp_path / "report.py").write_text(report(FAULTY[name], style))
    (read, why), (observed, message) = verdicts(file)
    fault = "error" if name == "split" else "mismatch"
    assert observed == fault, message
    assert read in (fault, *["inconclusive"] * bool(BEYOND_READING.intersection(style))), why


@pytest.mark.parametrize(("name", "style"), cases([("sound", style) for style in styles(22, 9)]))
def test_a_sound_report(name, style, tmp_path):
    (file := tmp_path / "report.py").write_text(report(SOUND, style))
    (read, why), (observed, message) = verdicts(file)
    assert observed == "ok", message
    assert read in ("ok", *["inconclusive"] * bool(BEYOND_READING.intersection(style))), why
    assert read == "ok" or "of the report is not understood" in why

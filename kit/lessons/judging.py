"""Lesson 09, second part: why floats need error bounds."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from kit.formats.relay.program import Program
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Slide, Table
from kit.ops.tolerance import tolerance
from kit.runner.session import stream
from kit.semantics.comparison import compare_outputs
from kit.semantics.interpreter import evaluate

NUMBERS = ("ordinary", "large, and they cancel", "tiny")
CONTROLS = (
    Control("numbers", "numbers", "The numbers to add", NUMBERS),
    Control("count", "how many", "The length of the sum", (4, 16, 64, 256), 64),
    Control("percent", "planted error, %", "Added to TVM's result", (0, 0.01, 0.1, 1, 10, 50)),
)

#: The relative and absolute tolerance, a value that TVM's own tests often use.
_FIXED = 1e-5


def rounding() -> Lesson:
    """Check a sum that TVM computes against a fixed tolerance, and against an error bound."""
    return Lesson("why floats need error bounds", CONTROLS, slides)


def slides(
    numbers: str, count: int, percent: float, stop: threading.Event, **_: Any
) -> Iterator[Slide]:
    program = Program.from_text(f"def @main(%x: Tensor[({count}), float32]) {{ sum(%x) }}")
    inputs = {"x": _terms(numbers, count).astype("float32")}
    expected = evaluate(program, inputs)
    (wanted,) = expected.outputs
    for row in stream([program], ["llvm-quick"], inputs=inputs, timed=False, stop=stop):
        if not row.outputs:
            yield Slide(f"TVM returned no result. {row.verdict}: {row.message}", [])
            return
        got = np.asarray(row.outputs[0] * (1 + percent / 100), "float32")
        passes_fixed = bool(np.allclose(got, wanted.data, rtol=_FIXED, atol=_FIXED))
        fixed = "ok" if passes_fixed else "mismatch"
        bounded = compare_outputs(expected, [got]).verdict
        sums = [
            Entry("NumPy", str(wanted.data)),
            Entry(f"TVM, with {percent}% added" if percent else "TVM", str(got)),
            Entry("difference", f"{abs(float(got) - float(wanted.data)):.2g}"),
        ]
        columns = [
            Table("The sum", sums, is_measured=True),
            _check_table(
                "A fixed tolerance", _FIXED * (1 + abs(float(wanted.data))), fixed, percent
            ),
            _check_table("An error bound", float(tolerance(wanted)), bounded, percent),
        ]
        truth = (
            "An error was added on purpose, so a good check says mismatch."
            if percent
            else "No error was added, so a good check says ok."
        )
        caption = f"TVM adds {count} float32 numbers. It rounds after each addition, as Python does"
        caption += f" in 0.1 + 0.2, so it may differ a little from NumPy. {truth}"
        yield Slide(caption, [[column] for column in columns])


def _terms(numbers: str, count: int) -> np.typing.NDArray[np.float64]:
    ordinary = np.random.default_rng(0).uniform(0.5, 1.5, count)
    if numbers == "tiny":
        return ordinary * 1e-8
    if numbers == "ordinary":
        return ordinary
    large = 1000 * ordinary[: count // 2]
    return np.concatenate([large, -large[::-1]]) + ordinary


def _check_table(title: str, allowed: float, verdict: str, percent: float) -> Table:
    entries = [Entry("allows", f"± {allowed:.2g}"), Entry("verdict", verdict)]
    if verdict == ("ok" if percent else "mismatch"):
        entries.append(Entry("✗ a missed bug" if percent else "✗ a false alarm", "", "wrong"))
    elif verdict != "inconclusive":
        entries.append(Entry("✓ correct", ""))
    return Table(title, entries, is_measured=True)

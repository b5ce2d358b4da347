"""Lesson 5: catching a compiler bug, from the verdict to a minimal program."""

import threading
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Pane, Slide, Table, Text, counted, relay_text
from kit.reproduce.localise import guilty_pass, trial_of, with_node
from kit.reproduce.reduction import Progress, reduce
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.session import stream
from kit.runner.targets import target
from kit.workers.supervisor import cancel_check_of

# These are real bugs: TVM 0.27 fails on each of these valid programs.
PROGRAMS = {
    "a wrong value": """
        def @main(
          %x: Tensor[(2, 3), float32], %w: Tensor[(2, 3), float32],
          %gain: Tensor[(2), float32], %bias: Tensor[(2), float32]
        ) {
          let %hidden = nn.dense(tanh(%x), %w, units=2) + %bias;
          let %normed = nn.layer_norm(%hidden, %gain, %bias, scale=False);
          let %gated = %normed * sigmoid(%hidden);
          sum(nn.relu(%gated), axis=[1])
        }""",
    "a crash": """
        def @main(%x: Tensor[(3), float32], %limit: float32) {
          let %scaled = %x * 0.5f;
          let %chosen = if (sum(%scaled) > %limit) {
            negative(exp(%scaled)) + %x
          } else {
            abs(tanh(%scaled)) * %x
          };
          nn.relu(%chosen)
        }""",
}
INPUTS: dict[str, dict[str, Any]] = {
    "a wrong value": {
        "x": [[1, 3, 2], [-2, 0, 4]],
        "w": [[1, 0, 2], [0, -1, 1]],
        "gain": [2, 3],
        "bias": [1, -1],
    },
    "a crash": {"x": [1, 3, 2], "limit": 9},
}
CONTROLS = (Control("name", "fault", "Both are real bugs in TVM", tuple(PROGRAMS)),)

_TARGET = "llvm-quick"


def fault() -> Lesson:
    """Follow a real TVM bug from its verdict to a minimal program. Every step runs live."""
    return Lesson("catching a compiler bug", CONTROLS, slides)


def slides(name: str, stop: threading.Event, **_: Any) -> Iterator[Slide]:
    program, inputs = Program.from_text(PROGRAMS[name], "lesson"), INPUTS[name]
    opening = "This program is valid, so all correct compilers agree on its result, up to rounding."
    yield Slide(opening, _shown(program))

    rows = list(stream([program], ["reference", _TARGET], inputs=inputs, timed=False, stop=stop))
    cancel_check_of(stop)()
    expected, row = rows[:2]
    verdict = (
        f"Run it on the NumPy reference and on TVM, and compare. The verdict is {row.verdict}."
    )
    yield Slide(verdict, _shown(program, _results(expected, row)))
    if not row.verdict.is_fault:
        return

    runner = Runner(check_cancel=cancel_check_of(stop))
    trial = trial_of(runner, program, inputs, target(_TARGET), row)
    found = with_node(runner, guilty_pass(runner, trial))
    evidence = Table("Evidence", [Entry(line, "") for line in found.lines])
    where = "To locate the bug, the program is rebuilt with fewer of TVM's passes"
    where += ", and with intermediate values as outputs." if found.node else "."
    diff = [Text("The diff", [(str(found.diff), "")])] if found.diff else []
    marked = Graph("Graph", found.dot(), {found.node.key: "wrong"} if found.node else {})
    yield Slide(where, [[marked], [evidence, *diff]])

    reports: list[Progress] = []
    reduced = reduce(
        program, _TARGET, inputs, row=row, stop=stop, thorough=False, progress=reports.append
    )
    for _nodes, (report, *_later) in groupby(reports, attrgetter("nodes")):
        if reduced.nodes < report.nodes < report.original_nodes:
            caption = "Delete some code, and keep the result if it is valid and still fails."
            yield Slide(f"{caption} So far: {report}.", _shown(report.program))
    given = [Entry(f"%{key}", str(array)) for key, array in reduced.inputs[0].items()]
    outcome = Entry(str(reduced.row.verdict), reduced.row.message, "wrong")
    failure = Table("It still fails", [*given, outcome])
    ending = f"After {counted(reduced.builds, 'build')}, {counted(reduced.nodes, 'node')} are left."
    yield Slide(f"{ending} The bug is now easy to see.", _shown(reduced.program, failure))
    script = Text("repro.py", [(reduced.script, "")])
    yield Slide("Report the bug with this script, which needs only TVM and NumPy.", [[script]])


def _shown(program: Subject, *more: Pane) -> list[list[Pane]]:
    assert isinstance(program, Program)
    text = relay_text(program.listing(show_meta_data=False), {})
    return [[Graph("Graph", program.dot())], [text, *more]]


def _results(expected: Row, actual: Row) -> Table:
    def values(row: Row) -> str:
        return ", ".join(map(str, row.outputs)) if row.outputs else "no result"

    entries = [
        Entry("the reference returns", values(expected)),
        Entry("TVM returns", values(actual)),
        Entry(str(actual.verdict), actual.message, "wrong" if actual.verdict.is_fault else ""),
    ]
    return Table("The two results", entries)

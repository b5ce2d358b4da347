"""Lesson 5: catching a compiler's fault, from the verdict to a minimal program."""

import threading
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from kit.draw import Diagram
from kit.draw.dot_text import to_dot
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.lessons.player import Lesson
from kit.lessons.slides import (
    Control,
    Entry,
    Graph,
    Pane,
    Slide,
    Table,
    Text,
    counted,
    dot_of,
    relay_text,
)
from kit.reproduce.localise import guilty_pass, trial_of, with_node
from kit.reproduce.reduction import Progress, reduce
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.session import stream
from kit.runner.targets import target
from kit.workers.pool import shared_pool
from kit.workers.supervisor import Limits, cancel_check_of

# Nothing is planted: each is a valid program on which TVM 0.27 goes wrong.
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
CONTROLS = (Control("name", "fault", "Both are real faults of TVM", tuple(PROGRAMS)),)

_TARGET = "llvm-quick"


def fault() -> Lesson:
    """Follow a real fault of TVM from its verdict to a minimal program. All of it is run here."""
    return Lesson("catching a compiler bug", CONTROLS, slides)


def slides(name: str, stop: threading.Event, **_: Any) -> Iterator[Slide]:
    program, inputs = Program.from_text(PROGRAMS[name], "lesson"), INPUTS[name]
    opening = (
        "A well-typed program, defined on its inputs. Right compilers agree on it, up to rounding."
    )
    yield Slide(opening, _shown(program))

    rows = list(stream([program], ["reference", _TARGET], inputs=inputs, timed=False, stop=stop))
    cancel_check_of(stop)()
    expected, row = rows[:2]
    verdict = (
        f"Run it twice: on the NumPy reference, and compiled by TVM. The verdict is {row.verdict}."
    )
    yield Slide(verdict, _shown(program, _answers(expected, row)))
    if not row.verdict.is_fault:
        return

    runner = Runner(shared_pool(), Limits(), cancel_check_of(stop), timed=False)
    trial = trial_of(runner, program, inputs, target(_TARGET), row)
    found = with_node(runner, guilty_pass(runner, trial))
    diagram = Diagram(program.scene())
    if found.node:
        diagram.mark(found.node.key, found.node.caption)
    evidence = Table("What was found", [Entry(line, "") for line in found.lines])
    where = "Where? It is built again with fewer of TVM's passes"
    where += ", and inner values are made into outputs." if found.node else "."
    diff = [Text("The diff", [(str(found.diff), "")])] if found.diff else []
    marked = Graph(
        "Graph", to_dot(diagram.scene()), {found.node.key: "wrong"} if found.node else {}
    )
    yield Slide(where, [[marked], [evidence, *diff]])

    reports: list[Progress] = []
    reduced = reduce(
        program,
        _TARGET,
        inputs,
        row=row,
        stop=stop,
        thorough=False,
        progress=reports.append,
    )
    for _nodes, (each, *_later) in groupby(reports, attrgetter("nodes")):
        if reduced.nodes < each.nodes < each.original_nodes:
            story = "Cut something out, and keep the cut if the program is valid and fails alike."
            yield Slide(f"{story} So far: {each}.", _shown(each.program))
    given = [Entry(f"%{key}", str(array)) for key, array in reduced.inputs[0].items()]
    outcome = Entry(str(reduced.row.verdict), reduced.row.message, "wrong")
    failure = Table("It still fails", [*given, outcome])
    ending = f"After {counted(reduced.builds, 'build')}, {counted(reduced.nodes, 'node')} are left."
    yield Slide(f"{ending} The fault is now plain to see.", _shown(reduced.program, failure))
    script = Text("repro.py", [(reduced.script, "")])
    yield Slide("What to send: a script that needs only TVM and NumPy.", [[script]])


def _shown(program: Subject, *more: Pane) -> list[list[Pane]]:
    assert isinstance(program, Program)
    text = relay_text(program.listing(show_meta_data=False), {})
    return [[Graph("Graph", dot_of(program.scene()))], [text, *more]]


def _answers(expected: Row, actual: Row) -> Table:
    def values(row: Row) -> str:
        return ", ".join(map(str, row.outputs)) if row.outputs else "no answer"

    entries = [
        Entry("the reference gives", values(expected)),
        Entry("TVM gives", values(actual)),
        Entry(str(actual.verdict), actual.message, "wrong" if actual.verdict.is_fault else ""),
    ]
    return Table("The two answers", entries)

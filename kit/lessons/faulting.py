"""Lesson 09: catching a compiler bug, from the verdict to a minimal program."""

import re
import threading
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from kit.draw.parts import Scene
from kit.formats.relay.program import Program
from kit.formats.subject import Subject
from kit.lessons.graphs import bare, dot_with_room, own_functions
from kit.lessons.player import Lesson
from kit.lessons.slides import (
    Changes,
    Control,
    Entry,
    Graph,
    Pane,
    Slide,
    Style,
    Table,
    Text,
    counted,
    relay_text,
)
from kit.reproduce.localise import Localisation, guilty_pass, trial_of, with_node
from kit.reproduce.passes.diffs import Diff, Hunk
from kit.reproduce.reduction import Progress, reduce
from kit.runner.rows import Row
from kit.runner.runner import Runner
from kit.runner.session import stream
from kit.runner.targets import target
from kit.semantics.verdict import Verdict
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
#: For each bug, a pattern for the lines of the pass's diff that matter, and how to read them.
CLUES = {
    "a wrong value": (
        r"normed\b.* = R\.(nn|call_tir)\W+(cls\.)?layer_norm|\* gain",
        "The old line says scale=False, which means “do not multiply by gain”. But the new code has"
        " “* gain” near its end.",
    ),
    "a crash": (
        r"\bstorage1\b|\bif |\belse:",
        "The new code creates storage1 in one branch, but uses it in the other as well.",
    ),
}
CONTROLS = (Control("name", "bug", "Both are real bugs in TVM", tuple(PROGRAMS)),)

_TARGET = "llvm-quick"
_MEANINGS = {
    Verdict.MISMATCH: ": the numbers differ by more than rounding can explain",
    Verdict.CRASH: ": the compiled program died, and took its process with it",
}


def fault() -> Lesson:
    """Follow a real TVM bug from its verdict to a minimal program. Every step runs live."""
    return Lesson("catching a compiler bug", CONTROLS, slides)


def slides(name: str, stop: threading.Event, **_: Any) -> Iterator[Slide]:
    program, inputs = Program.from_text(PROGRAMS[name], "lesson"), INPUTS[name]
    opening = (
        "This program breaks no rule of the language, so every correct compiler gives the same"
        " result for it, up to rounding. You need not know what it computes."
    )
    yield Slide(opening, _shown(program))

    rows = list(stream([program], ["reference", _TARGET], inputs=inputs, timed=False, stop=stop))
    cancel_check_of(stop)()
    expected, row = rows[:2]
    verdict = (
        "Run it in two ways: step by step with NumPy, and compiled by TVM. Comparing the two gives"
        f" a verdict, which here is “{row.verdict}”{_MEANINGS.get(row.verdict, '')}."
    )
    yield Slide(verdict, _shown(program, _results(expected, row)))
    if not row.verdict.is_fault:
        return

    runner = Runner(check_cancel=cancel_check_of(stop))
    trial = trial_of(runner, program, inputs, target(_TARGET), row)
    yield from _location(with_node(runner, guilty_pass(runner, trial)), *CLUES[name])

    reports: list[Progress] = []
    reduced = reduce(
        program, _TARGET, inputs, row=row, stop=stop, thorough=False, progress=reports.append
    )
    yield from _shrinking(program, [report.program for report in reports], reduced.program)
    given = ", ".join(f"%{key} = {array}" for key, array in reduced.inputs[0].items())
    (wanted,) = stream([reduced.program], ["reference"], inputs=reduced.inputs[0], timed=False)
    failure = _results(wanted, reduced.row, f"With {given}")
    ending = (
        f"After {counted(reduced.builds, 'attempt')}, only {_shape_count(reduced.program)} nodes"
        " are left. The inputs have been simplified too, and the bug is still there."
    )
    yield Slide(ending, _shown(reduced.program, failure))
    script = Text("repro.py", [(reduced.script, "")], "python", is_file=True)
    report_it = (
        "A good bug report lets others reproduce the bug. This Python script needs only TVM and"
        " NumPy, and it fails until the bug is fixed."
    )
    yield Slide(report_it, [[script]])


def _shrinking(first: Subject, versions: list[Subject], last: Subject) -> Iterator[Slide]:
    story = (
        "A small example is easier to debug. So delete some code, and keep the change if the"
        " program is still valid and still fails. This is called reduction."
    )
    total = _shape_count(first)
    for count, (version, *_later) in groupby(versions, _shape_count):
        if _shape_count(last) < count < total:
            yield Slide(f"{story} Of {total} nodes, {count} are left.", _shown(version))
            story = "More code has gone, and the program still fails."


def _location(found: Localisation, clue: str, reading: str) -> Iterator[Slide]:
    caption = "Where is the bug? Compile again with some of TVM's passes left out, to find the one"
    caption += " to blame."
    entries = [Entry("the pass to look at", found.blame.shown.name)] if found.blame.shown else []
    styles: dict[str, Style] = {}
    if found.node:
        caption += " Then compare each value in turn, as you would with print(), to find the first"
        caption += " that is wrong."
        entries.append(Entry("the first wrong value", found.node.label, "wrong"))
        styles[found.node.key] = "wrong"
    yield Slide(caption, _shown(found.trial.program, Table("Evidence", entries), styles=styles))
    hunks = [
        Hunk(function, kept)
        for function, lines in (found.diff.hunks if found.diff else ())
        if (kept := [line for line in lines if re.search(clue, line.text)])
    ]
    if hunks and found.blame.shown:
        title = f"Part of what {found.blame.shown.name} changed"
        caption = f"A diff shows the lines that a pass removed (−) and added (+). {reading}"
        yield Slide(caption, [[Changes(title, Diff(tuple(hunks)))]])


def _shown(
    program: Subject, *more: Pane, styles: dict[str, Style] | None = None
) -> list[list[Pane]]:
    assert isinstance(program, Program)
    graph = Graph("Graph", dot_with_room(_scene(program)), styles or {})
    return [[graph], [relay_text(program.listing(show_meta_data=False), {}), *more]]


def _scene(program: Subject) -> Scene:
    scene = program.scene()
    return bare(scene, own_functions(scene))


def _shape_count(program: Subject) -> int:
    """Count what the student sees. The reducer's own count differs, as it follows the syntax."""
    return len(list(_scene(program).root.vertices()))


def _results(expected: Row, actual: Row, title: str = "The two results") -> Table:
    def values(row: Row) -> str:
        return ", ".join(map(str, row.outputs)) if row.outputs else "no result"

    entries = [
        Entry("NumPy returns", values(expected)),
        Entry("TVM returns", values(actual)),
        Entry("verdict", str(actual.verdict), "wrong" if actual.verdict.is_fault else ""),
    ]
    return Table(title, entries)

"""Lesson 4: how passes change the graph and the run time."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kit.draw import Diagram
from kit.draw.parts import Kind, Scene
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.formats.tvmscript.outline import outline
from kit.formats.tvmscript.syntax import Syntax
from kit.ir import nodes as n
from kit.ir.metadata import write_metadata
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Slide, Style, Table, counted
from kit.reproduce.passes.tracing import one_target, trace_build
from kit.runner.rows import Row, duration, to_frame
from kit.runner.runner import Runner
from kit.runner.session import stream
from kit.runner.speedups import compare
from kit.semantics.verdict import Verdict
from kit.workers.supervisor import cancel_check_of

# A position encoding, which depends on no input, followed by a chain of elementwise operators.
ENCODING = """
def @main(%x: Tensor[({size}, {size}), float32]) {{
  let %steps = meta[relay.Constant][0];
  let %waves = sin(expand_dims(%steps, axis=1) * %steps);
  let %marked = %x + %waves;
  let %scaled = %marked * 0.5f;
  nn.relu(%scaled - %x)
}}
"""
CONTROLS = (
    Control("size", "size", "The rows and columns of %x", (4, 32, 128, 512, 1024), 32),
    Control("fold", "fold constants", "Run FoldConstant", default=True),
    Control("fuse", "fuse operators", "Run FuseOps and FuseTIR", default=True),
)


@dataclass(frozen=True)
class _Stage:
    name: str
    passes: tuple[str, ...]
    caption: str


_KERNELS = _Stage(
    "legalized",
    ("ConvertToDataflow", "LegalizeOps", "AnnotateTIROpPattern"),
    "LegalizeOps gives each operator a kernel: a loop that writes its whole result to memory.",
)
_FOLDED = _Stage(
    "folded",
    ("FoldConstant",),
    "FoldConstant evaluates, at compile time, each kernel whose operands are all constants.",
)
_FUSED = _Stage(
    "fused",
    ("FuseOps", "FuseTIR"),
    "FuseOps groups neighbouring kernels, and FuseTIR merges each group into a single kernel.",
)
_TITLE = "what passes do"


def passes(program: Program | None = None) -> Lesson:
    """See TVM fold and fuse a small program, or one of your own, and time each result."""
    if program is None:
        return Lesson(_TITLE, CONTROLS, lambda size, **rest: slides(_encoding(size), **rest))
    if not isinstance(program, Program):
        raise InputError("This lesson needs a Relay program, from kit.parse or kit.generate.")
    return Lesson(_TITLE, CONTROLS[1:], partial(slides, program))


def _encoding(size: int) -> Program:
    steps = n.Constant.of(np.arange(size) / size, "float32")
    return Program.from_text(ENCODING.format(size=size) + write_metadata([steps]))


def slides(
    program: Program, fold: bool, fuse: bool, stop: threading.Event, **_: Any
) -> Iterator[Slide]:
    before = Graph("The Relay program", program.dot())
    opening = "The next steps compile this program with TVM, and draw the result of each pass."
    yield Slide(opening, [[before]])
    names: list[str] = []
    timings: list[Row] = []
    for stage in [_KERNELS, *[_FOLDED] * fold, *[_FUSED] * fuse]:
        names += stage.passes
        target = one_target("llvm", passes=names, label=stage.name)
        trace = trace_build(Runner(check_cancel=cancel_check_of(stop)), program, target)
        modules = [step.after for step in trace.steps if step.call == len(names) - 1]
        if not (modules and modules[-1] and modules[-1].text):
            yield Slide(f"TVM returned no module for this step: {trace.summary}.", [[before]])
            return
        scene = _scene(modules[-1].text)
        calls = sum(vertex.kind is Kind.CALL for vertex in scene.root.vertices())
        after = Graph(f"{stage.name.capitalize()}: {counted(calls, 'call')}", Diagram(scene).dot())
        # If the build hits a known fault, the last row is the retry with its workaround.
        rows = list(stream([program], [target], stop=stop))
        cancel_check_of(stop)()
        timings.append(rows[-1])
        yield Slide(stage.caption, [[before], [after], [_times(timings)]])
        before = after


def _scene(text: str) -> Scene:
    syntax = Syntax(text, "the module")
    scene = outline(syntax, syntax.entry("main"), {})
    for vertex in scene.root.vertices():
        if vertex.title.startswith("call_tir "):
            vertex.title, vertex.name = vertex.title.removeprefix("call_tir "), ""
    return scene


def _times(rows: list[Row]) -> Table:
    slowest = max(row.run_ms or 0 for row in rows)
    entries = []
    for earlier, row in zip([None, *rows], rows, strict=False):
        if not _is_timed(row):
            style: Style = "wrong" if row.verdict.is_fault else ""
            entries.append(Entry(row.target, f"{row.verdict}: {row.message}", style))
            continue
        gain = f", {_gain(earlier, row)}" if earlier and _is_timed(earlier) else ""
        time = duration(row.run_ms, row.run_spread_ms)
        entries.append(Entry(row.target + gain, time, bar=(row.run_ms or 0) / slowest))
        if row.stepped_around:
            entries.append(
                Entry(f"This hit the known fault {row.known}. {row.message}.", "", "wrong")
            )
    return Table("Run time", entries)


def _is_timed(row: Row) -> bool:
    return row.verdict is Verdict.OK and bool(row.run_ms)


def _gain(earlier: Row, row: Row) -> str:
    compared = compare(to_frame([earlier, row]), earlier.target).iloc[-1]
    if compared.within_noise:
        return "within noise"
    speedup = compared.speedup
    return f"{speedup:.1f}× faster" if speedup > 1 else f"{1 / speedup:.1f}× slower"

"""Lesson 07: evaluation, and what each construct becomes in Relax."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

from kit.backends import Unsupported
from kit.backends.origins import relax_lines
from kit.draw.parts import Box, Scene
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.lessons.graphs import bare, dot_with_room
from kit.lessons.moments import Moment, moments
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Slide, Style, Table, Text, relay_text
from kit.semantics.inputs import GivenInputs

PROGRAMS = {
    "a closure": """
        def @main(%x: int32) {
          let %make = fn (%n: int32) { fn (%m: int32) { %n + %m } };
          let %add_x = %make(%x);
          let %add_10 = %make(10);
          %add_x(1) * %add_10(1)
        }""",
    "a match": """
        type Shape { Square(int32), Oblong(int32, int32) }
        def @main(%x: int32) {
          let %shape = if (%x > 2) { Oblong(%x, 2) } else { Square(%x) };
          match (%shape) {
            Square(%s) => %s * %s,
            Oblong(%w, %h) => %w * %h,
          }
        }""",
    "recursion": """
        def @factorial(%n: int32) -> int32 {
          if (%n <= 1) { 1 } else { %n * @factorial(%n - 1) }
        }
        def @main(%x: int32) { @factorial(%x) }""",
    "a ref": """
        def @main(%x: int32) {
          let %total = ref(0);
          let %bump = fn (%by: int32) { ref_write(%total, ref_read(%total) + %by) };
          let %once = %bump(%x);
          let %twice = %bump(10);
          ref_read(%total)
        }""",
}
CONTROLS = (
    Control("name", "program", "The program to step through", tuple(PROGRAMS)),
    Control("x", "%x", "The input", range(7), 3),
    Control("relax", "show Relax", "Show the code that TVM receives, in place of the graph"),
)

_TITLE = "evaluation"
_IN_RELAX: dict[type[n.Node], str] = {
    n.Function: "captured values are extra parameters",
    n.Construct: "a numbered tag, and the fields",
    n.Match: "an if that tests the tag",
    n.RefCreate: "a list of one element",
    n.RefRead: "reading a list of one element",
    n.RefWrite: "writing a list of one element",
}


def evaluation(program: Program | None = None, inputs: GivenInputs | None = None) -> Lesson:
    """Step through closures, matches, recursion and refs, or through a program of your own."""
    if program is None:
        return Lesson(_TITLE, CONTROLS, _example_slides)
    if not isinstance(program, Program):
        raise InputError("This lesson needs a Relay program, from kit.parse or kit.generate.")
    return Lesson(_TITLE, CONTROLS[2:], partial(slides, program, inputs))


def _example_slides(name: str, x: int, relax: bool, **_: Any) -> Iterator[Slide]:
    return slides(Program.from_text(PROGRAMS[name]), {"x": x}, relax)


def slides(program: Program, inputs: GivenInputs | None, relax: bool, **_: Any) -> Iterator[Slide]:
    run = moments(program, program.inputs(inputs)[0])
    listing = program.listing(show_meta_data=False)
    beside: Iterator[Graph | Text] = (
        _relax_texts(program, run) if relax else _graphs(program.scene(), run)
    )
    for moment, pane in zip(run, beside, strict=True):
        text = relay_text(listing, {} if moment.node is program.main else {moment.node: "now"})
        yield Slide(moment.caption, [[pane], [text, *_state(moment)]])


def _graphs(whole: Scene, run: Sequence[Moment]) -> Iterator[Graph]:
    """Draw the running function at each moment, with the values of the running call."""
    boxes = {box.node: box for box in whole.root.walk() if isinstance(box, Box)}

    @cache
    def drawn(function: n.Function) -> tuple[Scene, str]:
        scene = bare(whole, [boxes[function]])
        own = (moment for moment in run if moment.function is function)
        return scene, dot_with_room(scene, (_notes(scene, moment) for moment in own))

    for moment in run:
        scene, dot = drawn(moment.function)
        marked = [moment.node] if moment.parameters is None else moment.parameters
        styles: dict[str, Style] = {
            v.key: "now" if v.node in marked else "" if v.node in moment.values else "idle"
            for v in scene.root.vertices()
        }
        yield Graph(f"Graph, during {moment.frames[-1][0]}", dot, styles, _notes(scene, moment))


def _notes(scene: Scene, moment: Moment) -> dict[str, str]:
    # A constant's title is its value.
    return {
        vertex.key: f"= {moment.values[vertex.node]}" if vertex.node in moment.values else ""
        for vertex in scene.root.vertices()
        if vertex.node and not isinstance(vertex.node, n.Constant)
    }


def _relax_texts(program: Program, run: Sequence[Moment]) -> Iterator[Text]:
    try:
        lines = relax_lines(program)
    except Unsupported as gap:
        lines = [(f"# This program cannot be translated to Relax: {gap}", None)]
    return (_relax_text(lines, None if m.node is program.main else m.node) for m in run)


def _relax_text(lines: list[tuple[str, n.Node | None]], node: n.Node | None) -> Text:
    becomes = _IN_RELAX.get(type(node)) if node else None
    pieces: list[tuple[str, Style]] = [
        piece
        for line, origin in lines
        for piece in (
            # Half of the indentation leaves more room for large type.
            (" " * ((len(line) - len(line.lstrip())) // 2), ""),
            (f"{line.lstrip()}\n", "now" if node and origin is node else ""),
        )
    ]
    return Text(f"Relax: {becomes}" if becomes else "Relax", pieces, "python")


def _state(moment: Moment) -> list[Table]:
    (call, variables), *older = reversed(moment.frames)
    frames = [Entry(call, variables, "now"), *(Entry(*frame) for frame in older)]
    cells = [Entry(*cell) for cell in moment.store.items()]
    return [*[Table("Store", cells)] * bool(cells), Table("Frames, newest first", frames)]

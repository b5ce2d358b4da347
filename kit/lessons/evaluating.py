"""Lesson 3: evaluation, beside what each construct becomes in Relax."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from kit.backends import Unsupported
from kit.backends.origins import relax_lines
from kit.draw import Diagram
from kit.draw.labels import shorten
from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.lessons.moments import Moment, moments
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Slide, Style, Table, Text, relay_text
from kit.semantics.inputs import GivenInputs

PROGRAMS = {
    "a closure": """
        def @main(%x: int32) {
          let %adder = fn (%n: int32) { fn (%m: int32) { %n + %m } };
          let %add_x = %adder(%x);
          let %add_10 = %adder(10);
          %add_x(1) * %add_10(1)
        }""",
    "a match": """
        type Shape { Square(int32), Oblong(int32, int32) }
        def @main(%x: int32) {
          let %shape = if (%x > 2) { Oblong(%x, 2) } else { Square(%x) };
          match (%shape) {
            Square(%side) => %side * %side,
            Oblong(%width, %height) => %width * %height,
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
)

_TITLE = "evaluation"
_NOTE_WIDTH = 22
_IN_RELAX: dict[type[n.Node], str] = {
    n.Function: "a global function, with its captures as parameters",
    n.Construct: "a pair of a tag and the fields",
    n.Match: "an if on the tag, and a cast of the fields",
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
    return Lesson(_TITLE, (), partial(slides, program, inputs))


def _example_slides(name: str, x: int, **_: Any) -> Iterator[Slide]:
    return slides(Program.from_text(PROGRAMS[name]), {"x": x})


def slides(program: Program, inputs: GivenInputs | None, **_: Any) -> Iterator[Slide]:
    run = moments(program, program.inputs(inputs)[0])
    listing, scene = program.listing(show_meta_data=False), program.scene()
    vertices = [vertex for vertex in scene.root.vertices() if vertex.type]
    for vertex in vertices:
        # Reserve room for the vertex's longest value. A constant already shows its value.
        values = (moment.values.get(vertex.node, "") for moment in run if vertex.node)
        is_constant = isinstance(vertex.node, n.Constant)
        vertex.type = "" if is_constant else f"= {shorten(max(values, key=len), _NOTE_WIDTH)}"
    dot = Diagram(scene).dot()
    try:
        relax = relax_lines(program)
    except Unsupported as gap:
        relax = [(f"# This program cannot be lowered to Relax: {gap}", None)]
    for moment in run:
        values_now = {v.key: moment.values.get(v.node, "") for v in vertices if v.node}
        notes = {
            key: text and f"= {shorten(text, _NOTE_WIDTH)}" for key, text in values_now.items()
        }
        styles: dict[str, Style] = {key: "" if note else "idle" for key, note in notes.items()}
        at_main = moment.node is program.main
        if not (at_main and moment is run[0]):
            styles |= {v.key: "now" for v in vertices if v.node is moment.node}
        texts = [
            relay_text(listing, {} if at_main else {moment.node: "now"}),
            _relax_text(relax, None if at_main else moment.node),
        ]
        yield Slide(moment.caption, [[Graph("Graph", dot, styles, notes)], texts, _state(moment)])


def _relax_text(lines: list[tuple[str, n.Node | None]], node: n.Node | None) -> Text:
    becomes = _IN_RELAX.get(type(node)) if node else None
    pieces: list[tuple[str, Style]] = [
        (f"{line}\n", "now" if node and origin is node else "") for line, origin in lines
    ]
    return Text(f"Relax: {becomes}" if becomes else "Relax", pieces)


def _state(moment: Moment) -> list[Table]:
    return [
        Table("Variables in this frame", [Entry(*pair) for pair in moment.variables.items()]),
        Table("Store", [Entry(*pair) for pair in moment.store.items()], "no cells"),
        Table("Frames, newest first", [Entry(call, "") for call in reversed(moment.calls)]),
    ]

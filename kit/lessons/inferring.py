"""Lesson 2: type inference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from kit.draw import Diagram
from kit.draw.flow import PRELUDE_KEY, data_flow
from kit.draw.labels import short_type, shorten
from kit.draw.parts import Box
from kit.errors import InputError
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.literals import format_attribute
from kit.ir.parser import parse_module
from kit.ir.span import ProgramError
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Slide, Style, Table, relay_text
from kit.semantics import prelude
from kit.semantics.checker import check
from kit.semantics.typed import TypedProgram
from kit.semantics.unify import has_unknowns

NETWORK = """
def @main(
  %image: Tensor[(1, 3, {size}, {size}), float32],
  %filters: Tensor[({filters}, {channels}, 3, 3), float32],
  %weights: Tensor[(10, {features}), float32]
) {{
  let %conv = nn.conv2d(%image, %filters, padding=[{padding}, {padding}]);
  let %skip = add(nn.relu(%conv), mean(%image, axis=[1], keepdims=True));
  let %pooled = nn.max_pool2d(%skip, pool_size=[2, 2], strides=[2, 2]);
  nn.softmax(nn.dense(nn.batch_flatten(%pooled), %weights, units=10))
}}"""
CONTROLS = (
    Control("size", "image", "The image's height and width", range(4, 13), 8),
    Control("channels", "channels", "The channels that each filter expects", range(1, 6), 3),
    Control("filters", "filters", "How many filters there are", range(1, 5), 4),
    Control("padding", "padding", "Zeros around the image, on each side", range(3), 1),
    Control("features", "features", "The inputs that the dense layer expects", range(2, 145), 64),
)

_TITLE = "type inference"
_NOTE_WIDTH = 26


def inference(text: str | None = None) -> Lesson:
    """Watch the checker type a small network whose shapes you can break, or your own Relay text."""
    if text is None:
        return Lesson(_TITLE, CONTROLS, lambda stop, **sizes: slides(NETWORK.format(**sizes)))
    if not isinstance(text, str):
        raise InputError("The lesson takes Relay text, such as a program's astext().")
    return Lesson(_TITLE, (), partial(slides, text))


class _PartlyTyped(TypedProgram):
    """A program that can be drawn even if it did not pass the type checker."""

    def is_pure(self, node: n.Node) -> bool:
        return True


def slides(text: str, **_: Any) -> Iterator[Slide]:
    module = prelude.link(parse_module(text, "<text>", prelude.prelude().data_types.values()))
    # This keeps the types in the order in which the checker infers them.
    found: dict[n.Node, t.Type] = {}
    failure = None
    try:
        final = check(module, found.__setitem__)
    except ProgramError as error:
        final, failure = {}, error
    unknown = t.TypeParam("?")
    program = _PartlyTyped(module, defaultdict(lambda: unknown, found | final))
    maker = _SlideMaker(program)
    known: dict[n.Node, t.Type] = {
        var: var.annotation for var in found if isinstance(var, n.Var) and var.annotation
    }
    opening = "At first only the annotations are known. The checker goes in post-order:"
    yield maker.slide(f"{opening} a node gets its type after all its operands have theirs.", known)
    for node, type_ in found.items():
        is_new = node in maker.vertices and node not in known
        known[node] = type_
        if is_new:
            yield maker.slide(_caption(node, maker.vertices[node].title, type_), known, node)
    if not failure:
        yield maker.slide(f"The program is well typed: @main is {program.signature}.", final)
        return
    blamed = [node for node in module.walk() if failure.span and node.span == failure.span]
    caption = f"Inference stops here, with the message “{failure.reason}”."
    yield maker.slide(caption, known, blamed[-1] if blamed else None, "wrong")


class _SlideMaker:
    def __init__(self, program: TypedProgram) -> None:
        self._listing = program.listing(show_meta_data=False)
        self._functions = program.module.functions.values()
        scene = data_flow(program)
        boxes = (item for item in scene.root.items if isinstance(item, Box))
        own = (box for box in boxes if box.key != PRELUDE_KEY)
        self.vertices = {
            vertex.node: vertex for box in own for vertex in box.vertices() if vertex.type
        }
        self._dot = Diagram(scene).dot()

    def slide(
        self,
        caption: str,
        known: Mapping[n.Node, t.Type],
        node: n.Node | None = None,
        style: Style = "now",
    ) -> Slide:
        notes: dict[str, str] = {}
        styles: dict[str, Style] = {}
        for drawn, vertex in self.vertices.items():
            # A global function's vertex stands for its result.
            shown = (
                drawn.body if isinstance(drawn, n.Function) and drawn in self._functions else drawn
            )
            type_ = known.get(shown) if shown and drawn in known else None
            notes[vertex.key] = shorten(short_type(type_), _NOTE_WIDTH) if type_ else "?"
            styles[vertex.key] = style if drawn is node else "" if type_ else "hole"
        text = relay_text(self._listing, {node: style} if node else {})
        graph = Graph("Graph", self._dot, styles, notes)
        return Slide(caption, [[graph], [text, _rule(node, known, style)]])


def _caption(node: n.Node, title: str, type_: t.Type) -> str:
    match node:
        case n.Var() if has_unknowns(type_):
            return f"{title} has no annotation, so for now its type is {type_}, still to be solved."
        case n.OpCall() if has_unknowns(type_):
            return f"{title} must wait for its operands' types, so for now its type is {type_}."
        case n.OpCall():
            return f"The type rule of {title} infers {type_} from its operands and attributes."
        case n.Function():
            return f"The function's body now has a type, so the function has the type {type_}."
    return f"{title} has the type {type_}."


def _rule(node: n.Node | None, known: Mapping[n.Node, t.Type], style: Style) -> Table:
    entries = []
    if isinstance(node, n.OpCall):
        for number, arg in enumerate(node.args):
            entries.append(Entry(f"operand {number}", str(known.get(arg, "?"))))
        for name, value in node.attrs.items():
            shown = "a constant" if isinstance(value, n.Constant) else format_attribute(value)
            entries.append(Entry(name, shown))
        entries.append(Entry("result", str(known.get(node, "no type")), style))
    return Table("The operator's type rule", entries, "This node is not an operator.")

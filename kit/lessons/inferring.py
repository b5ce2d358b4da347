"""Lesson 06: type inference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kit.draw.flow import data_flow
from kit.draw.labels import short_type
from kit.errors import InputError
from kit.ir import nodes as n
from kit.ir import types as t
from kit.ir.parser import parse_module
from kit.ir.span import ProgramError
from kit.lessons.graphs import bare, dot_with_room, own_functions
from kit.lessons.player import Lesson
from kit.lessons.slides import Control, Entry, Graph, Slide, Style, Table, listed, relay_text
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
  let %row = nn.batch_flatten(%pooled);
  nn.dense(%row, %weights, units=10)
}}"""
CONTROLS = (
    Control("size", "image", "The image's height and width", range(4, 13), 8),
    Control("channels", "channels", "The channels that each filter expects", range(1, 6), 3),
    Control("filters", "filters", "How many filters there are", range(1, 5), 4),
    Control("padding", "padding", "Zeros around the image, on each side", range(3), 1),
    Control("features", "features", "The inputs that the dense layer expects", range(2, 145), 64),
)

_TITLE = "type inference"
_OPENING = (
    "The type checker works out each value's type without running anything. At first it knows only"
    " the types that are written down. f32[2×3] is short for a 2 × 3 tensor of float32."
)
#: What the operators of the network do to a shape.
_EFFECTS = {
    "nn.conv2d": "slides each filter over the image, and gives one channel for each filter",
    "nn.relu": "replaces negative numbers by 0, which keeps the shape",
    "mean": "averages along the given axes, as np.mean does",
    "sum": "adds along the given axes, as np.sum does",
    "add": "works element by element, and stretches an axis of length 1 as NumPy does",
    "nn.max_pool2d": "keeps the largest number in each window, which shrinks the image",
    "nn.batch_flatten": "lays each image out as one row",
    "nn.dense": "multiplies by a matrix of weights, whose rows must be as long as the input's",
}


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


class _Step(NamedTuple):
    caption: str
    known: Mapping[n.Node, t.Type]
    node: n.Node | None = None
    #: The earlier nodes whose unknowns this step solved.
    settled: Sequence[n.Node] = ()
    style: Style = "now"


def slides(text: str, **_: Any) -> Iterator[Slide]:
    module = prelude.link(parse_module(text, "<text>", prelude.prelude().data_types.values()))
    found: list[tuple[n.Node, t.Type]] = []
    failure = None
    try:
        final = check(module, lambda node, type_: found.append((node, type_)))
    except ProgramError as error:
        final, failure = {}, error
    unknown = t.TypeParam("?")
    program = _PartlyTyped(module, defaultdict(lambda: unknown, dict(found) | final))
    scene = data_flow(program)
    scene = bare(scene, own_functions(scene))
    vertices = {v.node: v for v in scene.root.vertices() if v.node and v.type}
    steps = list(_steps(found, {node: v.name or v.title for node, v in vertices.items()}))
    if failure:
        blamed = [node for node in module.walk() if failure.span and node.span == failure.span]
        caption = f"The checker stops here, before anything has run. It says: “{failure.reason}”."
        steps.append(_Step(caption, dict(found), blamed[-1] if blamed else None, style="wrong"))
    else:
        result = short_type(final[program.main.body])
        caption = f"Every value has a type, so the program is well typed. @main returns {result}."
        steps.append(_Step(caption, final))

    notes = [
        {v.key: short_type(step.known.get(node, unknown)) for node, v in vertices.items()}
        for step in steps
    ]
    dot, listing = dot_with_room(scene, notes), program.listing(show_meta_data=False)
    for step, noted in zip(steps, notes, strict=True):
        marks: dict[n.Node, Style] = {node: "hole" for node in vertices if node not in step.known}
        marks |= dict.fromkeys(step.settled, "now")
        own = {step.node: step.style} if step.node else {}
        styles = {
            vertices[node].key: mark for node, mark in (marks | own).items() if node in vertices
        }
        graph = Graph("Graph", dot, styles, noted)
        yield Slide(step.caption, [[graph], [relay_text(listing, own), *_rule(step)]])


def _steps(found: Sequence[tuple[n.Node, t.Type]], names: Mapping[n.Node, str]) -> Iterator[_Step]:
    """Yield a step whenever one of the named nodes first gets a type."""
    before: dict[n.Node, t.Type] = {
        var: var.annotation for var, _ in found if isinstance(var, n.Var) and var.annotation
    }
    now = dict(before)
    yield _Step(_OPENING, before)
    for node, type_ in found:
        is_new = node in names and node not in now
        now[node] = type_
        if is_new:
            changed = (other for other in names if before.get(other) not in (None, now.get(other)))
            settled = [other for other in changed if not has_unknowns(now[other])]
            caption = _caption(node, names[node], type_)
            if settled:
                caption += f" This step also settles {listed([names[other] for other in settled])}."
            before = dict(now)
            yield _Step(caption, before, node, settled)


def _caption(node: n.Node, name: str, type_: t.Type) -> str:
    shown = short_type(type_)
    match node:
        case n.Var() if has_unknowns(type_):
            return (
                f"No type is written for {name}, so the checker writes {shown}. That is an unknown,"
                " like x in algebra, and a later step must settle it."
            )
        case n.OpCall(op) if has_unknowns(type_):
            return f"{op} must wait for its operands' types, so its own is an unknown, {shown}."
        case n.OpCall(op) if op in _EFFECTS:
            return f"{op} {_EFFECTS[op]}. So its type rule gives {shown}."
        case n.OpCall(op):
            return f"The type rule of {op} works out {shown} from the types of its operands."
        case n.Function():
            return f"The function {name} has the type {shown}, read as (parameters) → result."
        case n.Call(n.Global(callee)):
            return (
                f"The arguments must fit the parameters of @{callee}, which then returns {shown}."
            )
        case n.Construct() if has_unknowns(type_):
            return f"{name} has the type {shown}. What it holds is still unknown."
    return f"{name} has the type {shown}."


def _rule(step: _Step) -> list[Table]:
    if not isinstance(node := step.node, n.OpCall):
        return []

    def type_of(part: n.Node) -> str:
        return short_type(step.known[part]) if part in step.known else "no type"

    entries = [Entry("operands", ", ".join(map(type_of, node.args)))]
    entries.append(Entry("result", type_of(node), step.style))
    return [Table(f"The type rule of {node.op}", entries)]

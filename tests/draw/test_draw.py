import random
from xml.etree import ElementTree

import pytest

import kit
from kit.draw import Room, layout
from kit.draw.captions import Line, clip
from kit.draw.flow import data_flow
from kit.draw.folding import Diagram
from kit.draw.labels import short_type
from kit.draw.parts import Box, Kind, Link
from kit.formats.relay.program import Program
from kit.ir import nodes as n
from kit.ir.module import Module
from kit.ir.types import INT32, DataType, FuncType, RefType, TensorType, TupleType
from kit.limits import SHAPES_SHOWN
from kit.ui.programs.controls import PRESETS
from tests.paths import PROGRAMS

SAMPLES = sorted(PROGRAMS.glob("*/program.relay"))


def main(body):
    return Program.from_text(f"def @main(%x: int32, %y: int32) {{ {body} }}")


def chain(length):
    steps = "".join(f"let %v{i + 1} = add(%v{i}, %x);" for i in range(length))
    return main(f"let %v0 = %y; {steps} %v{length}")


def edges(program, link=Link.VALUE):
    scene = Diagram(program).scene()
    return {(e.source.title, e.target.title, e.label) for e in scene.edges if e.link is link}


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def folded(diagram):
    vertices = diagram.scene().root.vertices()
    return [diagram.parts[vertex.key] for vertex in vertices if vertex.is_folded_box]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.parent.name)
def test_every_operator_call_is_drawn_under_its_shared_id(path):
    program = Program.from_text(path.read_text())
    groups = ElementTree.fromstring(program.svg()).iterfind(".//{*}g")
    drawn = {group.get("data-key"): "".join(group.itertext()) for group in groups}
    calls = [node for node in program.module.walk() if isinstance(node, n.OpCall)]
    assert calls
    for call in calls:
        assert call.op in drawn[f"n{program.module.ids[call]}"]


def test_a_use_is_an_edge_and_a_let_is_a_name():
    program = main("let %sum = %x + %y; let %same = %sum; %same - %x")
    vertices = data_flow(program).root.vertices()
    assert [(v.name, v.title) for v in vertices] == [
        ("", "%x"),
        ("", "%y"),
        ("%sum", "add"),
        ("", "subtract"),
        ("", "return"),
    ]
    assert edges(program) == {
        ("%x", "add", ""),
        ("%y", "add", ""),
        ("add", "subtract", "0"),
        ("%x", "subtract", "1"),
        ("subtract", "return", ""),
    }


def test_one_value_in_two_places_is_one_edge_with_both_positions():
    assert ("%x", "multiply", "0,1") in edges(main("%x * %x"))


def test_arms_and_branches_are_boxes_even_when_they_only_name_a_variable():
    program = main("match (Some(%x)) { Some(%v) => if (%v < 3) { %v } else { %y }, _ => %y }")
    boxes = [part for part in data_flow(program).root.walk() if isinstance(part, Box)]
    assert [box.title for box in boxes] == ["def @main", "1. Some(%v) ⇒", "then", "else", "2. _ ⇒"]
    assert all(box.vertices() for box in boxes)
    assert {"then", "else", "2. _ ⇒", "3"} <= set(texts(program.svg()))


def test_the_order_of_effects_and_recursion_are_shown():
    refs = main("let %r = ref(%x); let %u = ref_write(%r, %y); ref_read(%r)")
    assert edges(refs, Link.ORDER) == {("ref_write", "ref_read", "")}
    loop = main(
        "let %f = fn (%i: int32) -> int32 { if (%i < 0) { %i } else { %f(%i - 1) } }; %f(%x)"
    )
    assert edges(loop, Link.RECURSION) == {("fn", "call %f", "")}


def test_variables_are_named_as_in_the_text():
    program = main("let %a = %x + 1; let %a = %a + 2; %a")
    names = [vertex.name for vertex in data_flow(program).root.vertices() if vertex.name]
    assert len(set(names)) == 2
    assert all(f"let {name} =" in program.astext() for name in names)


def test_short_types():
    matrix = TensorType((2, 3), "float32")
    function = FuncType((matrix, RefType(TensorType((), "uint8"))), DataType("List", (INT32,)))
    assert short_type(function) == "(f32[2×3], ref(u8)) → List[i32]"
    assert short_type(TupleType((TensorType((1,), "bool"),))) == "(bool[1],)"


def test_the_prelude_is_folded_until_opened():
    diagram = Diagram(main("@sum(Cons(%x, Nil))"))
    (prelude,) = folded(diagram)
    diagram.toggle(prelude)
    assert not folded(diagram)
    assert "match" in [vertex.title for vertex in diagram.scene().root.vertices()]


def test_a_long_program_folds_and_stays_small_however_much_is_opened():
    diagram = Diagram(chain(1000))
    first = [vertex.title for vertex in diagram.scene().root.vertices()]
    assert SHAPES_SHOWN / 2 < first.count("add") < SHAPES_SHOWN
    for _ in range(40):
        box = folded(diagram)[-1]
        diagram.toggle(box)
        shown = [part for part in diagram.scene().root.walk() if part.kind is not Kind.MENTION]
        assert any(isinstance(part, Box) and part.key == box.key for part in shown)
        assert sum(not isinstance(part, Box) for part in shown) <= SHAPES_SHOWN


def test_folded_boxes_that_all_use_each_other_share_their_mentions():
    rng = random.Random(0)
    steps = "".join(f"let %v{i} = %v{i - 1} + %v{rng.randrange(i)};" for i in range(1, 2000))
    diagram = Diagram(main(f"let %v0 = %x; {steps} %v1999"))
    for _ in range(12):
        diagram.toggle(max(folded(diagram), key=lambda box: len(box.vertices())))
    assert len(diagram.scene().root.vertices()) <= 2 * SHAPES_SHOWN


def test_a_long_edge_is_replaced_by_a_mention():
    scene = Diagram(chain(100)).scene()
    mentions = [vertex for vertex in scene.root.vertices() if vertex.kind is Kind.MENTION]
    assert {mention.title for mention in mentions} == {"%x"}
    assert sum(edge.target.title == "add" for edge in scene.edges) == 200


def test_names_are_escaped():
    name = '<b>&"\\N'
    identity = n.Function((var := n.Var("x", INT32),), n.Local(var))
    call = n.Call(n.Global(name), (n.Constant.of(1, "int32"),))
    program = Program.from_module(Module({name: identity, "main": n.Function((), call)}))
    assert {f"def @{name}", f"call @{name}"} <= set(texts(program.svg()))


def test_png():
    assert main("%x + %y").png().startswith(b"\x89PNG")


def test_dot_is_drawn_with_the_same_shapes_and_labels_as_its_scene():
    diagram = Diagram(kit.generate(3, **PRESETS["Everything"]), Room(800, 600))
    diagram.mark(diagram.scene().root.vertices()[0].key, 'expected "<1>\\n"')

    def contents(svg):
        parts = ElementTree.fromstring(svg).iterfind(".//*[@data-key]")
        keys = [(part.get("class"), part.get("data-key")) for part in parts]
        return sorted(keys), sorted(texts(svg))

    assert contents(layout.svg(diagram.dot())) == contents(diagram.svg())


def test_dot_from_elsewhere_is_drawn():
    svg = layout.svg(
        'digraph { subgraph cluster_a { label="both"; a; b [label="B"] } a -> b -> c }'
    )
    assert sorted(texts(svg)) == ["B", "a", "both", "c"]


def test_a_wide_character_takes_two_columns():
    assert Line("結果", "title").width == Line("four", "title").width
    assert clip("結果結果", 6) == "結果…"

"""Folding and arranging a diagram for a canvas."""

from itertools import combinations

import pytest

import kit
from kit.draw import Diagram, Room
from kit.draw.packing import arrange
from kit.draw.parts import Box
from kit.ui.programs.controls import PRESETS

SMALL, MEDIUM, LARGE = Room(400, 300), Room(840, 610), Room(1900, 1000)


def steps(operator, start, count):
    return f"{operator}(" * count + start + ")" * count


def nested():
    """A helper comes first in the text, and `main` has one closure within another."""
    return kit.parse(f"""
        def @helper(%h: int32) {{ {steps("sign", "%h", 14)} }}
        def @main(%x: int32) {{
          let %outer = fn (%a: int32) {{
            let %inner = fn (%b: int32) {{ {steps("negative", "%b", 14)} }};
            {steps("abs", "%inner(%a)", 14)}
          }};
          @helper(%outer({steps("abs", "%x", 6)}))
        }}""")


def box(diagram, title):
    return next(p for p in diagram.parts.values() if isinstance(p, Box) and p.title == title)


def open_titles(diagram):
    return [inner.title for inner in diagram.scene().root.boxes(deep=True)]


def test_more_room_opens_main_from_the_outside_in_and_then_other_functions():
    seen = [open_titles(Diagram(nested(), Room(width, 500))) for width in range(200, 1600, 100)]
    in_order = ["def @main", "fn %outer", "fn %inner", "def @helper"]
    assert {tuple(titles) for titles in seen} == {tuple(in_order[:n]) for n in (1, 2, 3, 4)}
    assert seen == sorted(seen, key=len)
    assert open_titles(Diagram(nested())) == in_order


def test_a_folded_box_says_what_is_in_it():
    folded = [v for v in Diagram(nested(), SMALL).scene().root.vertices() if v.is_folded_box]
    assert [(vertex.title, vertex.type) for vertex in folded] == [
        ("+ fn %outer · 33 nodes", "negative, abs, %inner"),
        ("+ def @helper · 16 nodes", "sign"),
    ]


def test_a_box_that_is_most_of_the_program_is_opened_although_it_does_not_fit():
    closure = f"fn (%a: int32) {{ {steps('abs', '%a', 80)} }}"
    program = kit.parse(f"def @main(%x: int32) {{ let %f = {closure}; %f(%x) }}")
    assert open_titles(Diagram(program, MEDIUM)) == ["def @main", "fn %f"]


def test_a_plain_sequence_is_not_grouped_however_small_the_room():
    program = kit.parse(f"def @main(%x: int32) {{ {steps('abs', '%x', 60)} }}")
    assert len(Diagram(program, SMALL).scene().root.vertices()) == 62


def test_main_comes_first_and_alone_among_hundreds_of_functions():
    helpers = "".join(f"def @f{i}(%x: int32) {{ abs(%x) }}" for i in range(200))
    diagram = Diagram(kit.parse(helpers + "def @main(%x: int32) { @f0(%x) }"), MEDIUM)
    assert open_titles(diagram)[:2] == ["def @main", "from def @f0"]


def test_another_room_leaves_what_the_user_opened_folded_or_watches():
    diagram = Diagram(nested(), SMALL)
    diagram.toggle(box(diagram, "def @helper"))
    diagram.fit(LARGE)
    diagram.toggle(box(diagram, "fn %inner"))
    diagram.fit(SMALL, keep=box(diagram, "fn %outer").items[0].key)
    assert open_titles(diagram) == ["def @main", "fn %outer", "def @helper"]
    diagram.fit(LARGE)
    assert open_titles(diagram) == ["def @main", "fn %outer", "def @helper"]
    diagram.fit(SMALL)
    assert open_titles(diagram) == ["def @main", "def @helper"]


def test_an_edit_that_renumbers_the_nodes_keeps_the_boxes_as_they_were():
    before = Diagram(nested(), SMALL)
    before.reveal(box(before, "fn %inner").items[0].key)
    edited = kit.parse(nested().astext().replace("sign(%h)", "sign(%h + 1)"))
    after = Diagram(edited, SMALL, before)
    assert box(after, "fn %inner").key != box(before, "fn %inner").key
    assert open_titles(after) == open_titles(before) == ["def @main", "fn %outer", "fn %inner"]


def test_a_tall_function_is_cut_into_columns_whose_edges_still_join_their_ends():
    lets = "".join(f"let %v{i + 2} = %v{i + 1} - %v{i};" for i in range(30))
    scene = Diagram(kit.parse(f"def @main(%v0: int32, %v1: int32) {{ {lets} %v31 }}")).scene()
    assert arrange(scene, None).bounds().height > 2 * MEDIUM.height
    plan = arrange(scene, MEDIUM)
    assert plan.bounds().right <= MEDIUM.width and plan.bounds().bottom <= MEDIUM.height
    assert len(plan.routes) == len(scene.edges)
    for edge, route in plan.routes:
        for end, point in ((edge.source, route[0]), (edge.target, route[-1])):
            rect = plan.shapes[end]
            assert rect.left - 1 <= point.real <= rect.right + 1
            assert rect.top - 1 <= point.imag <= rect.bottom + 1


@pytest.mark.parametrize("preset", ["Default", "Tensors only", "Everything"])
@pytest.mark.parametrize("room", [None, SMALL, MEDIUM], ids=["saved", "small", "medium"])
def test_shapes_lie_within_their_boxes_and_apart_and_operands_keep_their_numbers(preset, room):
    for seed in range(3):
        diagram = Diagram(kit.generate(seed, **PRESETS[preset]), room)
        scene = diagram.scene()
        shapes = arrange(scene, room).shapes
        for outer in (scene.root, *scene.root.boxes(deep=True)):
            rects = [shapes[item] for item in outer.items]
            assert not any(a.meets(b) for a, b in combinations(rects, 2))
            for rect in rects if outer in shapes else ():
                around = shapes[outer]
                assert around.left < rect.left and rect.right < around.right
                assert around.top < rect.top and rect.bottom < around.bottom
        assert diagram.svg().count('class="operand"') == sum(bool(e.label) for e in scene.edges)

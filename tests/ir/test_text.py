import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import kit
from kit.ir import nodes as n
from kit.ir.equality import structurally_equal
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.ir.printer import listing
from kit.ir.span import ProgramError
from kit.ir.types import DTYPES
from kit.semantics.interpreter import evaluate
from tests.paths import PROGRAMS

SAMPLES = sorted(PROGRAMS.glob("*/program.relay"))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def main_of(body, params="%x: int32"):
    return parse_module(f"def @main({params}) {{ {body} }}")


def result_of(body, x=5):
    program = kit.parse(f"def @main(%x: int32) {{ {body} }}")
    return [out.data.tolist() for out in evaluate(program, {"x": np.int32(x)}).outputs]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.parent.name)
def test_samples_round_trip(path):
    program = kit.load(path)
    for text in (program.astext(), program.typed_text()):
        again = kit.parse(text)
        assert again.same_as(program)
        assert again.astext() == program.astext()


@seeded
@given(
    st.sampled_from(DTYPES).flatmap(
        lambda d: arrays.arrays(d, st.sampled_from([(), (), (0,), (2, 1)]))
    )
)
def test_constants_round_trip_bit_for_bit(array):
    module = Module({"main": n.Function((), n.Constant.of(array))})
    constant = parse_module(listing(module).text).functions["main"].body
    assert (constant.array.dtype, constant.array.shape) == (array.dtype, array.shape)
    assert constant.data == array.tobytes()


@pytest.mark.parametrize(
    "value",
    [np.int8(1), np.uint8(1), np.float32("nan"), np.int64(-(2**63)), np.finfo("float32").max],
)
def test_literals_that_tvm_rejects_go_to_the_metadata(value):
    text = listing(Module({"main": n.Function((), n.Constant.of(value))})).text
    assert "meta[relay.Constant][0]" in text


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("let %a = %x; %a", "let %b = %x; %b", True),
        ("0f", "-0f", False),
        ("let %a = 1; let %b = 1; %a", "let %a = 1; let %b = 1; %b", False),
        ("((%x,), %x)", "((%x, %x),)", False),
        ("sum(%x, keepdims=True)", "sum(%x, keepdims=False)", False),
    ],
)
def test_structural_equality(one, other, equal):
    assert structurally_equal(main_of(one), main_of(other)) is equal


def test_shadowed_variables_get_distinct_names():
    module = main_of("let %a = %x; let %x = 1; let %x = %x + %a; %x")
    text = listing(module).text
    assert "let %x_2 = add(%x_1, %a);" in text
    assert structurally_equal(parse_module(text), module)


def test_renaming_leaves_the_layout_stable():
    params = ", ".join(f"%{name}: int64" for name in "abcdeg")
    text = listing(main_of(f"fn ({params}) {{ %a }}", params)).text
    assert listing(parse_module(text)).text == text


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("1 + 2 * %x - 4 / 2", [9]),
        ("%x -1 - -1", [5]),
        ("1.f + 2.", [3]),
        ("-%x < 0 == True", [True]),
        ("let %t = ((1, 2), 3); %t.0.1", [2]),
        ("let %r = ref(%x); ref_write(%r, 7); ref_read(%r)", [7]),
        ("let %a = let %b = %x; %b + 1; %a * 2", [12]),
        ("/* one */ %x // two\n", [5]),
        ("/* 1 /* ty=int32 */ * / **/ %x /**/", [5]),
    ],
)
def test_syntax_variants(body, expected):
    assert result_of(body) == expected


class TestGraphBindings:
    def test_a_binding_used_in_a_branch_runs_only_there(self):
        assert result_of("%0 = 10 / %x; if (%x == 0) { -1 } else { %0 + %0 }", x=0) == [-1]

    def test_a_binding_written_in_one_branch_is_usable_in_the_other(self):
        assert result_of("if (%x == 0) { %0 = %x + 1; %0 } else { %0 * 2 }") == [12]

    def test_effects_happen_at_the_first_use(self):
        body = "let %r = ref(1); %0 = ref_read(%r); let %u = ref_write(%r, %x); %0"
        assert result_of(body) == [5]

    def test_a_shared_effect_happens_once(self):
        body = """let %r = ref(0);
            let %f = fn () { ref_write(%r, ref_read(%r) + 1); ref_read(%r) };
            %0 = %f(); (%0, %0)"""
        assert result_of(body) == [1, 1]

    @pytest.mark.parametrize(
        ("body", "expected"),
        [
            ("%0 = %next(); %1 = %next(); (%0, %1, %1)", [1, 2, 2]),
            ("%0 = %next(); %1 = %next(); (%1, %0, %1, %0)", [1, 2, 1, 2]),
            ("%0 = %next(); (%next(), (%next(), %0), %next(), %0)", [1, 2, 3, 4, 3]),
            ("%0 = %next(); %1 = (%next(), %0); (%1, %0)", [1, 2, 2]),
            ("%0 = %next(); if (%next() == 1) { %0 } else { -%0 }", [2]),
        ],
    )
    def test_effects_keep_their_order_within_a_statement(self, body, expected):
        body = f"""let %r = ref(0);
            let %next = fn () {{ ref_write(%r, ref_read(%r) + 1); ref_read(%r) }}; {body}"""
        assert result_of(body) == expected
        module = main_of(body)
        assert structurally_equal(parse_module(listing(module).text), module)

    @pytest.mark.parametrize("before", ["", "ref_write(ref(1), 2);"])
    def test_a_long_chain_stays_flat(self, before):
        chain = "".join(f"%{i + 1} = add(%{i}, 1);" for i in range(1500))
        assert result_of(f"{before} %0 = %x; {chain} %1500") == [1505]


def test_names_from_imported_models():
    program = kit.parse("def @main(%input.1: int32, %a/b:0: int32) { %a/b:0 + %input.1 }")
    assert list(program.input_types) == ["input_1", "a_b_0"]


@pytest.mark.parametrize(
    "text", ["fn (%x: int32) { negative(%x) }", "free_var %x: int32;\nnegative(%x)"]
)
def test_a_lone_function_or_expression_is_main(text):
    assert kit.parse(text).same_as(kit.parse("def @main(%x: int32) { negative(%x) }"))


def test_text_without_metadata_leaves_constants_out_and_says_so():
    program = kit.load(next(path for path in SAMPLES if "metadata" in path.parent.name))
    short = program.astext(show_meta_data=False)
    assert "b64ndarrays" not in short
    with pytest.raises(ProgramError, match=r"needs the #\[metadata\] section"):
        kit.parse(short)


def test_annotations_cannot_close_their_comment():
    program = kit.parse("def @main(%x: int32) { %x + 1 }")
    text = program.astext(annotate=lambda node: "*/ 2 /*")
    assert text.count("/*") == text.count("*/") == 5
    assert kit.parse(text).same_as(program)


def test_ranges_point_at_each_node():
    module = main_of("let %y = add(%x, 1); (%y, %x)")
    printed = listing(module)
    texts = {printed.text[slice(*printed.ranges[node])] for node in module.walk()}
    assert {"add(%x, 1)", "1", "%y", "(%y, %x)"} <= texts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def @main() {\n  let %a = 1\n  %a\n}", "3:3: unexpected '%a'; expected ';'"),
        ("def @main() {\n  add(1, )) }", "2:11: unexpected ')'"),
        ("def @main() {\n  1", "2:4: the file ends too early"),
        ("", "1:1: the file ends too early"),
        ("def @main() { 1 $ 2 }", "1:17: unexpected character '$'"),
        ("def @main() { %y }", "1:15: %y is not defined"),
        ("def @main() { %0 }", "1:15: %0 is not defined"),
        ("def @main() { %0 = abs(%1); %1 = abs(%0); %1 }", "is defined in terms of itself"),
        ("def @main() { 300i8 }", "300i8 does not fit in int8"),
        ("def @main() { 1e39f }", "does not fit in float32"),
        ("def @main() { 1e400f64 }", "does not fit in float64"),
        ("def @main() { 1 }\n#[metadata]\n" + "[" * 100_000, "2:1: the metadata cannot be read"),
        ('def @main() { 1 }\n// inputs: {"x": ' + "[" * 100_000, "2:12: this input set is invalid"),
        ("def @main(%x: Tensor[(2), flaot32]) { %x }", "1:27: unknown dtype flaot32"),
        ("def @main(%x: int32, %x: int32) { %x }", "1:22: %x is defined twice"),
        ("def @f() { 1 } def @f() { 2 }", "@f is defined twice"),
        ("def @main(%x: int32) { x }", "a variable is %x"),
        ("def @main() { meta[relay.Constant][0] }\n#[metadata]\n{}", "missing from the metadata"),
        ("def @main() { 1 }\n#[metadata]\n{oops", "3:2: the metadata is not valid JSON"),
        ("def @main() { " + "negative(" * 500 + "1" + ")" * 500 + "}", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_cause_and_place(text, message):
    with pytest.raises(ProgramError, match=re.escape(message)):
        kit.Program.from_text(text)


@seeded
@given(st.sampled_from(SAMPLES), st.data())
def test_corrupted_text_gets_a_message_and_never_a_traceback(path, data):
    tokens = re.findall(r"[%@]?\w+|\s+|.", path.read_text())
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(tokens) - 1))
        tokens[at] = data.draw(st.sampled_from(["", *tokens]))
    try:
        program = kit.parse("".join(tokens))
    except ProgramError as error:
        assert error.span or "no @main" in error.reason
    except kit.InputError as error:
        assert isinstance(error, kit.Ambiguous) or "holds no program" in str(error)
    else:
        assert kit.parse(program.astext()).same_as(program)

import re

import pytest

import kit
from kit.ir import nodes as n
from kit.ir.span import ProgramError
from kit.semantics.prelude import prelude


def program(body, before=""):
    return kit.parse(f"{before}\ndef @main(%x: int32, %v: Tensor[(2, 3), float32]) {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("(%x, sum(%v, axis=[0]))", "(int32, Tensor[(3), float32])"),
        ("let %f = fn (%a) { %a.1 + %a.1 }; %f((%v, %x))", "int32"),
        ("ref(Cons(%x, Nil))", "ref(List[int32])"),
        ("let %r = ref(None); ref_write(%r, Some(%x)); ref_read(%r)", "Option[int32]"),
        ("@map(Some, Cons(1f, Nil))", "List[Option[float32]]"),
        ("let %same = fn [A](%a: A) -> A { %a }; (%same(%x), %same(True))", "(int32, bool)"),
        ("@compose(@length, fn (%a: bool) { Cons(%a, Nil) })", "fn (bool) -> int32"),
        ("let %go = fn (%n) { if (%n == 0) { 1f } else { %go(%n - 1) } }; %go(%x)", "float32"),
    ],
)
def test_inferred_types(body, expected):
    assert str(program(body).signature.result) == expected


def test_a_polymorphic_function_may_follow_its_caller_and_lack_a_result_type():
    text = """def @main() { @twice(1f) }
        def @twice[B](%b: B) { (@same(%b), @same(1)) }
        def @same[A](%a: A) { %a }"""
    assert str(kit.parse(text).signature.result) == "(float32, int32)"


def test_every_node_is_annotated():
    checked = program("match (@rev(Cons((%x, %v), Nil))) { Cons((%a, _), _) => %a, Nil => 0 }")
    typed = [node for node in checked.module.walk() if isinstance(node, n.Expr | n.Pattern)]
    assert all("?" not in str(checked.types[node]) for node in typed)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (%x) { 1 } else { 2 }", "2:57: the condition must have type bool, not int32"),
        ("if (True) { 1 } else { 2f }", "the then branch, must have type int32, not float32"),
        ("%x + %v", "add: "),
        ("ad(%x, %x)", "did you mean add?"),
        ("%x(1)", "only a function can be called"),
        ("(%x, %x).2", "has no field 2"),
        ("@nothing()", "there is no function @nothing"),
        ("@length(Nil, Nil)", "@length takes 1 argument, not 2"),
        ("Cons(%x, Cons(%v, Nil))", "field 2 of Cons must have type List[int32]"),
        ("ref_write(ref(1), 2f)", "written to this ref must have type int32"),
        ("let %f = fn (%g) { %g(%g) }; 1", "argument 1 of %g must have type"),
        ("let %f = fn (%a) { negative(%a) }; 1", "cannot be inferred"),
        ("let %f = fn [A](%a: A) -> int32 { %a }; 1", "must have type int32, not A"),
        ("let %a: Lisp[int32] = 1; 1", "there is no type Lisp"),
        ("let %a: List = Nil; 1", "List takes 1 type argument, not 0"),
        ("match (%x) { Nil => 1 }", "the matched value, must have type int32"),
        ("match (Some(%x)) { Some(_, _) => 1 }", "Some takes 1 field, not 2"),
        ("match (Some(%x)) { Some(%a) => %a }", "no arm for None"),
        ("match (Cons(%x, Nil)) { Nil => 0, Cons(_, Nil) => 1 }", "no arm for Cons(_, Cons(_, _))"),
        (
            "match ((Some(1), Some(2))) { (None, _) => 0, (_, None) => 1 }",
            "no arm for (Some(_), Some(_))",
        ),
    ],
)
def test_errors(body, message):
    with pytest.raises(ProgramError, match=re.escape(message)) as caught:
        program(body)
    assert caught.value.span.line == 2


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        (
            "",
            """let %r = ref(Nil);
            let %put = fn [A](%a: A) { ref_write(%r, Cons(%a, Nil)) };
            let %get = fn [A]() -> A { @hd(ref_read(%r)) };
            %put((1, 2)); let %y: float32 = %get(); %y""",
            "%r would have the type ref(List[A]), but A is not in scope here",
        ),
        (
            "def @f[A](%a: A, %c: bool) { if (%c) { %a } else { @f(1, True) } }",
            "@f(2f, False)",
            "1:52: @f is used here before its type is known",
        ),
    ],
)
def test_a_type_parameter_cannot_disguise_one_type_as_another(before, body, message):
    with pytest.raises(ProgramError, match=re.escape(message)):
        program(body, before)


def test_a_polymorphic_function_may_recurse_with_no_result_type():
    before = "def @f[A](%a: A, %c: bool) { if (%c) { %a } else { @f(%a, True) } }"
    assert str(program("@f(2f, False)", before).signature.result) == "float32"


def test_two_inputs_cannot_share_a_sanitised_name():
    with pytest.raises(ProgramError, match="1:23: two inputs of @main have the name if_"):
        kit.parse("def @main(%if: int32, %if_: float32) { %if }")


def test_a_partial_match_may_leave_cases_out():
    assert str(program("match? (Some(%x)) { Some(%a) => %a }").signature.result) == "int32"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def @f() { 1 }", "no @main; it defines @f"),
        ("def @f(%x: Tensor[(?), int8]) { 1 }", "no @main; it defines @f"),
        ("def @main(%x) { 1 }", "needs a tensor type"),
    ],
)
def test_main_is_required_and_takes_tensors(text, message):
    with pytest.raises(ProgramError, match=message):
        kit.Program.from_text(text)


class TestLinking:
    def test_only_the_parts_in_use_are_linked(self):
        linked = program("@length(Cons(%x, Nil))")
        assert list(linked.module.functions) == ["length", "main"]
        assert list(linked.module.data_types) == ["List"]
        assert kit.parse(linked.astext()).prelude_functions == {"length"}

    def test_the_whole_prelude_checks(self):
        uses = "".join(f"let %{name}_ = @{name};" for name in prelude().functions)
        assert program(f"{uses} 1").prelude_functions == set(prelude().functions)

    def test_a_type_that_breaks_a_prelude_function_is_blamed(self):
        with pytest.raises(ProgramError, match="1:1: a prelude function"):
            program("@length(Nil)", "type List[A] { Cons(A), Nil }")


def test_purity_follows_calls_and_function_values():
    checked = program(
        """let %r = ref(0);
        let %bump = fn (%a: int32) { ref_write(%r, %a); %a };
        let %calls = fn () { %bump(1) };
        let %apply = fn (%f: fn (int32) -> int32) { %f(1) };
        let %apply_other = fn (%g: fn (float32) -> float32) { %g(1f) };
        let %only_defines = fn () { fn () { ref_read(%r) } };
        %apply(%bump)"""
    )
    purity = {
        binding.var.name: checked.is_pure(binding.value)
        for binding in checked.main.body.bindings[1:]
    }
    assert [name for name, pure in purity.items() if pure] == ["apply_other", "only_defines"]


def test_the_ast_view_has_structural_types():
    lines = program("let %f = fn (%a: int32) { ref(%a) }; Some(%v)").ast().splitlines()
    function = next(line for line in lines if "value: Function" in line)
    scalar = "Tensor(shape=[], dtype=int32)"
    assert function.endswith(f"Func(params=[{scalar}], result=Ref({scalar}), pure=False)")
    assert next(line for line in lines if line.startswith("@main")).endswith("pure=True)")

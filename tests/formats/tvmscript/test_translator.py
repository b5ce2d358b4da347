import numpy as np
import pytest

from kit.errors import Ambiguous, InputError, NeedsTrust
from kit.formats.tvmscript.module import TvmScriptModule
from kit.formats.tvmscript.syntax import BindingSite
from kit.ir.types import TensorType

F3 = 'R.Tensor((3,), "float32")'
X = {"x": np.array([1, -2, 3], "float32")}


def values(module, inputs):
    (checked,) = module.inputs(inputs)
    assert module.why_untranslatable(checked) == ""
    return [output.data.tolist() for output in module.expected(checked, lambda: None).outputs]


def test_branches_calls_recursion_and_closures(given):
    module = given(f"""
    @R.function(private=True)
    def power(x: {F3}, n: R.Tensor((), "int32")) -> {F3}:
        if R.equal(n, R.const(0)):
            r = R.ones_like(x)
        else:
            r = x * Module.power(x, n - R.const(1))
        return r

    @R.function
    def minus(a: {F3}, b: {F3}):
        return a - b

    @R.function
    def main(x: {F3}):
        cls = Module
        @R.function
        def plus_x(y: {F3}):
            return R.add(x, y)
        first, second = R.split(x, [1])
        closure = R.make_closure(cls.minus, (x,))
        less = R.invoke_pure_closure(closure, (x * x,), ty_args=({F3},))
        return (plus_x(cls.power(x, R.const(3))), second, less)
    """)
    assert values(module, X) == [[2, -10, 30], [-2, 3], [0, 6, 6]]


def test_symbolic_extents_are_those_of_each_input_set(given):
    module = given("""
    @R.function
    def main(y: R.Tensor(("n * m",), "int32"), x: R.Tensor(("n", "m"), "int32")):
        n, m, k = T.int64(), T.int64(), T.int64()
        z = R.match_cast(R.concat([y, y]), R.Tensor((k,), "int32"))
        return (R.reshape(y, (n, m)) + x, R.shape([k // 2, n]))
    """)
    assert values(module, {"x": [[1, 2]], "y": [10, 20]}) == [[[11, 22]], [2, 1]]
    assert values(module, {"x": [[1], [2]], "y": [10, 20]}) == [[[11], [22]], [2, 2]]
    assert [array.shape for array in module.inputs()[0].values()] == [(16,), (4, 4)]
    with pytest.raises(InputError, match=r"y: Tensor\[\(3\), int32\] does not fit"):
        module.inputs({"x": [[1, 2]], "y": [1, 2, 3]})


def test_shape_from_an_input_s_elements(given):
    module = given("""
    @R.function
    def main(x: R.Tensor((2,), "int32"), to: R.Tensor((2,), "int64")):
        return R.reshape(x, R.tensor_to_shape(to))
    """)
    assert values(module, {"x": [1, 2], "to": [1, 2]}) == [[[1, 2]]]
    assert values(module, {"x": [1, 2], "to": [2, 1]}) == [[[1], [2]]]


def test_types_and_binding_sites_continue_past_a_kernel(given):
    module = given(f"""
    @T.prim_func(private=True)
    def copy(a: T.Buffer((3,), "float32"), b: T.Buffer((3,), "float32")):
        for i in range(3):
            b[i] = a[i]

    @R.function
    def main(x: {F3}):
        y = R.call_tir(Module.copy, (x,), out_ty={F3})
        z = R.sum(y)
        return z
    """)
    assert (module.reading, module.unread) == (None, "")
    assert module.variable_types()[BindingSite("main", "z", 11)] == TensorType((), "float32")
    vertices = module.scene().root.vertices()
    assert [(vertex.title, vertex.name, vertex.type) for vertex in vertices] == [
        ("x", "", "f32[3]"),
        ("call_tir Module.copy", "y", "f32[3]"),
        ("sum", "z", "f32"),
        ("return", "", "f32"),
    ]
    assert f'data-key="{BindingSite("main", "z", 11).key}"' in module.svg()
    wrong = module.with_source(module.source.replace("b: T.Buffer((3,)", "b: T.Buffer((4,)"))
    assert wrong.why_invalid().startswith(
        "line 10: in the call of copy, Tensor[(3), float32] does not"
    )


def test_the_translation_maps_back_to_the_module(given):
    module = given(f"""
    @R.function
    def main(x: {F3}):
        x = R.nn.silu(x)
        x = R.exp(x)
        return x
    """)
    sites = [module.sites()[binding.var] for binding in module.reading.main.body.bindings]
    assert sites == [BindingSite("main", "x", 5), BindingSite("main", "x", 6)]
    assert {site.key for site in sites} <= {v.key for v in module.scene().root.vertices()}


@pytest.mark.parametrize(
    ("body", "why_invalid"),
    [
        ('y = R.match_cast(x, R.Tensor((4,), "float32"))', "does not fit"),
        ('y: R.Tensor((3,), "int32") = R.exp(x)', "does not fit"),
        ("y = R.split(x, 3)[3]", "has no field 3"),
        ("with R.dataflow():\n            y = R.exp(x)\n            R.output()", "not in R.output"),
    ],
)
def test_invalid_modules(given, body, why_invalid):
    module = given(f"""
    @R.function
    def main(x: {F3}):
        {body}
        return y
    """)
    assert why_invalid in module.why_invalid()


def test_a_failing_cast_in_a_branch_is_not_invalid(given):
    module = given("""
    @R.function
    def main(c: R.Tensor((), "bool"), x: R.Object):
        if c:
            y = R.match_cast(x, R.Tensor((), "int8"))
        else:
            y = R.const(1, "int8")
        return y
    """)
    assert (module.reading, module.why_invalid()) == (None, None)


def test_a_module_too_big_to_run_is_still_drawn(given):
    huge = 'R.Tensor((1000000, 1000000), "float32")'
    module = given(f"@R.function\ndef main(x: {huge}):\n    y = R.sum(x, 0)\n    return y")
    assert "f32[1000000]" in module.svg()


def test_entry(given):
    two = "\n".join(f"@R.function\ndef {name}(x: {F3}):\n    return x" for name in "fg")
    with pytest.raises(Ambiguous) as asked:
        given(two)
    assert asked.value.names == ("f", "g")
    assert given(two, entry="g").entry == "g"
    assert given(two.replace("@R.function", "@R.function(private=True)", 1)).entry == "g"
    with pytest.raises(InputError, match="no public function 'h'"):
        given(two, entry="h")


def test_only_trust_lets_other_python_through():
    source = (
        f"import os\n@I.ir_module\nclass M:\n @R.function\n def main(x: {F3}):\n  return os.f(x)\n"
    )
    with pytest.raises(NeedsTrust):
        TvmScriptModule.from_source(source)
    assert TvmScriptModule.from_source(source, trusted=True).reading is None

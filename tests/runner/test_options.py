"""Variants of targets, on the kit's own TVM."""

import platform

import pytest

import kit
from kit.backends.script import script_for
from kit.runner.rows import variant_labels
from tests.marks import releases

SQUARE = kit.parse("def @main(%x: Tensor[(8), float32]) { add(multiply(%x, %x), %x) }")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")


def test_variants_run_and_are_told_apart():
    variants = [
        kit.target("llvm", opt_level=1, fast_math=True),
        kit.target("llvm", cpu="native", vm_mode="compiled", label="mine"),
        kit.target("llvm", passes="ConvertToDataflow, FoldConstant", pipeline="zero"),
        kit.target("llvm", pipeline="zero", checks=["round-trip"]),
        kit.target("llvm", pipeline="target"),
        {"kind": "llvm", "jit": "mcjit"},
    ]
    table = kit.run(SQUARE, variants, timed=False)
    assert set(table.verdict) == {"ok"}
    assert list(table.target[:2]) == ["llvm opt_level=1 fast_math=True", "mine"]
    assert variant_labels(table).is_unique
    assert [eval(variant.code) for variant in variants[:4]] == variants[:4]


def test_options_of_a_run_reach_the_targets_that_take_them():
    targets = ["reference", "llvm", kit.target("llvm", opt_level=3, label="own")]
    table = kit.run(SQUARE, targets, opt_level=0, timed=False)
    assert list(table.options) == ["", "opt_level=0", "opt_level=3"]


def test_passes_really_run():
    program = kit.parse("def @main(%x: Tensor[(64), float32]) { exp(%x) }")
    targets = ["llvm", kit.target("llvm", passes=["FastMathTransform"])]
    exact, approximate = kit.run(program, targets, timed=False).outputs
    assert (exact[0] != approximate[0]).any()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ('{"kind": "llvm"', {}, "not JSON"),
        ("{}", {}, 'needs a "kind"'),
        ({"kind": "lvm"}, {}, "rejects the target"),
        ({"kind": "llvm", "colour": 1}, {}, "colour"),
        ({"kind": "llvm", "opt-level": 9}, {}, "from 0 to 3"),
        ({"kind": "llvm", "mtriple": "nonsense"}, {}, "rejects the target"),
        ({"kind": "llvm", "mattr": ["+wings"]}, {}, "no feature '.wings'"),
        ({"kind": "vulkan"}, {}, "code generator"),
        ("llvm", {"cpu": "haswel"}, "no CPU 'haswel'"),
        ("llvm", {"opt_level": 4}, "from 0 to 3"),
        ("llvm", {"opt_level": True}, "whole number"),
        ("llvm", {"vm_mode": "fast"}, "bytecode or compiled"),
        ("llvm", {"passes": "FoldConstants"}, "did you mean FoldConstant"),
        ("llvm", {"pipeline": "zer0"}, "did you mean zero"),
        ("c", {"pipeline": "target"}, "no pipeline for 'c'"),
        ("llvm", {"level": 1}, "no option level"),
        ("llvm", {"repeats": 0}, "repeats"),
        ("c", {"cpu": "native"}, "has the option cpu"),
    ],
)
def test_bad_choice_is_no_verdict(target, options, message):
    with pytest.raises(kit.InputError, match=message):
        kit.run(SQUARE, target, **options)


def test_names_stay_text_in_scripts():
    name = "x'\"\n)"
    build = kit.target({"kind": "llvm", "mcpu": name}, passes=[f"P({name!r})"], pipeline=name).build
    script = script_for(SQUARE, build, [])
    compile(script, "script", "exec")
    assert name not in script


@on_x86
def test_code_that_the_host_cannot_run_is_only_compiled():
    # No CPU has both AMD's old XOP and AVX-512.
    foreign = {"kind": "llvm", "mattr": ["+xop", "+avx512f"]}
    other_machine = {"kind": "llvm", "mtriple": "riscv64-linux-gnu"}
    oldest = kit.target("llvm", cpu="core2")
    table = kit.run(SQUARE, [foreign, other_machine, oldest])
    assert list(table.verdict) == ["compiled", "compiled", "ok"]
    assert "xop" in table.message[0] or "avx512f" in table.message[0]
    assert "riscv64" in table.message[1]
    assert table.compile_ms.notna().all()
    assert table.run_ms[:2].isna().all()


def test_fast_math_may_multiply_out():
    """The program is exact as written, but x * 3 - c * 3 rounds."""
    program = kit.parse(
        "def @main(%x: Tensor[(4), float32]) { multiply(subtract(%x, 16777216f), 3f) }"
    )
    targets = ["llvm-fused", kit.target("llvm-fused", fast_math=True)]
    table = kit.run(program, targets, inputs={"x": [16777218.0] * 4}, timed=False)
    assert list(table.verdict) == ["ok", "inconclusive"]
    assert "only under fast-math" in table.message[1]


def test_fast_math_hides_no_other_fault(run_text):
    text = 'def @main(%x: Tensor[(4), float32]) { mean(cast(%x, dtype="int32")) }'
    assert run_text(text, fast_math=True)[0].verdict == "mismatch"


@pytest.mark.parametrize(
    ("a", "b", "verdict"), [(1.25, 0.5, "ok"), (100.3, -100.2, "inconclusive")]
)
def test_a_pass_that_reassociates_may_round_differently(run_text, a, b, verdict):
    one = "Tensor[(1, 1), float32]"
    text = f"def @main(%x: {one}, %a: {one}, %b: {one}) {{ nn.matmul(%x, %a + %b, units=None) }}"
    inputs = {"x": [[1.1]], "a": [[a]], "b": [[b]]}
    (row,) = run_text(text, passes=["ConvertToDataflow", "ExpandMatmulOfSum"], inputs=inputs)
    assert row.verdict == verdict


def test_reassociation_hides_no_wrong_value(run_text):
    text = """def @main(%x: Tensor[(2), float32]) { nn.layer_norm(%x, %x, %x, center=False) }"""
    rows = run_text(text, passes=["ExpandMatmulOfSum"], inputs={"x": [1, 2]})
    assert rows[0].verdict == "mismatch"


@on_x86
@pytest.mark.parametrize("tvm", releases(slow=True))
def test_each_option_reaches_the_generated_code(need_tvm, tvm):
    """TVM silently ignores a misnamed option, and the row would still claim it."""
    program = kit.parse("def @main(%x: Tensor[(256), float32]) { %x * %x }")

    def code(target="llvm", **options):
        return kit.trace(program, kit.target(target, tvm=need_tvm(tvm), **options)).code["LLVM IR"]

    plain = code()
    assert "x float>" in plain
    assert "x float>" not in code(opt_level=1)
    assert len(code("llvm-quick")) < len(code(opt_level=0)) / 2  # It has no checks of arguments.
    for options, mark in [
        ({"cpu": "haswell"}, '"target-cpu"="haswell"'),
        ({"fast_math": True}, "fmul fast"),
        ({"vm_mode": "compiled"}, "__vmtir__main"),
    ]:
        assert mark not in plain
        assert mark in code(**options)


def test_a_pass_may_have_arguments_or_be_one_of_tirs(run_text):
    passes = "LegalizeOps(enable_warning = True), tir.RemoveNoOp FuseOps(2)"
    (row,) = run_text("def @main(%x: float32) { exp(%x) }", passes=passes)
    assert row.verdict == "ok"
    assert row.options == "passes=LegalizeOps(enable_warning=True),tir.RemoveNoOp,FuseOps(2)"


@pytest.mark.parametrize(
    ("passes", "problem"),
    [
        ("FuseOps(open('x'))", "must be literals"),
        ("FuseOps(1)(2)", "must be literals"),
        ("os.system", "not the name of a pass"),
        ("FuseOps(level=2)", "unexpected keyword"),
        ("tir.NoSuchPass", "no such pass"),
    ],
)
def test_a_pass_that_cannot_be_made_is_refused(run_text, passes, problem):
    with pytest.raises(kit.InputError, match=problem):
        run_text("def @main(%x: float32) { exp(%x) }", passes=passes)

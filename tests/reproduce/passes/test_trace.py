from dataclasses import replace

import pytest

import kit
from kit.backends.script import script_for
from kit.reproduce.passes import tracing
from kit.reproduce.passes.diffs import Diff
from kit.runner.runner import Runner
from kit.workers.supervisor import Limits
from tests.paths import CATALOGUE

# Real passes, which TVM runs like its own. `Outer` runs `Odd` on a module of its own.
ODD_PASSES = """
import ctypes, time

@tvm.transform.module_pass(opt_level=0, name="Odd")
def odd(module, context):
    {body}
    return module

@tvm.transform.module_pass(opt_level=0, name="Outer")
def outer(module, context):
    try:
        odd(module.clone())
    except ValueError:
        pass
    return module

relax.transform.Odd, relax.transform.Outer = lambda: odd, lambda: outer
"""


def steps_with(program, name, body, seconds=60):
    target = kit.target("llvm-quick")
    build = replace(target.build, passes=("LegalizeOps", name))
    script = script_for(program, build, []) + ODD_PASSES.format(body=body)
    return tracing.record_script(Runner(limits=Limits(seconds)), script, target.environment).steps


def test_passes_and_pipelines_come_from_tvm(tvm):
    passes = dict(kit.list_passes(tvm=tvm).to_numpy())
    assert passes["DeadCodeElimination"] == "Remove dead code in the IRModule"
    assert not {"BindParams", "FunctionPass"} & passes.keys()  # These need arguments.
    pipelines = set(kit.list_pipelines(tvm=tvm).name)
    assert {"zero", "default_build"} <= pipelines
    assert "static_shape_tuning" not in pipelines


def test_a_trace_goes_from_relax_through_tir_to_code(small, tvm):
    trace = kit.trace(small, tvm=tvm, passes=["DeadCodeElimination"], pipeline="zero")
    table = trace.to_frame()
    assert trace.failure is None
    assert list(table.name[:3]) == ["parse", "DeadCodeElimination", "LegalizeOps"]
    assert list(table.language.unique()) == ["Relax", "TIR"]
    assert not {"sequential", "_pipeline"} & set(table.name)
    assert "R.exp(" in trace.ir(0)
    assert "define " in trace.code["LLVM IR"]
    assert ".globl" in trace.code["Assembly"]


def test_a_diff_has_what_the_pass_changed(fused):
    lines = fused.diff("LegalizeOps").splitlines()
    assert any(line.startswith("-") and "R.exp(" in line for line in lines)
    assert any(line.startswith("+") and "R.call_tir(" in line for line in lines)
    row = fused.to_frame().query("name == 'LegalizeOps'").iloc[0]
    assert row.changed
    assert [row.added, row.removed] == [sum(each[0] == sign for each in lines) for sign in "+-"]
    assert not fused.step("RewriteCUDAGraph").changed
    assert fused.diff("RewriteCUDAGraph") == ""


def test_a_diff_goes_by_function_and_sees_indentation():
    first, second = "def @a() {\n  1\n}\n", "def @b() {\n  2\n}\n"
    assert Diff.between(first + second, second + first).hunks == ()
    moved = Diff.between(first + second, first + second.replace("  2", "    2"))
    assert str(moved) == "@@ @b\n def @b() {\n-  2\n+    2\n }\n"


def test_nested_passes_are_steps_only_where_they_work_on_the_program(fused):
    assert fused.step("FuseTIRInner").within == ("FuseTIR",)
    # FoldConstant compiles the product, through all of TIR's passes.
    assert "R.const(6.0" in fused.ir("FoldConstant")
    assert not any("FoldConstant" in step.within for step in fused.steps)
    assert sum(step.name.endswith("MakePackedAPI") for step in fused.steps) == 1
    assert list(fused.code) == ["LLVM IR", "Assembly"]
    assert "multiply" not in fused.code["LLVM IR"]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("relax.transform.BindParams('main', {'absent': 1})(module)", "error"),
        ("ctypes.string_at(0)", "crash"),
        ("time.sleep(1000)", "timeout"),
    ],
)
def test_a_failing_pass_is_named_and_all_before_it_is_kept(small, body, verdict):
    *earlier, last = steps_with(small, "Odd", body, seconds=3 if verdict == "timeout" else 60)
    assert [step.name for step in earlier] == ["parse", "LegalizeOps"]
    assert "Odd" in (last.name, *last.within)
    assert last.failure.verdict == verdict
    assert last.before is earlier[-1].after


def test_a_failure_aside_is_laid_to_the_pass_that_was_given_the_program(small):
    last = steps_with(small, "Outer", "ctypes.string_at(0)")[-1]
    assert (last.name, last.failure.stage) == ("Outer", "Odd")


def test_an_error_that_a_pass_catches_does_not_disturb_the_steps(small):
    steps = steps_with(small, "Outer", "raise ValueError")
    assert [(step.name, step.within) for step in steps[2:4]] == [
        ("Outer", ()),
        ("DispatchSampling", ()),
    ]
    assert steps[-1].failure is None


def test_a_real_fault_stops_the_trace_where_it_stops_a_run():
    program = kit.load(CATALOGUE / "fuse-only-projections/program.relay")
    row = kit.run(program, "llvm-fused", timed=False).iloc[0]
    failure = kit.trace(program, "llvm-fused").failure
    assert (failure.verdict, failure.stage, failure.message) == (
        row.verdict,
        row.stage,
        row.message,
    )


def test_code_is_kept_when_loading_it_fails(small):
    target = kit.target("c")
    script = script_for(small, target.build, []) + "import os; load = lambda _: os.abort()"
    journal = tracing.record_script(Runner(), script, target.environment)
    assert journal.steps[-1].failure.stage == "jit"
    assert "expf(" in journal.code["C"]


def test_past_the_budget_for_printing_steps_keep_their_times_and_marks(small, fused, monkeypatch):
    monkeypatch.setattr(tracing, "_PRINTING_SHARE", 0)
    trace = kit.trace(small, "llvm-fused")
    assert [step.name for step in trace.steps] == [step.name for step in fused.steps]
    assert trace.step("LegalizeOps").changed
    assert not trace.step("RewriteCUDAGraph").changed
    with pytest.raises(kit.InputError, match="printing IR reached its time limit"):
        trace.diff("FuseOps")


@pytest.mark.parametrize(
    ("target", "title", "mark"),
    [
        ("cuda", "CUDA", "__global__"),
        ("opencl", "OpenCL", "__kernel"),
        ("metal", "Metal", "kernel void"),
        ("webgpu", "WGSL", "@compute"),
    ],
)
def test_device_code(small, target, title, mark):
    assert mark in kit.trace(small, target).code[title]


@pytest.mark.other_tvm
@pytest.mark.parametrize("executor", ["interpreter", "vm", "graph", "aot"])
def test_real_relay(convnet, need_tvm, executor):
    need_tvm("0.19")
    target = f"relay-{executor}"
    assert "ToANormalForm" in set(kit.list_passes(target).name)
    trace = kit.trace(convnet, target, passes=["SimplifyExpr"])
    assert trace.failure is None
    assert (trace.steps[1].name, trace.steps[1].after.language) == ("SimplifyExpr", "Relay")
    assert "Primitive=1" in trace.diff("FuseOps")
    assert "Target(id=" not in trace.ir("FuseOps")
    assert ("LLVM IR" in trace.code) == (executor != "interpreter")


@pytest.mark.other_tvm
def test_an_operator_that_an_older_tvm_lacks_is_no_failure(need_tvm):
    need_tvm("0.19")
    program = kit.parse("def @main(%x: float32) { stack((%x, %x)) }")
    for look in (kit.trace, kit.relax_ast):
        with pytest.raises(kit.InputError, match=r"unsupported .* has no R\.stack"):
            look(program, tvm="0.19")


def test_bad_requests(small, fused):
    for call, message in [
        (lambda: kit.trace("def @main() {}"), "not a str"),
        (lambda: kit.trace(small, "reference"), "builds nothing"),
        (lambda: kit.trace(small, passes=["FoldConstants"]), "FoldConstants"),
        (lambda: kit.trace(small, pipeline="one"), "one"),
        (lambda: kit.trace(small, time_limit=0), "time limit"),
        (lambda: fused.diff(0), "it is the first"),
        (lambda: fused.diff(1000), "no step 1000"),
        (lambda: fused.ast("MakePackedAPI"), "no Relax function"),
    ]:
        with pytest.raises(kit.InputError, match=message):
            call()

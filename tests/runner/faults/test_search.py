"""A catalogued name is given to the fault's own occurrences, and to no other bug."""

import shutil
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kit
from kit.backends.operator_rewrites import OperatorRewrite
from kit.hunter.checking import occurrences_on, runner_for
from kit.hunter.plan import HuntPlan
from kit.runner.case import Case
from kit.runner.faults.records import Workaround, find_fault
from kit.runner.runner import Runner
from kit.runner.session import stream

IN_PLACE = {"passes": ["ConvertToDataflow", "DataflowUseInplaceCalls"]}
#: For each file of TVM, the text to replace and its replacement.
PLANTED = [
    (
        "relax/transform/legalize_ops/nn.py",
        'adaptive_pool(data, output_size, "avg", layout_str)',
        'adaptive_pool(data, output_size, "max", layout_str)',
    ),
    (
        "relax/transform/legalize_ops/nn.py",
        "topi.nn.layer_norm,",
        "lambda x, gamma, beta, **named: topi.nn.layer_norm(x, gamma, gamma, **named),",
    ),
    (
        "relax/transform/legalize_ops/search.py",
        "_argmax_argmin(topi.argmax)",
        "_argmax_argmin(lambda *args: topi.argmax(*args, select_last_index=True))",
    ),
    (
        "relax/transform/transform.py",
        "return _ffi_api.DataflowUseInplaceCalls()",
        "from .careless import add_in_place, adding_with; return adding_with(add_in_place)",
    ),
    (
        "relax/transform/transform.py",
        "return _ffi_api.ReorderTakeAfterMatmul()",
        "from .careless import add_for_ever, adding_with; return adding_with(add_for_ever)",
    ),
]
#: Passes that overwrite the first operand of each `add`, even if that is an input. One never ends.
CARELESS_PASS = """
import tvm
from tvm.relax.expr_functor import PyExprMutator, mutator
from tvm.script import tirx as T

@T.prim_func(private=True, s_tir=True)
def add_in_place(a: T.Buffer((2,), "float32"), b: T.Buffer((2,), "float32")):
    for i in range(2):
        a[i] = a[i] + b[i]

@T.prim_func(private=True, s_tir=True)
def add_for_ever(a: T.Buffer((2,), "float32"), b: T.Buffer((2,), "float32")):
    while a[0] > 0:
        a[0] = a[0] + b[0]

@mutator
class Overwriter(PyExprMutator):
    def visit_call_(self, call):
        if getattr(call.op, "name", None) != "relax.add":
            return call
        kernel = self.builder_.add_func(KERNELS[-1], "add_in_place")
        return tvm.relax.op.call_tir_inplace(kernel, tuple(call.args), 0, call.ty)

KERNELS = []

def adding_with(kernel):
    @tvm.ir.transform.module_pass(opt_level=0)
    def overwrite_operands(module, context):
        KERNELS.append(kernel)
        overwriter = Overwriter(module)
        main = overwriter.visit_expr(module["main"])
        overwriter.builder_.update_func(module.get_global_var("main"), main)
        return overwriter.builder_.get()

    return overwrite_operands
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The Python of an environment that has a copy of TVM with those bugs."""
    root = tmp_path_factory.mktemp("planted")
    venv.create(root, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    theirs = Path(sysconfig.get_path("purelib", vars={"base": root}))
    (theirs / "others.pth").write_text(f"{ours}\n")

    def copy(source, destination):
        # Copies keep their times, so that Python can use the bytecode that it has cached.
        is_python = source.endswith((".py", ".pyc"))
        return (
            shutil.copy2(source, destination) if is_python else Path(destination).symlink_to(source)
        )

    shutil.copytree(ours / "tvm", theirs / "tvm", copy_function=copy)
    (theirs / "tvm/relax/transform/careless.py").write_text(CARELESS_PASS)
    for name, old, new in PLANTED:
        file = theirs / "tvm" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
    return root / "bin/python"


def relay(body, values):
    extents = ", ".join(map(str, values.shape))
    return kit.parse(f"def @main(%x: Tensor[({extents}), {values.dtype}]) {{ {body} }}")


def tvmscript(body, values):
    return kit.parse(
        "@I.ir_module\nclass Module:\n    @R.function\n"
        f'    def main(x: R.Tensor({values.shape}, "{values.dtype}")):\n'
        f"        y = {body}\n        return y\n"
    )


def outcome(program, values, target="llvm", **options):
    """Return each row's verdict, and the first row's known fault."""
    rows = list(stream([program], [target], inputs={"x": values}, timed=False, **options))
    return [row.verdict for row in rows], rows[0].known


def ramp(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)) ** 2 % 31 + 1).reshape(shape).astype(dtype)


NEW = (["mismatch"], None)
TIED = np.int32([[3, 7, 7], [1, 0, 1]])
LEAST = np.iinfo(np.int32).min


@pytest.mark.parametrize(
    ("form", "body", "values"),
    [
        (relay, "nn.adaptive_avg_pool2d(%x, output_size=[2, 2])", ramp(1, 1, 4, 4)),
        (relay, "nn.adaptive_avg_pool2d(%x, output_size=[2, 2])", ramp(1, 1, 3, 4)),
        (relay, "nn.adaptive_avg_pool2d(%x, output_size=[4, 4])", ramp(1, 1, 6, 6)),
        (tvmscript, "R.nn.adaptive_avg_pool2d(x, (2, 2))", ramp(1, 1, 3, 4)),
        (relay, "argmax(%x, axis=[1])", TIED),
        (relay, "argmax(%x, axis=[1])", np.int32([[3, 7, 7], [LEAST] * 3])),
        (tvmscript, "R.argmax(x, axis=1)", TIED),
        (relay, "nn.layer_norm(%x, %x, -%x, center=False, scale=False)", ramp(3)),
    ],
)
def test_another_bug_in_a_catalogued_operator_is_new(planted, form, body, values):
    assert outcome(form(body, values), values, tvm=planted) == NEW


@pytest.mark.slow
def test_a_hunt_groups_a_timeout_under_the_pass_that_causes_it(planted):
    program = relay('add(%x, full(1f, shape=[2], dtype="float32"))', ramp(2))
    passes = ["ConvertToDataflow", "ReorderTakeAfterMatmul", "DeadCodeElimination"]
    plan = HuntPlan.of("llvm", tvm=planted, passes=passes, time_limit=3)
    runner, spec, case = (
        runner_for(plan),
        plan.specs[0],
        Case.of(program, {"x": ramp(2)}, lambda: None),
    )
    try:
        (found,) = occurrences_on(runner, case, spec, runner.rows(case, spec.target)[0], False)
    finally:
        runner.pool.close()
    assert (found.verdict, found.cause) == (
        "timeout",
        "Relax: a failed run, from ReorderTakeAfterMatmul",
    )


@pytest.mark.slow
def test_an_input_that_another_bug_overwrites_is_new_in_a_run_and_in_a_hunt(planted):
    values = ramp(2)
    program = relay('add(%x, full(1f, shape=[2], dtype="float32"))', values)
    assert outcome(program, values, tvm=planted, **IN_PLACE) == NEW
    plan = HuntPlan.of("llvm", tvm=planted, **IN_PLACE)
    runner, spec, case = runner_for(plan), plan.specs[0], Case.of(program, None, lambda: None)
    try:
        (found,) = occurrences_on(runner, case, spec, runner.rows(case, spec.target)[0], False)
    finally:
        runner.pool.close()
    assert found.message.endswith("modified its input %x")
    assert (found.known, found.cause) == (None, "Relax: a failed run, from DataflowUseInplaceCalls")


def test_a_fault_is_still_named_on_a_tvm_that_has_other_bugs(planted):
    values = np.int32([127, 1])
    wanted = (["mismatch", "ok"], "integer-mean-widens")
    assert outcome(relay("mean(%x)", values), values, tvm=planted) == wanted


@pytest.mark.other_tvm
def test_reused_storage_beside_an_if_that_allocates_nothing_is_new(need_tvm):
    program = kit.parse("""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3,), "float32"), c: R.Tensor((), "bool")):
        square = R.multiply(x, x)
        view = R.match_cast(square, R.Tensor((3,), "float32"))
        negated = R.negative(x)
        out = R.subtract(view, negated)
        if c:
            r = out
        else:
            r = out
        return r
""")
    (row,) = stream([program], ["llvm"], tvm=need_tvm("0.26"), timed=False)
    assert (row.verdict, row.known) == ("mismatch", None)


def test_a_bare_crash_is_named_only_where_the_trigger_can_be_seen():
    """The packed call is untranslatable, so nothing shows that the crash is the known one."""
    module = """
@I.ir_module
class Module:
    @R.function
    def pair(x: R.Tensor((2,), "float32")):
        return (x, x)

    @R.function
    def main(x: R.Tensor((2,), "float32")):
        both = Module.pair(%s)
        return R.nn.relu(both[0])
"""
    packed = 'R.call_dps_packed("mine", (x,), R.Tensor((2,), "float32"))'
    read, unread = (
        outcome(kit.parse(module % x, trust=True), ramp(2), **IN_PLACE)
        for x in ("R.abs(x)", packed)
    )
    assert (read, unread) == ((["crash", "ok"], "inplace-crashes-on-adt"), (["crash"], None))


ARGMAX, ALIAS = "argmax-of-extremes", "inplace-overwrites-argument"
SCATTER = (
    'let %at = zeros(shape=[2, 1, 2], dtype="int32");'
    ' scatter_elements(%x, %at, -slice_like(%x, %at, axes=None), axis=2, reduction="add",'
    ' attrs_type_key="relay.attrs.ScatterElementsAttrs")'
)


@pytest.mark.parametrize(
    ("form", "body", "values", "options", "known"),
    [
        (relay, "argmax(%x)", np.int64([-(2**63)] * 2), {}, ARGMAX),
        (relay, "argmin(%x)", np.uint64([2**64 - 1] * 2), {}, ARGMAX),
        (relay, "argmax(%x)", np.full(2, np.finfo("float32").min), {}, ARGMAX),
        (relay, "argmax(%x, axis=[0], exclude=True) * 2", np.uint8([[0, 0], [1, 2]]), {}, ARGMAX),
        (tvmscript, "R.argmax(x, axis=1)", np.int64([[-(2**63)] * 2, [1, 2]]), {}, ARGMAX),
        (tvmscript, "R.argmax(x)", np.full(2, -np.inf, "float32"), {}, ARGMAX),
        (relay, SCATTER, ramp(2, 2, 3), {}, "scatter-smaller-indices"),
        (relay, "add(tile(%x, reps=[1]), %x)", ramp(2), IN_PLACE, ALIAS),
        (
            relay,
            'let %y = -%x; let %same = cast(%y, dtype="float32");'
            " let %z = nn.relu(%y); (%same, add(%z, %z))",
            ramp(2),
            IN_PLACE,
            ALIAS,
        ),
        (
            relay,
            '(argmax(cast(%x < 0f, dtype="uint8")), nn.layer_norm(%x, %x, %x, scale=False))',
            ramp(3),
            {},
            f"{ARGMAX}, norm-ignores-flags",
        ),
    ],
)
def test_other_occurrences_of_a_wrong_value(form, body, values, options, known):
    assert outcome(form(body, values), values, **options) == (["mismatch", "ok"], known)


@pytest.mark.parametrize(
    ("body", "target", "options", "known"),
    [
        (
            "let %nested = @id(((fn () { %x }, %x), %x)); let %get = %nested.0.0; %get()",
            "llvm-fused",
            {},
            "fuse-only-projections",
        ),
        (
            "match (Cons(%x, Nil)) { Cons(%v, _) => %v, _ => %x }",
            "llvm",
            IN_PLACE,
            "inplace-crashes-on-adt",
        ),
        (
            'let %v = cast(abs(%x), dtype="float16");'
            " cumsum(nn.batch_norm(expand_dims(%v, axis=0), %v, %v, %v, %v).0)",
            "llvm",
            {},
            "float16-batch-norm-widens",
        ),
        ('cumsum(mean(cast(%x, dtype="int32")))', "llvm", {}, "integer-mean-widens"),
        (
            "let %v = if (True) { %x + %x * %x } else { %x }; %v + %v * %x",
            "llvm",
            {},
            "if-branch-storage",
        ),
    ],
)
def test_other_occurrences_of_an_error_or_a_crash(body, target, options, known):
    verdicts, name = outcome(relay(body, ramp(2)), ramp(2), target, **options)
    assert (verdicts[1:], name) == (["ok"], known)


def test_a_failure_that_a_workaround_uncovers_is_kept():
    program = kit.parse("def @main(%x: uint8, %y: float16) { (sign(%x), atan(%y)) }")
    runner = Runner(catalogue=(find_fault("unsigned-sign"),))
    (row,) = runner.rows(Case.of(program, None, lambda: None), kit.target("llvm"))
    assert (row.faults, row.hidden_failure.faults) == ((), ("unsigned-sign",))
    assert "cannot make uint" in row.message
    assert "atan" in row.hidden_failure.message


@pytest.mark.slow
def test_a_hunt_keeps_the_failure_behind_one_that_its_message_names():
    program = kit.parse("def @main(%x: uint8, %y: float16) { (sign(%x), atan(%y)) }")
    fault = find_fault("unsigned-sign")
    certain = replace(fault, signature=replace(fault.signature, conclusive=True))
    runner, spec = Runner(catalogue=(certain,)), HuntPlan.of("llvm").specs[0]
    case = Case.of(program, None, lambda: None)
    known, new = occurrences_on(runner, case, spec, runner.rows(case, spec.target)[0], False)
    assert (known.known, new.known, new.spec.workarounds) == (fault.name, None, (fault.name,))
    assert "atan" in new.message


SIGN_AND_SORT = "def @main(%x: uint8, %y: Tensor[(3), float32]) { (sign(%x), sort(%y)) }"


def test_a_workaround_that_uncovers_a_fault_with_no_workaround_names_both():
    (row,) = stream([kit.parse(SIGN_AND_SORT)], ["c"], timed=False)
    assert (row.faults, row.hidden_failure) == (("unsigned-sign", "c-sorting"), None)


@pytest.mark.slow
def test_a_hunt_counts_both_faults_of_such_a_program():
    plan = HuntPlan.of("c")
    runner, spec = runner_for(plan), plan.specs[0]
    case = Case.of(kit.parse(SIGN_AND_SORT), None, lambda: None)
    try:
        found = list(occurrences_on(runner, case, spec, runner.rows(case, spec.target)[0], False))
    finally:
        runner.pool.close()
    stages = [(occurrence.known, occurrence.stage) for occurrence in found]
    assert stages == [("unsigned-sign", "LegalizeOps"), ("c-sorting", "jit")]


def test_a_workaround_that_stops_the_build_before_the_failure_confirms_nothing():
    """The wrong dtype shows only in a run, and the build with this workaround never runs."""
    mean = find_fault("integer-mean-widens")
    sorting = OperatorRewrite(["mean"], spelling="R.max(R.sort({{ args[0] }}))")
    mean = replace(mean, workaround=Workaround("by sorting", operator_rewrites=[sorting]))
    c_sorting = find_fault("c-sorting")
    c_sorting = replace(c_sorting, signature=replace(c_sorting.signature, uses=[]))
    case = Case.of(relay("mean(%x)", np.int32([1, 3])), None, lambda: None)
    (row,) = Runner(catalogue=(mean, c_sorting)).rows(case, kit.target("c"))
    assert (row.verdict, row.faults) == ("mismatch", ())


@pytest.mark.other_tvm
def test_a_workaround_that_uncovers_a_fault_whose_own_does_not_help_names_both(need_tvm):
    program = kit.parse(SIGN_AND_SORT.replace("sort", "argmax"))
    (row,) = stream([program], ["llvm"], tvm=need_tvm("0.19"), timed=False)
    assert row.faults == ("unsigned-sign", "third-party-build-dbg-declare")


@pytest.mark.other_tvm
def test_every_kind_of_function_value_with_a_dynamic_extent_is_worked_around(need_tvm):
    program = kit.parse("""
        type Box { Boxed(Tensor[(?, 2), float32]) }
        def @twice(%a: Tensor[(?, 2), float32]) { add(%a, %a) }
        def @main(%x: Tensor[(?, 2), float32]) {
          let %again = fn (%a: Tensor[(?, 2), float32], %n: int32) -> Tensor[(?, 2), float32] {
            if (%n > 0) { %again(%a, %n - 1) } else { %x }
          };
          let %double = @twice;
          let %box = Boxed;
          match (%box(%double(%again(%x, 2)))) { Boxed(%y) => %y }
        }""")
    asked, retried = stream([program], ["llvm"], tvm=need_tvm("0.19"), timed=False)
    assert (asked.known, retried.verdict) == ("closure-symbolic-extent", "ok")
    assert "not well-formed" in asked.message


@pytest.mark.other_tvm
def test_a_pool_with_ceil_mode_keeps_its_attributes_in_two_dimensions(need_tvm):
    body = (
        "nn.avg_pool1d(%x, pool_size=[3], strides=[3], dilation=[2], padding=[2, 1],"
        ' layout="NWC", ceil_mode=True, count_include_pad=True)'
    )
    found = outcome(relay(body, ramp(2, 9, 3)), ramp(2, 9, 3), tvm=need_tvm("0.19"))
    assert found == (["error", "ok"], "pool1d-ceil-mode")


def test_canonicalize_bindings_alone_lets_a_variable_escape():
    program = kit.parse("""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        with R.dataflow():
            negated = R.negative(x)
            single = (negated,)
            R.output(single)
        size = R.abs(x)
        with R.dataflow():
            field = single[0]
            y = R.add(field, size)
            R.output(y)
        return y
""")
    options = {"passes": ["CanonicalizeBindings"], "checks": ["well-formed"]}
    assert outcome(program, ramp(2), **options) == (["error", "ok"], "dataflow-variable-escapes")


@pytest.mark.other_tvm
@pytest.mark.parametrize(
    ("tvm", "attributes", "shape", "known"),
    [
        ("0.26", "output_size=[2, 2]", (1, 2, 3, 4), "adaptive-pool3d-uneven"),
        ("0.26", 'output_size=[2, 4], layout="NHWC"', (1, 4, 2, 2), "adaptive-pool3d-uneven"),
        ("0.25", "output_size=[3, 4]", (2, 1, 7, 6), "adaptive-pool-bin-too-wide"),
    ],
)
def test_adaptive_pools_two_faults_are_told_apart(need_tvm, tvm, attributes, shape, known):
    program = relay(f"nn.adaptive_avg_pool2d(%x, {attributes})", ramp(*shape))
    assert outcome(program, ramp(*shape), tvm=need_tvm(tvm)) == (["mismatch", "ok"], known)


@pytest.mark.other_tvm
def test_a_resize_on_relay_ignores_its_rounding_only_along_a_whole_factor(need_tvm):
    body = (
        'image.resize2d(%x, size=[5, 4], roi=[0f, 0f, 0f, 0f], method="nearest_neighbor",'
        ' coordinate_transformation_mode="asymmetric", rounding_method="ceil")'
    )
    values = ramp(1, 1, 3, 2)
    found = outcome(relay(body, values), values, "relay-interpreter", tvm=need_tvm("0.19"))
    assert found == (["mismatch", "ok"], "relay-resize-ignores-rounding")

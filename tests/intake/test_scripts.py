"""Scripts that build a module. They are captured on real TVM, and only under trust."""

import os

import numpy as np
import pytest

import kit
from kit import intake
from kit.program import Program
from tests.intake.samples import IMPORTS, MODULE, issue

# In the spelling of 0.25 and before, which the kit's own TVM no longer has.
BUILDER = """\
import numpy as np
import tvm
from tvm import relax, tir

def make():
    bb = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorStructInfo([tir.IntImm("int64", 2)], "float32"))
    with bb.function("f", [x]):
        y = bb.emit(relax.op.add(x, relax.const(np.array([1, 2], "float32"))))
        bb.emit_func_output(bb.emit(relax.op.astype(y, y.struct_info.dtype)))
    return bb.get()

mod = make()
"""
DRIVER = """\
lowered = relax.transform.LegalizeOps()(mod)
vm = relax.VirtualMachine(relax.build(lowered, "llvm"), tvm.cpu())
vm["f"](tvm.nd.array(np.sqrt([100, 400]).astype("float32")))
"""


def test_a_builders_module_is_captured_before_its_passes_with_its_inputs():
    report = intake.read(issue(BUILDER + DRIVER), trust=True)
    assert "R.add(x, metadata" in report.subject.source
    assert report.notes[0].endswith("On TVM 0.27, it ran to its end.")
    assert report.suggestion.passes == ("LegalizeOps",)
    row = kit.run(report.subject, "llvm-quick", timed=False).iloc[0]
    assert (row.verdict, row.judge, row.outputs[0].tolist()) == ("ok", "reference", [11, 22])


def test_a_script_runs_only_under_trust_and_in_another_process(tmp_path):
    script = tmp_path / "bug.py"
    script.write_text(f"import os\nopen('ran', 'w').write(str(os.getpid()))\n{BUILDER}")
    assert intake.candidates(script.read_text()) == ["script"]
    with pytest.raises(kit.NeedsTrust, match="lines 1 to 15") as asked:
        kit.load(script)
    assert "os.getpid()" in asked.value.code
    assert not (tmp_path / "ran").exists()
    assert kit.load(script, trust=True).entry == "f"
    assert int((tmp_path / "ran").read_text()) != os.getpid()


def test_trust_runs_no_driver_that_is_not_needed(tmp_path):
    text = f"{IMPORTS}{MODULE}open({str(tmp_path / 'ran')!r}, 'w')\n"
    assert kit.parse(text, trust=True).source == MODULE
    assert not (tmp_path / "ran").exists()


def test_a_module_is_kept_though_the_script_then_dies():
    ending = "relax.transform.FoldConstant()(mod)\nimport os; os.abort()"
    report = intake.read(BUILDER + ending, trust=True)
    assert "R.add" in report.subject.source
    assert "SIGABRT" in report.notes[0]


def test_several_modules_are_asked_about():
    both = (
        "other = relax.transform.ToNonDataflow()(mod)\n"
        "mod2 = tvm.IRModule({'g': mod['f'].with_attr('global_symbol', 'g')})\n"
        "relax.transform.ToNonDataflow()(mod2)"
    )
    with pytest.raises(kit.Ambiguous) as asked:
        kit.parse(BUILDER + both, trust=True)
    assert asked.value.names == ("mod", "mod2")
    assert kit.parse(BUILDER + both, choose="mod2", trust=True).entry == "g"


def test_a_script_beside_a_printed_module_is_offered_with_it():
    text = f"{issue(BUILDER)}\nIt prints:\n```\n{MODULE}```"
    assert intake.candidates(text) == ["script", "Module"]
    assert kit.parse(text, choose="script.mod", trust=True).entry == "f"


def test_a_test_function_with_no_imports_is_called():
    body = BUILDER.partition("def make")[2].removesuffix("mod = make()\n")
    assert "R.add" in kit.parse(f"def test_it{body}", trust=True).source


def test_a_module_that_takes_from_its_script_is_captured():
    module = MODULE.replace("(x, x)", "(x, R.const(w))")
    text = f"import numpy as np\n{IMPORTS}w = np.sqrt([4, 9]).astype('float32')\n{module}"
    with pytest.raises(kit.NeedsTrust, match="uses w from the Python around it"):
        kit.parse(text)
    assert np.array_equal(kit.parse(text, trust=True).constants, [[2, 3]])


def test_a_scheduled_kernel_is_captured_as_it_is_built():
    script = """\
import numpy as np, tvm
A = te.placeholder((4,), name="A")
B = te.compute(A.shape, lambda i: A[i] + 1, name="B")
sch = tvm.tir.Schedule(tvm.IRModule({"main": te.create_prim_func([A, B])}))
sch.split(*sch.get_loops(sch.get_block("B")), [2, 2])
kernel = tvm.build(sch.mod, target="llvm -opt-level=0")
kernel(*(tvm.nd.array(np.full(4, each, "float32")) for each in (5, 0)))
"""
    report = intake.read(script, trust=True)
    assert report.notes[0].endswith("On TVM 0.27, it ran to its end.")
    assert "T.grid(2, 2)" in report.subject.source
    assert report.subject.inputs()[0]["A"].tolist() == [5] * 4


@pytest.mark.slow
def test_a_callback_that_only_the_script_registers_is_no_fault_of_tvms():
    call = 'R.call_dps_packed("test.identity", (x,), R.Tensor((2,), "float32"))'
    module = kit.parse(MODULE.replace("R.add(x, x)", call), trust=True)
    row = kit.run(module, "llvm-quick", timed=False).iloc[0]
    assert row.verdict == "unsupported"
    assert "test.identity" in row.message


def test_a_script_that_fails_first_says_where():
    with pytest.raises(kit.InputError, match=r"made no module(.|\n)*FileNotFoundError on line 2"):
        kit.parse("import tvm\nopen('no such model')", trust=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "driver",
    [
        "relay.create_executor('graph', mod=mod).evaluate()(data)",
        "relay.create_executor('vm').evaluate(f)(x=data)",
        "from tvm.contrib.graph_executor import GraphModule\n"
        "graph = GraphModule(relay.build(mod, 'llvm')['default'](tvm.cpu()))\n"
        "graph.set_input('x', data)",
    ],
)
def test_relay_built_in_python_is_captured(need_tvm, driver):
    need_tvm("0.19")
    script = (
        "import numpy as np, tvm\nfrom tvm import relay\n"
        "x = relay.var('x', shape=(2,))\n"
        "f = relay.Function([x], x * relay.const([2.0, 3.0]))\n"
        "mod = tvm.IRModule.from_expr(f)\n"
        "data = np.sqrt([1, 4]).astype('float32')\n"
    )
    report = intake.read(script + driver, trust=True)
    assert isinstance(report.subject, Program)
    assert report.suggestion.target.startswith("relay-")
    assert kit.run(report.subject, "reference").outputs[0][0].tolist() == [2, 6]

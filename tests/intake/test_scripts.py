"""Scripts that build a module. They are run and observed on real TVM, and only under trust."""

import os
import threading
import time

import numpy as np
import psutil
import pytest

import kit
from kit import intake
from kit.formats.relay.program import Program
from kit.runner.session import stream
from tests.intake.samples import IMPORTS, MODULE, issue

# In the syntax of 0.25 and before, which the kit's own TVM no longer has.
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
    assert report.suggestion.overrides["passes"] == ("LegalizeOps",)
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


def test_a_driver_runs_once_for_each_row_and_not_when_it_is_read(tmp_path):
    program = kit.parse(
        f"{IMPORTS}{MODULE}open({str(tmp_path / 'ran')!r}, 'a').write('x')\n", trust=True
    )
    assert program.source == MODULE
    assert not (tmp_path / "ran").exists()
    assert kit.run(program, timed=False).verdict[0] == "ok"
    assert (tmp_path / "ran").read_text() == "x"


def test_a_module_is_kept_though_the_script_then_dies():
    ending = "relax.transform.FoldConstant()(mod)\nimport os; os.abort()"
    report = intake.read(BUILDER + ending, trust=True)
    assert "R.add" in report.subject.source
    assert "SIGABRT" in report.notes[0]


def test_one_of_several_modules_can_be_chosen():
    both = (
        "other = relax.transform.ToNonDataflow()(mod)\n"
        "mod2 = tvm.IRModule({'g': mod['f'].with_attr('global_symbol', 'g')})\n"
        "relax.transform.ToNonDataflow()(mod2)"
    )
    assert kit.parse(BUILDER + both, choose="mod2", trust=True).entry == "g"


def test_a_script_beside_a_printed_module_is_offered_with_it():
    text = f"{issue(BUILDER)}\nIt prints:\n```\n{MODULE}```"
    assert intake.candidates(text) == ["script", "Module"]
    assert kit.parse(text, choose="script.mod", trust=True).entry == "f"


def test_a_test_function_with_no_imports_is_called():
    body = BUILDER.partition("def make")[2].removesuffix("mod = make()\n")
    assert "R.add" in kit.parse(f"def test_it{body}", trust=True).source


def test_a_module_that_depends_on_its_script_is_captured():
    module = MODULE.replace("(x, x)", "(x, R.const(w))")
    text = f"import numpy as np\n{IMPORTS}w = np.sqrt([4, 9]).astype('float32')\n{module}"
    with pytest.raises(kit.NeedsTrust, match="uses w, which the surrounding Python"):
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
def test_a_callback_that_only_the_script_registers_is_not_a_tvm_fault():
    call = 'R.call_dps_packed("test.identity", (x,), R.Tensor((2,), "float32"))'
    module = kit.parse(MODULE.replace("R.add(x, x)", call), trust=True)
    row = kit.run(module, "llvm-quick", timed=False).iloc[0]
    assert row.verdict == "unsupported"
    assert "test.identity" in row.message


SIMPLIFY = (
    "import tvm\nk = tvm.tir.Var('k', 'int32')\nsimple = tvm.arith.Analyzer().simplify(k - k)\n"
)
RUNS = f"""{BUILDER}
vm = relax.VirtualMachine(relax.build(mod, "llvm"), tvm.cpu())
x = np.float32([0.1, 0.7])
got = vm["f"](tvm.nd.array(x)).numpy()
"""
OWN_PASS = """
@tvm.transform.module_pass(opt_level=0)
def halve(module, context):
    {body}
"""
IN_A_THREAD = """\
import threading
def check():
    assert got[0] == 7
(thread := threading.Thread(target=check)).start()
thread.join()
"""
WITH_UNITTEST = """\
import unittest
class Case(unittest.TestCase):
    def test_it(self):
        self.assertEqual(got[0], 7)
unittest.main()
"""
WITH_PARAMETERS = """\
import pytest
@pytest.mark.parametrize("at, least", [(0, 1), (1, 9)])
def test_it(at, least):
    assert got[at] > least
"""
GRADIENT = """\
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2,), "float32")):
        with R.dataflow():
            y = R.sum(x)
            R.output(y)
        return y
built = relax.build(relax.transform.Gradient("main")(Module), "llvm")
relax.VirtualMachine(built, tvm.cpu())["main_adjoint"](tvm.nd.array(np.float32([1, 2])))
"""
UNWRITTEN = """\
@T.prim_func
def kernel(A: T.Buffer((2,), "float32")):
    scratch = T.alloc_buffer((2,), "float32")
    for i in range(2):
        A[i] = scratch[i]
tvm.build(kernel, target="llvm")(a := tvm.nd.array(np.float32([1, 2])))
np.testing.assert_allclose(a.numpy(), 77)
"""
EXTERN = f"""{IMPORTS}import numpy as np
tvm.register_global_func("test.twice", lambda x, y: y.copyfrom(x.numpy() * 2))
{MODULE.replace("R.add(x, x)", 'R.call_dps_packed("test.twice", (x,), R.Tensor((2,), "float32"))')}
vm = relax.VirtualMachine(relax.build(Module, "llvm"), tvm.cpu())
run = lambda first=1: vm["main"](tvm.nd.array(np.float32([first, 2]))).numpy()
"""


@pytest.mark.parametrize(
    ("script", "verdict", "words"),
    [
        ("import tvm\nopen('no such model')", "inconclusive", "FileNotFoundError"),
        ("import tvm\nimport no_such_package", "inconclusive", "does not come from TVM"),
        ("import tvm\ntvm.no_such_name()", "unsupported", "lacks an API"),
        ("import tvm, os\nos.abort()", "inconclusive", "SIGABRT"),
        (
            "import tvm\nassert tvm.__version__ == '0'; print()",
            "inconclusive",
            "does not come from TVM",
        ),
        ("import tvm\ntvm.tir.IntImm('int8', 1000)", "error", "Line 2 of the script"),
        ("import tvm\ntry: tvm.tir.IntImm('int8', 1000)\nexcept Exception: pass", "error", "1000"),
        (SIMPLIFY + "print(simple)", "inconclusive", "nothing to test"),
        (SIMPLIFY + "assert simple.value == 0", "ok", ""),
        (SIMPLIFY + "assert simple.value == 1", "mismatch", "simple.value == 1"),
        (SIMPLIFY + "if simple.value != 1:\n    raise SystemExit(1)", "mismatch", "own check"),
        (SIMPLIFY + "tvm.ir.assert_structural_equal(simple, k)", "mismatch", "own check"),
        (RUNS + "np.testing.assert_allclose(got, [9, 9])", "mismatch", "own check"),
        (
            RUNS + "want = x.astype(float) + [1, 2]\nassert (got == want).all()",
            "inconclusive",
            "rounding",
        ),
        (RUNS + "print(np.allclose(got, 0))", "inconclusive", "continues past a failed check"),
        (RUNS + "vm['f'](tvm.nd.array(np.ones(3)))", "inconclusive", ""),
        (RUNS + "got /= undefined", "inconclusive", "NameError"),
        (RUNS + "try: import tvm.relay\nexcept ImportError: pass", "ok", ""),
        (RUNS + "relax.build(mod, 'cuda'); tvm.nd.array(x, tvm.cuda())", "unsupported", ""),
        (BUILDER + OWN_PASS.format(body="return 1 / 0") + "halve(mod)", "inconclusive", "by zero"),
        (BUILDER + "def test_it(size):\n    pass", "inconclusive", "Nothing calls test_it"),
        (RUNS + "raise SystemExit(0 if got[0] == 7 else 1)", "mismatch", "own check"),
        (RUNS + "np.testing.assert_array_less(got, 0)", "mismatch", "own check"),
        (RUNS + IN_A_THREAD, "mismatch", "own check"),
        (
            RUNS + "class TestIt:\n    def test_it(self):\n        assert got[0] == 7",
            "mismatch",
            "",
        ),
        (RUNS + WITH_UNITTEST, "mismatch", "own check"),
        (RUNS + WITH_PARAMETERS, "mismatch", "own check"),
        (RUNS + "vm['forward']()", "inconclusive", "does not exist"),
        (RUNS + "relax.build(mod, 'lvm')", "inconclusive", "does not exist"),
        (RUNS + "import os; os._exit(0)", "ok", ""),
        (RUNS + "np.testing.assert_allclose(got, 3 * x", "inconclusive", "not valid Python"),
        (f"```\narray([1.], dtype=float32)\n```\n```python\n{RUNS}```", "ok", ""),
        (f"```\n{RUNS}```\nBut:\n```\n{RUNS}assert got[0] == 7\n```", "mismatch", "own check"),
        (EXTERN + "print(run(5)); np.testing.assert_allclose(run(), [2, 4])", "inconclusive", ""),
        (EXTERN + "assert run().tolist() == [2, 4]", "ok", ""),
        (f"```\n{RUNS}```\nThen:\n```\nassert got[0] == 7\n```", "mismatch", "own check"),
        (f"```\n{RUNS}```\nThen:\n```\nnp.testing.assert_equal(got, 7)\n```", "mismatch", "own"),
        (GRADIENT, "inconclusive", "call of main_adjoint on line 10 could not be checked"),
        (UNWRITTEN, "inconclusive", "uninitialised element"),
        (EXTERN + "print(run())", "inconclusive", ""),
        (EXTERN + "np.testing.assert_allclose(run(), run())", "inconclusive", ""),
        (EXTERN + "assert run().shape == (2,)", "inconclusive", ""),
        (EXTERN + "np.testing.assert_allclose(run(), [2, 4])", "ok", ""),
    ],
)
def test_how_a_script_ends_counts(script, verdict, words):
    row = kit.run(kit.parse(script, trust=True), timed=False).iloc[0]
    assert (row.verdict, words in row.message) == (verdict, True), row.message


def test_a_scripts_ending_counts_under_other_options_too():
    raising = kit.parse(RUNS + "tvm.tir.IntImm('int8', 1000)", trust=True)
    assert kit.run(raising, "llvm-quick", timed=False).verdict[0] == "error"
    checking = kit.parse(RUNS + "assert got[0] == 7", trust=True)
    assert kit.run(checking, opt_level=0, timed=False).verdict[0] == "inconclusive"


def test_a_signal_in_tvm_is_a_crash_though_there_is_no_module():
    script = "import tvm\nvalue = tvm.tir.Var('k', 'int32')\nfor _ in range(10**6):\n"
    script += "    value = tvm.tir.Add(value, value)\ntvm.arith.Analyzer().simplify(value)"
    row = kit.run(kit.parse(script, trust=True), timed=False).iloc[0]
    # The stack overflows. On rare runs, it is malloc's check of the heap that ends the process.
    assert (row.verdict, row.signal) in {("crash", "SIGSEGV"), ("crash", "SIGABRT")}, row.message
    with pytest.raises(kit.InputError, match="use that script as the repro"):
        kit.reduce(kit.parse(script, trust=True))


def test_a_script_that_hangs_in_its_own_code_is_not_a_tvm_timeout():
    report = intake.read("import tvm, time\ntime.sleep(60)", trust=True, time_limit=2)
    row = kit.run(report.subject, timed=False).iloc[0]
    assert (row.verdict, row.reason) == ("inconclusive", "limit")


def test_stop_ends_a_running_script(tmp_path):
    started, stop = tmp_path / "pid", threading.Event()
    code = f"import os, time\nopen({str(started)!r}, 'w').write(str(os.getpid()))\ntime.sleep(99)"

    def press_stop():
        while not (started.exists() and started.read_text()):
            time.sleep(0.02)
        stop.set()

    threading.Thread(target=press_stop, daemon=True).start()
    assert list(stream([kit.parse(f"{MODULE}{code}", trust=True)], None, stop=stop)) == []
    assert not psutil.pid_exists(int(started.read_text()))


@pytest.mark.other_tvm
@pytest.mark.parametrize("version", ["0.19", "0.25", "0.26"])
def test_the_kits_packages_are_importable_on_each_tvm(need_tvm, version):
    script = (
        f"import onnxruntime, pandas, tvm\nassert tvm.__version__.startswith('{version}')\n{RUNS}"
    )
    program = intake.read(script, trust=True, tvm=need_tvm(version)).subject
    assert kit.run(program, tvm=version, timed=False).verdict[0] == "ok"


@pytest.mark.other_tvm
@pytest.mark.parametrize(
    "driver",
    [
        "relay.create_executor('graph', mod=mod).evaluate()(data)",
        "relay.create_executor('vm').evaluate(f)(x=data)",
        "from tvm.contrib.graph_executor import GraphModule\n"
        "graph = GraphModule(relay.build(mod, 'llvm')['default'](tvm.cpu()))\n"
        "graph.set_input('x', data)\ngraph.run()",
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
    assert report.suggestion.base.startswith("relay-")
    assert kit.run(report.subject, "reference").outputs[0][0].tolist() == [2, 6]
    row = kit.run(report.subject, timed=False).iloc[0]
    assert (row.verdict, row.target, row.judge) == ("ok", report.suggestion.base, "reference")


def test_only_a_script_that_fails_without_relay_is_refused_for_it(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_LAB_CACHE", str(tmp_path))
    with pytest.raises(kit.InputError, match=r"relay-lab tvm add 0\.19"):
        kit.parse("from tvm import relay\nrelay.var('x')", trust=True)
    optional = RUNS + "try: import tvm.relay\nexcept ImportError: pass"
    assert kit.run(kit.parse(optional, trust=True), timed=False).verdict[0] == "ok"

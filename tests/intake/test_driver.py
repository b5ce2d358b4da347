import numpy as np
import pytest

import kit
from kit import intake
from kit.intake import Suggestion
from kit.runner.targets import find_targets
from tests.intake.samples import IMPORTS, MODULE, RELAY, issue

RELAY_SCRIPT = f'import tvm\nmod = tvm.relay.parse("""\n{RELAY}""")\n'


@pytest.mark.parametrize(
    ("script", "suggestion"),
    [
        (
            "m = relax.transform.FuseOps()(relax.transform.LegalizeOps()(Module))\n"
            "m = Sequential([tvm.relax.transform.FuseTIR(), transform.ToNonDataflow()])(m)",
            Suggestion(("LegalizeOps", "FuseOps", "FuseTIR", "ToNonDataflow")),
        ),
        (
            "from tvm.relax.transform import FoldConstant as Fold\nFold()(Module)",
            Suggestion(("FoldConstant",)),
        ),
        (
            'relax.build(relax.get_pipeline()(Module), "llvm", exec_mode="compiled")',
            Suggestion(pipeline="zero", vm_mode="compiled"),
        ),
        ('target = "cuda -arch=sm_80"\ntvm.compile(Module, target)', Suggestion(target="cuda")),
        ("with PassContext(opt_level=3):\n    relax.build(Module, 'llvm')", Suggestion()),
    ],
)
def test_how_a_module_was_built_is_suggested(script, suggestion):
    assert intake.read(issue(f"{IMPORTS}{MODULE}\n{script}\n")).suggestion == suggestion


def test_relays_executor_and_level_are_suggested():
    script = "with PassContext(opt_level=0):\n    relay.create_executor('vm', mod=mod).evaluate()\n"
    suggestion = intake.read(RELAY_SCRIPT + script).suggestion
    assert suggestion.options() == {"opt_level": 0, "targets": "relay-vm"}
    assert str(suggestion) == "--opt-level 0 --target relay-vm"


def test_a_pass_with_arguments_is_mentioned_and_not_suggested():
    report = intake.read(f"{MODULE}relax.transform.FuseOps(fuse_opt_level=2)(Module)")
    assert not report.suggestion
    assert "FuseOps(fuse_opt_level=2)" in report.notes[0]


@pytest.mark.parametrize(
    "script",
    [
        MODULE + 'x_np = np.array([np.nan, -1], dtype="float32")',
        MODULE + 'a = np.array([float("nan"), -1], np.float32)\nvm["main"](tvm.nd.array(a, dev))',
        MODULE + 'f = vm["main"]\nf(tvm.runtime.tensor(np.array([np.nan, -1]).astype("float32")))',
        RELAY_SCRIPT + 'v = np.array([np.nan, -1], "float32")\ngraph.set_input("x", v)',
        RELAY_SCRIPT + 'create(mod).evaluate()(np.array([np.nan, -1], "float32"))',
    ],
)
def test_inputs_that_are_written_out_are_the_programs_own(script):
    report = intake.read(script)
    np.testing.assert_array_equal(report.subject.inputs()[0]["x"], [np.nan, -1])
    assert "inputs are the script's own" in report.notes[-1]


@pytest.mark.parametrize(
    "script",
    [
        'x = np.random.rand(2).astype("float32")',
        'x = np.zeros(2, "float32")\nx[0] = 1',
        'x = np.zeros(2, "float32")\nx.fill(1)',
        'x = np.zeros(3, "float32")',
    ],
)
def test_other_inputs_are_seeded(script):
    assert kit.parse(MODULE + script).input_sets == ()


def test_a_script_of_the_kits_own_is_read_back():
    text = MODULE.replace("(x, x)", '(x, R.const(np.array([1, 2], "float32")))')
    module = kit.parse(text)
    [target] = find_targets("llvm", passes=["FoldConstant"])
    inputs = {"x": np.array([np.inf, 0.1], "float32")}
    report = intake.read(issue(module.script(target.build, [inputs])))
    assert report.subject.source == module.source
    assert np.array_equal(report.subject.constants, module.constants)
    assert np.array_equal(report.subject.inputs()[0]["x"], inputs["x"])
    assert report.suggestion == Suggestion(("FoldConstant",))

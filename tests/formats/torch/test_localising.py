"""From a wrong model to its wrong layer, and to a few lines of PyTorch."""

import threading

import pytest

import kit

pytestmark = pytest.mark.slow

WRONG_PASS = """
from tvm import relax

def WrongRelu(module):
    rule = lambda builder, call: builder.normalize(relax.op.abs(call.args[0]))
    return relax.transform.LegalizeOps({"relax.nn.relu": rule})(module)
"""


def test_the_importer_and_the_submodule_are_named(network):
    found = kit.localise(kit.from_torch(*network), "llvm")
    assert (found.blames_importer, found.guilty_pass) == (True, None)
    assert (found.node.label, found.node.submodule) == ("mul = aten.mul.Tensor", "scale (Case)")
    assert 'R.const(0, "int64")' in str(found)


def test_a_pass_is_named_if_the_importer_is_right(network, tmp_path):
    (tmp_path / "wrong.py").write_text(WRONG_PASS)
    model, example = network
    program = kit.from_torch(model.features, example)
    found = kit.localise(program, "llvm", passes=[f"{tmp_path}/wrong.py:WrongRelu"])
    assert (found.blames_importer, found.guilty_pass) == (False, "wrong.py:WrongRelu")
    assert found.node.submodule == "2 (ReLU)"


def test_a_harmless_dtype_does_not_hide_the_wrong_value(torch, module_of):
    model = module_of(lambda self, x: (x * 2.0).float() + (x + 1) * 0.25)
    found = kit.localise(kit.from_torch(model, torch.arange(4)), "llvm")
    assert found.node.label == "mul_1 = aten.mul.Tensor"


def test_a_network_reduces_to_its_wrong_layer(network, tmp_path):
    reduced = kit.reduce(kit.from_torch(*network), "llvm")
    assert reduced.program.constructs == {"aten.mul.Tensor"}
    assert (reduced.confirmed, reduced.confirmation.test_fails) == (True, True)
    assert "mul = aten.mul.Tensor(sum_1, 0.25)" in reduced.script
    reduced.save(tmp_path)
    saved = kit.load(tmp_path / "program.pt2", trust=True)
    assert kit.run(saved, "llvm", tmp_path / "inputs.json").verdict[0] == "mismatch"


def test_an_importers_error_reduces_past_branches_and_dynamic_extents(torch, module_of):
    def forward(self, x, counts):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.layer(x),))
        return y.reshape(x.shape[0] * 8).sum() + counts.exp()

    model = module_of(forward)
    model.layer = torch.nn.Linear(8, 8)
    example = torch.randn(5, 8), torch.arange(6)
    program = kit.from_torch(model, example, dynamic_shapes=[{0: torch.export.Dim("n")}, None])
    assert "true_graph" in program.svg()
    reduced = kit.reduce(program, "llvm")
    assert (reduced.row.stage, reduced.program.constructs) == ("parse", {"aten.exp"})
    assert reduced.confirmed
    assert reduced.trial.blame == ("TVM's PyTorch importer fails, before any pass.",)


def test_stop_keeps_the_node_that_has_been_found(network):
    stop, steps = threading.Event(), []

    def progress(found):
        steps.append(found.doing)
        if found.node:
            stop.set()

    found = kit.localise(kit.from_torch(*network), "llvm", progress=progress, stop=stop)
    assert any("suspect nodes" in step for step in steps)
    assert (found.stopped, found.blames_importer) == (True, None)
    assert "scale (Case)" in found.lines[0]
    assert "was stopped" in found.lines[-1]

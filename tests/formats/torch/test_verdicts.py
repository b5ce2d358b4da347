"""Eager PyTorch as the oracle: what it calls wrong, and what it must not."""

import numpy as np
import pytest

import kit
from kit.semantics.comparison import compare_outputs
from tests.marks import releases

pytestmark = pytest.mark.slow


def row_of(program, target="llvm", **options):
    return kit.run(program, target, timed=False, **options).iloc[0]


def verdict_on(program, *outputs):
    """Judge outputs that another right or wrong compiler might return for the example."""
    expected = program.expected(program.example, lambda: None)
    return compare_outputs(expected, outputs, reported=True).verdict


@pytest.mark.parametrize("release", releases())
def test_each_release_imports_the_model_itself(torch, module_of, need_tvm, release):
    scale = module_of(lambda self, x: x * 0.25)
    right, wrong = (kit.from_torch(scale, torch.tensor(values)) for values in ([2.0], [2]))
    assert row_of(right, tvm=need_tvm(release)).verdict == "ok"
    row = row_of(wrong, tvm=need_tvm(release))
    assert (row.verdict, row.mismatch) == ("mismatch", "a wrong type")


def test_a_missing_operator_is_unsupported(torch, module_of):
    row = row_of(kit.from_torch(module_of(lambda self, x: x.digamma()), torch.ones(2)))
    assert (row.verdict, row.stage) == ("unsupported", "parse")
    assert "digamma" in row.message


def test_an_operator_that_pytorch_has_not_loaded_is_no_fault_of_tvm(torch, module_of):
    model = kit.from_torch(module_of(lambda self, x: -x), torch.ones(2))
    for library, is_gap in (("torch_nn", True), ("aten", False)):
        with pytest.raises(AttributeError) as error:
            getattr(torch.ops, library).not_loaded  # noqa: B018
        assert bool(model.declared_gap(f"AttributeError: {error.value}")) == is_gap


def test_random_numbers_are_not_judged(torch):
    dropout = torch.nn.Dropout(0.5)
    program = kit.from_torch(dropout, torch.ones(8))
    assert "random" in program.expected(program.example, lambda: None).undefined
    assert row_of(kit.from_torch(dropout.eval(), torch.ones(8))).verdict == "ok"


def test_either_order_of_equal_elements_is_accepted(torch, module_of):
    values = torch.tensor([0.0, 5.0, 0.0, 0.0])
    program = kit.from_torch(module_of(lambda self, x: x.topk(3).indices), values)
    assert verdict_on(program, np.array([1, 0, 2])) == "inconclusive"
    assert verdict_on(program, np.array([1, 3, 0])) == "inconclusive"
    assert verdict_on(program, np.array([0, 1, 2])) == "mismatch"


def test_uninitialised_memory_is_not_judged(torch, module_of):
    model = module_of(lambda self, x: torch.cat([x, torch.empty_like(x)]))
    program = kit.from_torch(model, torch.tensor([4]))
    assert verdict_on(program, np.array([4, 77])) == "inconclusive"
    assert verdict_on(program, np.array([5, 0])) == "mismatch"


def test_a_cast_out_of_range_is_not_judged(torch, module_of):
    program = kit.from_torch(module_of(lambda self, x: x.to(torch.int8)), torch.tensor([300.0]))
    assert row_of(program).verdict == "inconclusive"


def test_float64_tells_rounding_from_error(torch, module_of):
    """In float32 the sum rounds `x`, and a compiler that reassociates it does not."""
    program = kit.from_torch(module_of(lambda self, x: (x + 1e3) - 1e3), torch.tensor([0.02]))
    assert verdict_on(program, np.float32([0.02])) == "ok"
    assert verdict_on(program, np.float32([0.021])) == "mismatch"


def test_a_long_sum_may_be_added_in_sequence(torch, module_of):
    program = kit.from_torch(module_of(lambda self, x: x.mean()), torch.full((3, 224, 224), 0.1))
    assert row_of(program, inputs=program.example).verdict == "inconclusive"
    assert verdict_on(program, np.array(0.103, "float32")) == "mismatch"


def test_a_float_mask_and_an_unused_weight_loosen_nothing(torch, module_of):
    model = module_of(lambda self, x, mask: (x + (1 - mask) * torch.finfo().min).softmax(-1))
    model.register_buffer("unused", torch.ones(1, dtype=torch.bfloat16))
    example = torch.randn(3), torch.tensor([1.0, 1.0, 0.0])
    program, right = kit.from_torch(model, example), model(*example).numpy()
    assert (verdict_on(program, right), verdict_on(program, right * 1.005)) == ("ok", "mismatch")


def test_a_bfloat16_output_is_never_ok(torch, module_of):
    program = kit.from_torch(module_of(lambda self, x: x.bfloat16()), torch.tensor([2.0]))
    assert verdict_on(program, np.float32([2])) == "inconclusive"
    assert verdict_on(program, np.float32([3])) == "mismatch"


def test_an_input_has_the_strides_of_its_example(torch, module_of):
    model = module_of(lambda self, x: x.t().view(-1))
    assert row_of(kit.from_torch(model, torch.randn(2, 3).t())).verdict == "ok"


def test_a_run_leaves_no_state_in_the_model(torch, module_of):
    def forward(self, x):
        self.count += 1
        return x * self.count

    model = module_of(forward)
    model.register_buffer("count", torch.zeros(()))
    program = kit.from_torch(model, torch.ones(2))
    assert verdict_on(program, np.float32([1, 1])) == "ok"
    assert verdict_on(program, np.float32([2, 2])) == "mismatch"


def test_tvm_is_not_blamed_where_pytorchs_decomposition_changes_the_result(torch, module_of):
    model = module_of(lambda self, x, y: torch.nn.functional.soft_margin_loss(x, y))
    program = kit.from_torch(model, (torch.ones(2).half(), torch.ones(2).double()))
    row = kit.run(program, "llvm", timed=False).iloc[0]
    assert row.verdict == "inconclusive"
    assert "when it decomposes the model" in row.message
